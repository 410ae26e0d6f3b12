"""All that a test could leave on a node."""

from __future__ import annotations

from .node import Node

# What comes and goes by itself, or with an SSH session. The last is the health check's memory.
_PASSING = ("/run/systemd", "/run/log", "/run/user", "/run/lock", "/root/.ansible", "/var/lib/accel-fleet-survey.json")
# PAM writes this at any login, and the lab's own sshd goes without PAM.
_PASSING += ("/run/motd.dynamic",)


def traces(node: Node) -> dict[str, list[str]]:
    """Its programs, its listening ports, and the files where a key or a scratch file would land."""
    pruned = " ".join(f"-path {path} -prune -o" for path in _PASSING)
    places = "/run /tmp /var/tmp /dev/shm /root /etc/ssh /var/lib/accel-fleet*"
    programs = node.out("ps -e -o comm=").split()
    return {
        "programs": sorted({name for name in programs if name not in ("sshd", "sh", "ps")}),
        "ports": sorted(node.out("ss -Hltn | awk '{print $4}'").split()),
        "files": sorted(node.run(f"find {places} {pruned} ! -type d -print").stdout.split()),
    }
