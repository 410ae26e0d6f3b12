"""What divided pools need of the GPU Operator's chart."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import yaml

from .._base.nested import dig, merged
from .._kube.devices import whole_resource
from .spec import Pool, parse

# How our keys for time slices begin, in the device plugin's ConfigMap. A Node's label picks one key.
SLICES_KEY = "accel-slices-"
WHOLE = "accel-whole"
PLUGIN_CONFIG = {"create": True, "name": "accel-device-plugin", "default": WHOLE, "data": {WHOLE: "version: v1\n"}}


def chart_values(declared: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with a device plugin configuration to add time-slicing to and a resource name for each MIG profile."""
    return with_divisions(parse(declared).pools.values(), values)


def with_divisions(pools: Collection[Pool], values: Mapping[str, Any]) -> dict[str, Any]:
    """Values with what MIG and time slices need. The chart and its ClusterPolicy spell these keys alike."""
    needed: dict[str, Any] = {}
    if any(pool.time_slices for pool in pools) and not dig(values, "devicePlugin", "config", "name"):
        needed["devicePlugin"] = {"config": PLUGIN_CONFIG}
    if any(pool.mig for pool in pools) and not dig(values, "mig", "strategy"):
        needed["mig"] = {"strategy": "mixed"}
    return merged(values, needed)


def slicing_config(replicas: int) -> str:
    """The device plugin's configuration for time slices.

    Slices get a name of their own, so that a pod outside the pools never takes one for a whole GPU.
    """
    resources = [{"name": whole_resource("nvidia"), "replicas": replicas}]
    slicing = {"renameByDefault": True, "failRequestsGreaterThanOne": True, "resources": resources}
    return yaml.safe_dump({"version": "v1", "sharing": {"timeSlicing": slicing}})
