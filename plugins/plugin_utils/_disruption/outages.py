"""Tell from a Node whether it is out of service, and who has it out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum

from ...module_utils._hardware.vendors import VENDORS
from .._base.ledger import Ledger
from .._base.nested import dig
from .._kube.client import Target
from .._kube.names import MOVING, PREFIX
from .._kube.nodes import CONTROL_PLANE
from .._kube.objects import Object, condition
from .._kube.record import owner_label
from .._kube.vendor_names import GATES, GPU_PRESENT, MIG_STATE, UPGRADE_LABELS
from .cordon import OUT, devices, read_mark

# Who takes nodes out. An operator goes by the name of its role.
ROLLOUT, FABRIC, MIG_MANAGER = "rollout", "fabric", "mig"

ACCELERATOR_DOMAINS = tuple(f"{vendor.resource.partition('/')[0]}/" for vendor in VENDORS.values())
ACCELERATOR_LABELS = (PREFIX + "vendor", GPU_PRESENT)
_TITLES = {"gpu_operator": "the GPU Operator", "network_operator": "the Network Operator"}
_TUNING_CORDON = re.compile(r"((?:skyhook|nodewright)\.nvidia\.com)/cordon_(.*)")
_AMD_TAINT = "amd-gpu-driver-upgrade"


class OutageStage(Enum):
    # The node is in service, and its turn is yet to come.
    QUEUED = "queued"
    # An operator is going from node to node on a budget of its own, so nothing else may start.
    ROLLING = "rolling"
    # The node takes one place in the budget, and is expected back.
    PASSING = "passing"
    # It takes one place, and stays out unless a run is working on it.
    STUCK = "stuck"


@dataclass(frozen=True)
class Outage:
    by: str
    stage: OutageStage
    text: str
    # What a person can do about one that is stuck.
    remedy: str = ""


@dataclass(frozen=True)
class Standing:
    """What the gate knows of one Node."""

    name: str
    ready: bool
    control_plane: bool
    accelerators: bool
    outages: tuple[Outage, ...]

    @classmethod
    def of(cls, node: Object) -> Standing:
        name = node["metadata"]["name"]
        return cls(name, is_ready(node), is_control_plane(node), has_accelerators(node), tuple(_outages(name, node)))

    def is_held_by(self, by: str) -> bool:
        return any(outage.by == by for outage in self.outages)


def is_ready(node: Object) -> bool:
    return condition(node, "Ready").get("status") == "True"


def is_control_plane(node: Object) -> bool:
    return any(label in dig(node, "metadata", "labels", default={}) for label in CONTROL_PLANE)


def has_accelerators(node: Object) -> bool:
    offered = any(name.startswith(ACCELERATOR_DOMAINS) for name in devices(node))
    return offered or any(label in dig(node, "metadata", "labels", default={}) for label in ACCELERATOR_LABELS)


def up_at_start(target: Target, ready: Iterable[str]) -> set[str]:
    """The Nodes that were Ready when this run first looked at the cluster. `ready` are those that are so now."""
    return set(Ledger().once(f"up at start {target}", lambda: list(ready)))


def upgrade_state(operator: str, labels: Mapping[str, str]) -> str | None:
    """The state of an unfinished driver upgrade on a node. The label outlasts a driver that has moved to the host."""
    left = {"gpu_operator": labels.get(GATES["driver"]) == "false"}
    left["network_operator"] = labels.get(owner_label("rdma")) == "host"
    state = None if left.get(operator, True) else labels.get(UPGRADE_LABELS[operator])
    return state if state and state != "upgrade-done" else None


def retry_advice(operator: str, node: str) -> str:
    """The way out of a failed driver upgrade, which NVIDIA's operators never try again by themselves."""
    return (
        f"The log of {_TITLES[operator]} says why. Mend that, then have it try again: "
        f"kubectl label node {node} {UPGRADE_LABELS[operator]}=upgrade-required --overwrite"
    )


def _outages(name: str, node: Object) -> Iterator[Outage]:
    labels, annotations = (dig(node, "metadata", part, default={}) for part in ("labels", "annotations"))
    taints = {taint["key"] for taint in dig(node, "spec", "taints", default=[])}
    if labels.get(OUT) == "rollout" and read_mark(node).get("for_repair"):
        yield Outage(
            ROLLOUT, OutageStage.STUCK, f"the playbook repair has {name} out of service", "Run that to finish."
        )
    elif labels.get(OUT) == "rollout":
        remedy = (
            f"Run the nodes playbook there to finish, or write it off with the playbook write_off and "
            f"-e accel_write_off={name}."
        )
        yield Outage(ROLLOUT, OutageStage.STUCK, f"the nodes playbook has {name} out of service", remedy)
    if MOVING in annotations:
        stage = OutageStage.STUCK if MOVING in taints else OutageStage.QUEUED
        yield Outage(FABRIC, stage, f"the fabric's GPUs are moving on {name}", "Run the fabric playbook to finish.")
    if labels.get(MIG_STATE) in ("pending", "rebooting"):
        yield Outage(MIG_MANAGER, OutageStage.PASSING, f"the MIG manager is dividing {name}")
    if _AMD_TAINT in taints:
        yield Outage("amd_operator", OutageStage.ROLLING, f"AMD's operator is upgrading the driver of {name}")
    for cordon in filter(None, map(_TUNING_CORDON.fullmatch, annotations)):
        if annotations.get(f"{cordon[1]}/status_{cordon[2]}") == "erroring":
            remedy = f"Mend the package of {cordon[2]} that fails there."
            yield Outage("nodewright", OutageStage.STUCK, f"Nodewright has failed on {name}", remedy)
        else:
            yield Outage("nodewright", OutageStage.ROLLING, f"Nodewright is interrupting {name}")
    yield from _upgrades(name, labels, cordoned=bool(dig(node, "spec", "unschedulable")))


def _upgrades(name: str, labels: dict[str, str], cordoned: bool) -> Iterator[Outage]:
    for operator, title in _TITLES.items():
        if not (state := upgrade_state(operator, labels)):
            continue
        if state == "upgrade-required":
            yield Outage(operator, OutageStage.QUEUED, f"{title} has yet to upgrade the driver of {name}")
        elif state != "upgrade-failed":
            yield Outage(operator, OutageStage.ROLLING, f"{title} is upgrading the driver of {name}")
        elif cordoned:
            text = f"{title} has failed to upgrade the driver of {name}"
            yield Outage(operator, OutageStage.STUCK, text, retry_advice(operator, name))
