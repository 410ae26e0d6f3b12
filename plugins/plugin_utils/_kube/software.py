"""The versions of the GPU Operator and of its operands, as the images of the running pods tell them."""

from __future__ import annotations

import re
from typing import Any

from .client import Cluster
from .connection import suppress_forbidden

# The component that a pod is, by its label `app`.
_APPS = {
    "gpu-operator": "operator",
    "nvidia-container-toolkit-daemonset": "toolkit",
    "nvidia-dcgm": "dcgm",
    "nvidia-dcgm-exporter": "exporter",
}


def read_software(cluster: Cluster) -> dict[str, dict[str, Any]]:
    """Each Node's components with their versions. The operator itself is under no Node's name."""
    found: dict[str, dict[str, Any]] = {}
    with suppress_forbidden():
        for pod in cluster.each("v1", "Pod", labels=f"app in ({','.join(_APPS)})", fields="status.phase=Running"):
            component = _APPS[pod["metadata"]["labels"]["app"]]
            place = "" if component == "operator" else pod["spec"]["nodeName"]
            found.setdefault(place, {}).update(versions_in(component, pod["spec"]["containers"][0]["image"]))
    return found


def versions_in(component: str, image: str) -> dict[str, str | None]:
    """The versions in an image's tag, by component.

    None for an image that is named by its digest. The exporter has a DCGM of its own, whose version comes first.
    """
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.findall(r"(?:^v?|-)([0-9]+\.[0-9]+\.[0-9]+)", tag)
    if component == "exporter" and len(found) > 1:
        return {"exporter": found[1], "dcgm in the exporter": found[0]}
    return {component: found[0] if found else None}
