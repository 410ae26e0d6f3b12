"""The GPU Operator's controller: node labels, DaemonSets, driver upgrades and status.

From controllers/, internal/state and internal/nvidiadriver of NVIDIA/gpu-operator 10ee5b363 (v26.7.0).
"""

from collections import namedtuple

from .. import driver_manager, operands, upgrades
from ..driver_manager import AUTOMATIC, GATE
from ..operands import GPU_TOLERATION, NFD
from ..shapes import devices, model_of
from ..world import dig, digest, labels, path_of
from . import real
from .gpu import DRA_OPERANDS, DRIVERS, OPERANDS, OWNER, POLICIES, active_policy, system_tag

PRESENT = "nvidia.com/gpu.present"
SYSTEM, RELEASE, KERNEL = (
    NFD + key for key in ("system-os_release.ID", "system-os_release.VERSION_ID", "kernel-version.full")
)
VALIDATORS = ("gpu.operator-validator", "gpu.dra-validator")
STATE = "nvidia.com/gpu-driver-upgrade-state"
# The names of operands in a status, where that is not state-ROLE.
STATE_NAMES = {"operator-validator": "state-operator-validation", "gpu-feature-discovery": "gpu-feature-discovery"}
# What an NVIDIADriver's upgrade policy has where it says nothing.
UPGRADE_DEFAULTS = {"autoUpgrade": True, "maxUnavailable": "25%", "podDeletion": {}}
# The keys of a driver's spec that change its pod, but not the driver that the pod installs.
POD_ONLY = {"annotations", "labels", "tolerations", "nodeSelector", "nodeAffinity", "priorityClassName", "resources"}
POD_ONLY |= {"imagePullPolicy", "imagePullSecrets", "startupProbe", "livenessProbe", "readinessProbe"}

# `item` is the NVIDIADriver, or None for the ClusterPolicy's own driver.
Driver = namedtuple("Driver", "item spec upgrade")


class ReconcileError(Exception):
    pass


def reconcile(world):
    if real.replaces(world, "gpu") or not (namespace := operands.namespace_of(world, "gpu-operator")):
        return
    resource, policy = active_policy(world)
    if not policy:
        operands.keep(world, "gpu", namespace, [], [])
        return
    for other in world.list(POLICIES):
        if other["metadata"]["uid"] != policy["metadata"]["uid"]:
            world.set_status(POLICIES, other, {"state": "ignored"})
    try:
        reason, message = _converge(world, namespace, resource, policy)
    except ReconcileError as error:
        reason, message = "ReconcileFailed", str(error)
    ready = reason not in ("OperandNotReady", "ReconcileFailed")
    said, silent = ("Ready", "Error") if ready else ("Error", "Ready")
    conditions = [
        {"type": said, "status": "True", "reason": reason, "message": message},
        {"type": silent, "status": "False", "reason": said, "message": ""},
    ]
    status = {"state": "ready" if ready else "notReady", "namespace": namespace, "conditions": conditions}
    world.set_status(resource, policy, status)


def _converge(world, namespace, resource, policy):
    """Bring the cluster a step closer to the policy. Returns the reason and the message for its status."""
    spec, table = policy["spec"], OPERANDS if resource == POLICIES else DRA_OPERANDS
    drivers = _drivers(world, resource, spec)
    gpu_nodes = [world.labels_of(node) for node in world.nodes.values() if _label(world, node, table, drivers)]
    runtime = dig(spec, "operator.runtimeClass", "nvidia")
    if resource == POLICIES and not world.get("runtimeclasses", runtime):
        world.create("runtimeclasses", {"metadata": {"name": runtime}, "handler": runtime})
    pod = {
        "tolerations": dig(spec, "daemonsets.tolerations", [GPU_TOLERATION]),
        "priorityClassName": dig(spec, "daemonsets.priorityClassName", "system-node-critical"),
    }
    own = {name: _driver_daemonsets(driver, gpu_nodes, pod) for name, driver in drivers.items()}
    wanted = [each for found in own.values() for each in found] + _operands(spec, table, pod) if gpu_nodes else []
    if dig(spec, "driver.useNvidiaDriverCRD"):
        _hand_over(world, namespace)
    waiting = operands.keep(world, "gpu", namespace, operands.owned_by(resource, policy), wanted)
    _upgrade(world, namespace, drivers)
    for name, driver in drivers.items():
        if driver.item:
            late = any(each["metadata"]["name"] in waiting for each in own[name])
            world.set_status(DRIVERS, driver.item, {"state": "notReady" if late else "ready"})
    upgrading = any(OWNER in have and have.get(STATE, upgrades.DONE) != upgrades.DONE for have in gpu_nodes)
    if waiting:
        roles = [operands.role_of(each, "gpu") for each in wanted if each["metadata"]["name"] in waiting]
        states = dict.fromkeys(STATE_NAMES.get(role, f"state-{role}") for role in roles)
        return "OperandNotReady", f"ClusterPolicy is not ready; states not ready: [{' '.join(states)}]"
    if upgrading and resource == POLICIES:
        return "OperandNotReady", "ClusterPolicy is not ready; NVIDIADriver upgrade has not completed"
    if not any(key.startswith(NFD) for node in world.list("nodes") for key in labels(node)):
        return "NFDLabelsMissing", "No NFD labels found"
    if not gpu_nodes:
        return "NoGPUNodes", "No GPU node found, watching for new nodes to join the cluster."
    return "Reconciled", "ClusterPolicy is ready as all resources have been successfully reconciled"


