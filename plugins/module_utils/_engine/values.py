"""Kernel settings that are files: sysctls and sysfs attributes. Each is set live, and kept for the next boot."""

from __future__ import annotations

import configparser
import contextlib
import fnmatch
import os
import re
from typing import cast

from .._errors import FleetError
from .._host import Host
from .._resources import Resource
from .files import own_file
from .step import Deviation, HostChange, Order, Run, Step

_SYSCTL_FOLDERS = ("/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d")
_TUNED_FOLDERS = ("/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned")


def _clean(value: object) -> str:
    return " ".join(str(value).split())


def _in_force(text: str) -> str:
    """An attribute's present value. Some attributes list their choices and bracket the one in force."""
    return re.sub(r".*\[(.*)\].*", r"\1", _clean(text))


def _set(host: Host, path: str, value: str) -> None:
    try:
        with open(host.path(path), "w") as file:
            file.write(f"{value}\n")
    except OSError as error:
        raise FleetError(f"The kernel refuses '{value}' for {path}: {error.strerror}. Check the value.") from error


class Value(Step):
    """Writes one value to all the files that match a pattern."""

    kind = "value"
    order = Order.VALUES

    def __init__(self, run: Run, resource: Resource, name: str, pattern: str, value: object) -> None:
        super().__init__(run, resource, name)
        self.pattern, self.value = pattern, _clean(value)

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
        return [self.change(f"set from {next(iter(wrong.values()))} to {self.value}")] if wrong else []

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
        winners = {**_later_files(self.host, self.name, wanted), **_tuned(self.host)}
        return [
            self.deviation(f"{source} sets {key} to {value} at boot, over our {wanted[key]}. Remove it there")
            for key, (source, value) in winners.items()
            if key in wanted and value != _clean(wanted[key])
        ]


def _later_files(host: Host, ours: str, keys: dict[str, str]) -> dict[str, tuple[str, str]]:
    by_name = {os.path.basename(path): path for folder in _SYSCTL_FOLDERS for path in host.glob(f"{folder}/*.conf")}
    winners = {}
    for name in sorted(name for name in by_name if name > os.path.basename(ours)):
        for key, value in re.findall(r"^[\s\ufeff]*-?([^#;=\s]+)\s*=(.*)$", host.value(by_name[name]), re.MULTILINE):
            if key.replace("/", ".") in keys:
                winners[key.replace("/", ".")] = (by_name[name], _clean(value))
    return winners


def _tuned(host: Host) -> dict[str, tuple[str, str]]:
    """The sysctls with which tuned's profile overrides sysctl.d, each with its source and value.

    tuned applies sysctl.d again after its profile, unless it is told not to.
    """
    if not re.search(r"^\s*reapply_sysctl\s*=\s*(0|false|no)\b", host.value("/etc/tuned/tuned-main.conf"), re.M | re.I):
        return {}
    winners: dict[str, tuple[str, str]] = {}
    todo, seen = host.value("/etc/tuned/active_profile").split()[::-1], set()
    while todo:
        name = todo.pop(0)
        if name in seen:
            continue
        seen.add(name)
        profile = configparser.ConfigParser(strict=False, interpolation=None, allow_no_value=True)
        try:
            profile.read_string(next(filter(None, (host.value(f"{f}/{name}/tuned.conf") for f in _TUNED_FOLDERS)), ""))
        except configparser.Error:
            continue
        if profile.has_section("sysctl"):
            for key, value in profile.items("sysctl"):
                winners.setdefault(key, (f"The tuned profile {name}", _clean(value).strip('"')))
        todo[:0] = re.findall(r"[^\s,;]+", profile.get("main", "include", fallback=""))[::-1]
    return winners


def _sysctl_path(key: str) -> str:
    return "/proc/sys/" + (key if "/" in key.split(".")[0] else key.translate(str.maketrans("./", "/.")))


def sysctl_steps(run: Run, resource: Resource) -> list[Step]:
    settings = {}
    optional = cast("list[str]", resource.get("optional", []))
    for key, value in resource["settings"].items():
        if not run.host.exists("/proc/sys/vm") or run.host.exists(_sysctl_path(key)):
            present = run.host.value(_sysctl_path(key)) if key in resource.get("at_least", []) else ""
            larger = present.isdigit() and str(value).isdigit() and int(present) > int(value)
            settings[key] = present if larger else _clean(value)
        elif any(fnmatch.fnmatch(key, pattern) for pattern in optional):
            run.note(f"Skipped the optional sysctl {key}: this kernel lacks it.")
        else:
            raise FleetError(
                f"This kernel has no sysctl {key}. Check its spelling, or leave it out with null in accel_sysctls."
            )
    # Letters sort after digits, so that 99-* would lose to a cloud image's own file.
    path = f"/etc/sysctl.d/zz-accel-fleet-{resource['id']}.conf"
    steps: list[Step] = [own_file(run, resource, path, "".join(f"{k} = {v}\n" for k, v in settings.items()))]
    steps += [Value(run, resource, key, _sysctl_path(key), value) for key, value in settings.items()]
    return [*steps, _BootOrder(run, {**resource, "settings": settings}, path)] if settings else []


def attribute_steps(run: Run, resource: Resource) -> list[Step]:
    pattern, value = resource["glob"], resource["value"]
    if run.host.live and not run.host.glob(pattern):
        run.note(f"Skipped {resource['id']}: this machine has no {pattern}.")
        return []
    path = f"/etc/tmpfiles.d/accel-fleet-{resource['id']}.conf"
    return [
        own_file(run, resource, path, f"w {pattern} - - - - {value}\n"),
        Value(run, resource, pattern, pattern, value),
    ]
