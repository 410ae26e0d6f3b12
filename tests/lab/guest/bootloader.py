"""What boots next: GRUB's menu or Boot Loader Specification entries, and the initramfs."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
from pathlib import Path

from .files import SHARED, Data, Refusal, by_version, load, option, put, remove
from .kernel import find_module, modprobe_config, release

ENTRIES = "boot/loader/entries"
INITRAMFS = {"grub": "initrd.img-{}", "grub2": "initrd-{}", "bls": "initramfs-{}.img", None: "initrd-{}"}
# Graphics drivers start from the initramfs, with the modprobe.d that was copied into it.
EARLY_MODULES = ("nouveau", "amdgpu")


def _style() -> str:
    return load(SHARED / "machine.json")["os"]["bootloader"]


def _environment(file: Path) -> dict[str, str]:
    return dict(re.findall(r"^(\w+)=(.*)$", file.read_text(), re.MULTILINE)) if file.exists() else {}


def _menu(text: str) -> list[Data]:
    """grub.cfg's entries. A submenu has `items`."""
    top: list[Data] = []
    for line in text.splitlines():
        if re.match(r"\s*(menuentry|submenu) ", line):
            words = shlex.split(line)
            entry = {"names": [words[1], words[-2]], "items": []}
            (top[-1]["items"] if line[0].isspace() else top).append(entry)
        elif found := re.match(r"\s+linux\s+\S*/vmlinuz-(\S+)\s*(.*)", line):
            entry.update(kernel=found[1], arguments=" ".join(found[2].split()))
    return top


def _from_menu(folder: Path) -> Data:
    text, saved = (folder / "grub.cfg").read_text(), _environment(folder / "grubenv")
    default = re.findall(r'^\s*set default="(.*)"', text, re.MULTILINE)[-1]
    default = saved.get("next_entry") or default.replace("${saved_entry}", saved.get("saved_entry", "0"))
    if saved.get("next_entry"):
        block = re.sub(r"(?m)^next_entry=.*\n", "", (folder / "grubenv").read_text())
        (folder / "grubenv").write_text(block.ljust(1024, "#"))
    entry = menu = {"items": _menu(text)}
    for step in default.split(">"):
        entry = next((item for at, item in enumerate(entry.get("items", [])) if step in [str(at), *item["names"]]), {})
    return entry if "kernel" in entry else menu["items"][0]


def _entries(root: Path) -> list[Data]:
    """Newest first."""
    found = []
    for file in sorted((root / ENTRIES).glob("*.conf"), key=lambda file: by_version(file.name), reverse=True):
        fields = dict(line.partition(" ")[::2] for line in file.read_text().splitlines())
        found.append({"file": file, "kernel": fields["version"], "arguments": fields["options"]})
    return found


def _default_entry(root: Path) -> Data:
    saved, entries = _environment(root / "boot/grub2/grubenv").get("saved_entry"), _entries(root)
    return next((entry for at, entry in enumerate(entries) if saved in (entry["file"].stem, str(at))), entries[0])


def next_boot(root: Path, machine: Data) -> tuple[str, str]:
    """The kernel and the command line that the disk at `root` boots."""
    style = machine["os"]["bootloader"]
    entry = {"kernel": next(iter(machine["os"]["kernels"])), "arguments": "root=/dev/vda1 ro"}
    if style == "bls" and _entries(root):
        entry = _default_entry(root)
    elif style and (root / "boot" / style / "grub.cfg").exists():
        entry = _from_menu(root / "boot" / style)
    return entry["kernel"], f"BOOT_IMAGE=/boot/vmlinuz-{entry['kernel']} {entry['arguments']}"


def initramfs(kernel: str) -> Path:
    return Path("/boot", INITRAMFS[_style()].format(kernel))


def _kernels() -> list[str]:
    return sorted((file.name.removeprefix("vmlinuz-") for file in Path("/boot").glob("vmlinuz-*")), key=by_version)


