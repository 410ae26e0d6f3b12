"""Read each GPU's settings, and the ranges that it allows."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Sequence
from xml.etree import ElementTree

from .._errors import FleetError
from .._facts.pci import DEVICES
from .._host import Host
from .._nvidia_smi import find_program, parse_report
from . import mig
from .mig import Instance

_SLOWDOWNS = re.compile("slowdown|power_cap")
MICROWATTS = 1_000_000


@dataclass
class Card:
    """A value is None where the card does not have that setting."""

    address: str
    name: str = "GPU"
    minor: int | None = None
    memory_mib: float | None = None
    watts: float | None = None
    least_watts: float | None = None
    most_watts: float | None = None
    mhz: float | None = None
    least_mhz: float | None = None
    most_mhz: float | None = None
    # Heat or the power limit holds its clock down.
    slowed: bool = False
    ecc: bool | None = None
    pending_ecc: bool | None = None
    compute_mode: str | None = None
    mig: bool | None = None
    pending_mig: bool | None = None
    instances: list[Instance] = field(default_factory=list)
    # Its NVLink domain, where that can span hosts.
    domain: str | None = None

    def __str__(self) -> str:
        return f"the {self.name} at {self.address}"


def smi(host: Host) -> list[str]:
    return find_program(host) or ["nvidia-smi"]


def read_cards(host: Host, vendor: str, addresses: Sequence[str]) -> list[Card]:
    """The cards at these addresses that their driver answers for, in the order of the bus."""
    if vendor == "amd":
        return [_amd_card(host, address) for address in sorted(addresses) if host.exists(f"{DEVICES}/{address}/driver")]
    output = host.ask(*smi(host), "-q", "-x")
    report = parse_report(output.out) if output.ok else None
    if report is None:
        raise FleetError(f"nvidia-smi gives no report of the GPUs: {output.reason[-300:]}")
    cards = (_nvidia_card(host, gpu) for gpu in report.findall("gpu"))
    return sorted((card for card in cards if card.address in addresses), key=lambda card: card.address)


def read_profiles(host: Host, card: Card) -> dict[str, mig.Profile]:
    """The profiles of a card that is in MIG mode."""
    listings = [host.ask(*smi(host), "mig", option, "-i", card.address) for option in ("-lgip", "-lgipp")]
    if profiles := mig.parse_profiles(*(each.out for each in listings)):
        return profiles
    raise FleetError(f"nvidia-smi lists no MIG profile of {card}: {listings[0].reason[-300:]}")


def _nvidia_card(host: Host, gpu: ElementTree.Element) -> Card:
    def number(*paths: str) -> float | None:
        found = (re.match(r"[0-9]+(\.[0-9]+)?", gpu.findtext(path, "").strip()) for path in paths)
        return next((float(match[0]) for match in found if match), None)

    def power(*names: str) -> float | None:
        # Drivers before 535 have the second element.
        return number(*(f"{parent}/{name}" for parent in ("gpu_power_readings", "power_readings") for name in names))

    def switch(path: str) -> bool | None:
        return {"Enabled": True, "Disabled": False}.get(gpu.findtext(path, "").strip())

    domain, _colon, slot = gpu.get("id", "").lower().partition(":")
    reasons = [*gpu.findall("clocks_event_reasons/*"), *gpu.findall("clocks_throttle_reasons/*")]
    clocks = [
        int(text) for each in gpu.iter("supported_graphics_clock") for text in re.findall(r"\d+", each.text or "")
    ]
    minor, cluster = number("minor_number"), gpu.findtext("fabric/clusterUuid", "")
    card = Card(
        address=f"{domain.lstrip('0').zfill(4)}:{slot}",
        name=gpu.findtext("product_name", "GPU"),
        minor=None if minor is None else int(minor),
        memory_mib=number("fb_memory_usage/total"),
        # The current one is the lowest of all limits, the BMC's among them.
        watts=power("requested_power_limit", "power_limit", "current_power_limit"),
        least_watts=power("min_power_limit"),
        most_watts=power("max_power_limit"),
        mhz=number("clocks/graphics_clock"),
        least_mhz=min(clocks, default=None),
        most_mhz=number("max_clocks/graphics_clock"),
        slowed=any(each.text == "Active" and _SLOWDOWNS.search(each.tag) for each in reasons),
        ecc=switch("ecc_mode/current_ecc"),
        pending_ecc=switch("ecc_mode/pending_ecc"),
        compute_mode=gpu.findtext("compute_mode", "").strip().lower().replace("_", "-") or None,
        mig=switch("mig_mode/current_mig"),
        pending_mig=switch("mig_mode/pending_mig"),
        domain=f"{cluster}.{gpu.findtext('fabric/cliqueId')}" if re.match("[0-]*[1-9a-f]", cluster) else None,
    )
    if card.mig:
        ids = [
            (int(each.findtext("gpu_instance_id", "")), int(each.findtext("compute_instance_id", "")))
            for each in gpu.findall("mig_devices/mig_device")
        ]
        card.instances = mig.parse_instances(host.ask(*smi(host), "mig", "-lgi", "-i", card.address).out, ids)
        if len(ids) != sum(len(each.computes) for each in card.instances):
            raise FleetError(f"`nvidia-smi mig -lgi` does not list the {len(ids)} MIG devices of {card}. Run it there.")
    return card


def _amd_card(host: Host, address: str) -> Card:
    """The files that AMD's own library reads and writes: ROCm/amdsmi 0ceca28, rocm_smi_monitor.cc."""

    def watts(name: str) -> float | None:
        text = "".join(map(host.value, host.glob(f"{DEVICES}/{address}/hwmon/hwmon*/{name}")[:1]))
        return int(text) / MICROWATTS if text.isdigit() else None

    return Card(
        address, watts=watts("power1_cap"), least_watts=watts("power1_cap_min"), most_watts=watts("power1_cap_max")
    )
