"""What a cluster knows of a node's health. It is all there is where SSH does not reach."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._health.findings import DEGRADED, FAILED, UNKNOWN, Finding, finding
from ...module_utils._watch_files import CHECK_LABEL, STATUS_LABEL
from .._base.nested import dig
from .._kube import quarantine
from .._kube.devices import is_rdma
from .._kube.names import MOVING, POOL
from .._kube.nodes import Node, quantity, read_node, vendor_of_resource
from .._kube.objects import condition
from .._kube.record import REPAIRS, NodeRecord
from .._kube.vendor_names import GPU_PRODUCT, GPU_REPLICAS, MIG_STATE, RUNNING_DRIVER, UPGRADE_LABELS, WORKLOAD_CONFIG

_PRODUCT = (GPU_PRODUCT, "cloud.google.com/gke-accelerator")
_DIVIDED = re.compile(r"mig-|gpu\.|_nps")
_DRA_DRIVERS = ("gpu.nvidia.com",)
_RDMA = "Look at the RDMA device plugin's pod on this node, then at the node's ports."
_BAD_STATES = {UPGRADE_LABELS["gpu_operator"]: "upgrade-failed", MIG_STATE: "failed"}
_BAD_CONDITIONS = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "KernelDeadlock")


def observe_all(nodes: Iterable[Mapping[str, Any]], slices: Iterable[Mapping[str, Any]] = ()) -> list[dict[str, Any]]:
    """Observe a cluster's Nodes, beside its ResourceSlices and each other."""
    published: dict[str, Counter[str]] = defaultdict(Counter)
    for spec in (each["spec"] for each in slices if each["spec"]["driver"] in _DRA_DRIVERS):
        kinds = (dig(device, "attributes", "type", "string", default="gpu") for device in spec.get("devices") or [])
        published[spec.get("nodeName", "")].update(kinds)
    most: Counter[tuple[str, str, str]] = Counter()
    observed, offers = [], []
    for raw in nodes:
        observed.append(seen := observe(raw, published.get(raw["metadata"]["name"])))
        for name, amount in dig(raw, "status", "capacity", default={}).items():
            if is_rdma(name) and seen["vendor"] and seen["ready"]:
                kind = seen["model"], seen["instance_type"], name
                most[kind] = max(most[kind], quantity(amount))
                offers.append((seen, kind, quantity(amount)))
    for seen, kind, amount in offers:
        if most[kind] and not amount:
            evidence = f"capacity: 0; a node like it has {most[kind]}"
            seen["findings"].append(
                finding("rdma-allocatable", DEGRADED, f"The Node has no {kind[2]}", evidence, _RDMA)
            )
    return observed


def observe(raw: Mapping[str, Any], published: Counter[str] | None = None) -> dict[str, Any]:
    """The few fields of a Node that health, validation and the report use, and the findings on them.

    `published` counts the devices of its ResourceSlices by their type.
    """
    findings = []
    try:
        node = read_node(raw)
    except FleetError as error:
        node = read_node({**raw, "metadata": {**raw["metadata"], "annotations": {}}})
        findings.append(finding("query", UNKNOWN, "The Node's record can't be read", str(error), "Do as it says."))
    labels, info = node.labels, dig(raw, "status", "nodeInfo", default={})
    capacity = {name: number for name, number in node.capacity.items() if vendor_of_resource(name)}
    # For some minutes after a division, the kubelet still lists the former resource, with none allocatable.
    capacity = {name: number for name, number in capacity.items() if node.offers.get(name)} or capacity
    product = next((labels[label] for label in _PRODUCT if label in labels), "")
    # Slices and MIG instances are not counted in whole devices.
    divided = (
        quantity(labels.get(GPU_REPLICAS, 1)) > 1
        or "-MIG-" in product
        or any(number and _DIVIDED.search(name) for name, number in capacity.items())
        or any(re.search("gke-gpu-(sharing|partition)", label) for label in labels)
    )
    offers = node.offers
    if published and not any(offers.get(name) for name in capacity):
        offers = capacity = dict(published)
        divided = set(published) != {"gpu"}
    elif labels.get(WORKLOAD_CONFIG, "").startswith("vm-"):
        # KubeVirt's plugin names each resource after the card or the vGPU type.
        capacity = {
            name: n for name, n in node.capacity.items() if name.startswith("nvidia.com/") and not is_rdma(name)
        }
        divided = labels[WORKLOAD_CONFIG] == "vm-vgpu"
    # A Node whose plugin is down still lists the resource.
    vendor = node.vendor or next((vendor_of_resource(name) for name in capacity if capacity[name]), None)
    seen = {
        "name": node.name,
        "uid": raw["metadata"].get("uid"),
        "system_uuid": info.get("systemUUID", "").lower(),
        "boot_id": info.get("bootID", ""),
        "os": node.os["name"],
        "kernel": node.kernel,
        "instance_type": node.instance_type,
        "vendor": vendor,
        "model": (node.record.get("model") or node.model or "unknown") if vendor else None,
        "product": product,
        "driver": labels.get(RUNNING_DRIVER) or node.record.get("driver"),
        "pool": labels.get(POOL),
        "ready": node.ready,
        "cordoned": bool(dig(raw, "spec", "unschedulable")),
        "quarantine": quarantine.read(raw),
        "repairs": dig(raw, "metadata", "annotations", REPAIRS),
        "recorded": bool(node.record),
        "moving": MOVING in dig(raw, "metadata", "annotations", default={}),
        "divided": divided,
        "expected": max(0 if divided else max(node.count or 0, node.full_count), sum(capacity.values())),
        "allocatable": sum(offers.get(name, 0) for name in capacity),
    }
    if vendor and not node.all_left_alone:
        findings += _findings(raw, seen, node.record, sum(capacity.values()))
        findings += _rdma_findings(node) if node.ready else ()
    return {**seen, "findings": findings}


