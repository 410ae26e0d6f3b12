"""One look at a cluster's Nodes, shared by all the hosts of a task."""

from __future__ import annotations

from ...module_utils._hardware.vendors import VENDORS
from .._base.ledger import Ledger
from .._base.nested import dig
from .._base.task import Task
from .._config.policy import Policy
from .._disruption.cordon import OUT, devices
from .._kube.client import Cluster, Target
from .._kube.nodes import CONTROL_PLANE
from .._kube.objects import Object
from .._kube.record import PREFIX

ACCELERATOR_DOMAINS = tuple(f"{vendor.resource.partition('/')[0]}/" for vendor in VENDORS.values())
ACCELERATOR_LABELS = (PREFIX + "vendor", "nvidia.com/gpu.present")


def survey(task: Task, target: Target) -> list[Object]:
    """The Nodes, cut down to what a rollout reads."""
    label = Policy(task.variable).batch_label or ""
    return Ledger().once(
        f"survey {task.task_id} {target} {label}",
        lambda: [_cut_down(node, label) for node in Cluster(target).each("v1", "Node")],
    )


def is_control_plane(node: Object) -> bool:
    return any(label in node["metadata"]["labels"] for label in CONTROL_PLANE)


def has_accelerators(node: Object) -> bool:
    offered = any(name.startswith(ACCELERATOR_DOMAINS) for name in devices(node))
    return offered or any(label in node["metadata"]["labels"] for label in ACCELERATOR_LABELS)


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
    return {"metadata": metadata, "status": {"nodeInfo": identity, "allocatable": devices(node)}}
