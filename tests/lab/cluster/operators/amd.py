"""AMD's GPU Operator. Kernel Module Management's workers are drawn as one DaemonSet."""

from .. import operands
from ..outcome import RUNNING, crashing, initializing
from ..shapes import devices, model_of, usable
from ..world import dig
from . import real

CONFIGS = "deviceconfigs.amd.com"
KMM = "kmm.sigs.x-k8s.io/v1beta1"
# Role: the switch in the spec, its default, and where its tolerations are.
OPERANDS = {
    "device-plugin": ("devicePlugin.enableDevicePlugin", True, "devicePlugin.devicePluginTolerations"),
    "node-labeller": ("devicePlugin.enableNodeLabeller", True, "devicePlugin.nodeLabellerTolerations"),
    "metrics-exporter": ("metricsExporter.enable", False, "metricsExporter.tolerations"),
    "dra-driver": ("draDriver.enable", False, "draDriver.tolerations"),
}


def reconcile(world):
    if not (namespace := operands.namespace_of(world, "amd-gpu-operator")):
        return
    config = operands.oldest(world.list(CONFIGS, namespace))
    if not real.replaces(world, "amd"):
        _control(world, namespace, config)
    _manage_modules(world, namespace, config)
    selector = dig(config, "spec.selector", {})
    nodes = [node for node in world.nodes.values() if config and selector.items() <= world.labels_of(node).items()]
    for node in nodes:
        if devices(node, "1002") and operands.ready_pod(world, "amd.node-labeller", node):
            model = model_of(node, "1002")
            found = {"device-id": model.pci_id[5:], "product-name": model.product, "vram": f"{model.memory // 1024}G"}
            world.label(node, {f"amd.com/gpu.{key}": value for key, value in found.items()})
    ready = [node for node in nodes if operands.ready_pod(world, "amd.dra-driver", node)]
    operands.publish(world, "gpu.amd.com", {node["name"]: usable(node, "1002") for node in ready})


def _control(world, namespace, config):
    """The controller's part: the operands' DaemonSets, and the status."""
    if not config:
        operands.keep(world, "amd", namespace, [], [])
        return
    spec, name = config["spec"], config["metadata"]["name"]
    enabled = {
        role: dig(spec, where, []) for role, (key, default, where) in OPERANDS.items() if dig(spec, key, default)
    }
    status = {"observedGeneration": config["metadata"]["generation"]}
    if {"device-plugin", "dra-driver"} <= set(enabled):
        error = {"type": "Error", "status": "True", "reason": "ValidationError", "message": "device plugin beside DRA"}
        world.set_status(CONFIGS, config, status | {"conditions": [error]})
        return
    selector = spec.get("selector", {})
    wanted = [
        operands.daemonset(f"{name}-{role}", f"amd.{role}", selector, f"rocm/{role}", tolerations=tolerations)
        for role, tolerations in enabled.items()
    ]
    operands.keep(world, "amd", namespace, operands.owned_by(CONFIGS, config), wanted)
    nodes = [node for node in world.nodes.values() if selector.items() <= world.labels_of(node).items()]
    for key, role in (("devicePlugin", "device-plugin"), ("metricsExporter", "metrics-exporter")):
        counts = dig(world.get("daemonsets", f"{name}-{role}", namespace), "status", {})
        status[key] = {
            "nodesMatchingSelectorNumber": len(nodes) or None,
            "desiredNumber": counts.get("desiredNumberScheduled") or None,
            "availableNumber": counts.get("numberAvailable") or None,
        }
    # Ready says only that the operator has written its objects, not that their pods run.
    condition = {"type": "Ready", "status": "True", "reason": "OperatorReady", "message": ""}
    world.set_status(CONFIGS, config, status | {"conditions": [condition]})


def _manage_modules(world, namespace, config):
    """Kernel Module Management's part: a worker on each node, and a label once its module is loaded."""
    if not config:
        return
    spec, name = config["spec"], config["metadata"]["name"]
    tolerations = dig(spec, "driver.tolerations", [])
    worker = operands.daemonset(
        f"{name}-kmm-worker", "kmm.worker", spec.get("selector", {}), "rocm/kmm-worker", tolerations=tolerations
    )
    wanted = [worker] if dig(spec, "driver.enable") else []
    operands.keep(world, "kmm", namespace, operands.owned_by(CONFIGS, config), wanted)
    for node in world.nodes.values():
        loaded = operands.ready_pod(world, "kmm.worker", node)
        world.label(node, {f"kmm.node.kubernetes.io/{namespace}.{name}.ready": "" if loaded else None})
        if loaded and real.replaces(world, "amd"):
            _report_module(world, node, config)


def _report_module(world, node, config):
    """The status from which the real controller learns that a node's driver is installed."""
    path, version = f"/apis/{KMM}/nodemodulesconfigs/{node['name']}", dig(config, "spec.driver.version")
    if world.memory.get(path) == version:
        return
    world.api.apply(path, {"apiVersion": KMM, "kind": "NodeModulesConfig", "metadata": {"name": node["name"]}})
    loaded = {"containerImage": f"{dig(config, 'spec.driver.image')}:{version}", "kernelVersion": node["kernel"]}
    loaded |= {"imagePullPolicy": "IfNotPresent", "insecurePull": False, "modprobe": {}}
    module = {key: config["metadata"][key] for key in ("name", "namespace")}
    world.api.patch(f"{path}/status", {"status": {"modules": [{**module, "serviceAccountName": "", "config": loaded}]}})
    world.memory[path] = version


def run(pod, node, world):
    if operands.role_of(pod, "kmm"):
        spec = dig(operands.oldest(world.list(CONFIGS)), "spec", {})
        if not operands.operator(world, "kernel-module-management-operator"):
            return initializing("no Kernel Module Management runs")
        if "myUserName" in dig(spec, "driver.image", "") or "driver-build" in node["faults"]:
            return crashing(f"cannot build and push {dig(spec, 'driver.image')}")
    elif not operands.role_of(pod, "amd"):
        return None
    elif not (node["driver"] or operands.ready_pod(world, "kmm.worker", node)):
        return initializing("driver-init: amdgpu driver is not loaded")
    return RUNNING


def resources(node, world):
    return {"amd.com/gpu": usable(node, "1002")} if operands.ready_pod(world, "amd.device-plugin", node) else {}
