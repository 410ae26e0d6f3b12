"""How the Network Operator loads and upgrades OFED: the stand-in, or with LAB_NETWORK_OPERATOR the real controller."""

import itertools
import json

import pytest

from tests.integration.operators.scene import Scene
from tests.lab.cluster.world import dig

API = "/apis/mellanox.com/v1alpha1"
POLICY = f"{API}/nicclusterpolicies/nic-cluster-policy"
STATE = "nvidia.com/ofed-driver-upgrade-state"
WAIT = "network.nvidia.com/operator.mofed.wait"
CARD = {"nics": 2, "labels": {"owner": "operator"}}
VERSIONS = (f"doca3.1.{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def stage(bench):
    bench.cluster.up(nodes=[{"name": "cpu"}, {"name": "a", **CARD}, {"name": "b", **CARD}])
    scene = Scene(bench)
    scene.install("network_operator")
    scene.until(lambda: all(scene.label(x, "feature.node.kubernetes.io/pci-15b3.present") for x in "ab"), "discovery")
    scene.api.apply(POLICY, {"apiVersion": "mellanox.com/v1alpha1", "kind": "NicClusterPolicy", "spec": {}})
    return scene


@pytest.fixture
def scene(stage):
    stage.begin()
    yield stage
    stage.clear()
    apply(stage)
    stage.api.delete(f"{API}/nicnodepolicies")
    stage.until(lambda: not any(stage.pods(x, "mofed") or stage.label(x, STATE) for x in "ab"), "the driver to go")
    for name in "ab":
        stage.set_spec(name, unschedulable=False)


def driver(**upgrade):
    image = {"repository": "localhost/mellanox", "image": "doca-driver", "version": next(VERSIONS)}
    return image | {"upgradePolicy": {"autoUpgrade": True, "maxParallelUpgrades": 1} | upgrade}


def apply(scene, **spec):
    scene.api.request(
        "PATCH", POLICY, [{"op": "replace", "path": "/spec", "value": spec}], "application/json-patch+json"
    )


def reach(scene, state, path=POLICY):
    scene.until(lambda: dig(scene.api.get(path), "status.state") == state, f"the policy to be {state}")


def load(scene, ofed, **spec):
    apply(scene, ofedDriver=ofed, **spec)
    await_driver(scene, ofed)


def await_driver(scene, ofed):
    def loaded(name):
        image = f"localhost/mellanox/doca-driver:{ofed['version']}-ubuntu24.04-amd64"
        marks = (scene.label(name, STATE), scene.label(name, WAIT))
        return scene.image(name, "mofed") == image and marks == ("upgrade-done", "false")

    scene.until(lambda: all(map(loaded, "ab")), "the driver")


def test_a_first_driver_loads_on_all_nodes_at_once_under_their_pods(scene):
    for name in "ab":
        scene.work(name, name, gpu=False)
    load(scene, driver(drain={"enable": True}))
    assert (scene.running(), scene.most_cordoned()) == ({"a", "b"}, 0)


def test_safe_load_drains_each_node_within_the_budget_before_its_first_driver(scene):
    for name in "ab":
        scene.work(name, name, gpu=False)
        scene.protect(name)
    ofed = driver(safeLoad=True, drain={"enable": True})
    apply(scene, ofedDriver=ofed)
    waiting = {"drain-required", "upgrade-required"}
    scene.until(lambda: {scene.label(name, STATE) for name in "ab"} == waiting, "the first drain")
    assert scene.stays(lambda: not any(scene.image(name, "mofed") for name in "ab"))
    for name in "ab":
        scene.unprotect(name)
    await_driver(scene, ofed)
    assert (scene.running(), scene.most_cordoned()) == (set(), 1)


def test_an_upgrade_without_a_drain_cordons_and_reloads_under_the_pods(scene):
    load(scene, driver())
    scene.work("training", "a", gpu=False)
    load(scene, driver(drain={"enable": False}))
    assert scene.values("a", WAIT)[-2:] == ["true", "false"]
    assert (scene.running(), scene.most_cordoned()) == ({"training"}, 1)


def test_an_empty_dir_fails_the_drain_and_leaves_the_node_cordoned(scene):
    load(scene, driver())
    for name in "ab":
        scene.work(name, name, gpu=False, empty_dir=True)
    ofed = driver(drain={"enable": True})
    apply(scene, ofedDriver=ofed)
    (failed,) = scene.until(lambda: [x for x in "ab" if scene.label(x, STATE) == "upgrade-failed"], "the failure")
    assert scene.stays(lambda: [x for x in "ab" if scene.cordoned(x)] == [failed])
    assert scene.running() == {"a", "b"}
    reach(scene, "notReady")

    ofed["upgradePolicy"]["drain"]["deleteEmptyDir"] = True
    apply(scene, ofedDriver=ofed)
    scene.set_labels(failed, {STATE: "upgrade-required"})
    await_driver(scene, ofed)
    assert (scene.running(), scene.cordoned(failed)) == (set(), False)


def test_an_upgrade_waits_for_the_selected_jobs(scene):
    load(scene, driver())
    scene.work("training", "a", gpu=False)
    ofed = driver(drain={"enable": True}, waitForCompletion={"podSelector": "job=training"})
    apply(scene, ofedDriver=ofed)
    scene.until(lambda: scene.label("a", STATE) == "wait-for-jobs-required", "the wait")
    assert scene.stays(lambda: scene.running() == {"training"} and scene.cordoned("a"))
    scene.finish("training")
    await_driver(scene, ofed)


def test_a_plugins_pods_restart_when_its_config_changes(scene):
    for count in (63, 7):
        entry = {"resourceName": "shared", "rdmaHcaMax": count, "selectors": {"vendors": ["15b3"]}}
        plugin = {"repository": "localhost/mellanox", "image": "k8s-rdma-shared-dev-plugin", "version": "v1"}
        apply(scene, rdmaSharedDevicePlugin=plugin | {"config": json.dumps({"configList": [entry]})})
        scene.until(lambda count=count: scene.bench.offers("a", "rdma/shared") == str(count), f"{count} devices")


def test_a_card_node_outside_the_affinity_gets_an_empty_daemonset_that_is_never_ready(scene):
    scene.cluster.set_node("storage", nics=1, kernel="5.15.0-100-generic")
    terms = [{"matchExpressions": [{"key": "owner", "operator": "In", "values": ["operator"]}]}]
    ofed = driver()
    load(scene, ofed, nodeAffinity={"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}})

    def sizes():
        return sorted(each["status"]["desiredNumberScheduled"] for each in scene.daemonsets("mofed"))

    scene.until(lambda: sizes() == [0, 2], "a DaemonSet for each kernel")
    reach(scene, "notReady")
    assert scene.stays(lambda: dig(scene.api.get(POLICY), "status.state") == "notReady")

    apply(scene)
    spec = {"nodeSelector": {"owner": "operator"}, "ofedDriver": ofed}
    path = f"{API}/nicnodepolicies/ours"
    scene.api.apply(path, {"apiVersion": "mellanox.com/v1alpha1", "kind": "NicNodePolicy", "spec": spec})
    reach(scene, "ready", path)
    scene.until(lambda: sizes() == [2], "the NicNodePolicy's DaemonSet alone")


def test_with_no_card_node_the_policy_is_never_ready(stage):
    for name in ("a", "b", "storage"):
        if stage.node(name):
            stage.cluster.remove_node(name)
    stage.until(lambda: len(stage.api.items("/api/v1/nodes")) == 1, "the nodes to go")
    apply(stage)
    reach(stage, "ready")
    apply(stage, ofedDriver=driver())
    reach(stage, "notReady")
    assert stage.stays(lambda: dig(stage.api.get(POLICY), "status.state") == "notReady")
    assert stage.daemonsets("mofed") == []
