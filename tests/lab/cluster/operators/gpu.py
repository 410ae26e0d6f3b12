"""NVIDIA's GPU Operator."""

from .. import operands, sharing
from ..operands import NFD
from ..outcome import RUNNING, Outcome, cannot_pull, crashing, initializing
from ..shapes import devices, model_of, usable
from ..world import dig, labels

POLICIES, DRIVERS, CLUSTERS = (f"{x}.nvidia.com" for x in ("clusterpolicies", "nvidiadrivers", "gpuclusters"))
GATE = "nvidia.com/gpu.deploy."
# Gate: DaemonSet, the key of the spec that switches it, and whether it is on unless said otherwise.
OPERANDS = {
    "container-toolkit": ("nvidia-container-toolkit-daemonset", "toolkit", True),
    "device-plugin": ("nvidia-device-plugin-daemonset", "devicePlugin", True),
    "gpu-feature-discovery": ("gpu-feature-discovery", "gfd", True),
    "dcgm": ("nvidia-dcgm", "dcgm", False),
    "dcgm-exporter": ("nvidia-dcgm-exporter", "dcgmExporter", True),
    "mig-manager": ("nvidia-mig-manager", "migManager", True),
    "operator-validator": ("nvidia-operator-validator", "validator", True),
    "node-status-exporter": ("nvidia-node-status-exporter", "nodeStatusExporter", False),
}
DRA_OPERANDS = {
    "dra-driver": ("nvidia-dra-driver-kubelet-plugin", "draDriver", True),
    "dra-validator": ("nvidia-dra-validator", "validator", True),
    "dcgm-exporter": OPERANDS["dcgm-exporter"],
}


def _policy(world):
    for resource in (POLICIES, CLUSTERS):
        if policy := operands.oldest(world.list(resource)):
            return resource, policy
    return None, None


def reconcile(world):
    if not (namespace := operands.namespace_of(world, "gpu-operator")):
        return
    resource, policy = _policy(world)
    if not policy:
        operands.keep(world, "gpu", namespace, [], [])
        operands.publish(world, "gpu.nvidia.com", {})
        return
    spec = policy["spec"]
    for other in world.list(POLICIES):
        if other["metadata"]["uid"] != policy["metadata"]["uid"]:
            world.set_status(POLICIES, other, {"state": "ignored"})
    drivers = _drivers(world, resource, spec)
    for driver in drivers.values():
        if 0 < sum(bool(driver.get(key)) for key in ("repository", "image", "version")) < 3:
            _report(world, resource, policy, namespace, "ReconcileFailed", "invalid driver image path")
            return
    table = OPERANDS if resource == POLICIES else DRA_OPERANDS
    gpu_nodes = [node for node in world.nodes.values() if _label(world, node, table, bool(drivers))]
    if resource == POLICIES:
        runtime = dig(spec, "operator.runtimeClass", "nvidia")
        if not world.get("runtimeclasses", runtime):
            world.create("runtimeclasses", {"metadata": {"name": runtime}, "handler": runtime})
    wanted = _daemonsets(spec, table, drivers) if gpu_nodes else []
    waiting = operands.keep(world, "gpu", namespace, operands.owned_by(resource, policy), wanted)
    for driver in drivers.values():
        upgrades = driver.get("upgradePolicy") or dig(spec, "driver.upgradePolicy", {})
        operands.upgrade(world, "gpu.driver", "nvidia.com/gpu-driver-upgrade-state", upgrades)
    for node in gpu_nodes:
        sharing.partition(world, node, spec, namespace)
        _describe(world, node, spec)
    ready = [node for node in gpu_nodes if operands.ready_pod(world, "gpu.dra-driver", node)]
    operands.publish(world, "gpu.nvidia.com", {node["name"]: usable(node, "10de") for node in ready})
    for each in world.list(DRIVERS):
        state = "notReady" if any("driver" in name and "dra" not in name for name in waiting) else "ready"
        world.set_status(DRIVERS, each, {"state": state})
    if not any(key.startswith(NFD) for node in world.list("nodes") for key in labels(node)):
        reason, message = "NFDLabelsMissing", "No NFD labels found"
    elif not gpu_nodes:
        reason, message = "NoGPUNodes", "No GPU node found"
    elif waiting:
        reason, message = "OperandNotReady", f"states not ready: {waiting}"
    else:
        reason, message = "Reconciled", "All resources have been reconciled"
    _report(world, resource, policy, namespace, reason, message)


