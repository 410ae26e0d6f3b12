"""What a host gets beside its recipe, from variables that shape no recipe: the watch, and slurmd's settings."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils import _watch_files
from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.shapes import Facts
from ...module_utils._health.census import built_with
from ...module_utils._resources import SlurmSite
from .._base.task import Task
from .._config.health import Health, Reporting, Watch
from .._config.policy import SlurmVariables
from .._diagnosis.knowledge import knowledge
from .._recipe.resolve import Recipe
from .._recipe.slurmd import slurmd_resources
from .._recipe.watch import watch_resources


def with_additions(task: Task, recipe: Recipe, facts: Facts, components: Collection[str]) -> Recipe:
    """The recipe with the watch and slurmd's settings.

    Each is left as it is until it is asked for. A run of the component `slurm` alone is such a request.
    """
    if not own_devices(facts)["accelerators"]:
        return recipe
    resources, scopes, caveat = list(recipe["resources"]), list(recipe["scopes"]), recipe["caveat"]
    watch = Watch(task.variable).checked()
    if facts["os"]["immutable"]:
        unwatched = "accel_watch is not applied, since its system is read-only" if watch.watch else ""
        return {**recipe, "caveat": caveat or unwatched}
    if "watch" in components and watch.watch is not None:
        scopes.append("watch")
        resources += watch_resources(_check_settings(task, watch), facts["stack"]["check"]) if watch.watch else []
    asked = SlurmVariables(task.variable).slurm_controller or list(components) == ["slurm"]
    # An operator's driver comes only after the kubelet, and keeps its device files to itself.
    if "slurm" in components and asked and facts["slurm"]["present"] and recipe["owners"]["driver"] != "operator":
        scopes.append("slurm")
        resources += slurmd_resources(facts, _expected(task) or built_with(facts, knowledge())[0])
    return {**recipe, "resources": resources, "scopes": scopes}


def slurm_site(task: Task, facts: Facts, in_rollout: bool) -> SlurmSite:
    """What a host needs to hold its devices against Slurm's. Only a rollout has the tasks that tell the controller."""
    return {
        "facts": dict(facts["slurm"]),
        "gpus": [dict(gpu) for gpu in own_devices(facts)["accelerators"]],
        "on_bus": len(facts["accelerators"]),
        "expected": _expected(task),
        "can_tell": in_rollout and bool(SlurmVariables(task.variable).slurm_controller),
    }


def _expected(task: Task) -> int:
    return int(Health(task.variable).expect.get("accelerators", 0))


def _check_settings(task: Task, watch: Watch) -> dict[str, object]:
    return {
        **Health(task.variable).as_dict(),
        "knowledge": knowledge(),
        "interval": watch.watch_interval,
        "textfile": f"{watch.watch_textfile_dir.rstrip('/')}/{_watch_files.TEXTFILE}",
        "quarantine_max": Reporting(task.variable).quarantine_max,
    }
