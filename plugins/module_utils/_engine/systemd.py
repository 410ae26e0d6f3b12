"""Read the state of systemd units, and start them."""

from __future__ import annotations

from typing import Sequence

from .._host import Host

_PROPERTIES = "LoadState,ActiveState,UnitFileState,InvocationID,MainPID,NeedDaemonReload"
JOB_SECONDS = 900


def show(host: Host, unit: str, properties: str = _PROPERTIES) -> dict[str, str]:
    """A unit's properties on the running system; none beneath a root."""
    if not host.live:
        return {}
    return _parsed(host.ask("systemctl", "show", f"--property={properties}", "--", unit).out)


def show_among(host: Host, unit: str, units: Sequence[str]) -> dict[str, str]:
    """A unit's properties, from one cached call of systemctl for all of `units`."""
    if host.live and unit in units:
        blocks = host.ask("systemctl", "show", f"--property={_PROPERTIES}", "--", *units).out.split("\n\n")
        if len(blocks) == len(units):
            return _parsed(blocks[units.index(unit)])
    return show(host, unit)


def _parsed(text: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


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
    """The end of a unit's journal, on one line."""
    log = host.run(["journalctl", "--quiet", "--boot", "--lines=8", "--output=cat", f"--unit={unit}"])
    return " ".join(log.out.split())[-700:]
