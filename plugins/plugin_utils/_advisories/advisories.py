"""Judge a version by dated data: whether it has a known vulnerability, and whether its vendor still supports it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._versions import numbers
from .._base.documents import data_file
from .._config.advisories import VersionVariables, read_advisories

VULNERABLE, FIXED, NOT_KNOWN = "vulnerable", "no known flaw", "not known"
SUPPORTED, ENDED = "supported", "out of support"
TITLES = {
    "driver": "driver",
    "toolkit": "container toolkit",
    "operator": "GPU Operator",
    "dcgm": "DCGM",
    "exporter": "DCGM exporter",
    "firmware": "NIC firmware",
}


class VersionVerdict(NamedTuple):
    security: str = NOT_KNOWN
    # The bulletins that affect it, and the first version that none of them does.
    bulletins: tuple[str, ...] = ()
    fixed_in: str | None = None
    support: str = NOT_KNOWN
    end_of_life: str | None = None


class Advisories:
    """The collection's data with the user's. `today` decides which branches have ended."""

    def __init__(self, own: Mapping[str, Any] | None = None, today: date | None = None) -> None:
        parts = [read_advisories("advisories.yml", data_file(Path(__file__).with_name("advisories.yml")))]
        parts += [dict(own)] if own else []
        self.date: str = max(part["date"] for part in parts)
        self._month = (today or date.today()).strftime("%Y-%m")
        self._ends = {int(branch): end for part in parts for branch, end in part["branches"].items()}
        self._others_ended = max(part["others_ended_up_to"] for part in parts)
        self._bulletins = [each for part in parts for each in part["bulletins"]]
        self._last_shipped = {(each["component"], each["vendor"]): each["name"] for each in parts[0]["bulletins"]}

    @classmethod
    def of(cls, lookup: Callable[[str], Any]) -> Advisories:
        return cls(VersionVariables(lookup).advisories)

    def judge(self, component: str, version: str | None, vendor: str = "nvidia", model: str = "") -> VersionVerdict:
        """A version is only free of known flaws if the component's last bulletin covers it."""
        if not version or not numbers(version):
            return VersionVerdict()
        fixes = self._fixes(component, vendor, model)
        floors = {name: _floor(component, version, fixed) for name, fixed in fixes.items()}
        above = {name: at for name, at in floors.items() if at and _is_before(component, version, at)}
        covered = bool(floors and list(floors.values())[-1])
        # A user's bulletin may be older than ours, so it can't vouch for a branch that ours has passed over.
        ours = self._last_shipped.get((component, vendor), "")
        if ours in floors and not floors[ours]:
            covered &= not any(_is_before(component, version, each) for each in fixes[ours])
        support = self._support(numbers(version)[0]) if (component, vendor) == ("driver", "nvidia") else ()
        fixed_in = max(above.values(), key=lambda floor: _rank(component, floor), default=None)
        return VersionVerdict(
            VULNERABLE if above else FIXED if covered else NOT_KNOWN, tuple(above), fixed_in, *support
        )

    def notes(self, component: str, version: str | None, vendor: str = "nvidia") -> list[str]:
        """Sentences on what is wrong with a version. Of a driver's branch alone, only its support can be told."""
        verdict, said = self.judge(component, version, vendor), []
        if verdict.security == VULNERABLE and "." in str(version):
            said.append(
                f"The {TITLES[component]} {version} is vulnerable, by {' and '.join(verdict.bulletins)}. "
                f"{verdict.fixed_in} fixes what was known on {self.date}."
            )
        if verdict.support == ENDED:
            supported = ", ".join(str(branch) for branch in sorted(self._ends) if self._support(branch)[0] == SUPPORTED)
            said.append(
                f"NVIDIA's support for driver branch {numbers(str(version))[0]} has ended. "
                f"Its supported branches are {supported or 'newer than the data of this release'}."
            )
        return said

    def wants_update(self, mode: str, installed: str) -> bool:
        """Whether accel_driver_update would move this driver, given a better one."""
        return mode == "latest" or (mode == "security" and self.judge("driver", installed).security == VULNERABLE)

    def update(self, mode: str, installed: str, offered: Iterable[str]) -> str | None:
        """The driver that accel_driver_update moves to: the newest of the branch, unless that mends nothing."""
        newest = newest_of_branch("driver", installed, offered)
        if not newest or numbers(newest) <= numbers(installed) or not self.wants_update(mode, installed):
            return None
        mended = set(self.judge("driver", installed).bulletins) - set(self.judge("driver", newest).bulletins)
        return newest if mended or mode == "latest" else None

    def _fixes(self, component: str, vendor: str, model: str) -> dict[str, list[str]]:
        """Each bulletin's first fixed versions. Its entries for a model stand in place of its general ones."""
        about = [each for each in self._bulletins if (each["component"], each["vendor"]) == (component, vendor)]
        special = {each["name"] for each in about if model in each["models"]}
        fixes: dict[str, list[str]] = {}
        for each in about:
            if model in each["models"] or not (each["models"] or each["name"] in special):
                fixes.setdefault(each["name"], []).extend(each["fixed"])
        return fixes

    def _support(self, branch: int) -> tuple[str, str | None]:
        if end := self._ends.get(branch):
            return (ENDED if end < self._month else SUPPORTED), end
        return (ENDED if branch <= self._others_ended else NOT_KNOWN), None


def newest_of_branch(component: str, version: str | None, offered: Iterable[str]) -> str | None:
    """The newest offered version on this version's branch. Only a driver has branches that a host stays on."""
    branch = numbers(version or "")[:1] if component == "driver" else ()
    return max((each for each in offered if numbers(each)[: len(branch)] == branch), key=numbers, default=None)


def _rank(component: str, version: str) -> tuple[int, ...]:
    """A firmware's first number names the card, and its bulletins leave that out."""
    return numbers(version)[-2:] if component == "firmware" else numbers(version)


def _is_before(component: str, version: str, fix: str) -> bool:
    is_release = not re.search(r"[-~.](rc|alpha|beta)", version)
    return (_rank(component, version), is_release) < (_rank(component, fix), True)


def _floor(component: str, version: str, fixed: list[str]) -> str | None:
    """The fix on this version's line of releases. Without one the last fix counts, but never for a driver."""
    width = 1 if component in ("driver", "firmware") else 2
    line = [each for each in fixed if _rank(component, each)[:width] == _rank(component, version)[:width]]
    return max(line or ([] if component == "driver" else fixed), key=lambda each: _rank(component, each), default=None)
