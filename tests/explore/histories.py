"""Fleets that someone else built, each with what its users go on to do."""

import base64
from collections.abc import Callable
from dataclasses import dataclass

from tests.explore.fleet import Job
from tests.explore.steps import Repertoire, Step
from tests.lab.cluster.world import is_ready
from tests.lab.repos import deb
from tests.lab.repos.vendor_sources import cuda_keyring

H100 = {"accelerator": "h100", "gpus": 8}
HOST = {"type": "pcie-h100", "gpus": 2, "nics": 0}
OLD_UBUNTU = {"os_version": "22.04", "os_image": "Ubuntu 22.04.5 LTS"}
CONTAINERD, CRI = "/etc/containerd/config.toml", 'plugins."io.containerd.grpc.v1.cri"'
NVIDIA_RUNTIME = f"""[{CRI}.containerd]
default_runtime_name = "nvidia"
[{CRI}.containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
[{CRI}.containerd.runtimes.nvidia.options]
BinaryName = "/usr/bin/nvidia-container-runtime"
SystemdCgroup = true
"""
BUDGET = {"accel_max_unavailable": 2}
NEW_DRIVER = {"accel_driver_version": 595}
# A hand-made release has the chart's own branch, which is that one.
OTHER_DRIVER = {"accel_driver_version": 580}
ON_CLUSTERS = ("site.yml --tags operators", "site.yml --tags operators,pools", "playbooks/operators.yml")
REPAIRS = ("playbooks/repair.yml",) * 2
ON_HOSTS = (*["playbooks/nodes.yml"] * 3, "playbooks/rollback.yml", "playbooks/uninstall.yml", *REPAIRS)
HOST_ASKS = ({"accel_driver_version": 580}, {"accel_kernel_arguments": "lab.round=1"}, {"accel_tuning": False})


@dataclass(frozen=True)
class History:
    layout: dict
    build: Callable
    repertoire: Repertoire


def install_operator_by_hand(fleet, nodes, *options):
    chart = fleet.cluster.variables()["gpu_operator_chart"]
    fleet.helm("install", "by-hand", chart, "-n", "gpus", "--create-namespace", *options)
    fleet.cluster.wait(lambda: all(map(fleet.offers, nodes)), "the GPUs", timeout=300)


def install_driver_by_hand(fleet, node):
    """As NVIDIA's guide has it, and with some edits of the administrator's own."""
    repository = f"{fleet.lab.mirror.url}/developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/x86_64/"
    node.out("base64 -d > /root/keyring.deb", base64.b64encode(deb.pack(cuda_keyring(repository))).decode())
    node.out(
        "dpkg -i /root/keyring.deb && apt-get update"
        " && apt-get install -y linux-headers-$(uname -r) nvidia-open-570 nvidia-container-toolkit"
    )
    fleet.edit(node, "/etc/modprobe.d/site.conf", "blacklist nouveau")
    node.out("update-initramfs -u && modprobe -r nouveau && modprobe nvidia && modprobe nvidia_uvm && nvidia-smi -L")
    fleet.edit(node, "/etc/sysctl.d/99-site.conf", "vm.swappiness = 7")
    fleet.edit(node, CONTAINERD, "# The site's own remark.")
    fleet.edit(node, "/etc/default/grub", "GRUB_TIMEOUT=7")


def power_off(fleet, name):
    fleet.cluster.set_node(name, up=False)
    fleet.cluster.wait(lambda: not is_ready(fleet.cluster.api.get(f"/api/v1/nodes/{name}")), f"{name} to be down")


def helm(fleet):
    """A hand-made release has the driver, and the inventory lists its nodes."""
    install_operator_by_hand(fleet, ["idle", "busy", "guarded"], "--set", "mig.strategy=mixed")
    fleet.made_up = ["idle", "busy"]
    fleet.variables = {"nodewright_state": "unmanaged"}
    fleet.jobs = {"serving": Job("busy"), "training": Job("guarded", protected=True)}


def cloud(fleet):
    """The same with no SSH, beside a node that is down. Nothing is protected, so upgrades really roll."""
    # The lab evicts nothing from a node that is down, so the operator itself must run elsewhere.
    fleet.cluster.kubectl("cordon", "cpu")
    all_at_once = "driver.upgradePolicy.maxParallelUpgrades=0,driver.upgradePolicy.maxUnavailable=100%"
    install_operator_by_hand(fleet, ["idle", "busy"], "--set", all_at_once)
    fleet.cluster.kubectl("uncordon", "cpu")
    power_off(fleet, "cpu")
    fleet.jobs = {"serving": Job("busy")}


