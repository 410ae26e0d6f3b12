"""Probes: steps that check from the hardware's side that the stack works."""

from __future__ import annotations

import os
import re

from .._errors import FleetError
from .._facts import ownership, pci
from .._facts.text import link_name
from .._host import Output, poll
from .._nvidia_smi import parse_report
from .._resources import Resource
from .blacklists import NextBoot, ids_for_guests
from .runtimes import RuntimeProbe
from .step import Deviation, Order, Run, Step
from .toolkit import ToolkitSettings

_QUERY_SECONDS = 60
_SETTLE_SECONDS = 120


class Probe(Step):
    kind = "probe"
    order = Order.PROBES

    def problems(self) -> list[str]:
        raise NotImplementedError

    def addresses(self) -> list[str]:
        """The recipe's devices that are still the host's.

        A rollback's recipe may date from before a device was given to a guest.
        """
        return [
            address
            for address in self.resource["addresses"]
            if not ownership.kept_on(
                link_name(self.host, f"{pci.DEVICES}/{address}/driver"), pci.driver_override(self.host, address)
            )
        ]

    def verify(self) -> list[Deviation]:
        return [self.deviation(text) for text in self.problems()] if self.host.live and self.run.settled else []


class _Bound(Probe):
    """Checks that each device is bound to the module that should drive it."""

    def verify(self) -> list[Deviation]:
        """Verify the bindings, and note each device whose PCI id is reserved for guests.

        That is only a warning, since whichever driver loads first gets a device.
        """
        for claimed, place in ids_for_guests(self.host).items():
            if addresses := [address for address in self.addresses() if pci.pci_id(self.host, address) == claimed]:
                self.run.note(
                    f"{place} keeps devices with the id {claimed} for guests, so the host may lose "
                    f"{', '.join(addresses)} at the next boot."
                )
        return super().verify()

    def problems(self) -> list[str]:
        wrong: dict[str, list[str]] = {}
        for address in self.addresses():
            link = f"/sys/bus/pci/devices/{address}/driver"
            bound = os.path.basename(self.host.resolve(link)) if self.host.exists(link) else "no driver"
            if bound != self.resource["driver"]:
                wrong.setdefault(bound, []).append(address)
        return [f"{', '.join(some)}: bound to {bound}, not {self.resource['driver']}" for bound, some in wrong.items()]


def _nvidia_smi(run: Run, *options: str) -> Output:
    """The driver's answer. An earlier one is good enough only where the run has changed nothing."""
    if not run.check_mode or run.restart:
        run.host.forget_answers()
    return run.host.ask("nvidia-smi", *options, timeout=_QUERY_SECONDS)


class _Nvidia(Probe):
    def problems(self) -> list[str]:
        # The fabric trains for some time after Fabric Manager starts.
        seconds = _SETTLE_SECONDS if self.run.restart else 0
        return poll(self._query, lambda found: not any("In Progress" in text for text in found), seconds, pause=3)

    def _query(self) -> list[str]:
        result = _nvidia_smi(self.run, "-q", "-x")
        if not result.ok:
            return [f"nvidia-smi fails: {result.reason}"]
        log = parse_report(result.out)
        if log is None:
            return ["nvidia-smi's answer is cut short or garbled"]
        gpus, expected = log.findall("gpu"), len(self.addresses())
        version, wanted = log.findtext("driver_version"), self.run.versions.get("driver")
        flavour = "open" if "Open Kernel Module" in self.host.value("/proc/driver/nvidia/version") else "proprietary"
        problems = []
        if len(gpus) != expected:
            problems.append(f"nvidia-smi lists {len(gpus)} GPUs, and the bus has {expected}")
        if wanted and version != wanted:
            problems.append(f"Driver {version} is running, not {wanted}")
        if self.resource.get("module") not in (None, flavour):
            problems.append(f"The {flavour} kernel module is running, not the {self.resource['module']} one")
        unit = self.resource.get("persistence")
        persistence_off = any(gpu.findtext("persistence_mode") == "Disabled" for gpu in gpus)
        if unit and persistence_off and unit not in self.run.state.restarts:
            problems.append(f"Persistence mode is off. See `systemctl cat {unit}`")
        if self.resource.get("fabric"):
            fabrics = {(gpu.findtext("fabric/state", "N/A"), gpu.findtext("fabric/status", "N/A")) for gpu in gpus}
            for state, status in sorted(fabrics):
                if state not in ("N/A", "Not Supported") and (state, status) != ("Completed", "Success"):
                    problems.append(f"The NVLink fabric is {state} ({status}). See nvidia-fabricmanager's journal")
        return problems


class _Licence(Probe):
    def problems(self) -> list[str]:
        # A new token takes a while to be served.
        seconds = _SETTLE_SECONDS if self.resource.get("token") and not self.run.check_mode else 0
        return poll(self._query, lambda found: not found, seconds, pause=3)

    def _query(self) -> list[str]:
        states = re.findall(r"License Status\s*:\s*(.+)", _nvidia_smi(self.run, "-q").out)
        if states and all(state.startswith("Licensed") for state in states):
            return []
        return [f"The vGPU is not licensed ({', '.join(states) or 'no answer'}). Check accel_vgpu_token"]


class _Attribute(Probe):
    """Checks that at least `count` of the files that match a pattern contain the value. The default count is one."""

    def problems(self) -> list[str]:
        good = [p for p in self.host.glob(self.resource["glob"]) if str(self.resource["value"]) in self.host.value(p)]
        count = self.resource.get("count", 1)
        message = f"{len(good)} of {count} {self.resource['what']}"
        return [message] if len(good) < count else []


class _Observed(Probe):
    """Reports a problem that the facts already show, once the path `once` exists and no reboot is owed."""

    def problems(self) -> list[str]:
        if self.run.state.reboots or not self.host.exists(self.resource["once"]):
            return []
        return [self.resource["problem"]]


_PROBES: dict[str, type[Step]] = {
    "bound": _Bound,
    "nvidia": _Nvidia,
    "licence": _Licence,
    "attribute": _Attribute,
    "next_boot": NextBoot,
    "observed": _Observed,
    "runtime": RuntimeProbe,
    "toolkit": ToolkitSettings,
}


def probe_steps(run: Run, resource: Resource) -> list[Step]:
    if resource["probe"] not in _PROBES:
        raise FleetError(f"The recipe names the unknown probe {resource['probe']}. Known: {', '.join(_PROBES)}.")
    return [_PROBES[resource["probe"]](run, resource, resource["id"])]
