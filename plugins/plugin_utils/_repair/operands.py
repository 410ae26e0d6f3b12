"""Take the GPU Operator's pods that hold the GPUs off a node for a reset, and let them back."""

from __future__ import annotations

from .._base.nested import dig
from .._base.waiting import wait_for
from .._disruption.cordon import Cordon, read_mark
from .._disruption.gate import Gate

_HOLDERS = [
    f"nvidia.com/gpu.deploy.{name}"
    for name in ("device-plugin", "gpu-feature-discovery", "dcgm", "dcgm-exporter", "mig-manager", "dra-driver")
]


def pause(gate: Gate, name: str) -> None:
    """Our cordon's mark notes which labels were open, so that any later run can open them again."""
    cordon = Cordon(gate.cluster, name)
    node = cordon.node()
    open_ones = [label for label in _HOLDERS if dig(node, "metadata", "labels", label) == "true"]
    if not (paused := sorted({*open_ones, *read_mark(node).get("paused", ())})):
        return
    cordon.note(paused=paused)
    gate.cluster.patch("v1", "Node", name, {"metadata": {"labels": dict.fromkeys(paused, "false")}})

    def running() -> list[str]:
        pods = gate.cluster.each("v1", "Pod", fields=f"spec.nodeName={name}")
        gated = (pod for pod in pods if pod["spec"].get("nodeSelector", {}).keys() & set(paused))
        return [pod["metadata"]["name"] for pod in gated]

    wait_for("the operator's pods to leave", running, gate.policy.drain_timeout, gate.progress)


def resume(gate: Gate, name: str) -> None:
    cordon = Cordon(gate.cluster, name)
    if paused := read_mark(cordon.node()).get("paused"):
        gate.cluster.patch("v1", "Node", name, {"metadata": {"labels": dict.fromkeys(paused, "true")}})
        cordon.note(paused=[])
