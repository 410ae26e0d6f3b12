"""What systemd says of a unit."""

from __future__ import annotations

from .._host import Host

_PROPERTIES = "LoadState,ActiveState,UnitFileState,InvocationID,MainPID,NeedDaemonReload"
JOB_SECONDS = 900


def show(host: Host, unit: str, properties: str = _PROPERTIES) -> dict[str, str]:
    """A unit's properties on the running system; none beneath a root."""
    if not host.live:
        return {}
    out = host.ask("systemctl", "show", f"--property={properties}", "--", unit).out
    return dict(line.split("=", 1) for line in out.splitlines() if "=" in line)


def active(properties: dict[str, str]) -> bool:
    return properties.get("ActiveState") in ("active", "reloading")


def bring_up(host: Host, verb: str, unit: str) -> str | None:
    """Start or restart a unit. Returns why it is not running, or None."""
    host.run(["systemctl", "reset-failed", "--", unit])
    result = host.run(["systemctl", verb, "--", unit], JOB_SECONDS)
    if result.ok and active(show(host, unit)):
        return None
    return last_words(host, unit) or result.reason


def last_words(host: Host, unit: str) -> str:
    log = host.run(["journalctl", "--quiet", "--boot", "--lines=8", "--output=cat", f"--unit={unit}"])
    return " ".join(log.out.split())[-700:]