def shared(fleet):
    """An earlier run has made a network and time slices, which pods use."""
    fleet.variables = {
        "nodewright_state": "unmanaged",
        "network_operator_networks": [
            {"name": "roce", "type": "macvlan", "interface": "eth1", "subnet": "10.1.0.0/24"}
        ],
        "accel_pools": [{"name": "notebooks", "select": {"model": "l4"}, "time_slices": 4}],
        "accel_teams": [],
        "gpu_operator_values": {"driver": {"repository": "localhost/own"}},
    }
    status, output = fleet.run(Step("site.yml --tags operators,pools"))
    assert status == 0, output
    fleet.jobs = {"training": Job("big", network="roce"), "notebook": Job("small", "nvidia.com/gpu.shared")}


def mixed(fleet, *more):
    """A host with a hand-installed driver, beside a node of another system that has the operator's, as `more` do."""
    node = fleet.lab.node("host")
    install_driver_by_hand(fleet, node)
    runc = f"[{CRI}.containerd.runtimes.runc]"
    node.write(CONTAINERD, node.read(CONTAINERD).replace(runc, NVIDIA_RUNTIME + runc))
    node.out("systemctl restart containerd")
    gates = {"nvidia.com/gpu.deploy.driver": "false", "nvidia.com/gpu.deploy.container-toolkit": "false"}
    fleet.cluster.api.patch("/api/v1/nodes/host", {"metadata": {"labels": gates}})
    install_operator_by_hand(
        fleet, ["host", "far", *more], "--set", "driver.nvidiaDriverCRD.enabled=true,cdi.enabled=false"
    )
    fleet.variables = {"nodewright_state": "unmanaged"}
    fleet.jobs = {"serving": Job("host"), "training": Job("far", protected=True)}


def slurm(fleet):
    """A Slurm node with a hand-installed driver, and a job that has not opened its GPUs yet."""
    node = fleet.lab.node("head")
    install_driver_by_hand(fleet, node)
    fleet.slurm_nodes = [node]


def synthetic(shape, **nodes):
    return {"clusters": {"lab": {"shape": shape, "nodes": [{"name": name, **more} for name, more in nodes.items()]}}}


OPERATOR_ASKS = (
    BUDGET,
    OTHER_DRIVER,
    {"accel_driver_owner": "image"},
    {"gpu_operator_mig": "1g.10gb"},
    {"gpu_operator_time_slices": 2},
    {"gpu_operator_state": "absent"},
)
HISTORIES = {
    "helm": History(
        synthetic("eks", cpu={}, idle=H100, busy=H100, guarded=H100),
        helm,
        Repertoire(ON_CLUSTERS, OPERATOR_ASKS, limits=("lab",)),
    ),
    "shared": History(
        synthetic("metal", cpu={}, big={**H100, "nics": 2}, small={"accelerator": "l4", "gpus": 2}),
        shared,
        Repertoire(
            (*ON_CLUSTERS, "playbooks/pools.yml"),
            (BUDGET, NEW_DRIVER, {"network_operator_networks": []}, {"accel_pools": []}),
            droppable=("network_operator_networks", "accel_pools", "gpu_operator_values"),
        ),
    ),
    "cloud": History(
        synthetic("eks", cpu={}, spare={}, idle=H100, busy=H100),
        cloud,
        Repertoire(ON_CLUSTERS, (*OPERATOR_ASKS, {"accel_intent": "inference"})),
    ),
    "slurm": History({"machines": {"head": {**HOST, "slurm": "controller"}}}, slurm, Repertoire(ON_HOSTS, HOST_ASKS)),
    "mixed": History(
        {"machines": {"host": {**HOST, "cluster": "lab"}}, **synthetic("metal", cpu={}, far={**H100, **OLD_UBUNTU})},
        mixed,
        Repertoire(
            (
                "site.yml",
                "site.yml",
                "site.yml --tags nodes",
                "site.yml --tags operators",
                "playbooks/rollback.yml",
                *REPAIRS,
            ),
            (*HOST_ASKS, BUDGET),
            limits=("host", "lab"),
        ),
    ),
}
