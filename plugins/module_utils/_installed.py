"""The packages that dpkg and rpm have installed."""

from __future__ import annotations

import functools
import re

from ._host import Host

RPM_ROW = "%{NAME} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\\n"


def dpkg_status(host: Host) -> list[tuple[str, str, str, str]]:
    """Each package as (name, selection, state, version). Reading dpkg's file costs no process."""
    return _dpkg_rows(host.read("/var/lib/dpkg/status") or "")


@functools.lru_cache(maxsize=1)
def _dpkg_rows(status: str) -> list[tuple[str, str, str, str]]:
    rows = []
    for stanza in status.split("\n\n"):
        fields = dict(re.findall(r"^(Package|Status|Version): (.*)$", stanza, re.MULTILINE))
        if len(fields) == 3:
            words = fields["Status"].split()
            rows.append((fields["Package"], words[0], words[-1], fields["Version"]))
    return rows


def evr(version: str) -> str:
    """Normalise an RPM version by leaving out an epoch of 0."""
    return version[2:] if version.startswith("0:") else version


def rpm_database(host: Host) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    if host.live or host.exists("/var/lib/rpm") or host.exists("/usr/lib/sysimage/rpm"):
        argv = ["rpm", f"--root={host.root}", "-qa", "--nodigest", "--nosignature", "--queryformat", RPM_ROW]
        for line in host.must("list the installed packages", argv).splitlines():
            name, _space, version = line.partition(" ")
            found.setdefault(name, []).append(evr(version))
    return found
