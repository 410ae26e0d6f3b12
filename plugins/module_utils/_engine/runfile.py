"""Take away a driver that NVIDIA's runfile installed, so that packages can have its place."""

from __future__ import annotations

from .._resources import Resource
from .step import BUILD_SECONDS, Run


def is_displaced_by(resource: Resource) -> bool:
    return resource.get("displaces") == "runfile"


def uninstall(run: Run) -> None:
    """Nothing here can bring the runfile back, so an earlier state that relied on it is no way back either."""
    run.state.rollback = None
    run.state.save()
    run.host.must("uninstall the runfile's driver", ["/usr/bin/nvidia-uninstall", "--silent"], BUILD_SECONDS)
