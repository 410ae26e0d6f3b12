"""Respect what the site has decided or begun with its package manager: holds, locks, pins and unfinished installs.

We name exact versions, and must be able to move the packages that we hold ourselves. With both, a package manager
passes over the site's settings, so they are checked here.
"""

from __future__ import annotations

from typing import Sequence

from .._errors import FleetError
from .managers.base import Change, Manager, Transaction
from .package_sets import Catalog, PackageSet, named
from .step import Run

# Their scripts build our modules, so it may take our change to finish them.
_KERNEL_PACKAGES = ("linux-image-*", "linux-headers-*", "linux-modules-*", "linux-generic*")


def our_holds(run: Run) -> set[str]:
    return {name for record in run.state.records.values() if record["kind"] == "hold" for name in record["names"]}


def _forbidden(run: Run, manager: Manager, changes: list[Change], pins: bool = True) -> dict[Change, str]:
    """The changes that a setting of the site's forbids, each with that setting."""
    found = {**(manager.bans(changes) if pins else {}), **manager.locks(changes, our_holds(run))}
    installed = manager.installed() if found else {}
    return {(name, v): setting for (name, v), setting in found.items() if v not in installed.get(name, [])}


def _refusal(forbidden: dict[Change, str]) -> FleetError:
    reasons = [
        f"{f'Installing {name} {version}' if version else f'Removing {name}'} would go against {setting}."
        for (name, version), setting in forbidden.items()
    ]
    more = f" So would {len(reasons) - 3} more changes." if len(reasons) > 3 else ""
    return FleetError(
        f"{' '.join(reasons[:3])}{more} That is the site's decision, so no package was changed. Lift it, or ask for "
        "what it allows."
    )


def permitted(run: Run, manager: Manager, one: PackageSet, offered: Catalog, installed: Catalog) -> Catalog:
    """What is on offer to a set, without the versions of its members that the site forbids.

    A member that is left with no version is refused, and an extra is left out.
    """
    lacking = [name for name in one.lacking(installed) if name in one.names]
    forbidden = _forbidden(run, manager, [(name, version) for name in lacking for version in offered.get(name, [])])
    left = {name: [v for v in offered.get(name, []) if (name, v) not in forbidden] for name in lacking}
    for name in lacking:
        newest = one.newest(offered.get(name, []))
        setting = forbidden.get((name, newest))
        if not setting:
            continue
        if one.newest(left[name]):
            run.note(f"{name} {newest} is passed over, because of {setting}.")
        elif name in one.extras(installed):
            one.leave_out([name], f"installing it would go against {setting}")
        else:
            raise _refusal({(name, newest): setting})
    return {**offered, **left}


def refuse_forbidden(run: Run, manager: Manager, transaction: Transaction, pins: bool = True) -> None:
    """Refuse a transaction that goes against a setting of the site's. Reading `pins` takes a package index."""
    changes: list[Change] = [*transaction.install.items(), *((name, None) for name in transaction.remove)]
    if forbidden := _forbidden(run, manager, changes, pins):
        raise _refusal(forbidden)


def unfinished_kernels(run: Run, manager: Manager, ours: Sequence[str] = ()) -> dict[str, str]:
    """Refuse to change packages while someone else's install is unfinished, unless it is a kernel's. Returns those.

    The package manager would run that install's scripts along with ours. `ours` are patterns of more names that are
    not someone else's.
    """
    state = run.state
    known = {*state.installing, *state.rollback_packages()}
    for record in state.records.values():
        if record["kind"] == "packages":
            known.update(record["added"], record["pulled"], record["requested"], record.get("replaced", {}))
    half = manager.half_installed()
    theirs = {name: v for name, v in half.items() if name not in known and not named(name, ours)}
    others = [f"{name} {version}" for name, version in theirs.items() if not named(name, _KERNEL_PACKAGES)]
    if others:
        raise FleetError(
            f"Someone else's install of {', '.join(others)} is unfinished. Any change of packages would run its "
            "scripts, which may restart services or fail, so none was made. Finish it with `dpkg --configure -a` when "
            "that is safe, or remove it, then run again."
        )
    return theirs
