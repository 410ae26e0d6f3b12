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
_DEVICES = re.compile(r"/dev/(nvidia\d+|accel/accel\d+|kfd)$")
# The kernel keeps 15 characters of a process's name.
_DAEMONS = (
    "nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "nvidia-imex", "nvidia-gridd", "nvlsm", "nvidia-smi",
    "dcgm-exporter", "nvidia-device-p", "gpu-feature-dis",
)  # fmt: skip


def accelerator_users(
    host: Host, devices: re.Pattern[str] = _DEVICES, ignored: tuple[str, ...] = _DAEMONS
) -> list[dict[str, object]]:
    """The processes that have an accelerator open, other than the vendors' own daemons."""
    users = []
    for process in host.glob("/proc/[0-9]*") if host.live else []:
        holds = any(devices.match(_target(descriptor)) for descriptor in host.glob(f"{process}/fd/*"))
        name = host.value(f"{process}/comm") if holds else ""
        if name and name not in ignored:
            users.append({"pid": int(os.path.basename(process)), "name": name})
    return users


def _target(descriptor: str) -> str:
    try:
        return os.readlink(descriptor)
    except OSError:
        return ""  # It was closed since the listing.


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
        fabrics = {(gpu.findtext("fabric/state", "N/A"), gpu.findtext("fabric/status", "N/A")) for gpu in gpus}
        for state, status in sorted(fabrics) if self.resource.get("fabric") else []:
            if state not in ("N/A", "Not Supported") and (state, status) != ("Completed", "Success"):
                problems.append(f"The NVLink fabric is {state} ({status}). See nvidia-fabricmanager's journal")
        return problems


class _Licence(_Probe):
    def problems(self) -> list[str]:
        deadline = time.monotonic() + (_SETTLE_SECONDS if self.run.restart else 0)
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
        self.remember()
        self.run.state.save()
        os.makedirs(os.path.dirname(self.name), exist_ok=True)
        self.host.must(f"generate {self.name}", self.resource["generate"], 300)

    def verify(self) -> list[Finding]:
        return super().verify() if self._usable() else []


class CdiUndo(Step):
    kind = "cdi"

    def plan(self) -> list[Change]:
        return [self.change("remove")] if self.record else []

    def apply(self) -> None:
        self.host.remove(self.name)
        self.forget()


_PROBES = {"bound": _Bound, "nvidia": _Nvidia, "licence": _Licence, "attribute": _Attribute, "observed": _Observed}


def probe_steps(run: Run, resource: Resource) -> list[Step]:
    if resource["probe"] not in _PROBES:
        raise FleetError(f"The recipe names the unknown probe {resource['probe']}. Known: {', '.join(_PROBES)}.")
    return [_PROBES[resource["probe"]](run, resource, resource["id"])]
