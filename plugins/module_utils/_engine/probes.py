"""Proof from the hardware's side that the stack works."""

from __future__ import annotations

import os
import re
import time
from xml.etree import ElementTree

from .._errors import FleetError
from .._host import Host
from .step import Change, Finding, Order, Resource, Run, Step

_QUERY_SECONDS = 60
_SETTLE_SECONDS = 120


class _Probe(Step):
    kind = "probe"
    order = Order.PROBES

    def problems(self) -> list[str]:
        raise NotImplementedError

    def verify(self) -> list[Finding]:
        return [self.finding(text) for text in self.problems()] if self.host.live and self.run.settled else []


class _Bound(_Probe):
    """Each device is bound to the module that should drive it."""

    def problems(self) -> list[str]:
        wrong: dict[str, list[str]] = {}
        for address in self.resource["addresses"]:
            link = f"/sys/bus/pci/devices/{address}/driver"
            bound = os.path.basename(self.host.resolve(link)) if self.host.exists(link) else "no driver"
            if bound != self.resource["driver"]:
                wrong.setdefault(bound, []).append(address)
        return [f"{', '.join(some)}: bound to {bound}, not {self.resource['driver']}" for bound, some in wrong.items()]


class _Nvidia(_Probe):
    def problems(self) -> list[str]:
        deadline = time.monotonic() + (_SETTLE_SECONDS if self.run.restart else 0)
        while True:
            problems = self._query()
            # The fabric trains for some time after Fabric Manager starts.
            if not any("In Progress" in text for text in problems) or time.monotonic() >= deadline:
                return problems
            time.sleep(3)

    def _query(self) -> list[str]:
        result = self.host.run(["nvidia-smi", "-q", "-x"], _QUERY_SECONDS)
        if not result.ok:
            return [f"nvidia-smi fails: {result.reason}"]
        try:
            log = ElementTree.fromstring(result.out)
        except ElementTree.ParseError as error:
            return [f"nvidia-smi's answer is garbled: {error}"]
        gpus, expected = log.findall("gpu"), len(self.resource["addresses"])
        version, wanted = log.findtext("driver_version"), self.run.versions.get("driver")
        flavour = "open" if "Open Kernel Module" in self.host.value("/proc/driver/nvidia/version") else "proprietary"
        problems = [f"nvidia-smi lists {len(gpus)} GPUs, and the bus has {expected}"] * (len(gpus) != expected)
        if wanted and version != wanted:
            problems.append(f"Driver {version} is running, not {wanted}")
        if self.resource.get("module") not in (None, flavour):
            problems.append(f"The {flavour} kernel module is running, not the {self.resource['module']} one")
        unit = self.resource.get("persistence")
        lapsed = any(gpu.findtext("persistence_mode") == "Disabled" for gpu in gpus)
        if unit and lapsed and unit not in self.run.state.restarts:
            problems.append(f"Persistence mode is off. See `systemctl cat {unit}`")
        fabrics = {(gpu.findtext("fabric/state", "N/A"), gpu.findtext("fabric/status", "N/A")) for gpu in gpus}
        for state, status in sorted(fabrics) if self.resource.get("fabric") else []:
            if state not in ("N/A", "Not Supported") and (state, status) != ("Completed", "Success"):
                problems.append(f"The NVLink fabric is {state} ({status}). See nvidia-fabricmanager's journal")
        return problems


class _Licence(_Probe):
    def problems(self) -> list[str]:
        # A new token takes a while to be served.
        deadline = time.monotonic() + (0 if self.run.check_mode else _SETTLE_SECONDS)
        while True:
            states = re.findall(r"License Status\s*:\s*(.+)", self.host.run(["nvidia-smi", "-q"], _QUERY_SECONDS).out)
            if states and all(state.startswith("Licensed") for state in states):
                return []
            if time.monotonic() >= deadline or not self.resource.get("token"):
                return [f"The vGPU is not licensed ({', '.join(states) or 'no answer'}). Check accel_vgpu_token"]
            time.sleep(3)


class _Attribute(_Probe):
    """`count` files match a pattern, or at least one, and each has the value."""

    def problems(self) -> list[str]:
        good = [p for p in self.host.glob(self.resource["glob"]) if self.resource["value"] in self.host.value(p)]
        count = self.resource.get("count", 1)
        return [f"{len(good)} of {count} {self.resource['what']}"] * (len(good) < count)


class _Observed(_Probe):
    """Something that the facts already show to be wrong."""

    def problems(self) -> list[str]:
        return (
            [] if self.run.state.reboots or not self.host.exists(self.resource["once"]) else [self.resource["problem"]]
        )


class Cdi(_Probe):
    """A CDI specification whose host paths all exist. It goes stale with every driver or MIG change."""

    kind = "cdi"

    def problems(self) -> list[str]:
        text = self.host.read(self.name)
        paths = re.findall(r"""hostPath"?:\s*["']?(/[^"'\s,]+)""", text or "")
        gone = [path for path in paths if not self.host.exists(path)]
        return [f"{self.name} is missing"] * (text is None) + [
            f"{self.name} names {path}, which is gone" for path in gone[:1]
        ]

    def _usable(self) -> bool:
        return self.host.live and self.run.settled and self.run.loaded(self.resource["module"])

    def plan(self) -> list[Change]:
        return [self.change("generate")] if self._usable() and self.problems() else []

    def apply(self) -> None:
        self.remember(ours=not self.host.exists(self.name))
        self.run.state.save()
        os.makedirs(os.path.dirname(self.name), exist_ok=True)
        self.host.must(f"generate {self.name}", self.resource["generate"], 300)

    def verify(self) -> list[Finding]:
        unlinked = without_char_link(self.host) if self._usable() else []
        if unlinked:
            self.run.note(
                f"/dev/char has no link to {unlinked[0]}, so a systemd reload can cut containers that don't use CDI "
                "off from their GPUs. Run `nvidia-ctk system create-dev-char-symlinks --create-all` at boot."
            )
        return super().verify() if self._usable() else []


def without_char_link(host: Host) -> list[str]:
    """NVIDIA's devices that systemd can't find by their numbers."""
    numbers = {path: os.stat(host.path(path)).st_rdev for path in host.glob("/dev/nvidia[0-9]*")}
    return [path for path, n in numbers.items() if n and not host.exists(f"/dev/char/{os.major(n)}:{os.minor(n)}")]


class CdiUndo(Step):
    kind = "cdi"

    def plan(self) -> list[Change]:
        return [self.change("remove" if self.record.get("ours", True) else "forget")] if self.record else []

    def apply(self) -> None:
        if self.record.get("ours", True):
            self.host.remove(self.name)
        self.forget()


_PROBES = {"bound": _Bound, "nvidia": _Nvidia, "licence": _Licence, "attribute": _Attribute, "observed": _Observed}


def probe_steps(run: Run, resource: Resource) -> list[Step]:
    if resource["probe"] not in _PROBES:
        raise FleetError(f"The recipe names the unknown probe {resource['probe']}. Known: {', '.join(_PROBES)}.")
    return [_PROBES[resource["probe"]](run, resource, resource["id"])]
