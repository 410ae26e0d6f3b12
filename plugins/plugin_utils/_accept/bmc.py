"""Read a machine's firmware and BIOS settings from its BMC. Nothing is written."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, TypedDict

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.redfish import ROOT, RedfishService, Refused

_SECRET = re.compile(r"passw|secret", re.IGNORECASE)


class BmcReading(TypedDict):
    system: str
    serial: str | None
    power: str | None
    # The worst health of its parts, and what it says of them.
    health: str | None
    conditions: list[str]
    reset: dict[str, Any]
    bios_version: str | None
    bmc_version: str | None
    # Versions, by the names of the firmware inventory.
    firmware: dict[str, str]
    bios: dict[str, Any]
    # The settings that the next boot will change, and whether it will reset them all.
    pending: dict[str, Any]
    resets_bios: bool
    # The settings that the last attempt could not apply.
    refused: list[str]


def read_bmc(service: RedfishService, uuid: str | None, serial: str | None) -> BmcReading:
    """Read a host's firmware, BIOS settings and health from its BMC.

    `uuid` and `serial` pick the host's system where the BMC has several, as with a GPU baseboard of its own.
    """
    root = service.get(ROOT)
    system = _system(list(service.members(_link(root, "Systems"))), uuid, serial)
    bios = _get(service, _link(system, "Bios"))
    settings = bios.get("@Redfish.Settings") or {}
    now, later = _attributes(bios), _attributes(_get(service, _link(settings, "SettingsObject")))
    inventory = list(service.members(_link(_get(service, _link(root, "UpdateService")), "FirmwareInventory")))
    versions: dict[str, set[str]] = {}
    for item in (each for each in inventory if each.get("Version")):
        versions.setdefault(str(item.get("Name") or item.get("Id")), set()).add(str(item["Version"]))
    managers = dig(system, "Links", "ManagedBy", default=[])
    manager = _get(service, managers[0].get("@odata.id") if managers else None)
    listed = next((item.get("Version") for item in inventory if item.get("Id") == "BMC"), None)
    reset = dig(system, "Actions", "#ComputerSystem.Reset", default={})
    failures = [each for each in settings.get("Messages") or [] if "Failed" in each.get("MessageId", "")]
    return {
        "system": str(system.get("Id")),
        "serial": system.get("SerialNumber"),
        "power": system.get("PowerState"),
        "health": dig(system, "Status", "HealthRollup") or dig(system, "Status", "Health"),
        "conditions": [str(each.get("Message")) for each in dig(system, "Status", "Conditions", default=[])],
        "reset": {"target": reset.get("target"), "types": reset.get("ResetType@Redfish.AllowableValues")},
        "bios_version": system.get("BiosVersion"),
        "bmc_version": manager.get("FirmwareVersion") or listed,
        "firmware": {name: ", ".join(sorted(each)) for name, each in versions.items()},
        "bios": now,
        "pending": {name: value for name, value in later.items() if now.get(name) != value},
        "resets_bios": bool(bios.get("ResetBiosToDefaultsPending")),
        "refused": [path.rpartition("/")[2] for each in failures for path in each.get("RelatedProperties") or []],
    }


def _system(systems: list[dict[str, Any]], uuid: str | None, serial: str | None) -> dict[str, Any]:
    own = [each for each in systems if str(each.get("UUID")).lower() == uuid or str(each.get("SerialNumber")) == serial]
    candidates = own or [each for each in systems if "Bios" in each] or systems
    if len(candidates) != 1:
        raise FleetError(f"The BMC has {len(systems)} systems, and none is surely this host. Check accel_bmc.url.")
    return candidates[0]


def _get(service: RedfishService, uri: str | None) -> dict[str, Any]:
    """A resource that a BMC may lack, though it links to it."""
    with suppress(Refused):
        return service.get(uri) if uri else {}
    return {}


def _link(resource: dict[str, Any], name: str) -> str | None:
    link: str | None = dig(resource, name, "@odata.id")
    return link


def _attributes(resource: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in (resource.get("Attributes") or {}).items() if not _SECRET.search(name)}
