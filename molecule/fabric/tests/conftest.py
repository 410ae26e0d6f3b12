import json

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._config.policy import Policy
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.settings import FabricSettings
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.steps import FabricRun

from molecule.pools.fleet import Fleet
from tests.lab.guest.trees import devices, gpu_uuid
from tests.lab.redfish import Chassis

NODES = ("gpu-1", "gpu-2")


def addresses(node):
    """By UUID."""
    machine = node.machine
    return {gpu_uuid(machine, one["index"]): one["address"] for one in devices(machine) if one["kind"] == "gpu"}


class Rack:
    """The chassis, cabled to the lab's machines."""

    def __init__(self, lab, folder):
        self.lab, self.fleet = lab, Fleet(lab.cluster)
        self.yanked = []  # GPUs that were detached while the host still had them
        self.during = {}  # by verb: called once inside the next such task
        systems = {f"System{name[-1]}": lab.node(name).machine["system_uuid"] for name in NODES}
        gpus = {gpu: f"System{name[-1]}" for name in NODES for gpu in addresses(lab.node(name))}
        self.chassis = Chassis(folder, systems, gpus, self._plug)

    def _plug(self, verb, gpu, system):
        self.during.pop(verb, lambda: None)()
        node = self.lab.node(f"gpu-{system[-1]}")
        if verb == "Add":
            node.attach_gpu(gpu)
            return
        address = addresses(node)[gpu]
        self.yanked += [gpu] * any(one["address"] == address for one in node.state["pci"])
        node.detach_gpu(address)

    def variables(self, first, second, **more):
        nodes = {"gpu_fabric_nodes": dict(zip(NODES, (first, second), strict=True))}
        return {**self.chassis.variables(), **nodes, "accel_lease_seconds": 15, "gpu_fabric_timeout": "2m", **more}

    def arguments(self, first, second, *options, **more):
        file = self.chassis.ca_file.with_name("variables.json")
        file.write_text(json.dumps(self.variables(first, second, **more)))
        return ["playbooks/fabric.yml", "-e", f"@{file}", *options]

    def run(self, *arguments, **more):
        self.chassis.exchanges.clear()
        return self.lab.playbook(*self.arguments(*arguments, **more))

    def plan(self, first, second, check_mode=False, **more):
        """The role's first task, without Ansible's start-up."""
        given = {key.removeprefix("gpu_fabric_"): value for key, value in self.variables(first, second, **more).items()}
        return FabricRun(self.fleet.client(check_mode), FabricSettings.parse(given), Policy(), print).plan()

    def counts(self):
        """Each node's GPUs and the free ones, once fabric, driver and cluster agree and the node is in service."""
        assert self.yanked == []
        found = []
        for name in NODES:
            composed = {f"GPU-{gpu}" for gpu, system in self.chassis.gpus.items() if system == f"System{name[-1]}"}
            assert set(self.lab.node(name).out("nvidia-smi --query-gpu=uuid --format=csv,noheader").split()) == composed
            assert self.fleet.offers(name) == {"nvidia.com/gpu": len(composed)}
            assert self.lab.node(name).out("systemctl is-active nvidia-dcgm").strip() == "active"
            node = self.fleet.node(name)
            assert "taints" not in node["spec"] and "accel.fleet/fabric" not in node["metadata"]["annotations"]
            assert json.loads(node["metadata"]["annotations"]["accel.fleet/node"])["accelerators"] == len(composed)
            found.append(len(composed))
        return (*found, list(self.chassis.gpus.values()).count(None))

    def submit(self, namespace, pod):
        self.fleet.api.post(f"/api/v1/namespaces/{namespace}/pods", pod)

    def wait_unschedulable(self, name):
        path = f"/api/v1/namespaces/vision/pods/{name}"
        self.fleet.wait(lambda: "Unschedulable" in str(self.fleet.api.get(path)["status"]), "the scheduler's verdict")


@pytest.fixture(scope="session")
def cabled(lab, tmp_path_factory):
    rack = Rack(lab, tmp_path_factory.mktemp("chassis"))
    yield rack
    rack.chassis.close()


@pytest.fixture
def rack(cabled):
    """Each test leaves the GPUs where the next one expects them."""
    yield cabled
    cabled.fleet.clear()
