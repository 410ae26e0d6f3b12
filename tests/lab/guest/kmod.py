"""Stand-ins for modprobe and its kin, and for what systemd applies at boot."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import subprocess
import sys
from pathlib import Path

from .files import Refusal, drop_ins, option
from .kernel import Kernel, find_module, modprobe_config, release


def modprobe(args: list[str]) -> None:
    flags = {word for word in args if word.startswith("-")}
    flags |= {f"-{letter}" for word in flags if not word.startswith("--") for letter in word[1:]}
    words = [word for word in args if not word.startswith("-")]
    if not words:
        raise Refusal("modprobe: ERROR: missing parameters. See -h.")
    if flags & {"-n", "--dry-run"}:
        if not find_module(words[0], release()):
            raise Refusal(f"modprobe: FATAL: Module {words[0]} not found in directory /lib/modules/{release()}")
        return
    with Kernel.change() as kernel:
        if flags & {"-r", "--remove"}:
            for name in words:
                kernel.unload(name)
        elif flags & {"-a", "--all"}:
            for name in words:
                kernel.insert(name)
        else:
            kernel.insert(words[0], words[1:])


def rmmod(args: list[str]) -> None:
    modprobe(["-r", *args])


def lsmod(_args: list[str]) -> None:
    kernel = Kernel()
    print("Module                  Size  Used by")
    for name in reversed(kernel.modules):
        print(f"{name:<20} {16384:>7}  {len(kernel.users(name))} {','.join(kernel.users(name))}".rstrip())


def modinfo(args: list[str]) -> None:
    kernel, field = option(args, "-k", "--set-version") or release(), option(args, "-F", "--field")
    field = "filename" if "-n" in args else field
    for name in (word for word in args if not word.startswith("-")):
        module = find_module(name, kernel)
        if module is None:
            raise Refusal(f"modinfo: ERROR: Module {name} not found.")
        fields = {key: module[key] for key in ("filename", "version", "license", "name") if key in module}
        fields |= {"depends": ",".join(module.get("depends", [])), "vermagic": f"{kernel} SMP mod_unload modversions"}
        fields |= {"signer": "Lab module signing key"} if module.get("signed") else {}
        for key, value in fields.items():
            if field in (None, key):
                print(value if field else f"{key + ':':<16}{value}")


def load_listed_modules(_args: list[str]) -> None:
    """systemd-modules-load: it honours blacklists, goes on after a failure, and fails at the end."""
    failures = []
    with Kernel.change() as kernel:
        for name in drop_ins("modules-load.d"):
            try:
                if name.replace("-", "_") not in modprobe_config()["blacklist"]:
                    kernel.insert(name)
            except Refusal as refusal:
                failures += [] if "not found" in str(refusal) else [str(refusal)]
    if failures:
        raise Refusal("\n".join(failures))


def apply_sysctls(_args: list[str]) -> None:
    """systemd-sysctl. The real one gives the order; it can't do the writing, since it never truncates a file."""
    text = subprocess.check_output(["/lib/systemd/systemd-sysctl", "--cat-config"], text=True)
    settings = {}
    for line in map(str.strip, text.splitlines()):
        key, equals, value = line.partition("=")
        if equals and line[0] not in "#;":
            settings[key.strip().lstrip("-").replace(".", "/")] = "\t".join(value.split())
    known = [os.path.relpath(f"{top}/{name}", "/proc/sys") for top, _, names in os.walk("/proc/sys") for name in names]
    for key, value in sorted(settings.items(), key=lambda setting: "*" not in setting[0]):
        matches = fnmatch.filter(known, key)
        if not matches:
            print(f"Couldn't write '{value}' to '{key}', ignoring: No such file or directory", file=sys.stderr)
        for match in matches:
            Path("/proc/sys", match).write_text(value + "\n")
    if settings.get("net/ipv4/tcp_congestion_control") == "bbr":
        with contextlib.suppress(Refusal):
            modprobe(["tcp_bbr"])
