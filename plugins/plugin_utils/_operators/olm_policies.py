"""Build from chart values the custom resources that a chart would have made, since OLM creates none."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from ...module_utils._errors import FleetError
from .._base.nested import dig, plain
from .._helm.images import relocated
from .._helm.values import layered
from .._kube.objects import Object, new_object
from .custom import yielding
from .installer import Setup
from .olm_subscription import MADE_FOR


@dataclass(frozen=True)
class Inputs:
    setup: Setup
    values: Object
    namespace: str
    live: Object | None
    # None until the operator is installed.
    csv: Object | None
    registry: str | None
    data: Mapping[str, Any]


def gpu_policy(given: Inputs) -> list[Object]:
    data, kind = given.data["gpu_policy"], "ClusterPolicy"
    values = layered(given.setup.values, given.values)
    if dig(values, "gpuCluster", "deployCR"):
        raise FleetError("No certified release of the GPU Operator is known to offer DRA. Unset gpu_operator_dra.")
    # OpenShift's Driver Toolkit serves mixed systems, for which the chart needs NVIDIADriver objects.
    values["driver"].pop("nvidiaDriverCRD", None)
    defaults = _as_spec(given.setup.defaults, data)
    spec = _as_spec(values, data)
    if given.live is None or dig(given.live, "metadata", "labels", MADE_FOR):
        skeleton: Object = {section: {} for section in data["required"]}
        defaults = layered(skeleton, _example(given.csv, kind), defaults)
    if spec["driver"].get("enabled"):
        # Without the chart's defaults, a version alone gives an invalid image name.
        running = {} if given.registry else dig(given.live, "spec", "driver", default={})
        image = {key: running.get(key) or value for key, value in data["driver_image"].items()}
        spec = layered({"driver": layered(image, relocated(image, given.registry) if given.registry else {})}, spec)
    else:
        spec["driver"].pop("version", None)
    spec = plain(layered(yielding(defaults, given.live), spec))
    found = []
    for section, text_key in data["config_maps"].items():
        config = dig(spec, section, "config", default={})
        create, content = config.pop("create", False), config.pop("data", None)
        if create and content:
            files = content if isinstance(content, dict) else {text_key: content}
            name = config.setdefault(
                "name", dig(given.live, "spec", section, "config", "name") or f"accel-{section.lower()}"
            )
            found.append(new_object("v1", "ConfigMap", name, given.namespace, data=files))
    name = dig(given.live, "metadata", "name", default="gpu-cluster-policy")
    return [*found, new_object("nvidia.com/v1", kind, name, spec=spec)]


def feature_discovery(given: Inputs) -> list[Object]:
    if set(given.values) - {"worker"} or set(given.values.get("worker") or {}) - {"config"}:
        raise FleetError("On OpenShift no chart is used, and feature_discovery_values takes only worker.config.")
    config = dig(layered(given.setup.defaults, given.setup.values, given.values), "worker", "config")
    name = dig(given.live, "metadata", "name", default="nfd-instance")
    spec = {"workerConfig": {"configData": yaml.safe_dump(plain(config))}}
    return [new_object("nfd.openshift.io/v1", "NodeFeatureDiscovery", name, given.namespace, spec=spec)]


# By role: the API version and kind of its policy, and what makes it.
MAKERS: dict[str, tuple[tuple[str, str], Callable[[Inputs], list[Object]]]] = {
    "gpu_operator": (("nvidia.com/v1", "ClusterPolicy"), gpu_policy),
    "feature_discovery": (("nfd.openshift.io/v1", "NodeFeatureDiscovery"), feature_discovery),
}


def _as_spec(values: Object, data: Mapping[str, Any]) -> Object:
    spec = plain({key: value for key, value in values.items() if key not in data["chart_only"]})
    upgrades = dig(spec, "driver", "upgradePolicy", default={})
    if "gpuPodDeletion" in upgrades:
        upgrades["podDeletion"] = upgrades.pop("gpuPodDeletion")
    return dict(spec)


def _example(csv: Object | None, kind: str) -> Object:
    examples = json.loads(dig(csv, "metadata", "annotations", "alm-examples") or "[]")
    return next((dict(item["spec"]) for item in examples if item["kind"] == kind), {})