def _report(world, resource, policy, namespace, reason, message):
    ready = reason not in ("OperandNotReady", "ReconcileFailed")
    said, silent = ("Ready", "Error") if ready else ("Error", "Ready")
    conditions = [
        {"type": said, "status": "True", "reason": reason, "message": message},
        {"type": silent, "status": "False", "reason": said, "message": ""},
    ]
    status = {"state": "ready" if ready else "notReady", "namespace": namespace, "conditions": conditions}
    world.set_status(resource, policy, status)


def _drivers(world, resource, spec):
    """The driver's settings, by the name of its DaemonSet."""
    if resource == POLICIES and not dig(spec, "driver.enabled", True):
        return {}
    if resource == POLICIES and not dig(spec, "driver.useNvidiaDriverCRD"):
        return {"nvidia-driver-daemonset": spec["driver"]}
    return {f"nvidia-driver-daemonset-{each['metadata']['name']}": each["spec"] for each in world.list(DRIVERS)}


def _label(world, node, table, brings_driver):
    """Open the operands' gates on a node that feature discovery says has a GPU. A gate that is set stays."""
    have = world.labels_of(node)
    if not any(have.get(f"{NFD}pci-{x}10de.present") == "true" for x in ("", "0300_", "0302_")):
        if have.get("nvidia.com/gpu.present") == "true":
            world.label(node, {"nvidia.com/gpu.present": "false"} | {GATE + x: None for x in ["driver", *table]})
        return False
    if not devices(node, "10de"):
        return False
    gates = [x for x in ["driver", *table] if x != "mig-manager" or model_of(node, "10de").mig]
    wanted = {GATE + gate: have.get(GATE + gate, "true") for gate in gates}
    if brings_driver and node["driver"] and wanted[GATE + "driver"] == "true":
        wanted[GATE + "driver"] = "pre-installed"
    if have.get(GATE + "operands") == "false":
        wanted = dict.fromkeys(wanted)
    world.label(node, {"nvidia.com/gpu.present": "true", **wanted})
    return True


def _daemonsets(spec, table, drivers):
    pod = {
        "tolerations": dig(spec, "daemonsets.tolerations", [{"key": "nvidia.com/gpu", "operator": "Exists"}]),
        "priorityClassName": dig(spec, "daemonsets.priorityClassName", "system-node-critical"),
    }
    wanted = []
    for name, driver in drivers.items():
        selector = {GATE + "driver": "true", **(driver.get("nodeSelector") or {})}
        image = f"{driver.get('repository', 'nvcr.io/nvidia')}/driver:{driver.get('version', '580.126.20')}"
        config = {key: value for key, value in driver.items() if key != "upgradePolicy"}
        wanted.append(operands.daemonset(name, "gpu.driver", selector, image, config, on_delete=True, **pod))
    for gate, (name, key, default) in table.items():
        if dig(spec, f"{key}.enabled", default):
            config = [spec.get(key), spec.get("mig")]
            parts = [dig(spec, f"{key}.{part}") for part in ("repository", "image", "version")]
            image = "{}/{}:{}".format(*parts) if all(parts) else name
            wanted.append(operands.daemonset(name, f"gpu.{gate}", {GATE + gate: "true"}, image, config, **pod))
    return wanted


def _driver_version(world, node, spec):
    if pod := operands.ready_pod(world, "gpu.driver", node):
        return pod["spec"]["containers"][0]["image"].rpartition(":")[2]
    root = node.get("driver_root")
    return node["driver"] if root in (None, dig(spec, "hostPaths.driverInstallDir")) else None


