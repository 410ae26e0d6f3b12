"""Sort a cluster's accelerator nodes into groups that can be compared with each other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._hardware.models import RACK, model_named
from .._base.documents import data_file
from .._base.nested import dig
from .._diagnosis.knowledge import knowledge
from .._diagnosis.nodes import observe
from .._kube.devices import is_rdma, whole_resource
from .._kube.leaves import leaves_of
from .._kube.nodes import quantity, read_node
from .._kube.rails import PodRails, is_rail
from .._kube.surroundings import Surroundings
from .._kube.vendor_names import GPU_CLIQUE

EFA = "vpc.amazonaws.com/efa"
_MOST_NICS = 32
_IMAGES = ("smoke_image", "image", "diag_image")
# The tests that take several nodes.
ACROSS = ("pairs", "scale")
_CORDON = "node.kubernetes.io/unschedulable"


def suites() -> dict[str, Any]:
    return data_file(Path(__file__).with_name("suites.yml"))


def images(vendor: str, efa: bool = False) -> list[str]:
    """What the tests pull on that vendor's nodes."""
    suite = _suite(vendor, efa)
    return [suite[key] for key in _IMAGES if key in suite]


def _suite(vendor: str, efa: bool) -> dict[str, Any]:
    return {**suites()["vendors"][vendor], **(suites()["efa"] if efa and vendor == "nvidia" else {})}


@dataclass(frozen=True)
class NodeKind:
    """What the nodes of a group have in common."""

    vendor: str
    model: str
    devices: int
    card: bool = False
    provider: str = ""
    nvlink_domain: str = ""
    rdma: tuple[tuple[str, int], ...] = ()
    networks: tuple[str, ...] = ()
    nccl: tuple[tuple[str, str], ...] = ()
    over_ssh: bool = False
    # The hosts' own all_reduce_perf, which then runs in place of the image's.
    program: str = ""


@dataclass
class NodeGroup:
    kind: NodeKind
    nodes: list[str] = field(default_factory=list)
    # By node: its taints' keys, its boot id, its group of leaves, and why it may not be tested together with others.
    taints: dict[str, set[str]] = field(default_factory=dict)
    boots: dict[str, str] = field(default_factory=dict)
    leaves: dict[str, str] = field(default_factory=dict)
    held: dict[str, str] = field(default_factory=dict)
    # By node, and then by test: its peers' bandwidth when an earlier run found it slow.
    earlier: dict[str, dict[str, float]] = field(default_factory=dict)
    # By test: why none of them can run it.
    cannot: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        kind = self.kind
        name = f"{kind.devices} x {kind.vendor if kind.model == 'unknown' else kind.model}"
        rdma = [f"{len(kind.rdma)} rails"] if any(map(is_rail, dict(kind.rdma))) else list(dict(kind.rdma))
        return ", ".join(filter(None, [name, "cards" if kind.card else "", *rdma, kind.nvlink_domain]))

    @property
    def network(self) -> str:
        own = suites()["vendors"][self.kind.vendor].get("network")
        return own or ("NVLink" if self.kind.nvlink_domain else "RDMA" if self.kind.rdma else "TCP")

    def suite(self, overrides: Mapping[str, Any], registry: str | None = None) -> dict[str, Any]:
        """The images and programs for this group. An image that the user names is not looked for in the registry."""
        suite = _suite(self.kind.vendor, EFA in dict(self.kind.rdma))
        mirrored = {key: f"{registry}/{suite[key]}" for key in _IMAGES if registry and key in suite}
        on_host = {**suites()["on_host"], "program": self.kind.program} if self.kind.program else {}
        return {**suite, **mirrored, **overrides.get(self.kind.vendor, {}), **on_host}

    def why_not(self, test: str, images: Mapping[str, Any]) -> str | None:
        """Why this test can't run on such nodes, or None."""
        kind, suite = self.kind, self.suite(images)
        own_code = kind.program or "image" in images.get(kind.vendor, {})
        reasons = {
            f"the default image has no code for {kind.model}; name another in accel_validate_images": (
                test in ("node", *ACROSS) and kind.model in suite.get("lacks", ()) and not own_code
            ),
            "only NVIDIA's diagnostic runs as a Job": (
                test in ("diag", "soak") and kind.vendor != "nvidia" and not kind.over_ssh
            ),
            "perftest does not run over EFA": test == "nic" and EFA in dict(kind.rdma),
        }
        return self.cannot.get(test) or next((reason for reason, holds in reasons.items() if holds), None)

    def floors(self, overrides: Mapping[str, Any]) -> dict[str, float | None]:
        kind = self.kind
        published = [
            each for each in suites()["floors"] if (each["model"], each["devices"]) == (kind.model, kind.devices)
        ]
        entry = published[0] if published and not kind.card else {}
        across = {"NVLink": entry.get("nvlink_domain"), "RDMA": entry.get("across", {}).get(kind.provider)}
        return {"node": entry.get("node"), "across": across.get(self.network), **overrides.get(kind.model, {})}


