"""Turn a few lines of data into a node's whole state, as the cluster's kind would have it."""

import uuid
from collections import namedtuple
from pathlib import Path

import yaml

SHAPES = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text())

Model = namedtuple("Model", "pci_id pci_class product memory family mig")
MODELS = {
    "v100": Model("10de:1db5", "0302", "Tesla-V100-SXM2-32GB", 32768, "volta", False),
    "t4": Model("10de:1eb8", "0302", "Tesla-T4", 15360, "turing", False),
    "a100": Model("10de:20b2", "0302", "NVIDIA-A100-SXM4-80GB", 81920, "ampere", True),
    "l4": Model("10de:27b8", "0302", "NVIDIA-L4", 23034, "ada-lovelace", False),
    "l40s": Model("10de:26b9", "0302", "NVIDIA-L40S", 46068, "ada-lovelace", False),
    "h100": Model("10de:2330", "0302", "NVIDIA-H100-80GB-HBM3", 81559, "hopper", True),
    "h200": Model("10de:2335", "0302", "NVIDIA-H200", 143771, "hopper", True),
    "b200": Model("10de:2901", "0302", "NVIDIA-B200", 183359, "blackwell", True),
    "gb200": Model("10de:2941", "0302", "NVIDIA-GB200", 189471, "blackwell", True),
    "gaudi2": Model("1da3:1020", "1200", "HL-225", 98304, "gaudi", False),
    "gaudi3": Model("1da3:1060", "1200", "HL-325L", 131072, "gaudi", False),
    "mi300x": Model("1002:74a1", "1200", "AMD_Instinct_MI300X_OAM", 196608, "AI", False),
}
DEFAULTS = {
    "up": True,
    "kubelet": "v1.34.3",
    "kernel": "6.8.0-51-generic",
    "arch": "x86_64",
    "os_id": "ubuntu",
    "os_version": "24.04",
    "os_image": "Ubuntu 24.04.1 LTS",
    "engine": "containerd://1.7.27",
    "engine_socket": "/run/containerd/containerd.sock",
    "driver": None,
    "runtime": False,
    "rdma": None,
    "control_plane": False,
    "labels": {},
    "taints": [],
    "faults": [],
    "allocatable": {},
}


def expand(spec):
    """The names and states that one entry of a cluster's `nodes` stands for."""
    state = {key: value for key, value in spec.items() if key not in ("name", "count")}
    if "count" not in spec:
        return [(spec["name"], state)]
    return [(f"{spec['name']}-{number}", state) for number in range(1, spec["count"] + 1)]


def complete(name, own, shape):
    identity = uuid.uuid5(uuid.NAMESPACE_DNS, name)
    accelerator, kind = own.get("accelerator"), SHAPES[shape]
    layers = [DEFAULTS, kind["node"]]
    if accelerator:
        layers += [kind.get("gpu_node", {}), kind.get("machines", {}).get(accelerator, {})]
    state = {"name": name, "system_uuid": str(identity), "boot_id": str(uuid.uuid5(identity, "boot"))}
    for layer in [*layers, own]:
        state = {**state, **layer, "labels": {**state.get("labels", {}), **layer.get("labels", {})}}
    if "provider_id" in state:
        state["provider_id"] = state["provider_id"].format(name=name, uuid=identity, short=identity.hex[:17])
    if "pci" not in state:
        state["rdma"] = own.get("rdma", "inbox" if own.get("nics") else None)
        state["pci"] = [{"id": "15b3:1021", "class": "0207"}] * own.get("nics", 0)
        if accelerator:
            model = MODELS[accelerator]
            state["pci"] += [{"id": model.pci_id, "class": model.pci_class}] * own.get("gpus", 8)
    return state


def is_real(node):
    """Whether it is a container node, with a kubelet of its own."""
    return "address" in node


def devices(node, vendor, classes=("03", "12")):
    """A node's PCI functions of one vendor; by default its accelerators."""
    return [each for each in node["pci"] if each["id"].startswith(vendor) and each["class"].startswith(classes)]


def usable(node, vendor):
    """How many accelerators a device plugin finds healthy."""
    count = len(devices(node, vendor))
    return 0 if "no-devices" in node["faults"] else min(count, node.get("healthy_gpus", count))


def model_of(node, vendor):
    pci_id = devices(node, vendor)[0]["id"]
    unknown = Model(pci_id, "0302", "Graphics-Device", 0, "undefined", False)
    return next((model for model in MODELS.values() if model.pci_id == pci_id), unknown)


def furnish(cluster):
    """Create what a cluster of this kind has from the start."""
    shape = cluster.settings["shape"]
    if shape in ("k3s", "rke2"):
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
        cluster.api.apply("/apis/node.k8s.io/v1/runtimeclasses/nvidia", {**runtime, "metadata": {"name": "nvidia"}})
    if shape == "openshift":
        from .operators import olm

        olm.furnish(cluster)
