"""What a recipe needs to know of a host's own devices, and what the user should hear of the others."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ...module_utils._facts import ownership, pci_ids
from ...module_utils._facts.shapes import Device, Facts, LeftAlone
from ...module_utils._hardware.models import RACK, model_named
from ...module_utils._hardware.vendors import BEFORE_GAUDI, BEFORE_VEGA, MAXWELL_TO_VOLTA, UP_TO_KEPLER, VEGA

_WHY = {
    ownership.GUEST: "Kept from the host by {driver}, so not set up or checked: {devices}.",
    ownership.LEGACY: "Too old for the vendor's current drivers, so not set up or checked: {devices}.",
    ownership.DISPLAY: "Taken for display cards, so not set up or checked: {devices}.",
    ownership.ACCELERATED_NETWORKING: "Azure's Accelerated Networking, which is no RDMA card: {devices}.",
    ownership.OTHER_VENDOR: "A host gets one vendor's driver, so those from {vendor} are left alone: {devices}.",
}


def device_traits(facts: Facts) -> dict[str, Any]:
    """The traits of a host that has an accelerator of its own."""
    own, others = ownership.own_devices(facts), ownership.left_alone(facts)
    devices = own["accelerators"]
    vendor, model = devices[0]["vendor"], devices[0]["model"]
    rows = [model_named(device["model"]) for device in devices]
    most_numerous = Counter(device["model"] for device in facts["accelerators"] if device in devices).most_common(1)
    # Guests' devices count here. Else the unit that turns ACS off would change, and reboot the host, with each guest.
    paths: list[Device] = [device for device in facts["accelerators"] if device["vendor"] == vendor]
    paths += ownership.fabric_nics(facts.get("nics") or [])
    return {
        "vendor": vendor,
        "other_vendors": ", ".join(sorted({device["vendor"] for device in facts["accelerators"]} - {vendor})),
        "model": model,
        "models": sorted({device["model"] for device in devices}),
        "least_driver": max(filter(None, (row.least_driver for row in rows)), key=int, default=None),
        "open_only_model": any(row.open_only for row in rows),
        "rack_scale": any(row.board == RACK for row in rows),
        "model_is_outnumbered": most_numerous[0][0] != model,
        "series": sorted({pci_ids.series(device) or "unknown" for device in devices}),
        "old_accelerator": _name(min(devices, key=_age), model),
        "new_accelerator": _name(max(devices, key=_age), model),
        "count": len(devices),
        "addresses": [device.get("address") for device in devices],
        "vgpu": any(device.get("vgpu") for device in devices),
        "nvswitches": own["nvswitches"],
        "nvlink_management_nics": own["nvlink_management_nics"],
        "shared_board": ownership.board_is_shared(facts),
        "guests": any(device["reason"] == ownership.GUEST and device["kind"] == "accelerator" for device in others),
        "bridges": " ".join(sorted({bridge for device in paths for bridge in device.get("bridges") or []})),
        **_nic_traits(facts, own["nics"]),
    }


def stack_nics(facts: Facts) -> list[Device]:
    """The NICs whose RDMA stack needs an owner. One that we installed stays, also while guests have all its cards."""
    own = list(filter(ownership.takes_our_stack, ownership.own_devices(facts)["nics"]))
    if own or not (facts.get("stack") or {}).get("rdma", {}).get("ours"):
        return own
    return [nic for nic in facts.get("nics") or [] if nic["vendor"] in pci_ids.NIC_VENDORS.values()]


def left_alone_notes(facts: Facts) -> list[str]:
    """A sentence for each kind of device that is not the host's. A NIC's virtual functions come and go unremarked."""
    virtual = {nic.get("address") for nic in facts.get("nics") or [] if nic.get("virtual_function")}
    groups: dict[tuple[str, str | None], list[LeftAlone]] = defaultdict(list)
    for device in ownership.left_alone(facts):
        if device["address"] not in virtual:
            groups[device["reason"], device["driver"] if device["reason"] == ownership.GUEST else ""].append(device)
    return [
        _WHY[reason].format(driver=driver, vendor=_vendors(devices), devices=_listing(devices))
        for (reason, driver), devices in groups.items()
    ]


def _nic_traits(facts: Facts, own: Sequence[Device]) -> dict[str, Any]:
    ours = stack_nics(facts)
    others = [nic for nic in own if not ownership.takes_our_stack(nic)]
    active = {port["address"] for port in facts.get("rdma_ports") or [] if port["state"] == "active"}
    working = [nic for nic in others if nic.get("address") in active]
    other_fabric = ownership.cards(others) > ownership.cards(ours)
    return {
        "nics": sorted({nic["vendor"] for nic in ours}),
        "nic_models": sorted({nic["model"] for nic in own}),
        "physical_nics": any(not nic.get("virtual_function") for nic in ours),
        "other_nics": _vendors(others),
        "other_fabric": other_fabric,
        "other_nics_at_work": other_fabric or (bool(working) and ownership.cards(working) >= ownership.cards(ours)),
    }


def _age(device: Device) -> tuple[bool, bool]:
    """A sort key, with what drivers have dropped first, and what needs the open module last."""
    dropped = (UP_TO_KEPLER, MAXWELL_TO_VOLTA, BEFORE_GAUDI, BEFORE_VEGA, VEGA)
    return pci_ids.series(device) not in dropped, pci_ids.needs_open_module(device)


def _name(device: Device, fallback: str) -> str:
    if device["model"] != "unknown":
        return device["model"]
    return f"card with the id {device['pci_id']}" if device.get("pci_id") else fallback


def _vendors(devices: Sequence[Device | LeftAlone]) -> str:
    return ", ".join(sorted({device["vendor"] for device in devices}))


def _listing(devices: Sequence[LeftAlone]) -> str:
    """Devices in words, such as "a40 at 0000:18:00.0 and 0000:28:00.0, 10de:128b at 0000:03:00.0"."""
    addresses = defaultdict(list)
    for device in devices:
        name = device["model"] if device["model"] != "unknown" else device["pci_id"] or device["vendor"]
        addresses[name].append(str(device["address"]))
    return ", ".join(f"{name} at {' and '.join(some)}" for name, some in addresses.items())