def _drivers(world, resource, spec):
    """The drivers to run, by the name of their NVIDIADriver. The ClusterPolicy's own has the name None."""
    if resource == POLICIES and not dig(spec, "driver.enabled", True):
        return {}
    if resource == POLICIES and not dig(spec, "driver.useNvidiaDriverCRD"):
        return {None: Driver(None, spec["driver"], dig(spec, "driver.upgradePolicy", {}))}
    return {
        each["metadata"]["name"]: Driver(each, each["spec"], UPGRADE_DEFAULTS | dig(each, "spec.upgradePolicy", {}))
        for each in world.list(DRIVERS)
    }


def _label(world, node, table, drivers):
    """Open the operands' gates on a node that feature discovery says has a GPU. A gate that is set stays."""
    have = world.labels_of(node)
    wanted = dict.fromkeys(GATE + gate for gate in ["driver", "client", *OPERANDS, *DRA_OPERANDS])
    if not any(have.get(f"{NFD}pci-{x}10de.present") == "true" for x in ("", "0300_", "0302_")):
        if have.get(PRESENT) == "true":
            world.label(node, {PRESENT: "false", **wanted})
        return False
    if not devices(node, "10de"):
        return False
    if table is DRA_OPERANDS or have.get(GATE + "operands") != "false":
        gates = ["driver", *table] if table is DRA_OPERANDS else ["driver", "client", *table]
        for gate in gates:
            default = None if gate == "mig-manager" and not model_of(node, "10de").mig else "true"
            wanted[GATE + gate] = have.get(GATE + gate) or default
    owner = _owner(node["name"], have, drivers)
    automatic = "true" if owner in drivers and drivers[owner].upgrade.get("autoUpgrade") else None
    operands.mark(world, node["name"], {PRESENT: "true", OWNER: owner, **wanted}, {AUTOMATIC: automatic})
    return True


def _owner(name, have, drivers):
    """The NVIDIADriver of a node: the one whose selector picks it, or else the default one."""
    specs = {key: driver.spec for key, driver in drivers.items() if driver.item}
    defaults = [key for key, spec in specs.items() if spec.get("default")]
    picking = [key for key, spec in specs.items() if dig(spec, "nodeSelector", {}).items() <= have.items()]
    picking = [key for key in picking if key not in defaults]
    if len(picking) > 1:
        raise ReconcileError(f"multiple NVIDIADrivers match the same node {name}: {picking}")
    return next(iter(picking + defaults), None)


def _driver_daemonsets(driver, gpu_nodes, pod):
    """An NVIDIADriver has a DaemonSet for each system of its nodes. A ClusterPolicy has one system for them all."""
    found = {}
    if not driver.item and not all(SYSTEM in have for have in gpu_nodes):
        raise ReconcileError(f"unable to retrieve OS name from label {SYSTEM}")
    for have in (have for have in gpu_nodes if SYSTEM in have):
        selector = {GATE + "driver": "true"}
        kernel = have[KERNEL] if driver.spec.get("usePrecompiled") else None
        if kernel:
            selector[KERNEL] = kernel
        if not driver.item:
            system = _any_system(gpu_nodes)
            name = f"nvidia-driver-daemonset-{kernel}-{system}" if kernel else "nvidia-driver-daemonset"
        elif have.get(OWNER) == driver.item["metadata"]["name"]:
            system = system_tag(have[SYSTEM], have[RELEASE])
            release = RELEASE if system.endswith(have[RELEASE]) else f"{RELEASE}.major"
            selector |= dig(driver.spec, "nodeSelector", {}) | {key: have[key] for key in (OWNER, SYSTEM, release)}
            suffix = digest([driver.item["metadata"]["uid"], kernel])
            name = f"nvidia-{driver.spec.get('driverType', 'gpu')}-driver-{system}-{suffix}"
        else:
            continue
        found[name] = _driver_daemonset(name.replace("_", "."), driver, selector, [kernel, system], pod)
    return list(found.values())


