"""The pods of NVIDIA's GPU Operator, whether `gpu_controller` or the real controller made them.

The DaemonSets' names and gates are those in assets/ and manifests/ of NVIDIA/gpu-operator 10ee5b363.
"""

from .. import driver_manager, operands, sharing
from ..outcome import RUNNING, Outcome, cannot_pull, crashing, initializing
from ..shapes import devices, model_of, usable
from ..world import dig, is_ready

POLICIES, DRIVERS, CLUSTERS = (f"{x}.nvidia.com" for x in ("clusterpolicies", "nvidiadrivers", "gpuclusters"))
OWNER = "nvidia.com/gpu-operator.driver.owner"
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
    "dcgm-dra": ("nvidia-dcgm-dra", "dcgm", False),
    "dcgm-exporter-dra": ("nvidia-dcgm-exporter-dra", "dcgmExporter", True),
}


def active_policy(world):
    for resource in (POLICIES, CLUSTERS):
        if policy := operands.oldest(world.list(resource)):
            return resource, policy
    return None, None


def system_tag(system, release):
    """A system as the tags of the driver's images name it."""
    return system + (release.partition(".")[0] if system in ("ol", "rocky", "rhel") else release)


def reconcile(world):
    """What the running pods do to the cluster."""
    policy = active_policy(world)[1]
    nodes = [node for node in world.nodes.values() if policy and devices(node, "10de")]
    for node in nodes:
        if node["up"] and (driver := operands.pod_of(world, "gpu.driver", node)):
            driver_manager.step(world, driver, node)
    for node in nodes:
        if manager := operands.pod_of(world, "gpu.mig-manager", node):
            sharing.partition(world, node, policy["spec"], manager["metadata"]["namespace"])
        _describe(world, node, policy["spec"])
    if policy or operands.operator(world, "gpu-operator"):
        ready = [node for node in nodes if operands.ready_pod(world, "gpu.dra-driver", node)]
        operands.publish(world, "gpu.nvidia.com", {node["name"]: usable(node, "10de") for node in ready})


def _driver_version(world, node, spec):
    if pod := operands.ready_pod(world, "gpu.driver", node):
        return pod["spec"]["containers"][0]["image"].rpartition(":")[2].partition("-")[0][:63]
    root = node.get("driver_root")
    return node["driver"] if root in (None, dig(spec, "hostPaths.driverInstallDir")) else None


def run(pod, node, world):
    if not (role := operands.role_of(pod, "gpu")):
        return _fails_to_start(world, pod, node)
    resource, policy = active_policy(world)
    if not policy:
        return RUNNING
    spec = policy["spec"]
    if role == "driver":
        owner = world.get(DRIVERS, world.labels_of(node).get(OWNER))
        return _run_driver(world, pod, node, owner["spec"] if owner else spec.get("driver", {}))
    if not _driver_version(world, node, spec) or dig(spec, "hostPaths.driverInstallDir") == "/":
        return initializing("driver-validation: failed to validate the driver, retrying")
    if role == "container-toolkit":
        outcome = _run_toolkit(node, spec)
        if outcome == RUNNING:
            # Its files outlast its pod.
            world.memory["toolkit's files", node["name"]] = True
        return outcome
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


def missing_hook(world, node):
    """The hook that a node's device plugin names in its CDI specification, if the node has no such program."""
    plugin = operands.ready_pod(world, "gpu.device-plugin", node)
    told = operands.environment(plugin["spec"]["containers"][0]) if plugin else {}
    hook = told.get("NVIDIA_CDI_HOOK_PATH", "") if "cdi-" in told.get("DEVICE_LIST_STRATEGY", "") else ""
    return hook if "/toolkit/" in hook and ("toolkit's files", node["name"]) not in world.memory else None


def _fails_to_start(world, pod, node):
    """What becomes of a user's pod that asks for a GPU, if its container can't be created."""
    limits = (name for each in pod["spec"]["containers"] for name in dig(each, "resources.limits", {}))
    asks = any(name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for name in limits)
    if asks and not is_ready(pod) and (hook := missing_hook(world, node)):
        return crashing(f"error running createContainer hook #0: fork/exec {hook}: no such file or directory")
    return None


def _run_driver(world, pod, node, driver):
    if outcome := driver_manager.outcome(world, pod):
        return outcome
    image = pod["spec"]["containers"][0]["image"]
    if image.rpartition("-")[2].startswith(("cos", "amzn")):
        return cannot_pull(image)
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
    foreign = "@" not in image and not image.endswith(system_tag(node["os_id"], node["os_version"]))
    if foreign or "driver-build" in node["faults"]:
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
    pod, policy = operands.ready_pod(world, "gpu.device-plugin", node), active_policy(world)[1]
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
    try:
        offer = sharing.offer(world, plugin, node, spec) if plugin else sharing.Offer({})
    except ValueError:
        return  # The plugin is about to crash on its configuration, and says why.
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
