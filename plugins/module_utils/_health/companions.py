"""What must run or be loaded beside each vendor's driver."""

from __future__ import annotations

from typing import Iterator

from .._facts import ownership
from .._facts.daemons import is_enabled, pids_named
from .._facts.shapes import Facts
from .._host import Host
from .findings import DEGRADED, Finding, finding

# Each unit's process, by the 15 characters that the kernel keeps of its name.
_PROCESSES = {
    "nvidia-fabricmanager.service": "nv-fabricmanage",
    "nvidia-persistenced.service": "nvidia-persiste",
    "nvidia-dcgm.service": "nv-hostengine",
    "nvidia-imex.service": "nvidia-imex",
    "nvidia-gridd.service": "nvidia-gridd",
}
# Without Intel's modules for the cards' own ports, a Gaudi works alone and not across hosts.
_GAUDI_MODULES = ("habanalabs_cn", "habanalabs_en")


def companion_findings(host: Host, facts: Facts, drivers: set[str]) -> Iterator[Finding]:
    """Findings on what must run or be loaded beside each driver.

    `drivers` are those that have an accelerator. An image, in which nothing runs, has no findings.
    """
    if not host.glob("/proc/[0-9]*"):
        return
    if "nvidia" in drivers:
        # A container's process counts, since the GPU Operator runs these.
        running = {name for _pid, name in pids_named(host, list(_PROCESSES.values()))}
        for unit, process in _PROCESSES.items():
            if process not in running and (why := _why_needed(host, facts, unit)):
                action = f"Read `journalctl -u {unit}`, and start it again while the node is idle."
                yield finding("daemon", DEGRADED, f"{unit.partition('.')[0]} is not running", why, action)
    absent = ["/dev/kfd"] if "amdgpu" in drivers and not host.exists("/dev/kfd") else []
    # The kernel's own habanalabs has neither module, and no version.
    if "habanalabs" in drivers and host.exists("/sys/module/habanalabs/version"):
        absent += [name for name in _GAUDI_MODULES if not host.exists(f"/sys/module/{name}")]
    if absent:
        action = "Run the playbook nodes, or load the whole driver again while the node is idle."
        yield finding("daemon", DEGRADED, "A part of the driver is not loaded", ", ".join(absent), action)


def _why_needed(host: Host, facts: Facts, unit: str) -> str | None:
    """Images enable some units on machines that have no use for them, where they end at once."""
    own = ownership.own_devices(facts)
    if unit == "nvidia-fabricmanager.service":
        switched = (own["nvswitches"] or own["nvlink_management_nics"]) and not ownership.board_is_shared(facts)
        return "The board has NVSwitches. The fabric's state stays Completed without it." if switched else None
    if unit == "nvidia-imex.service" and not host.exists("/etc/nvidia-imex/nodes_config.cfg"):
        return None
    if unit == "nvidia-gridd.service" and not any(gpu.get("vgpu") for gpu in own["accelerators"]):
        return None
    return "Its unit is enabled." if is_enabled(host, unit) else None