def _pack(kernels: list[str]) -> None:
    for kernel in kernels:
        if not Path("/lib/modules", kernel).is_dir():
            raise Refusal(f"Cannot find module directory /lib/modules/{kernel}/")
        modules = {name: found for name in EARLY_MODULES if (found := find_module(name, kernel))}
        put(initramfs(kernel), json.dumps({"blacklist": modprobe_config()["blacklist"], "modules": modules}))
        print(f"Generating {initramfs(kernel)}")


def update_initramfs(args: list[str]) -> None:
    """Without -k it takes the newest kernel, which need not be the running one."""
    kernel = option(args, "-k")
    _pack(_kernels() if kernel == "all" else [kernel] if kernel else _kernels()[-1:])


def dracut(args: list[str]) -> None:
    kernel = option(args, "--kver") or "".join([word for word in args if not word.startswith("-")][1:2]) or release()
    if initramfs(kernel).exists() and not {"-f", "--force"} & set(args):
        raise Refusal(f"dracut: Will not override existing initramfs ({initramfs(kernel)}) without --force")
    _pack(_kernels() if "--regenerate-all" in args else [kernel])


def _write_entry(kernel: str, arguments: str) -> None:
    fields = f"title Linux ({kernel})\nversion {kernel}\nlinux /vmlinuz-{kernel}\ninitrd /{initramfs(kernel).name}\n"
    put(f"/{ENTRIES}/lab-{kernel}.conf", f"{fields}options {arguments}\n")


def _set_default(kernel: str) -> None:
    put("/boot/grub2/grubenv", f"# GRUB Environment Block\nsaved_entry=lab-{kernel}\n".ljust(1024, "#"))


def kernel_install(args: list[str]) -> None:
    """What a kernel package's scripts do: `add` or `remove`, and the release."""
    action, kernel = args
    if action == "add":
        _pack([kernel])
    else:
        remove(initramfs(kernel))
        remove(f"/{ENTRIES}/lab-{kernel}.conf")
    if _style() == "grub":
        subprocess.run(["update-grub"], check=True)
    elif _style() == "grub2":
        subprocess.run(["grub2-mkconfig", "-o", "/boot/grub2/grub.cfg"], check=True)
    elif _style() == "bls" and action == "add":
        _write_entry(kernel, Path("/etc/kernel/cmdline").read_text().strip())
        _set_default(kernel)


def _edited(arguments: str, add: list[str], drop: list[str]) -> str:
    """grubby's rule: a new argument replaces those of its name; a bare name removes every value."""
    names = {word.partition("=")[0] for word in add} | {word for word in drop if "=" not in word}
    return " ".join(
        [word for word in arguments.split() if word not in drop and word.partition("=")[0] not in names] + add
    )


def grubby(args: list[str]) -> None:
    root = Path("/")

    def select(which: str) -> list[Data]:
        entries = [_default_entry(root)] if which == "DEFAULT" else _entries(root)
        if chosen := [e for e in entries if which in ("ALL", "DEFAULT", f"/boot/vmlinuz-{e['kernel']}")]:
            return chosen
        raise Refusal(f"The param {which} is incorrect")

    if "--default-kernel" in args:
        print(f"/boot/vmlinuz-{_default_entry(root)['kernel']}")
    elif which := option(args, "--set-default"):
        _set_default(select(which)[0]["kernel"])
    elif which := option(args, "--info"):
        for entry in select(which):
            words = " ".join(word for word in entry["arguments"].split() if not word.startswith("root="))
            print(f'index={_entries(root).index(entry)}\nkernel="/boot/vmlinuz-{entry["kernel"]}"\nargs="{words}"')
            print(f'root="/dev/vda1"\ninitrd="{initramfs(entry["kernel"])}"\nid="{entry["file"].stem}"')
    elif which := option(args, "--update-kernel"):
        add, drop = (option(args, "--args") or "").split(), (option(args, "--remove-args") or "").split()
        for entry in select(which):
            _write_entry(entry["kernel"], _edited(entry["arguments"], add, drop))
        if which == "ALL":
            put("/etc/kernel/cmdline", _edited(Path("/etc/kernel/cmdline").read_text(), add, drop) + "\n")
    else:
        raise Refusal("grubby: no action specified")
