"""How a daemon is started: by its running process, and by its systemd unit."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Iterator, Sequence

from .._host import Host
from .text import assignments, lines, link_name, names, words

_SIGKILL = 1 << 8
_UNIT_FOLDERS = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)


@dataclass(frozen=True)
class Process:
    name: str
    argv: list[str]
    unit: str | None
    pid: str = ""


def pids_named(host: Host, wanted: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The id and name of each process that has one of these names, also in containers."""
    for pid in filter(str.isdigit, names(host, "/proc")):
        name = host.value(f"/proc/{pid}/comm")
        if name in wanted:
            yield pid, name


def is_unkillable(host: Host, pid: str) -> bool:
    """Whether a process was killed, and is still stuck in the kernel."""
    status = host.value(f"/proc/{pid}/status")
    pending = re.findall(r"^(?:Sig|Shd)Pnd:\s*(\w+)", status, re.MULTILINE)
    return bool(re.search(r"^State:\s*D", status, re.MULTILINE)) and any(int(mask, 16) & _SIGKILL for mask in pending)


def processes(host: Host, wanted: Sequence[str]) -> list[Process]:
    """The machine's own processes of some names: not those of its containers, nor a user's rootless ones."""
    namespace = link_name(host, "/proc/1/ns/pid")
    found = []
    for pid, name in pids_named(host, wanted):
        cgroup = host.value(f"/proc/{pid}/cgroup")
        contained = namespace is not None and link_name(host, f"/proc/{pid}/ns/pid") not in (None, namespace)
        argv = [word for word in host.value(f"/proc/{pid}/cmdline").split("\0") if word]
        if argv and not contained and "/user@" not in cgroup:
            units = re.findall(r"[^/\n]+\.service", cgroup)
            found.append(Process(name, argv, units[-1] if units else None, pid))
    return found


def environment(host: Host, pid: str) -> dict[str, str]:
    """The variables that a process was started with. Empty for one that is gone."""
    return dict(entry.partition("=")[::2] for entry in host.value(f"/proc/{pid}/environ").split("\0") if entry)


def unit_file(host: Host, unit: str) -> str | None:
    """The path of a unit's file, or None for a unit that is missing or masked."""
    paths = (f"{folder}/{unit}" for folder in _UNIT_FOLDERS)
    path = next((path for path in paths if host.resolve(path) == "/dev/null" or host.exists(path)), None)
    return path if path and host.resolve(path) != "/dev/null" else None


def is_enabled(host: Host, unit: str) -> bool:
    return bool(host.glob(f"/etc/systemd/system/*.wants/{unit}"))


def unit_command(host: Host, unit: str) -> list[str]:
    """The command that the unit's next start runs, after its drop-ins and environment files."""
    main = unit_file(host, unit)
    if main is None:
        return []
    drop_ins = {
        os.path.basename(path): path
        for folder in reversed(_UNIT_FOLDERS)
        for path in host.glob(f"{folder}/{unit}.d/*.conf")
    }
    command = ""
    environment: dict[str, str] = {}
    from_files: dict[str, str] = {}
    for path in (main, *(drop_ins[name] for name in sorted(drop_ins))):
        for line in "\n".join(lines(host, path)).replace("\\\n", " ").splitlines():
            key, _mark, value = (part.strip() for part in line.partition("="))
            if key == "ExecStart":
                command = value.lstrip("-@+!:").rstrip("\\")
            elif key == "Environment":
                environment.update(word.partition("=")[::2] for word in words(value))
            elif key == "EnvironmentFile":
                from_files.update(assignments(host, value.lstrip("-")))
    environment.update(from_files)
    return words(re.sub(r"\$\{?(\w+)\}?", lambda use: environment.get(use.group(1), ""), command))


def option(argv: Sequence[str], *spellings: str) -> str | None:
    """An option's last value, given as `--name value` or `--name=value`."""
    found = None
    for word, following in zip(argv, [*argv[1:], ""]):
        name, sign, value = word.partition("=")
        if name in spellings:
            found = value if sign else following
    return found