def sort_nodes(
    nodes: Iterable[Mapping[str, Any]], busy: set[str], around: Surroundings, named: bool = False
) -> tuple[list[NodeGroup], dict[str, str]]:
    """The groups, and why each other accelerator node is left out. A cordoned one is tested only if it is `named`."""
    groups: dict[NodeKind, NodeGroup] = {}
    skipped = {}
    for node in nodes:
        seen = observe(node)
        if not seen["vendor"]:
            continue
        offered = {name: quantity(value) for name, value in dig(node, "status", "allocatable", default={}).items()}
        devices = offered.get(whole_resource(seen["vendor"]), 0)
        blockers = {
            "not ready": not seen["ready"],
            "cordoned; name it in accel_validate_nodes to test it": seen["cordoned"] and not named,
            "a fabric is moving its GPUs": seen["moving"],
            "divided by MIG or time-slicing": seen["divided"],
            "no accelerator is allocatable": not devices,
            "accelerators are in use": seen["name"] in busy,
        }
        if reason := next((reason for reason, holds in blockers.items() if holds), None):
            skipped[seen["name"]] = reason
            continue
        rdma, networks = _rdma(offered, around)
        rails = _rails(node, around)
        if rails and rails.resources and all(offered.get(name) for name in rails.resources):
            rdma, networks = tuple((name, 1) for name in rails.resources), rails.networks
        # An HGX board has a clique of its own, which joins it to no other node.
        racked = model_named(seen["model"]).board == RACK
        kind = NodeKind(
            seen["vendor"],
            seen["model"],
            devices,
            card=bool(re.search(knowledge()["nvlink"]["cards"], seen["product"])),
            provider=dig(node, "spec", "providerID", default="").partition(":")[0],
            nvlink_domain=dig(node, "metadata", "labels", GPU_CLIQUE, default="") if racked else "",
            rdma=rdma,
            networks=networks,
            nccl=tuple(sorted(rails.nccl.items())) if rails else (),
        )
        group = groups.setdefault(kind, NodeGroup(kind))
        group.nodes.append(seen["name"])
        taints = {taint["key"] for taint in dig(node, "spec", "taints", default=[])}
        group.taints[seen["name"]] = taints | {_CORDON} if seen["cordoned"] else taints
        group.boots[seen["name"]] = seen["boot_id"]
        if leaves := leaves_of(dig(node, "metadata", "labels", default={})):
            group.leaves[seen["name"]] = leaves
    return list(groups.values()), skipped


def _rails(node: Mapping[str, Any], around: Surroundings) -> PodRails | None:
    try:
        return around.rails_of(read_node(node))
    except FleetError:
        return None  # health names a record that can't be read


def _rdma(offered: Mapping[str, int], around: Surroundings) -> tuple[tuple[tuple[str, int], ...], tuple[str, ...]]:
    """The RDMA resources with which a pod gets every NIC of a node, and the secondary networks that go with them."""
    attached = {resource: name for name, resource in around.networks.items() if resource}
    # One unit of a shared resource holds all its NICs. Other resources count the NICs themselves.
    rdma = {
        name: 1 if name.startswith("rdma/") else min(number, _MOST_NICS)
        for name, number in sorted(offered.items())
        if number and (is_rdma(name) or name in attached) and not is_rail(name)
    }
    networks = [attached[name] for name, number in rdma.items() if name in attached for _unused in range(number)]
    if any(name.startswith("rdma/") and name not in attached for name in rdma):
        networks += around.shared_networks
    return tuple(rdma.items()), tuple(networks)
