"""The variables of the role accel_validate."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ....module_utils._errors import FleetError
from ....module_utils._hardware.models import MODELS
from ....module_utils._hardware.vendors import VENDORS
from ..._base.inputs import choice, flag, text, trimmed, words
from ..declaration import Variables, variable
from ..readers import a_map, duration, number, stripped

# In the order in which they run.
TESTS = ("smoke", "diag", "nic", "node", "pairs", "scale", "soak")
USUAL_TESTS = ("smoke", "node", "pairs", "scale")


def _tests(name: str, value: Any) -> list[str]:
    return [choice(name, test, TESTS) for test in words(name, value) or USUAL_TESTS]


def _parameters(name: str, value: Any) -> list[str]:
    example = "like memory.is_allowed=true"
    return [text(name, each, r"\w+\.\w+=[^;\s]+", example) for each in words(name, value, ";")]


def _folders(name: str, value: Any) -> list[str]:
    return [text(name, each, r"/[^:\n]*", "an absolute path") for each in words(name, value, ",:")]


def _environment(name: str, value: Any) -> dict[str, str]:
    found = {str(key): str(item) for key, item in a_map(name, value).items()}
    for key in found:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key):
            raise FleetError(f"{name} has '{key}', which is not the name of an environment variable.")
    return found


def _images(name: str, value: Any) -> dict[str, dict[str, Any]]:
    return _nested(name, value, VENDORS, ["image", "smoke_image", "diag_image", "program"])


def _floors(name: str, value: Any) -> dict[str, dict[str, float]]:
    floors = _nested(name, value, sorted(model.name for model in MODELS.values()), ["node", "across"])
    return {model: {key: _floor(name, item) for key, item in each.items()} for model, each in floors.items()}


def _floor(name: str, value: Any) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", trimmed(value)):
        raise FleetError(f"{name} has '{value}'. Give GB/s as a number, without a unit.")
    return float(trimmed(value))


def _nested(name: str, value: Any, outer: Iterable[str], inner: list[str]) -> dict[str, dict[str, Any]]:
    """Read a map of maps, with only the keys `outer` and beneath them only the keys `inner`."""
    clean = {}
    for key, entry in a_map(name, value).items():
        if not isinstance(entry, dict):
            raise FleetError(f"{name}.{key} is '{entry}'. Give a mapping with any of: {', '.join(inner)}.")
        clean[choice(f"A key of {name}", key, outer)] = {
            choice(f"A key of {name}.{key}", field, inner): item for field, item in entry.items()
        }
    return clean


class ValidateVariables(Variables):
    """Prove a cluster's accelerators with smoke and bandwidth tests.

    Runs the [tests](accept.md#the-tests) as Jobs, and removes those afterwards.
    """

    prefix = "accel_validate_"

    tests = variable(
        _tests,
        "The tests to run, of smoke, diag, nic, node, pairs, scale and soak. The smoke test always runs. "
        "Unset, the playbook `accept` runs them all.",
        default=list(USUAL_TESTS),
    )
    nodes = variable(
        words,
        "Names of the Nodes, or of hosts outside Kubernetes, to test. Empty means every accelerator node.",
        default=[],
    )
    selector = variable(stripped, "A label selector that limits the Nodes.")
    namespace = variable(
        stripped, "An existing namespace for the Jobs. Empty means one that is made for the run and removed after it."
    )
    timeout = variable(
        duration(1),
        "Seconds that each round may take, with pulling its image. A diagnostic gets its own time too.",
        default=900,
    )
    tolerance = variable(
        number(1, 99, "%"), "By how many percent a bandwidth may be under its floor or its peers.", default=10
    )
    floors = variable(
        _floors,
        "Floors in GB/s for each model, under the keys node and across. They replace the published ones.",
        default={},
    )
    images = variable(
        _images,
        f"For each vendor ({', '.join(VENDORS)}), any of image, smoke_image, diag_image and program.",
        default={},
    )
    env = variable(_environment, "Environment variables for every rank, such as NCCL_IB_HCA.", default={})
    level = variable(number(1, 4), "The level of the test diag.", default=3)
    parameters = variable(
        _parameters, "DCGM's parameters for diag and soak, such as `memory.is_allowed=true`.", default=[]
    )
    soak = variable(duration(1), "How long the test soak loads the accelerators.", default="30m")
    path = variable(
        _folders, "Folders on the hosts that hold all_reduce_perf, mpirun, ib_write_bw, dcgmi or rvs.", default=[]
    )
    port = variable(number(1024, 65533), "The first of three TCP ports on which the tests meet.", default=22022)
    pod_spec = variable(
        a_map, "Merged last into the spec of each pod, for fields such as imagePullSecrets.", default={}
    )
    monitoring = variable(
        flag, "True adds ServiceMonitors and alert rules for the exporters, and false removes them. Empty does neither."
    )
    monitoring_labels = variable(a_map, "Labels by which Prometheus selects its ServiceMonitors and rules.", default={})
