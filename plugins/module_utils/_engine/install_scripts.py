"""Work around the vendors' install scripts, by what a package set declares about them.

A set with `after_module` has a script that fails unless that module is loaded. One with `preserves` has a script that
deletes or rewrites those files on every upgrade and removal, whoever wrote them.
"""

from __future__ import annotations

import contextlib
import os
from typing import Iterable, Iterator

from .._errors import FleetError
from .kernel_modules import loads
from .package_sets import Catalog, PackageSet
from .step import Run


def awaited_module(run: Run, one: PackageSet) -> str | None:
    """The module that has to be loaded before this set is installed, if it is not loaded yet."""
    module = one.resource.get("after_module")
    return str(module) if module and not run.loaded(module) else None


def check_module(run: Run, one: PackageSet, installed: Catalog) -> None:
    """Refuse a set that needs a module which this run will not load.

    In an image, the set is left out until the image is booted.
    """
    module = awaited_module(run, one)
    if not module or not one.lacking(installed):
        return
    if not run.host.live and not any(name in installed for name in one.names):
        one.leave_out(list(one.names), f"it needs {module} loaded, so the first run on the booted machine installs it")
    elif not run.host.live or not any(r["name"] == module and loads(r) for r in run.resources("kernel_module")):
        raise FleetError(
            f"{', '.join(one.names)} can only be installed while the module {module} is loaded, and nothing in this "
            "run loads it. Set the driver up first, and run again."
        )


@contextlib.contextmanager
def preserving(run: Run, changing: Iterable[str]) -> Iterator[None]:
    """Put back the files that the scripts of the changing packages destroy, also when the transaction fails."""
    host, names = run.host, set(changing)
    # A set that is being removed is only in the recipe that was last verified.
    resources = [*run.recipe["resources"], *run.state.good_resources()]
    patterns = {glob for r in resources if names & set(r.get("packages", ())) for glob in r.get("preserves", [])}
    paths = [path for glob in patterns for path in host.glob(glob) if os.path.isfile(host.path(path))]
    kept = {path: (host.read_bytes(path) or b"", os.stat(host.path(path)).st_mode & 0o7777) for path in paths}
    try:
        yield
    finally:
        for path, (content, mode) in kept.items():
            if host.read_bytes(path) != content:
                host.write(path, content, mode)
