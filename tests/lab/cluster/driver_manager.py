"""The init container of the GPU Operator's driver pod, which makes way for the driver that follows it.

From `uninstall_driver` of NVIDIA/k8s-driver-manager bd62ca7d (v0.12.0). It serves the real controller's pods too.
"""

import re

from . import eviction, operands, upgrades
from .outcome import RUNNING, crashing, initializing
from .world import annotations, is_ready

GATE = "nvidia.com/gpu.deploy."
AUTOMATIC = "nvidia.com/gpu-driver-upgrade-enabled"
PAUSED = "paused-for-driver-upgrade"
# The gates that it closes while it unloads a driver.
CLIENTS = (
    "operator-validator",
    "container-toolkit",
    "device-plugin",
    "gpu-feature-discovery",
    "dcgm",
    "dcgm-exporter",
    "mig-manager",
    "client",
    "dra-driver",
    "dra-validator",
    "dcgm-dra",
    "dcgm-exporter-dra",
)
# As the operator's manifest sets them.
SETTINGS = {
    "ENABLE_GPU_POD_EVICTION": "true",
    "ENABLE_AUTO_DRAIN": "false",
    "DRAIN_USE_FORCE": "false",
    "DRAIN_POD_SELECTOR_LABEL": "",
    "DRAIN_TIMEOUT_SECONDS": "0s",
    "DRAIN_DELETE_EMPTYDIR_DATA": "false",
}


def outcome(world, pod):
    """What holds a driver pod back, or None once the manager has ended well."""
    found = world.memory.get(("driver manager", pod["metadata"]["uid"]), initializing("k8s-driver-manager: starting"))
    return None if found == RUNNING else found


def step(world, pod, node):
    uid = pod["metadata"]["uid"]
    if before := outcome(world, pod):
        after = operands.advance(world, ("driver manager's job", uid), lambda: _attempts(world, pod, node["name"]))
        world.memory["driver manager", uid] = after or RUNNING
        if after != before:
            world.changed.set()
    elif is_ready(pod):
        world.memory["driver loaded", node["name"], node["boot_id"]] = upgrades.config_digest(pod)


def _attempts(world, pod, name):
    """The kubelet starts a failed container again and again. Here that waits until the node's GPU pods differ."""

    def holders():
        return {each["metadata"]["uid"] for each in eviction.gpu_pods(world, name)}

    while True:
        try:
            yield from _uninstall(world, pod, name)
            return
        except eviction.DrainError as error:
            failure, before = crashing(f"k8s-driver-manager: {error}"), holders()
        yield failure
        while holders() == before:
            yield failure


def _uninstall(world, pod, name):
    node = world.nodes[name]
    loaded = ("driver loaded", name, node["boot_id"])
    if node["driver"] and not node.get("driver_root"):  # It looks for nvidia-smi on the host's own path.
        world.memory.pop(loaded, None)
        world.label(node, {GATE + "driver": "pre-installed"})
        raise eviction.DrainError("driver is pre-installed on host")
    own = [each for each in pod["spec"]["initContainers"] if each["name"] == "k8s-driver-manager"]
    settings = SETTINGS | operands.environment((own or pod["spec"]["containers"])[0])
    # With automatic upgrades, cordons and evictions are the controller's.
    manual = annotations(world.get("nodes", name)).get(AUTOMATIC) != "true"
    evicts, drains = (manual and settings[key] == "true" for key in ("ENABLE_GPU_POD_EVICTION", "ENABLE_AUTO_DRAIN"))
    uncordon = evicts or drains
    try:
        if loaded in world.memory:
            yield from _pause_clients(world, node)
            if world.memory[loaded] == upgrades.config_digest(pod):
                uncordon = False
            else:
                for waiting in _free_gpus(world, name, settings, evicts, drains):
                    yield initializing(f"k8s-driver-manager: {waiting}")
                del world.memory[loaded]
    finally:
        have = world.labels_of(node)
        gates = {key: value for key, value in have.items() if key.startswith(GATE) and PAUSED in value}
        resumed = {key: value.replace(PAUSED, "").strip("_") or "true" for key, value in gates.items()}
        operands.mark(world, name, resumed, unschedulable=False if uncordon else None)


def _pause_clients(world, node):
    have = world.labels_of(node)
    gates = [GATE + client for client in CLIENTS if have.get(GATE + client) == "true"]
    world.label(node, dict.fromkeys(gates, PAUSED))
    while any(set(gates) & set(x["spec"].get("nodeSelector", {})) for x in operands.pods_on(world, node["name"])):
        yield initializing("k8s-driver-manager: waiting for the GPU clients to shut down")


def _free_gpus(world, name, settings, evicts, drains):
    units = {"h": 3600, "m": 60, "s": 1}
    parts = re.findall(r"(\d+)([hms])", settings["DRAIN_TIMEOUT_SECONDS"])
    options = {
        "force": settings["DRAIN_USE_FORCE"] == "true",
        "deleteEmptyDir": settings["DRAIN_DELETE_EMPTYDIR_DATA"] == "true",
        "timeoutSeconds": sum(int(count) * units[unit] for count, unit in parts),
    }
    if evicts:
        operands.mark(world, name, unschedulable=True)
        try:
            yield from eviction.delete_gpu_pods(world, name, options)
        except eviction.DrainError:
            if not drains:
                raise eviction.DrainError("cannot proceed until all GPU pods are drained from the node") from None
    if drains and eviction.gpu_pods(world, name):
        operands.mark(world, name, unschedulable=True)
        yield from eviction.drain(world, name, options, settings["DRAIN_POD_SELECTOR_LABEL"])
    if eviction.gpu_pods(world, name):
        raise eviction.DrainError("failed to uninstall nvidia driver components")
