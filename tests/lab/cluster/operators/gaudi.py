"""The Intel Gaudi Base Operator. Its labels are those of gaudi-feature-discovery."""

from .. import operands
from ..outcome import RUNNING, Outcome, crashing
from ..shapes import MODELS, devices, usable
from ..world import dig

POLICIES = "clusterpolicies.habanalabs.habana.ai"
FAMILY = "habana.ai/device.family"
NAMES = {model.pci_id: name for name, model in MODELS.items()}
ENGINES = {"containerd": "containerd", "cri-o": "crio", "docker": "docker"}


def reconcile(world):
    if not (namespace := operands.namespace_of(world, "gaudi-base-operator")):
        return
    if not (policy := operands.oldest(world.list(POLICIES))):
        operands.keep(world, "gaudi", namespace, [], [])
        return
    spec, name = policy["spec"], policy["metadata"]["name"]
    dra = spec.get("accelerator_allocation_mode") == "dra"
    for node in world.nodes.values():
        if (cards := devices(node, "1da3")) and operands.ready_pod(world, "gaudi.feature-discovery", node):
            found = {"habana.ai/device.count": str(len(cards)), "habana.ai/device.id": cards[0]["id"][5:]}
            world.label(node, {FAMILY: "gaudi", "habana.ai/device.name": NAMES.get(cards[0]["id"]), **found})
    parts = {
        "feature-discovery": dig(spec, "feature_discovery.runner"),
        "driver": dig(spec, "driver.enabled", True) and dig(spec, "driver.driver_runner"),
        "runtime": dig(spec, "runtime.enabled", True) and dig(spec, "runtime.runner"),
        "metric-exporter": dig(spec, "metric_exporter.runner"),
        "device-plugin": not dra and spec.get("device_plugin"),
        "dra": dra and spec.get("dra_resource_driver"),
    }
    wanted = [
        operands.daemonset(
            f"{name}-{role}-ds",
            f"gaudi.{role}",
            spec.get("node_selector", {}) | ({} if role == "feature-discovery" else {FAMILY: "gaudi"}),
            f"{part['image']['repository']}:{part['image']['tag']}",
        )
        for role, part in parts.items()
        if part
    ]
    waiting = operands.keep(world, "gaudi", namespace, operands.owned_by(POLICIES, policy), wanted)
    ready = [node for node in world.nodes.values() if operands.ready_pod(world, "gaudi.dra", node)]
    operands.publish(world, "gaudi.intel.com", {node["name"]: usable(node, "1da3") for node in ready})
    reason, message = ("NotReady", f"Waiting for {', '.join(waiting)}") if waiting else ("Reconciled", "")
    condition = {"type": "Ready", "status": str(not waiting), "reason": reason, "message": message}
    world.set_status(POLICIES, policy, {"conditions": [condition]})


def run(pod, node, world):
    if not (role := operands.role_of(pod, "gaudi")):
        return None
    spec = dig(operands.oldest(world.list(POLICIES)), "spec", {})
    if world.shape == "openshift" and not _privileged(world, pod["metadata"]["namespace"]):
        return Outcome(
            waiting="CreateContainerError", message="unable to validate against any security context constraint"
        )
    if role == "driver":
        system = "rhel_9.6" if node["os_id"] == "rhcos" else f"{node['os_id']}_{node['os_version']}"
        if system not in dig(spec, "driver.driver_loader.images", {}):
            return crashing(f"no driver loader image for {system}")
        return crashing("habanalabs-installer.sh failed") if "driver-build" in node["faults"] else RUNNING
    if role != "feature-discovery" and not (node["driver"] or operands.ready_pod(world, "gaudi.driver", node)):
        return crashing("failed to initialize HLML: driver not loaded")
    engine = dig(spec, "runtime.configuration.container_engine")
    if role == "runtime" and engine != ENGINES[node["engine"].partition(":")[0]]:
        return crashing(f"cannot restart {engine}: no such unit")
    return RUNNING


def _privileged(world, namespace):
    """The certified bundle grants no security context constraint of its own."""
    return any(x["roleRef"]["name"] == "system:openshift:scc:privileged" for x in world.list("rolebindings", namespace))


def resources(node, world):
    return {"habana.ai/gaudi": usable(node, "1da3")} if operands.ready_pod(world, "gaudi.device-plugin", node) else {}
