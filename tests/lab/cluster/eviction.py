"""Clear pods off a node as kubectl's drain library does, through the real eviction API.

From k8s.io/kubectl/pkg/drain and `gpuPodSpecFilter`, both in NVIDIA/gpu-operator 10ee5b363. The jobs here are
generators for `operands.advance`. Their `settings` are a policy's `force`, `deleteEmptyDir` and `timeoutSeconds`.
"""

import time
from urllib.parse import urlencode

from . import operands
from .api import ApiError
from .world import annotations, dig, path_of


class DrainError(Exception):
    pass


def selected(world, node, selector):
    """A node's pods that match a selector in its text form, which the API server parses."""
    query = urlencode({"labelSelector": selector, "fieldSelector": f"spec.nodeName={node}"})
    return world.api.items(f"/api/v1/pods?{query}")


def gpu_pods(world, node):
    return [pod for pod in operands.pods_on(world, node) if operands.is_active(pod) and _holds_gpu(world, pod)]


def evict(world, pod):
    """Ask once. Returns False where a disruption budget says no."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        world.api.optional("POST", path_of("pods", name, namespace) + "/eviction", body)
    except ApiError as error:
        if error.status != 429:
            raise
        return False
    return True


def drain(world, node, settings, selector):
    """Evict every selected pod that is neither a DaemonSet's nor static."""
    pods = [pod for pod in selected(world, node, selector) if not _stays(pod)]
    yield from _remove(world, pods, settings)


def delete_gpu_pods(world, node, settings):
    """Evict the pods that hold a GPU. One that a drain would leave in place is a failure here."""
    pods = gpu_pods(world, node)
    if staying := [pod["metadata"]["name"] for pod in pods if _stays(pod)]:
        raise DrainError(f"cannot delete all required pods: {staying}")
    yield from _remove(world, pods, settings)


def _remove(world, pods, settings):
    """One pod that the settings protect stops it before any is evicted."""
    for pod in filter(operands.is_active, pods):
        name = pod["metadata"]["name"]
        if any("emptyDir" in each for each in pod["spec"].get("volumes", [])) and not settings.get("deleteEmptyDir"):
            raise DrainError(f"cannot delete Pods with local storage: {name}")
        if not _controller(pod) and not settings.get("force"):
            raise DrainError(f"cannot delete Pods that declare no controller: {name}")
    uids, started = {pod["metadata"]["uid"] for pod in pods}, time.monotonic()
    timeout = settings.get("timeoutSeconds", 300)
    while left := [pod for pod in world.list("pods") if pod["metadata"]["uid"] in uids]:
        if timeout and time.monotonic() > started + timeout:
            raise DrainError(f"global timeout reached: {timeout}s")
        for pod in left:
            if "deletionTimestamp" not in pod["metadata"]:
                evict(world, pod)
        operands.look_again(world)
        yield f"evicting pod {left[0]['metadata']['name']}"


def _controller(pod):
    return next((each["kind"] for each in pod["metadata"].get("ownerReferences", []) if each.get("controller")), None)


def _stays(pod):
    daemon = _controller(pod) == "DaemonSet" and operands.is_active(pod)
    return daemon or "kubernetes.io/config.mirror" in annotations(pod)


def _holds_gpu(world, pod):
    for container in pod["spec"]["containers"]:
        asked = [*dig(container, "resources.limits", {}), *dig(container, "resources.requests", {})]
        if any(name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for name in asked):
            return True
    claims = f"/apis/resource.k8s.io/v1/namespaces/{pod['metadata']['namespace']}/resourceclaims"
    for entry in [*pod["spec"].get("resourceClaims", []), *dig(pod, "status.resourceClaimStatuses", [])]:
        if name := entry.get("resourceClaimName"):
            results = dig(world.api.get(f"{claims}/{name}"), "status.allocation.devices.results", [])
            if any(each["driver"] == "gpu.nvidia.com" and not each.get("adminAccess") for each in results):
                return True
    return False
