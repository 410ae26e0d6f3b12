"""How Nodewright picks, drains and interrupts nodes: the stand-in, or with LAB_NODEWRIGHT the real controller."""

import itertools

import pytest

from tests.integration.operators.scene import Scene
from tests.lab.cluster.world import dig

SKYHOOKS = "/apis/skyhook.nvidia.com/v1alpha1/skyhooks"
REBOOT = {"interrupt": {"type": "reboot"}}
NAMES = (f"tuning{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def stage(bench):
    bench.cluster.up(
        nodes=[{"name": "a", "labels": {"pool": "a"}}, {"name": "b", "labels": {"pool": "b"}}, {"name": "cpu"}]
    )
    scene = Scene(bench)
    for name in "ab":
        scene.set_spec(name, unschedulable=True)  # So that no drain moves the operator itself.
    scene.install("nodewright", "--wait")
    for name in "ab":
        scene.set_spec(name, unschedulable=False)
    return scene


@pytest.fixture
def scene(stage):
    stage.begin()
    yield stage
    stage.clear()
    stage.api.delete(SKYHOOKS)
    stage.until(lambda: not stage.api.items(SKYHOOKS), "the Skyhooks to go")
    for name in "ab":
        stage.cluster.set_node(name, faults=[])
        stage.set_spec(name, taints=None, unschedulable=False)


def tune(scene, nodes="ab", package=REBOOT, **spec):
    name = next(NAMES)
    spec = {
        "nodeSelectors": {"matchExpressions": [{"key": "pool", "operator": "In", "values": list(nodes)}]},
        "interruptionBudget": {"count": 1},
        "packages": {"tuning": {"image": "localhost/shellscript", "version": "1.0.0", **package}},
        **spec,
    }
    item = {"apiVersion": "skyhook.nvidia.com/v1alpha1", "kind": "Skyhook", "metadata": {"name": name}, "spec": spec}
    scene.api.post(SKYHOOKS, item)
    return name


def statuses(scene, name):
    return dig(scene.api.get(f"{SKYHOOKS}/{name}"), "status.nodeStatus", {})


def reach(scene, name, **wanted):
    scene.until(lambda: wanted.items() <= statuses(scene, name).items(), f"{name} to be {wanted}")


def boots(scene):
    return {name: scene.node(name)["status"]["nodeInfo"]["bootID"] for name in "ab"}


def rebooted(scene, before):
    return {name for name, boot in boots(scene).items() if boot != before[name]}


def test_a_package_without_an_interrupt_disturbs_nothing(scene):
    before = boots(scene)
    scene.work("training", "a", gpu=False)
    reach(scene, tune(scene, package={}), a="complete", b="complete")
    assert (scene.running(), scene.most_cordoned(), rebooted(scene, before)) == ({"training"}, 0, set())


@pytest.mark.parametrize(("budget", "most"), [({"count": 1}, 1), ({"percent": 75}, 1), ({}, 2)])
def test_a_reboot_cordons_and_drains_within_the_budget(scene, budget, most):
    before = boots(scene)
    scene.work("training", "a", gpu=False, empty_dir=True, owned=False)
    scene.work("agent", "b", gpu=False, tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}])
    reach(scene, tune(scene, interruptionBudget=budget), a="complete", b="complete")
    scene.until(lambda: not any(map(scene.cordoned, "ab")), "the uncordon")
    assert (scene.running(), scene.most_cordoned(), rebooted(scene, before)) == ({"agent"}, most, {"a", "b"})


def test_a_service_interrupt_drains_without_a_reboot(scene):
    before = boots(scene)
    scene.work("training", "a", gpu=False)
    reach(scene, tune(scene, "a", {"interrupt": {"type": "service", "services": ["containerd"]}}), a="complete")
    assert (scene.running(), rebooted(scene, before)) == (set(), set())


def test_a_disruption_budget_leaves_its_node_uncordoned_while_the_other_pods_are_evicted(scene):
    before = boots(scene)
    for pod in ("training", "serving"):
        scene.work(pod, "a", gpu=False)
    scene.protect("training")
    name = tune(scene)
    scene.until(lambda: "serving" not in scene.running(), "the eviction")
    assert scene.stays(lambda: scene.running() == {"training"})
    assert (scene.cordoned("a"), "a" in rebooted(scene, before)) == (False, False)
    scene.clear()
    reach(scene, name, a="complete", b="complete")


