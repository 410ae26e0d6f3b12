"""Which devices Intel's runtime gives a container on a node of Kubernetes."""

import json

import pytest

# The recipe of a host with a kubelet, without the cost of a cluster.
VARIABLES = {"accel_layers": [{"set": {"kubelet": True}}], "accel_tuning": False}


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab({"machines": {"gaudi": {"type": "gaudi3", "os": "ubuntu-22.04", "gpus": 2}}, "vars": VARIABLES})
    run = lab.playbook("playbooks/nodes.yml")
    assert (run.rc, run.states) == (0, {"gaudi": "verified"}), run.out[-3000:]
    return lab


@pytest.fixture
def node(lab):
    return lab.node("gaudi")


def devices(node, *environment):
    """What the runtime adds to a bundle. runc then refuses the bundle, which has no root file system."""
    node.write("/tmp/bundle/config.json", json.dumps({"process": {"env": environment}, "linux": {}}))
    assert "toml" not in node.run("habana-container-runtime create --bundle /tmp/bundle pod").stderr
    return [device["path"] for device in json.loads(node.read("/tmp/bundle/config.json"))["linux"]["devices"]]


def test_a_pod_that_asks_for_no_card_gets_no_device(node):
    assert devices(node) == []


def test_a_pod_gets_the_rdma_device_of_its_own_card(node):
    (verbs,) = node.out("ls /sys/class/infiniband/hlib_1/device/infiniband_verbs").split()
    assert devices(node, "HABANA_VISIBLE_DEVICES=1") == [f"/dev/infiniband/{verbs}"]


def test_the_cards_rdma_devices_raise_no_finding(lab):
    check = {"accel.fleet.accel_health": {}, "register": "health", "failed_when": "health.findings | length > 0"}
    (lab.folder / "health.yml").write_text(json.dumps([{"hosts": "gaudi", "gather_facts": False, "tasks": [check]}]))
    run = lab.playbook(lab.folder / "health.yml")
    assert run.rc == 0, run.out[-3000:]
