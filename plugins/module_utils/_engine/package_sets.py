"""Decide which version a set of packages should have, and which packages that changes.

Nothing here calls a package manager or reads the host.
"""

from __future__ import annotations

import fnmatch
import re
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Mapping

from .._errors import FleetError
from .._facts.stack import is_vendors_build
from .._resources import Resource
from .._state import Record
from .._versions import dpkg_order, matches, order, upstream
from .managers.base import Transaction

Catalog = Mapping[str, "list[str]"]


def kernel_version(release: str) -> str:
    """A kernel release as RPM versions spell it."""
    return re.sub(r"(\.(x86_64|aarch64)(\+\w+)?|-(default|azure|64kb))$", "", release)


def named(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


@dataclass
class PackageSet:
    """Packages that go together. With a `family`, they and their relatives share one version.

    The members that match `extras` are ones that a host works without, so they are never a reason to disturb or refuse
    it. A set that `follows` an installed package takes that package's version, or else the newest of its series.
    Relatives that match `rivals` can't be installed beside the members, so they go where the others come along.
    A set that `displaces` another origin's driver takes its place even at the same version, and the `foreign` go.
    """

    resource: Resource
    names: list[str]
    request: str | None
    record: Record = field(default_factory=Record)
    target: str | None = None
    # Whether the recipe's `edition` is not the installed one. An edition is a release with a repository of its own.
    new_edition: bool = False
    # The extras that this run does without, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    # The sort key of the host's package manager.
    version_order: Callable[[str], Any] = dpkg_order
    # The other versions that the repositories have of the set's kind, under whatever names.
    alternatives: Callable[[PackageSet], list[str]] = lambda one: []

    @property
    def id(self) -> str:
        return str(self.resource["id"])

    @property
    def family(self) -> list[str]:
        return list(self.resource.get("family", []))

    def _matching(self, versions: Iterable[str]) -> list[str]:
        return [version for version in versions if matches(version, self.request) and matches(version, self.target)]

    def _installed_versions(self, installed: Catalog) -> list[str]:
        return [upstream(v) for name in self.names for v in installed.get(name, []) if matches(v, self.request)]

    def keep_version(self, installed: Catalog) -> None:
        """Set `target` to the version that the host already has, as long as that matches the request.

        A newer release is never a reason to change.
        """
        if not self.family or self.new_edition:
            return
        present, recorded = self._installed_versions(installed), self.record.get("version")
        unfinished = self.record.get("former")
        options = [
            recorded if unfinished else None,
            self.resource.get("prefer"),
            recorded if recorded in present or not present else None,
            *present,
        ]
        wanted = upstream(self.request) if self.request else None
        self.target = next((option for option in options if option and matches(option, wanted)), None)

    def lacking(self, installed: Catalog) -> list[str]:
        """The members that are missing or at another version, and relatives that have strayed from the set."""
        if (self.new_edition and not self.target) or "displaces" in self.resource:
            return self.names
        relatives = self.record.get("relatives", []) if self.record.get("version") == self.target else []
        return [name for name in dict.fromkeys(self.names + relatives) if not self._matching(installed.get(name, []))]

    def extras(self, installed: Catalog) -> list[str]:
        """The extras that are lacking.

        One that we once installed counts as an ordinary member, unless the set follows a package of the site's.
        """
        members = [name for name in self.lacking(installed) if name in self.names]
        requested = [] if "follows" in self.resource else self.record.get("requested", [])
        return [name for name in members if named(name, self.resource.get("extras", [])) and name not in requested]

    def must_change(self, installed: Catalog) -> bool:
        """Whether the set lacks a package that is not an extra."""
        return bool(set(self.lacking(installed)) - set(self.extras(installed)))

    def leave_out(self, names: list[str], reason: str) -> None:
        self.left_out.update(dict.fromkeys(names, reason))
        self.names = [name for name in self.names if name not in names]

    def newest(self, versions: Iterable[str]) -> str | None:
        """Of these versions, the one that the set would take."""
        return max(self._matching(versions), key=self.version_order, default=None)

    def _offered_to_follower(self, installed: Catalog, offered: Catalog) -> Catalog:
        """What is on offer to a set that follows another package."""
        leaders = installed.get(self.resource.get("follows", ""))
        if not leaders:
            return offered
        series = {name: [v for v in offered.get(name, []) if order(v)[:2] == order(leaders[0])[:2]] for name in offered}
        return {name: leaders[:1] if leaders[0] in versions else versions for name, versions in series.items()}

    def _without_foreign(self, offered: Catalog) -> Catalog:
        """What is on offer to a set that displaces packages, whose own repository may still have them."""
        if "foreign" not in self.resource:
            return offered
        ours = {name: list(filter(is_vendors_build, versions)) for name, versions in offered.items()}
        relatives = {name: each for name, each in ours.items() if not named(name, self.resource["foreign"])}
        return {**relatives, **{name: ours.get(name) or offered.get(name, []) for name in self.names}}

    def choose(self, installed: Catalog, half_installed: Catalog, offered: Catalog, warning: str) -> Transaction:
        """Choose one version that every member has, and return the transaction for it. Nothing is installed."""
        kept = {} if self.new_edition or "displaces" in self.resource else installed
        offered, extras = self._without_foreign(self._offered_to_follower(installed, offered)), self.extras(installed)
        known = {name: [*offered.get(name, []), *kept.get(name, [])] for name in self.names if name not in extras}
        for name, versions in known.items():
            if not self._matching(versions):
                raise self._unavailable(name, versions, warning)
        if self.family and not self.target:
            common = set.intersection(*({upstream(v) for v in self._matching(versions)} for versions in known.values()))
            if not common:
                raise FleetError(
                    f"The repositories have no one version of {', '.join(self.names)} together. "
                    "Name another version, or complete the mirror."
                )
            # Compare one member's full versions, since the epoch counts too.
            candidates = [
                version for version in self._matching(next(iter(known.values()))) if upstream(version) in common
            ]
            self.target = upstream(max(candidates, key=self.version_order))
        absent = [name for name in extras if not self._matching(offered.get(name, []))]
        self.leave_out(
            absent, "a repository could not be read" if warning else "no repository has the version that fits"
        )
        moving = self.moving({**half_installed, **installed})
        coming = [name for name in moving if name in self.names or not named(name, self.resource.get("rivals", []))]
        choices = {name: self._matching(offered.get(name, [])) for name in self.lacking(installed) + coming}
        install = {name: max(versions, key=self.version_order) for name, versions in choices.items() if versions}
        return Transaction(install, [name for name in moving if name not in install])

    def former_versions(self, installed: Catalog) -> list[str]:
        members = [upstream(version) for name in self.names for version in installed.get(name, [])]
        known = {self.resource.get("prefer"), self.record.get("version"), *self.record.get("former", []), *members}
        return sorted(version for version in known if version and version != self.target) if self.family else []

    def moving(self, installed: Catalog) -> list[str]:
        """The installed relatives that have a version which the set is leaving. They move with it, or are removed."""
        displaced = [self.resource.get("prefer")] if "foreign" in self.resource else []
        former = [*self.former_versions(installed), *displaced]
        return [
            name
            for name, versions in installed.items()
            if named(name, self.resource.get("foreign", []))
            or (named(name, self.family) and all(upstream(version) in former for version in versions))
        ]

    def owns(self, name: str, version: str) -> bool:
        """Whether a new package is part of the set, and goes when it does; a compiler that it pulls in is not."""
        relative = named(name, self.family) and upstream(version) == self.target
        return name in self.names or relative or named(name, self.resource.get("replaces", []))

    def covers(self, name: str, installed: Catalog) -> bool:
        """Whether the set may replace or remove an installed package. Sharing its vendor's name is not enough."""
        if name in self.names or named(name, [*self.resource.get("core", []), *self.resource.get("replaces", [])]):
            return True
        versions = {self.target, *self.former_versions(installed)}
        return named(name, self.family) and (
            "core" not in self.resource or any(upstream(version) in versions for version in installed.get(name, []))
        )

    def relatives(self, installed: Catalog) -> list[str]:
        """The packages of the family that have the set's version and are not named in it, such as its libraries."""
        family = [name for name in installed if named(name, self.family) and name not in self.names]
        return sorted(name for name in family if self.target in [upstream(v) for v in installed[name]])

    def strays(self, outcome: Transaction) -> list[str]:
        """The relatives that a transaction would install at another version than the set's.

        Packages whose versions follow another numbering scheme don't count.
        """
        digits = len((self.target or "").split(".")[0])
        return [
            name
            for name, version in outcome.install.items()
            if named(name, [*self.family, *self.resource.get("core", [])])
            and len(upstream(version).split(".")[0]) == digits
            and upstream(version) != self.target
        ]

    def check(self, outcome: Transaction) -> None:
        """Refuse a transaction that would install a core package at another version than the set's.

        A name such as nvidia-open-570 may have become an alias for another branch.
        """
        for name in self.strays(outcome):
            if named(name, self.resource.get("core", [])):
                raise FleetError(
                    f"Asking for {self.id} {self.target} would install {name} {outcome.install[name]}. The repository "
                    "has moved that name to another version; ask for a branch that it still carries."
                )

    def _unavailable(self, name: str, versions: list[str], warning: str) -> FleetError:
        wanted = " ".join(filter(None, (name, self.target or self.request)))
        # A name may hold its branch, and then only the set's other names tell what there is.
        others = sorted({*map(upstream, versions), *self.alternatives(self)}, key=order)
        if len(others) > 12:
            newest = {version.split(".")[0]: version for version in others}
            same_branch = [version for version in others if matches(version, (self.request or "").split(".")[0])]
            others = sorted({*same_branch[-6:], *list(newest.values())[-8:]}, key=order)
        return FleetError(
            f"No repository of this host has {wanted}"
            + (f"; they have {', '.join(others)}. " if others else ". ")
            + (f"A repository could not be read: {warning} " if warning else "")
            + self.resource.get("remedy", "Check the host's package sources.")
        )


def expand(resource: Resource, kernels: list[str], record: Record) -> list[PackageSet]:
    """The package sets of a resource: one, or one for each kernel that may boot if the resource names the kernel."""
    request = resource.get("version")
    if "{kernel" not in " ".join([*resource["packages"], request or ""]):
        return [PackageSet(resource, list(resource["packages"]), request, record)]
    return [
        PackageSet(
            {**resource, "per_kernel": True},
            [name.replace("{kernel}", kernel) for name in resource["packages"]],
            request and request.replace("{kernel_version}", kernel_version(kernel)),
            record,
        )
        for kernel in (kernels[-1:] if resource.get("last_kernel") else kernels)
    ]