def run(pod, node, world):
    if not (role := operands.role_of(pod, "gpu")):
        return None
    resource, policy = _policy(world)
    if not policy:
        return RUNNING
    spec = policy["spec"]
    if role == "driver":
        return _run_driver(world, pod, node, _drivers(world, resource, spec).get(labels(pod)["app"], {}))
    if not _driver_version(world, node, spec) or dig(spec, "hostPaths.driverInstallDir") == "/":
        return initializing("driver-validation: failed to validate the driver, retrying")
    if role == "container-toolkit":
        return _run_toolkit(node, spec)
    if resource == POLICIES and not operands.ready_pod(world, "gpu.container-toolkit", node):
        handler = dig(spec, "operator.runtimeClass", "nvidia")
        if operands.pod_of(world, "gpu.container-toolkit", node):
            return initializing("toolkit-validation: waiting for the container toolkit")
        if not node["runtime"] or handler != node.get("runtime_handler", "nvidia"):
            message = f'Failed to create pod sandbox: no runtime for "{handler}" is configured'
            return Outcome(waiting="ContainerCreating", message=message)
    if role == "device-plugin":
        try:
            sharing.offer(world, pod, node, spec)
        except ValueError as error:
            return crashing(str(error))
    return RUNNING


def _run_driver(world, pod, node, driver):
    if node["os_id"] in ("cos", "amzn"):
        return cannot_pull(f"{pod['spec']['containers'][0]['image']}-{node['os_id']}{node['os_version']}")
    mounts = [
        ("secret", dig(driver, "licensingConfig.secretName")),
        ("secret", driver.get("secretEnv")),
        ("configmap", dig(driver, "kernelModuleConfig.name")),
        ("configmap", dig(driver, "certConfig.name")),
    ]
    for resource, name in mounts + [("secret", name) for name in driver.get("imagePullSecrets") or []]:
        if outcome := operands.missing(world, pod, resource, name):
            return outcome
    if dig(driver, "rdma.enabled") and devices(node, "15b3", "02"):
        on_host = dig(driver, "rdma.useHostMofed")
        if not (node["rdma"] if on_host else operands.ready_pod(world, "network.ofed", node)):
            return initializing("k8s-driver-manager: Waiting for MOFED to be installed...")
    if "driver-build" in node["faults"]:
        return crashing(f"Could not resolve Linux kernel version {node['kernel']}")
    return RUNNING


def _run_toolkit(node, spec):
    if node["os_id"] == "cos" and not dig(spec, "toolkit.installDir", "").startswith("/home/kubernetes/"):
        return crashing("error creating the toolkit directory: read-only file system")
    socket = operands.environment(spec["toolkit"]).get("CONTAINERD_SOCKET", "/run/containerd/containerd.sock")
    signalled = node["engine"].startswith("containerd") and not dig(spec, "cdi.nriPluginEnabled")
    if signalled and socket != node["engine_socket"]:
        return crashing(f"unable to signal containerd: dial unix {socket}: no such file or directory")
    return RUNNING


def resources(node, world):
    pod, policy = operands.ready_pod(world, "gpu.device-plugin", node), _policy(world)[1]
    if not (pod and policy and devices(node, "10de")):
        return {}
    try:
        return sharing.offer(world, pod, node, policy["spec"]).resources
    except ValueError:
        return {}


def _describe(world, node, spec):
    """GPU Feature Discovery's labels."""
    version = _driver_version(world, node, spec)
    if not (version and operands.ready_pod(world, "gpu.gpu-feature-discovery", node)):
        return
    model = model_of(node, "10de")
    plugin = operands.ready_pod(world, "gpu.device-plugin", node)
    offer = sharing.offer(world, plugin, node, spec) if plugin else sharing.Offer({})
    found = {
        "gpu.product": model.product + offer.suffix,
        "gpu.count": offer.instances or len(devices(node, "10de")),
        "gpu.memory": model.memory,
        "gpu.family": model.family,
        "gpu.replicas": offer.replicas,
        "gpu.sharing-strategy": offer.strategy,
        "mig.capable": str(model.mig).lower(),
        "mig.strategy": dig(spec, "mig.strategy", "single"),
        "mps.capable": str(offer.strategy == "mps").lower(),
        "vgpu.present": str(node.get("vgpu", False)).lower(),
        "cuda.driver-version.full": version,
    }
    found |= zip((f"cuda.driver-version.{x}" for x in ("major", "minor", "revision")), version.split("."), strict=False)
    if "clique" in node:
        found["gpu.clique"] = node["clique"]
    world.label(node, {f"nvidia.com/{key}": str(value) for key, value in found.items()})
