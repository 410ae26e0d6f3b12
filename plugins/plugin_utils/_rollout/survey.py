"""One look at a cluster's Nodes, shared by the hosts that run a task together."""

from __future__ import annotations

from .._base.ledger import Ledger
from .._base.nested import dig
from .._base.task import Task
from .._config.clusters import ClusterVariables
from .._config.policy import Policy
from .._disruption.cordon import OUT, devices
from .._disruption.outages import ACCELERATOR_LABELS, is_ready, up_at_start
from .._kube.client import Cluster, Target
from .._kube.names import PREFIX
from .._kube.nodes import CONTROL_PLANE
from .._kube.objects import Object, condition


def survey(task: Task, target: Target) -> list[Object]:
    """The Nodes, cut down to what a rollout reads. Under `serial` each batch looks afresh."""
    label = Policy(task.variable).batch_label or ""

    def look() -> list[Object]:
        nodes = [_cut_down(node, label) for node in Cluster.named(task).each("v1", "Node")]
        up_at_start(target, (node["metadata"]["name"] for node in nodes if is_ready(node)))
        return nodes

    pin = ClusterVariables(task.variable).cluster_id
    return Ledger().once(f"survey {task.task_id} {task.batch[0]} {target} {pin} {label}", look)


def is_out(node: Object) -> bool:
    """Whether the Node is marked as out of service and counts against the budget, even if that run has ended."""
    return node["metadata"]["labels"].get(OUT) == "rollout"


def _cut_down(node: Object, batch_label: str) -> Object:
    wanted = {*CONTROL_PLANE, *ACCELERATOR_LABELS, batch_label}
    metadata = {"name": node["metadata"]["name"]}
    for section in ("labels", "annotations"):
        present = dig(node, "metadata", section, default={})
        metadata[section] = {key: value for key, value in present.items() if key.startswith(PREFIX) or key in wanted}
    identity = {key: dig(node, "status", "nodeInfo", key) for key in ("systemUUID", "bootID")}
    addresses = dig(node, "status", "addresses", default=[])
    ready = {"type": "Ready", "status": condition(node, "Ready").get("status")}
    return {
        "metadata": metadata,
        "spec": {"unschedulable": dig(node, "spec", "unschedulable")},
        "status": {"nodeInfo": identity, "allocatable": devices(node), "conditions": [ready], "addresses": addresses},
    }
