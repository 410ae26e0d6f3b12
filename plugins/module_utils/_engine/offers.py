"""Which versions of a recipe's packages the repositories have. It reads a private index, and changes nothing."""

from __future__ import annotations

from .. import _state
from .._host import Host
from .._resources import OFFERED_SETS, HostRecipe
from .._versions import order, upstream
from . import index
from .package_sets import PackageSet, named
from .step import Run


def offers(host: Host, recipe: HostRecipe) -> dict[str, list[str]]:
    """By component, the versions that every member of its set has. `branches` has the drivers of all branches."""
    found: dict[str, list[str]] = {}
    with _state.locked(host, shared=True):
        run = Run(host, _state.State(host), recipe, check_mode=True)
        with index.opened(run) as packages:
            packages.refresh()
            for resource in (each for each in run.resources("packages") if each["id"] in OFFERED_SETS):
                names = [name for name in resource["packages"] if not named(name, resource.get("extras", []))]
                offered = packages.manager.available(names)
                common = set.intersection(*({upstream(v) for v in offered.get(name, [])} for name in names))
                found[OFFERED_SETS[resource["id"]]] = sorted(common, key=order)
                if resource["id"] == "driver" and common:
                    found["branches"] = packages.versions_of(PackageSet(resource, names, min(common)))
    return found
