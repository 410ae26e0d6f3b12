"""Cycle a host's power through its BMC, by Redfish's ComputerSystem.Reset."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.redfish import ROOT, Access, RedfishService
from .._base.waiting import wait_for
from .._rollout.matching import spellings

_SECONDS = 300


def cycle(access: Access, machine: Mapping[str, Any], confirm: Callable[[], None], may_be_off: bool) -> None:
    """Cycle the host's power through its BMC.

    `machine` has the host's `system_uuid` and `serial`. `may_be_off` is for a cycle that a killed run has begun.
    """
    with RedfishService(access, _SECONDS) as service:
        system = _own(list(service.members(dig(service.get(ROOT), "Systems", "@odata.id"))), machine)
        action = dig(system, "Actions", "#ComputerSystem.Reset", default={})
        if "target" not in action:
            raise FleetError("The BMC offers no reset of the system.")

        def reset(kind: str) -> None:
            service.act(action["target"], {"ResetType": kind})

        def still_on() -> list[str]:
            return [] if service.get(system["@odata.id"]).get("PowerState") == "Off" else ["it is still on"]

        confirm()
        if system.get("PowerState") == "Off":
            if not may_be_off:
                raise FleetError("Someone has switched the host off.")
        elif "PowerCycle" in action.get("ResetType@Redfish.AllowableValues", ()):
            reset("PowerCycle")
            return
        else:
            reset("ForceOff")
            wait_for("the power to go off", still_on, _SECONDS)
        reset("On")


def _own(systems: list[dict[str, Any]], machine: Mapping[str, Any]) -> dict[str, Any]:
    """A wrong address would cut the power of a node at work, so the BMC must know the host."""
    uuids, serial = spellings(machine.get("system_uuid")), machine.get("serial")

    def is_own(system: Mapping[str, Any]) -> bool:
        # Makers leave one placeholder as the serial of many machines, so it counts only where a UUID is lacking.
        if uuids and system.get("UUID"):
            return str(system["UUID"]).lower() in uuids
        return bool(serial and any(map(str.isdigit, serial)) and system.get("SerialNumber") == serial)

    if len(own := list(filter(is_own, systems))) != 1:
        raise FleetError("The BMC has no system with this host's UUID or serial. Check accel_bmc.url.")
    return own[0]
