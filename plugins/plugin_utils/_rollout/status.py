"""Turn accel_apply's result into a row of the table and a record for the Node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...module_utils._facts import ownership, pci_ids
from ...module_utils._facts.shapes import Accelerator, Device, Facts
from ...module_utils._hardware.vendors import BEFORE_TURING
from .._base.phrases import abridged
from .._kube.rails import for_record
from .._kube.record import FORMER_COUNT, NodeRecord, read_owners, read_record
from .entries import Entry, Phase

Result = Mapping[str, Any]
LEFT_OVER = "left over: "


def observe(entry: Entry, result: Result, planned: bool = False) -> None:
    """Update the host's entry from a result of accel_apply.

    `planned` says that the result is a plan, whose changes are yet to be made.
    """
    facts = result["ansible_facts"]["accel"]
    entry.hardware = hardware(facts)
    entry.boot_id, entry.accelerators = facts.get("boot_id"), len(facts["accelerators"])
    if entry.phase is Phase.UNPLANNED:
        entry.phase = Phase.PLANNED
    entry.driver = _driver(facts, result)
    entry.needs = result["needs"]
    entry.caveat, entry.rails = result.get("caveat", ""), result.get("rails")
    entry.in_slurm = bool(facts.get("slurm", {}).get("present"))
    entry.slurm_only = bool(result.get("slurm_only"))
    entry.manages_rails = bool(result.get("manages_rails"))
    entry.changes = planned and bool(result["changed"])
    entry.plan = [_describe(step) for step in result["plan"]] if planned else []
    entry.divides |= any(step["type"] == "gpu" and step["change"].startswith("set MIG") for step in result["plan"])
    # Keep earlier leftovers: only the result of the undo lists them, and a result after a reboot does not.
    earlier = [remark for remark in entry.remarks if remark.startswith(LEFT_OVER)]
    leftovers = [LEFT_OVER + item for item in result.get("leftovers") or ()]
    entry.remarks = list(dict.fromkeys([*result["notes"], *earlier, *leftovers]))

    if entry.changes:
        count = f"{len(entry.plan)} change{'' if len(entry.plan) == 1 else 's'} to make"
        entry.state, entry.reason = "pending", count + ("" if entry.needs == "none" else f", with a {entry.needs}")
    elif entry.needs != "none":
        entry.state, entry.reason = "pending", f"{entry.needs} pending"
        entry.remarks += [f"waiting: {line}" for line in result["pending"]]
    elif result["problems"]:
        entry.state, entry.reason = "failed", abridged(result["problems"], 5, " ")
    elif result["verified"]:
        entry.state, entry.reason = "verified", ""
    else:
        entry.state, entry.reason = "pending", abridged(result["pending"], 3)
    entry.record = host_record(facts, result) if facts["accelerators"] else None


def hardware(facts: Facts) -> str:
    """Describe the host's hardware for the table, such as "8 x h100, 4 x nvswitch, 8 x connectx-7"."""
    if not facts["accelerators"]:
        return "no accelerator"
    own = ownership.own_devices(facts)
    parts = Counter(device["model"] for device in own["accelerators"])
    parts["nvswitch"] = own["nvswitches"]
    nics = [nic for nic in ownership.fabric_nics(own["nics"]) if not nic.get("virtual_function")]
    parts.update(nic["model"] if ownership.takes_our_stack(nic) else f"{nic['vendor']} NIC" for nic in nics)
    parts["left alone"] = len(facts["accelerators"]) - len(own["accelerators"])
    return ", ".join(f"{count} x {model}" for model, count in parts.items() if count)


def node_record(entry: Entry, node: Mapping[str, Any]) -> NodeRecord | None:
    """Build the record to write on the host's Node, or None if the host has none.

    A component changes owner only once the host is verified, or an operator would install over the host's copy.
    """
    if entry.record is None:
        return None
    owners = entry.record["owners"] if entry.state == "verified" else {**entry.record["owners"], **read_owners(node)}
    # Remember the highest count, so that a GPU that has fallen off the bus is still missed later.
    earlier = read_record(node) or {}
    most = max(earlier.get("accelerators") or 0, earlier.get(FORMER_COUNT) or 0)
    # A GPU that has since been passed to a guest does not count as lost.
    most -= max(0, entry.record.get("left_alone", 0) - earlier.get("left_alone", 0))
    optional: NodeRecord = {FORMER_COUNT: most} if most > entry.record["accelerators"] else {}
    # Pods are given only rails that the host has. While accel_rails is unset, it has those that it had.
    rails = for_record(entry.rails) if entry.state == "verified" and entry.manages_rails else earlier.get("rails")
    if rails:
        optional["rails"] = rails
    return {**entry.record, **optional, "owners": owners, "state": entry.state, "reason": entry.reason[:300]}


def _driver(facts: Facts, result: Result) -> str:
    """Describe the driver for the table: its version, or "570.172.08 -> 580.178.04" during a change."""
    wanted, owner = result["versions"].get("driver"), result["owners"].get("driver")
    if not wanted:
        return owner if owner in ("operator", "image") else ""
    driver = (facts.get("stack") or {}).get("driver") or {}
    present = driver.get("loaded") or driver.get("version") or "none"
    return wanted if result["verified"] or present == wanted else f"{present} -> {wanted}"


def host_record(facts: Facts, result: Result) -> NodeRecord:
    """What the cluster plays need to know of a host. Its counts are of the host's own devices."""
    own = ownership.own_devices(facts)
    first = (own["accelerators"] or facts["accelerators"])[0]
    fabric = ownership.fabric_nics(own["nics"])
    nics = [nic for nic in fabric if not nic.get("virtual_function")] or fabric
    addresses = {nic.get("address") for nic in fabric}
    layers = {port["link_layer"] for port in facts["rdma_ports"] if port.get("address") in addresses}
    if any(nic["model"] == "efa" for nic in nics):
        rdma: str | None = "efa"
    elif nics and layers:
        rdma = "infiniband" if "infiniband" in layers else "roce"
    else:
        rdma = None
    return {
        "vendor": first["vendor"],
        "model": first["model"],
        "owners": {**result["owners"], **({"tuning": "host"} if result["choices"].get("delivery") == "ssh" else {})},
        "accelerators": len(own["accelerators"]),
        "nvswitches": own["nvswitches"],
        "nics": len(nics),
        "rdma": rdma,
        "gpudirect": bool(result.get("gpudirect")),
        "driver": result["versions"].get("driver"),
        "rdma_stack": result.get("rdma_stack"),
        **_unusual(facts, own["accelerators"], fabric),
    }


def _unusual(facts: Facts, own: list[Accelerator], nics: list[Device]) -> NodeRecord:
    """The record's optional fields, which only a host with unusual hardware has."""
    fields: NodeRecord = {}
    if len(own) < len(facts["accelerators"]):
        fields["left_alone"] = len(facts["accelerators"]) - len(own)
    if not all(map(ownership.takes_our_stack, nics)):
        fields["nic_vendors"] = sorted({nic["vendor"] for nic in nics})
    present = {pci_ids.series(device) for device in own}
    oldest = next((series for series in BEFORE_TURING if series in present), None)
    if oldest and oldest != pci_ids.series({"model": own[0]["model"]}):
        fields["series"] = oldest
    return fields


def _describe(step: Mapping[str, Any]) -> str:
    cost = "" if step["needs"] == "none" else f" [{step['needs']}]"
    return f"{step['component']}: {step['type']} {step['name']}: {step['change']}{cost}"