def _rdma_findings(node: Node) -> Iterator[Finding]:
    for name, capacity in node.capacity.items():
        if is_rdma(name) and (offered := node.offers.get(name, 0)) < capacity:
            evidence = f"allocatable: {offered}, capacity: {capacity}"
            yield finding("rdma-allocatable", DEGRADED, f"The Node is short of {name}", evidence, _RDMA)


def _findings(node: Mapping[str, Any], seen: dict[str, Any], record: NodeRecord, capacity: int) -> Iterator[Finding]:
    if not seen["ready"]:
        ready = condition(node, "Ready")
        evidence = f"Ready={ready.get('status', 'absent')}: {ready.get('message', '')}"
        yield finding("not-ready", UNKNOWN, "The Node is not ready", evidence, "Check the machine and its kubelet.")
        return
    evidence = f"allocatable: {seen['allocatable']}, capacity: {capacity}, expected: {seen['expected'] or 'unknown'}"
    if seen["moving"]:
        action = "Check again. If no run is under way, the playbook fabric finishes the move."
        yield finding("allocatable", UNKNOWN, "A fabric is moving the Node's GPUs", evidence, action)
    elif not capacity:
        action = "Run the playbook operators, then look at the device plugin's pod on this node."
        yield finding("allocatable", DEGRADED, "The Node offers no accelerator to pods", evidence, action)
    elif not seen["allocatable"]:
        action = "Look at the device plugin's pod on this node, and check again."
        yield finding("allocatable", UNKNOWN, "The device plugin is down, or every device is", evidence, action)
    elif seen["allocatable"] < seen["expected"]:
        summary = f"{seen['allocatable']} of {seen['expected']} accelerators are allocatable"
        action = "Drain and reboot the node. A restart of the device plugin hides the fault and does not repair it."
        yield finding("allocatable", FAILED, summary, evidence, action)
    for label, bad in _BAD_STATES.items():
        if dig(node, "metadata", "labels", label) == bad:
            action = "Read the log of the GPU Operator's pods on this node."
            yield finding("rollout", DEGRADED, "The GPU Operator failed on this node", f"{label}={bad}", action)
    labels = dig(node, "metadata", "labels", default={})
    if labels.get(STATUS_LABEL) in (FAILED, UNKNOWN, DEGRADED):
        summary = f"The host's own check finds: {labels.get(CHECK_LABEL, labels[STATUS_LABEL])}"
        action = "Run accel-fleet-check on the host, or the playbook report with SSH to it."
        yield finding("watch", labels[STATUS_LABEL], summary, f"{STATUS_LABEL}={labels[STATUS_LABEL]}", action)
    if record.get("state") == "failed":
        action = "Mend the cause and run the playbook nodes again."
        yield finding("rollout", DEGRADED, "The last rollout failed here", str(record.get("reason")), action)
    for name in _BAD_CONDITIONS:
        state = condition(node, name)
        if state.get("status") == "True":
            action = "Run kubectl describe node for its events."
            yield finding("condition", DEGRADED, f"The Node reports {name}", state.get("message", ""), action)