def test_a_protected_pod_keeps_its_node_cordoned_and_the_next_one_waiting(scene):
    before = boots(scene)
    scene.work("training", "a", gpu=False)
    name = tune(scene, podNonInterruptLabels={"matchLabels": {"job": "training"}})
    scene.until(lambda: scene.cordoned("a"), "the cordon")
    assert scene.stays(lambda: (scene.running(), scene.cordoned("b")) == ({"training"}, False))
    assert rebooted(scene, before) == set()
    scene.clear()
    reach(scene, name, a="complete", b="complete")


@pytest.mark.parametrize("key", ["accel.fleet/quarantine", "ToBeDeletedByClusterAutoscaler"])
def test_a_node_with_a_foreign_taint_is_skipped_until_that_is_tolerated(scene, key):
    scene.set_spec("a", taints=[{"key": key, "effect": "NoSchedule"}])
    name = tune(scene, package={}, additionalTolerations=[{"key": key, "operator": "Exists", "effect": "NoExecute"}])
    reach(scene, name, a="blocked", b="complete")
    scene.until(lambda: dig(scene.api.get(f"{SKYHOOKS}/{name}"), "status.status") == "blocked", "its status")
    assert "Node [a] has taints that are not tolerable" in str(scene.api.get(f"{SKYHOOKS}/{name}")["status"])
    scene.api.patch(f"{SKYHOOKS}/{name}", {"spec": {"additionalTolerations": [{"key": key, "operator": "Exists"}]}})
    reach(scene, name, a="complete")


def test_a_failing_package_leaves_its_node_cordoned_and_stops_the_rollout(scene):
    scene.cluster.set_node("a", faults=["package"])
    name = tune(scene)
    reach(scene, name, a="erroring")
    assert scene.stays(lambda: scene.cordoned("a") and statuses(scene, name)["b"] == "waiting")
    scene.api.delete(f"{SKYHOOKS}/{name}")
    scene.until(lambda: not scene.cordoned("a"), "its deletion to free the node")


def test_it_lifts_a_cordon_that_somebody_else_had_set(scene):
    scene.set_spec("a", unschedulable=True)
    reach(scene, tune(scene, "a"), a="complete")
    scene.until(lambda: not scene.cordoned("a"), "the uncordon")


def test_a_lower_priority_waits_for_all_nodes_of_a_higher_one(scene):
    scene.work("training", "a", gpu=False)
    first = tune(scene, "a", priority=1, sequencing="all", podNonInterruptLabels={"matchLabels": {"job": "training"}})
    second = tune(scene, "b", priority=2)
    scene.until(lambda: scene.cordoned("a"), "the first cordon")
    assert scene.stays(lambda: not scene.cordoned("b"))
    scene.finish("training")
    reach(scene, first, a="complete")
    reach(scene, second, b="complete")


def test_a_changed_file_interrupts_only_where_it_is_named_for_that(scene):
    package = {"configMap": {"live": "1", "boot": "1"}, "configInterrupts": {"boot": {"type": "reboot"}}}
    name = tune(scene, "a", package)
    reach(scene, name, a="complete")
    for file, expected in (("live", set()), ("boot", {"a"})):
        before, key = boots(scene), f"skyhook.nvidia.com/status_{name}"
        scene.begin()
        scene.api.patch(f"{SKYHOOKS}/{name}", {"spec": {"packages": {"tuning": {"configMap": {file: "2"}}}}})
        scene.until(lambda key=key: scene.values("a", key)[-2:] == ["in_progress", "complete"], "the new file")
        assert rebooted(scene, before) == expected


def test_a_new_node_is_tainted_until_it_is_complete(scene):
    scene.cluster.set_node("new", labels={"pool": "n"}, faults=["package"])
    name = tune(scene, "n", {}, runtimeRequired=True, autoTaintNewNodes=True)
    reach(scene, name, new="erroring")
    assert [taint["key"] for taint in scene.node("new")["spec"]["taints"]] == ["skyhook.nvidia.com"]
    scene.cluster.set_node("new", faults=[])
    scene.until(lambda: not scene.node("new")["spec"].get("taints"), "the taint to go")
