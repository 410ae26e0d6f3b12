"""The five settings of a GPU: how each is checked against a card, read from it, and set."""

from __future__ import annotations

from typing import Any, Mapping

from ..._errors import FleetError
from ..._facts.pci import DEVICES
from ..._gpus import mig
from ..._gpus.cards import MICROWATTS, Card, read_profiles
from ..._host import Host
from ..._resources import Resource

# In the order in which they are set, since a change of the MIG mode may reset the GPU.
NAMES = {
    "mig": "MIG",
    "ecc": "ECC",
    "compute_mode": "the compute mode",
    "power_limit": "the power limit",
    "clocks": "the clocks",
}
_MODES = {"default": "0", "prohibited": "2", "exclusive-process": "3"}
# A GPU takes the supported clock that is nearest to the one asked for.
CLOCK_STEP = 15


def resolve(host: Host, resource: Resource, card: Card, index: int) -> dict[str, Any]:
    """What the recipe wants of one card. A value that the card does not allow is refused."""
    declared = resource.get("gpu", {})
    wanted: dict[str, Any] = {}
    for entry in declared.get("mig", []):
        if entry["gpus"] is None or index in entry["gpus"]:
            if entry["profiles"] and card.mig is None:
                raise _lacks(card, "mig")
            if card.mig is not None:
                wanted["mig"] = _layout(host, resource, card, entry["profiles"]) if entry["profiles"] else None
    for key in ("ecc", "compute_mode"):
        if key in declared:
            if getattr(card, key) is None:
                raise _lacks(card, key)
            wanted[key] = declared[key]
    if "power_limit" in declared:
        wanted["power_limit"] = _within(card, "power_limit", declared["power_limit"], card.least_watts, card.most_watts)
    if "clocks" in declared:
        ends = [(card.most_mhz or 0) if each == "max" else each for each in declared["clocks"]]
        wanted["clocks"] = [int(_within(card, "clocks", each, card.least_mhz, card.most_mhz)) for each in ends]
        _within(card, "clocks", ends[0], card.least_mhz, ends[1])
    return wanted


def live(card: Card, key: str) -> Any:
    """A setting's present value. That of MIG is None while it is off. No card tells which clocks are locked."""
    layout = mig.layout_of(card.instances) if card.mig else None
    values = {"mig": layout, "ecc": card.pending_ecc, "compute_mode": card.compute_mode, "power_limit": card.watts}
    return values.get(key)


def in_words(key: str, value: Any) -> str:
    if key == "mig":
        return "off" if value is None else mig.describe(value)
    if key == "clocks":
        return "unlocked" if value is None else " to ".join(map(str, dict.fromkeys(value))) + " MHz"
    if key == "ecc":
        return "on" if value else "off"
    return f"{value:g} W" if key == "power_limit" else str(value)


def command(vendor: str, smi: list[str], address: str, key: str, value: Any) -> list[str]:
    """The command that sets a value. For MIG, that is the mode alone."""
    if vendor == "amd":
        return ["sh", "-c", f"echo {round(value * MICROWATTS)} | tee {DEVICES}/{address}/hwmon/hwmon*/power1_cap"]
    if key == "clocks":
        options = ["-lgc", ",".join(map(str, value))] if value else ["-rgc"]
    elif key == "power_limit":
        options = ["-pl", f"{value:g}"]
    elif key == "compute_mode":
        options = ["-c", _MODES[value]]
    elif key == "ecc":
        options = ["-e", str(int(value))]
    else:
        options = ["-mig", str(int(value is not None))]
    return [*smi, "-i", address, *options]


def create_command(smi: list[str], address: str, places: list[tuple[int, int]]) -> list[str]:
    """The command that makes GPU instances at their places, each with one compute instance."""
    return [*smi, "mig", "-cgi", ",".join(f"{number}:{start}" for number, start in places), "-C", "-i", address]


def _layout(host: Host, resource: Resource, card: Card, layout: mig.Layout) -> mig.Layout:
    tables: Mapping[str, dict[str, int]] = resource.get("mig_tables", {}).get(card.address, {})
    if card.mig:
        profiles = read_profiles(host, card)
    elif tables:
        size = min(tables, key=lambda size: abs(int(size) - (card.memory_mib or 0) / 1024))
        profiles = mig.from_table(tables[size], layout)
    else:
        return layout  # The card checks it, once MIG is on.
    mig.place(layout, profiles, str(card))
    return mig.counted(layout, profiles, str(card))


def _within(card: Card, key: str, value: float, least: float | None, most: float | None) -> float:
    if most is None or (key == "power_limit" and card.watts is None):
        raise _lacks(card, key)
    if not (least or 0) <= value <= most:
        unit = "W" if key == "power_limit" else "MHz"
        raise FleetError(
            f"accel_{key} has {value:g} {unit}, but {card} takes {least or 0:g} to {most:g} {unit}. Give one of those."
        )
    return value


def _lacks(card: Card, key: str) -> FleetError:
    return FleetError(f"accel_{key} is set, but {card} has no such setting. Set it for other hosts only.")
