"""Find where the site sets a sysctl or a sysfs attribute for each boot. None of those files is ever edited."""

from __future__ import annotations

import configparser
import fnmatch
import os
import re
from typing import NamedTuple

from .._host import Host

_PREFIXES = ("/lib", "/usr/lib", "/usr/local/lib", "/run", "/etc")
_TUNED_FOLDERS = ("/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned")


class Setting(NamedTuple):
    source: str
    value: str


def clean(value: object) -> str:
    return " ".join(str(value).split())


def _files(host: Host, folder: str) -> list[str]:
    """The files of a folder such as sysctl.d, in the order of reading. One in /etc hides others of its name."""
    by_name = {os.path.basename(path): path for top in _PREFIXES for path in host.glob(f"{top}/{folder}/*.conf")}
    return [by_name[name] for name in sorted(by_name)]


def _sysctls(host: Host, paths: list[str]) -> dict[str, Setting]:
    """The last setting of each key in these files."""
    return {
        key.replace("/", "."): Setting(path, clean(value))
        for path in paths
        for key, value in re.findall(r"^[\s\ufeff]*-?([^#;=\s]+)\s*=(.*)$", host.value(path), re.MULTILINE)
    }


def later_sysctls(host: Host, ours: str) -> dict[str, Setting]:
    """The sysctls that are set after our file at boot, and so win over it.

    tuned applies sysctl.d again after its profile, unless it is told not to.
    """
    paths = [path for path in _files(host, "sysctl.d") if os.path.basename(path) > os.path.basename(ours)]
    last = re.search(r"^\s*reapply_sysctl\s*=\s*(0|false|no)\b", host.value("/etc/tuned/tuned-main.conf"), re.M | re.I)
    return {**_sysctls(host, paths), **(_tuned(host) if last else {})}


def sysctls(host: Host) -> dict[str, Setting]:
    """The sysctls that the host would have without our files. A key may be a pattern."""
    paths = [path for path in _files(host, "sysctl.d") if "accel-fleet-" not in os.path.basename(path)]
    return {**_tuned(host), **_sysctls(host, [*paths, "/etc/sysctl.conf"])}


def sysctl(settings: dict[str, Setting], key: str) -> Setting | None:
    """The setting that counts for a key: its own, or else the last pattern that matches it."""
    key = key.replace("/", ".")
    patterns = (setting for pattern, setting in reversed(settings.items()) if fnmatch.fnmatchcase(key, pattern))
    return settings.get(key) or next(patterns, None)


def attribute(host: Host, pattern: str) -> Setting | None:
    """The site's line in tmpfiles.d that writes to any of the files that match a pattern."""
    for path in _files(host, "tmpfiles.d"):
        text = "" if "accel-fleet-" in os.path.basename(path) else host.value(path)
        for target, value in re.findall(r"^[ \t]*w\S*[ \t]+(\S+)(?:[ \t]+\S+){4}[ \t]+(.*)$", text, re.MULTILINE):
            if target == pattern or fnmatch.fnmatchcase(target, pattern) or fnmatch.fnmatchcase(pattern, target):
                return Setting(path, clean(value))
    return None


def _tuned(host: Host) -> dict[str, Setting]:
    """The sysctls of tuned's active profiles."""
    winners: dict[str, Setting] = {}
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
                winners.setdefault(key, Setting(f"The tuned profile {name}", clean(value).strip('"')))
        todo[:0] = re.findall(r"[^\s,;]+", profile.get("main", "include", fallback=""))[::-1]
    return winners
