"""Keep pods and the GPU Operator off a node's GPUs while they move, and let them back afterwards."""

from __future__ import annotations

from collections.abc import Collection

from .._base.nested import dig, merged
from .._kube import names
from .._kube.client import Cluster
from .._kube.names import MOVING
from .._kube.nodes import read_node
from .._kube.objects import Object, condition
from .._kube.record import FORMER_COUNT, read_record, record_patch
from .._kube.taints import set_taint
from .._kube.vendor_names import GATE_PREFIX
from .demands import GPU
from .survey import IDLE_SINCE

TAINT = {"key": MOVING, "value": "moving", "effect": "NoSchedule"}
PAUSED = "paused-for-fabric-change"
# The operands that hold the GPUs open or list them once, by their gates.
OPERANDS = {
    "device-plugin": "nvidia-device-plugin-daemonset",
    "gpu-feature-discovery": "gpu-feature-discovery",
    "dcgm": "nvidia-dcgm",
    "dcgm-exporter": "nvidia-dcgm-exporter",
}


def annotate(cluster: Cluster, name: str, key: str, value: object) -> None:
    cluster.patch("v1", "Node", name, {"metadata": {"annotations": {key: None if value is None else str(value)}}})


def pause_operands(cluster: Cluster, name: str) -> None:
    _switch_gates(cluster, name, "true", PAUSED)


def restart_operands(cluster: Cluster, name: str) -> None:
    """Remove the taint and restart the GPU Operator's pods on a node.

    The taint goes first, since the operands do not tolerate it. No GPU is offered until the plugin is back.
    """
    set_taint(cluster, name, TAINT, False)
    for pod in operand_pods(cluster, name, OPERANDS):
        cluster.delete("v1", "Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
    _switch_gates(cluster, name, PAUSED, "true")


def still_running(cluster: Cluster, name: str) -> list[str]:
    """A line for each paused operand whose pod has not gone yet."""
    labels = dig(cluster.get("v1", "Node", name), "metadata", "labels", default={})
    paused = [gate for gate in OPERANDS if labels.get(GATE_PREFIX + gate) == PAUSED]
    return [f"{name} still runs {pod['metadata']['name']}" for pod in operand_pods(cluster, name, paused)]


def operand_pods(cluster: Cluster, name: str, gates: Collection[str]) -> list[Object]:
    apps = ",".join(OPERANDS[gate] for gate in gates)
    pods = cluster.list("v1", "Pod", labels=f"app in ({apps})", fields=f"spec.nodeName={name}") if gates else []
    # A user's pod may carry any label, but members cannot make DaemonSets.
    return [
        pod for pod in pods if any(one["kind"] == "DaemonSet" for one in pod["metadata"].get("ownerReferences", []))
    ]


def not_offered(cluster: Cluster, name: str, gpus: int) -> str | None:
    """Why a node does not offer this many GPUs yet, or None.

    The Node's count outlasts a deleted device plugin, so the new plugin must be ready too.
    """
    for pod in operand_pods(cluster, name, ["device-plugin"]):
        if "deletionTimestamp" in pod["metadata"] or condition(pod, "Ready").get("status") != "True":
            return f"the device plugin of {name} has not started again"
    node = cluster.get("v1", "Node", name)
    offered = read_node(node).offers.get(GPU, 0) if node else 0
    return None if offered == gpus else f"{name} offers {offered} of its {gpus} GPUs"


def lift(cluster: Cluster, name: str, gpus: int) -> None:
    """Remove a node's moving mark, and record its new GPU count.

    With the old count, the health check would find a GPU missing.
    """
    node = cluster.get("v1", "Node", name) or {"metadata": {}}
    record = read_record(node)
    counted = {"labels": {names.GPUS: str(gpus)}} if dig(node, "metadata", "labels", names.GPUS) else {}
    patch = {"metadata": {**counted, "annotations": {MOVING: None, IDLE_SINCE: None}}}
    recorded = None
    if record:
        record.pop(FORMER_COUNT, None)
        recorded = record_patch(node, {**record, "accelerators": gpus})
    cluster.patch("v1", "Node", name, merged(patch, recorded or {}))


def _switch_gates(cluster: Cluster, name: str, before: str, after: str) -> None:
    labels = dig(cluster.get("v1", "Node", name), "metadata", "labels", default={})
    if gates := {GATE_PREFIX + gate: after for gate in OPERANDS if labels.get(GATE_PREFIX + gate) == before}:
        cluster.patch("v1", "Node", name, {"metadata": {"labels": gates}})