def _any_system(gpu_nodes):
    """The system of one GPU node, whether or not the driver runs there.

    The real controller takes the first node that its cache lists, which differs from one reconcile to the next. This
    one always makes the unlucky choice, a node whose driver is gated off, so that a test can rely on it.
    """
    have = min(gpu_nodes, key=lambda have: have.get(GATE + "driver") == "true")
    return system_tag(have[SYSTEM], have[RELEASE])


def _driver_daemonset(name, driver, selector, suffixes, pod):
    spec = driver.spec
    if 0 < sum(bool(spec.get(key)) for key in ("repository", "image", "version")) < 3:
        raise ReconcileError("invalid driver image path")
    image, version = f"{spec.get('repository', 'nvcr.io/nvidia')}/{spec.get('image', 'driver')}", spec.get("version")
    if version and version.startswith("sha256:"):
        image += f"@{version}"
    else:
        image += ":" + "-".join([version or "580.126.20", *filter(None, suffixes)])
    config = {key: value for key, value in spec.items() if key != "upgradePolicy"}
    installed = digest([image, {key: value for key, value in config.items() if key not in POD_ONLY}])
    env = driver_manager.SETTINGS | operands.environment(spec.get("manager", {})) | {"DRIVER_CONFIG_DIGEST": installed}
    pod = pod | {"affinity": operands.alone("gpu.driver")}
    if driver.item:
        pod["tolerations"] = [GPU_TOLERATION, *spec.get("tolerations", [])]
    daemonset = operands.daemonset(name, "gpu.driver", selector, image, config, on_delete=True, env=env, **pod)
    if driver.item:
        daemonset["metadata"]["ownerReferences"] = operands.owned_by(DRIVERS, driver.item)
    return daemonset


def _operands(spec, table, pod):
    wanted = []
    for gate, (name, key, default) in table.items():
        if dig(spec, f"{key}.enabled", default):
            config = [spec.get(key), spec.get("mig")]
            parts = [dig(spec, f"{key}.{part}") for part in ("repository", "image", "version")]
            image = "{}/{}:{}".format(*parts) if all(parts) else name
            more = {}
            if gate == "device-plugin":
                more = {"command": "nvidia-device-plugin", "env": operands.plugin_environment(spec)}
            wanted.append(operands.daemonset(name, f"gpu.{gate}", {GATE + gate: "true"}, image, config, **more, **pod))
    return wanted


def _hand_over(world, namespace):
    """From a ClusterPolicy's driver to NVIDIADrivers: the old pods stay, as orphans, until their node's upgrade."""
    for each in world.list("daemonsets", namespace):
        name = each["metadata"]["name"]
        if name.startswith("nvidia-driver-daemonset") and "deletionTimestamp" not in each["metadata"]:
            world.api.delete(path_of("daemonsets", name, namespace), propagationPolicy="Orphan")
            raise ReconcileError(f"waiting for the DaemonSet {name} to go")
    for pod in world.list("pods", namespace):
        if operands.role_of(pod, "gpu") == "driver" and not pod["metadata"].get("ownerReferences"):
            node = {"name": pod["spec"].get("nodeName")}
            have = world.labels_of(node)
            if OWNER in have and have.get(STATE, upgrades.DONE) == upgrades.DONE:
                world.label(node, {STATE: upgrades.REQUIRED})


def _upgrade(world, namespace, drivers):
    targets = upgrades.targets(world, namespace, "gpu.driver")
    for name, driver in drivers.items():
        upgrade = upgrades.Upgrade(world, "gpu", driver.upgrade, VALIDATORS)
        if driver.upgrade.get("autoUpgrade"):
            upgrade.step([target for target in targets if labels(target.node).get(OWNER) == name])
        else:
            upgrade.forget(x["metadata"]["name"] for x in world.list("nodes") if labels(x).get(OWNER) == name)
