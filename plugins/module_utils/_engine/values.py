"""Kernel settings that are files: sysctls and sysfs attributes. Each is set live, and kept for the next boot."""

from __future__ import annotations

import contextlib
import fnmatch
import re
from typing import cast

from .._errors import FleetError
from .._host import Host
from .._resources import Resource
from . import site_values
from .files import File, own_file
from .site_values import Setting, clean
from .step import Deviation, HostChange, Order, Run, Step


def _in_force(text: str) -> str:
    """An attribute's present value. Some attributes list their choices and bracket the one in force."""
    return re.sub(r".*\[(.*)\].*", r"\1", clean(text))


def _set(host: Host, path: str, value: str) -> None:
    try:
        with open(host.path(path), "w") as file:
            file.write(f"{value}\n")
    except OSError as error:
        raise FleetError(f"The kernel refuses '{value}' for {path}: {error.strerror}. Check the value.") from error


class Value(Step):
    """Writes one value to all the files that match a pattern.

    `file` keeps it for the next boot. `theirs` is the site's own setting of it, which the plan names.
    """

    kind = "value"
    order = Order.VALUES

    def __init__(
        self, file: File, resource: Resource, name: str, pattern: str, value: object, theirs: Setting | None
    ) -> None:
        super().__init__(file.run, resource, name)
        self.file, self.pattern, self.value = file, pattern, clean(value)
        self.overridden = theirs if theirs and theirs.value != self.value else None

    def _wrong(self) -> dict[str, str]:
        if not self.host.live:
            return {}
        found = {}
        for path in self.host.glob(self.pattern):
            # An offline processor keeps its files, and answers every read and write with an error.
            with contextlib.suppress(FleetError):
                found[path] = _in_force(self.host.read(path) or "")
        return {path: value for path, value in found.items() if value != self.value}

    def plan(self) -> list[HostChange]:
        wrong = self._wrong()
        theirs, over = self.overridden, ""
        if theirs and (wrong or self.file.plan()):
            self.run.override(f"{theirs.source} sets {self.name} to {theirs.value}. It stays, and we set {self.value}.")
            over = f", over the {theirs.value} of {theirs.source[0].lower()}{theirs.source[1:]}"
        return [self.change(f"set from {next(iter(wrong.values()))} to {self.value}{over}")] if wrong else []

    def apply(self) -> None:
        wrong = self._wrong()
        record = self.remember({"before": {}})
        record.update({"before": {**wrong, **record["before"]}, "value": self.value})
        self.run.state.save()
        for path in wrong:
            _set(self.host, path, self.value)

    def verify(self) -> list[Deviation]:
        return [self.deviation(f"{self.name} is {now}, not {self.value}") for now in set(self._wrong().values())]


class ValueUndo(Step):
    """Sets the earlier values back. A value that someone else has set since stays."""

    kind = "value"
    order = Order.VALUES

    def plan(self) -> list[HostChange]:
        return [self.change(f"set back to {next(iter(self.record['before'].values()), '')}")] if self.record else []

    def apply(self) -> None:
        for path, before in self.record["before"].items():
            if self.host.live and _in_force(self.host.value(path)) == self.record["value"]:
                _set(self.host, path, before)
        self.forget()


class _BootOrder(Step):
    """Reports any setting that would override our sysctl file at the next boot."""

    kind = "sysctl"
    order = Order.PROBES

    def verify(self) -> list[Deviation]:
        wanted = self.resource["settings"]
        winners = site_values.later_sysctls(self.host, self.name)
        return [
            self.deviation(f"{source} sets {key} to {value} at boot, over our {wanted[key]}. Remove it there")
            for key, (source, value) in winners.items()
            if key in wanted and value != clean(wanted[key])
        ]


def _sysctl_path(key: str) -> str:
    return "/proc/sys/" + (key if "/" in key.split(".")[0] else key.translate(str.maketrans("./", "/.")))


def sysctl_steps(run: Run, resource: Resource) -> list[Step]:
    settings = {}
    optional = cast("list[str]", resource.get("optional", []))
    for key, value in resource["settings"].items():
        if not run.host.exists("/proc/sys/vm") or run.host.exists(_sysctl_path(key)):
            present = run.host.value(_sysctl_path(key)) if key in resource.get("at_least", []) else ""
            larger = present.isdigit() and str(value).isdigit() and int(present) > int(value)
            settings[key] = present if larger else clean(value)
        elif any(fnmatch.fnmatch(key, pattern) for pattern in optional):
            run.note(f"Skipped the optional sysctl {key}: this kernel lacks it.")
        else:
            raise FleetError(
                f"This kernel has no sysctl {key}. Check its spelling, or leave it out with null in accel_sysctls."
            )
    # Letters sort after digits, so that 99-* would lose to a cloud image's own file.
    path = f"/etc/sysctl.d/zz-accel-fleet-{resource['id']}.conf"
    file = own_file(run, resource, path, "".join(f"{k} = {v}\n" for k, v in settings.items()))
    theirs = site_values.sysctls(run.host)
    steps: list[Step] = [file]
    for key, value in settings.items():
        steps.append(Value(file, resource, key, _sysctl_path(key), value, site_values.sysctl(theirs, key)))
    return [*steps, _BootOrder(run, {**resource, "settings": settings}, path)] if settings else []


def attribute_steps(run: Run, resource: Resource) -> list[Step]:
    pattern, value = resource["glob"], resource["value"]
    if run.host.live and not run.host.glob(pattern):
        run.note(f"Skipped {resource['id']}: this machine has no {pattern}.")
        return []
    path = f"/etc/tmpfiles.d/accel-fleet-{resource['id']}.conf"
    file = own_file(run, resource, path, f"w {pattern} - - - - {value}\n")
    return [file, Value(file, resource, pattern, pattern, value, site_values.attribute(run.host, pattern))]
