"""A lab's cgroups, on hosts with cgroup v2 alone or beside v1."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

TOP = Path("/sys/fs/cgroup")


def group_name(folder: Path) -> str:
    return "accel-lab-" + hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]


def unified() -> Path:
    return TOP if (TOP / "cgroup.controllers").exists() else TOP / "unified"


def members(group: str) -> list[int]:
    """The processes in a cgroup and below it."""
    found = []
    for folder, _, _ in os.walk(unified() / group):
        with contextlib.suppress(OSError):
            found += map(int, Path(folder, "cgroup.procs").read_text().split())
    return found


def init_of(group: str) -> int | None:
    """Process 1 of the node in a cgroup. Its containers have theirs too, one PID namespace deeper."""
    found = []
    for pid in members(group):
        with contextlib.suppress(OSError):
            ids = Path(f"/proc/{pid}/status").read_text().partition("NSpid:")[2].partition("\n")[0].split()
            if ids[-1:] == ["1"]:
                found.append((len(ids), pid))
    return min(found)[1] if found else None


def weigh(group: str, nodes: int) -> None:
    """On a busy host a cgroup gets the CPU time of one process, however much is in it. Make that one for each node."""
    for file, weight in ((TOP / "cpu" / group / "cpu.shares", 1024), (unified() / group / "cpu.weight", 100)):
        if file.exists():
            file.write_text(str(weight * min(nodes, 100)))


def remove(group: str) -> bool:
    """Remove a cgroup from every hierarchy. False while some process is still in it."""
    tops = [TOP / group, *TOP.glob(f"*/{group}")]
    for top in tops:
        for folder, _, _ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
    return not any(top.exists() for top in tops)
