"""How the GPU Operator upgrades drivers and picks nodes: the stand-in, or with LAB_GPU_OPERATOR the real controller."""

import itertools

import pytest

from tests.integration.operators.scene import Scene
from tests.lab.cluster.world import annotations, dig

POLICY = "/apis/nvidia.com/v1/clusterpolicies/cluster-policy"
STATE = "nvidia.com/gpu-driver-upgrade-state"
AUTOMATIC = "nvidia.com/gpu-driver-upgrade-enabled"
GATE = "nvidia.com/gpu.deploy."
DRIVER = ("nvidia-driver-daemonset", "nvidia-gpu-driver")
GPU = {"accelerator": "l4", "gpus": 4}
GENTLE = {"force": False, "deleteEmptyDir": False, "timeoutSeconds": 300}
UPGRADE = {
    "autoUpgrade": True,
    "maxParallelUpgrades": 1,
    "maxUnavailable": "25%",
    "waitForCompletion": {"podSelector": "", "timeoutSeconds": 0},
    "podDeletion": GENTLE,
    "drain": {"enable": False, "podSelector": "", **GENTLE},
}
VERSIONS = (f"580.1.{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def stage(bench):
    bench.cluster.up(nodes=[{"name": "cpu"}, {"name": "a", **GPU}])
    scene = Scene(bench)
    scene.install("gpu_operator", "--set-json", 'operator.nodeSelector={"kubernetes.io/hostname":"cpu"}')
    scene.until(lambda: scene.label("a", STATE) == "upgrade-done" and bench.offers("a") == "4", "the first driver")
    return scene


@pytest.fixture
def scene(stage):
    stage.begin()
    yield stage
    stage.clear()
    set_driver(stage)
    if stage.label("a", STATE) == "upgrade-failed":
        stage.set_labels("a", {STATE: "upgrade-required"})
    reach(stage, "upgrade-done")


def set_driver(scene, version=None, **changes):
    policy = {key: value | changes.pop(key, {}) if isinstance(value, dict) else value for key, value in UPGRADE.items()}
    driver = {"upgradePolicy": policy | changes} | ({"version": version} if version else {})
    scene.api.patch(POLICY, {"spec": {"driver": driver}})
    return version


def upgrade(scene, **changes):
    return set_driver(scene, next(VERSIONS), **changes)


def reach(scene, state, node="a"):
    scene.until(lambda: scene.label(node, STATE) == state, f"{node} to be {state}")


def runs(scene, version, node="a"):
    return f":{version}-" in scene.image(node, DRIVER)


def finish(scene, version, nodes="a"):
    for node in nodes:
        scene.until(lambda node=node: runs(scene, version, node), f"the driver {version} on {node}")
        reach(scene, "upgrade-done", node)


def test_an_upgrade_cordons_evicts_only_gpu_pods_and_uncordons(scene):
    scene.work("training", "a")
    scene.work("web", "a", gpu=False, empty_dir=True)
    finish(scene, upgrade(scene))
    steps = ("upgrade", "cordon", "wait-for-jobs", "pod-deletion", "pod-restart", "validation", "uncordon")
    assert scene.values("a", STATE)[-8:] == [*(f"{step}-required" for step in steps), "upgrade-done"]
    assert scene.values("a", GATE + "device-plugin")[-2:] == ["paused-for-driver-upgrade", "true"]
    assert (scene.running(), scene.most_cordoned(), scene.cordoned("a")) == ({"web"}, 1, False)


@pytest.mark.parametrize(
    ("pod", "remedy"), [({"empty_dir": True}, "deleteEmptyDir"), ({"owned": False}, "force")], ids=["emptyDir", "bare"]
)
def test_a_pod_that_may_not_be_deleted_fails_the_upgrade_and_leaves_the_node_cordoned(scene, pod, remedy):
    scene.work("training", "a", **pod)
    scene.work("plain", "a")
    version = upgrade(scene)
    reach(scene, "upgrade-failed")
    assert (scene.running(), scene.cordoned("a"), runs(scene, version)) == ({"training", "plain"}, True, False)
    scene.until(lambda: dig(scene.api.get(POLICY), "status.state") == "notReady", "the policy's state")

    set_driver(scene, podDeletion={remedy: True})
    assert scene.stays(lambda: scene.label("a", STATE) == "upgrade-failed")
    scene.set_labels("a", {STATE: "upgrade-required"})
    finish(scene, version)
    assert (scene.running(), scene.cordoned("a")) == (set(), False)


def test_a_disruption_budget_holds_the_eviction_until_it_allows_it(scene):
    scene.work("training", "a")
    scene.protect("training")
    version = upgrade(scene)
    reach(scene, "pod-deletion-required")
    assert scene.stays(lambda: scene.running() == {"training"})
    scene.unprotect("training")
    finish(scene, version)
    assert scene.running() == set()


def test_a_disruption_budget_that_outlasts_the_timeout_fails_the_upgrade(scene):
    scene.work("training", "a")
    scene.protect("training")
    upgrade(scene, podDeletion={"timeoutSeconds": 1})
    reach(scene, "upgrade-failed")
    assert (scene.running(), scene.cordoned("a")) == ({"training"}, True)


def test_a_drain_follows_a_failed_deletion_and_takes_other_pods_too(scene):
    scene.work("training", "a", empty_dir=True)
    scene.work("web", "a", gpu=False)
    scene.work("spared", "a", gpu=False)
    finish(scene, upgrade(scene, drain={"enable": True, "deleteEmptyDir": True, "podSelector": "job!=spared"}))
    assert "drain-required" in scene.values("a", STATE)
    assert scene.running() == {"spared"}


def test_an_upgrade_waits_cordoned_for_the_selected_jobs(scene):
    scene.work("training", "a")
    version = upgrade(scene, waitForCompletion={"podSelector": "job in (training, other)"})
    reach(scene, "wait-for-jobs-required")
    assert scene.stays(lambda: scene.running() == {"training"} and scene.cordoned("a"))
    scene.finish("training")
    finish(scene, version)


def test_a_job_that_outlasts_the_wait_is_evicted(scene):
    scene.work("training", "a")
    finish(scene, upgrade(scene, waitForCompletion={"podSelector": "job=training", "timeoutSeconds": 1}))
    assert scene.running() == set()


def test_a_driver_that_keeps_crashing_fails_the_upgrade_until_it_runs(scene):
    scene.work("training", "a")
    version = upgrade(scene, waitForCompletion={"podSelector": "job=training"})
    reach(scene, "wait-for-jobs-required")
    scene.cluster.set_node("a", faults=["driver-build"])
    scene.finish("training")

    def crashing():
        pods = [pod for pod in scene.pods("a", DRIVER) if version in pod["spec"]["containers"][0]["image"]]
        return next((pod for pod in pods if "CrashLoopBackOff" in str(pod["status"])), None)

    pod = scene.until(crashing, "the new driver to crash")
    assert scene.stays(lambda: scene.label("a", STATE) == "pod-restart-required")
    statuses = [each | {"restartCount": 11} for each in pod["status"]["containerStatuses"]]
    path = f"/api/v1/namespaces/it/pods/{pod['metadata']['name']}/status"
    scene.api.patch(path, {"status": {"containerStatuses": statuses}})
    reach(scene, "upgrade-failed")
    scene.cluster.set_node("a", faults=[])
    finish(scene, version)
    assert not scene.cordoned("a")


def test_a_change_that_leaves_the_driver_as_it_is_evicts_nothing(scene):
    scene.work("training", "a", empty_dir=True)
    tolerations = [{"key": key, "operator": "Exists"} for key in ("nvidia.com/gpu", "another")]
    scene.api.patch(POLICY, {"spec": {"daemonsets": {"tolerations": tolerations}}})
    scene.until(lambda: "uncordon-required" in scene.values("a", STATE), "the restart")
    assert "pod-deletion-required" not in scene.values("a", STATE)
    assert (scene.running(), scene.most_cordoned()) == ({"training"}, 1)


def test_without_automatic_upgrades_the_driver_manager_evicts_once_the_pod_is_deleted(scene):
    scene.work("training", "a")
    scene.work("scratch", "a", empty_dir=True)
    version = upgrade(scene, autoUpgrade=False)
    reach(scene, None)
    scene.until(lambda: version in str(scene.daemonsets(DRIVER)), "the DaemonSet's new image")
    scene.until(lambda: AUTOMATIC not in annotations(scene.node("a")), "the annotation to go")
    assert scene.stays(lambda: not runs(scene, version))
    scene.api.delete(f"/api/v1/namespaces/it/pods/{scene.pods('a', DRIVER)[0]['metadata']['name']}")
    scene.until(lambda: "CrashLoopBackOff" in str(scene.pods("a", DRIVER)), "the manager to fail")
    assert (scene.running(), scene.most_cordoned(), scene.cordoned("a")) == ({"training", "scratch"}, 1, False)
    scene.finish("scratch")
    scene.until(lambda: runs(scene, version), "the new driver")
    assert (scene.running(), scene.cordoned("a")) == (set(), False)


def test_a_node_with_its_own_driver_is_gated_off(scene):
    scene.cluster.set_node("own", **GPU, driver="570.1.2", runtime=True)
    scene.until(lambda: scene.node("own") and scene.bench.offers("own") == "4", "its GPUs")
    assert scene.label("own", GATE + "driver") == "pre-installed"
    scene.until(lambda: not scene.pods("own", DRIVER), "the driver's pod to go")


@pytest.fixture
def three(scene):
    for name in "bc":
        scene.cluster.set_node(name, **GPU)
    finish(scene, dig(scene.api.get(POLICY), "spec.driver.version"), "bc")
    scene.begin()
    return scene


@pytest.mark.parametrize(("parallel", "unavailable", "most"), [(1, "100%", 1), (0, "50%", 2), (3, 3, 3)])
def test_the_smaller_of_the_two_budgets_counts(three, parallel, unavailable, most):
    for name in "abc":
        three.work(name, name)
    wait = {"podSelector": "job"}
    version = upgrade(three, maxParallelUpgrades=parallel, maxUnavailable=unavailable, waitForCompletion=wait)
    three.until(lambda: sum(map(three.cordoned, "abc")) >= most, "the first nodes")
    three.clear()
    finish(three, version, "abc")
    assert three.most_cordoned() == most


def test_somebody_elses_cordon_spends_the_budget_and_outlives_the_upgrade(three):
    three.set_spec("c", unschedulable=True)
    version = upgrade(three, maxUnavailable=1)
    finish(three, version, "c")
    assert three.stays(lambda: [three.label(name, STATE) for name in "ab"] == ["upgrade-required"] * 2)
    assert three.cordoned("c")
    three.set_spec("c", unschedulable=False)
    finish(three, version, "ab")


def test_a_failed_node_holds_up_the_others_and_a_skipped_one_does_not(three):
    skip = "nvidia.com/gpu-driver-upgrade.skip"
    three.work("training", "a", empty_dir=True)
    for name in "bc":
        three.set_labels(name, {skip: "true"})
    version = upgrade(three, maxUnavailable="100%")
    reach(three, "upgrade-failed")
    three.set_labels("c", {skip: None})
    assert three.stays(lambda: three.label("c", STATE) == "upgrade-required")
    three.clear()
    three.set_labels("a", {STATE: "upgrade-required"})
    finish(three, version, "ac")
    assert three.label("b", STATE) == "upgrade-required"
    three.set_labels("b", {skip: None})
    finish(three, version, "b")


def test_a_gated_off_node_of_another_system_changes_the_drivers_image_and_gets_others_cordoned(stage):
    for name in ("b", "c", "own"):
        if stage.node(name):
            stage.cluster.remove_node(name)
    stage.begin()
    amazon = {"os_id": "amzn", "os_version": "2023", "driver": "570.1.2", "runtime": True}
    for number in range(3):
        stage.cluster.set_node(f"amazon-{number}", **GPU, **amazon, labels={GATE + "driver": "false"})

    def revisions():
        # The real controller chooses anew whenever it reconciles, which any edit makes it do.
        stage.api.patch(POLICY, {"spec": {"driver": {"upgradePolicy": {"drain": {"timeoutSeconds": next(edits)}}}}})
        return str(stage.api.items("/apis/apps/v1/namespaces/it/controllerrevisions"))

    edits = itertools.count(300)
    stage.until(lambda: "-amzn2023" in revisions() and stage.most_cordoned(), "Amazon's image, and a cordon")
    assert [stage.pods(f"amazon-{number}", DRIVER) for number in range(3)] == [[], [], []]
    assert "upgrade-required" in stage.values("a", STATE)


def test_an_nvidiadriver_has_a_daemonset_for_each_system_and_takes_over_by_an_upgrade(stage):
    for name in (f"amazon-{number}" for number in range(3)):
        if stage.node(name):
            stage.cluster.remove_node(name)
    # The node must have a running pod, which the hand-over then orphans.
    finish(stage, upgrade(stage))
    version = next(VERSIONS)
    spec = {"driverType": "gpu", "repository": "nvcr.io/nvidia", "image": "driver", "version": version}
    driver = {"apiVersion": "nvidia.com/v1alpha1", "kind": "NVIDIADriver", "metadata": {"name": "all"}, "spec": spec}
    stage.api.post("/apis/nvidia.com/v1alpha1/nvidiadrivers", driver)
    stage.api.patch(POLICY, {"spec": {"driver": {"useNvidiaDriverCRD": True}}})
    stage.cluster.set_node("amazon-0", **GPU, os_id="amzn", os_version="2023", labels={GATE + "driver": "false"})
    finish(stage, version)
    assert stage.image("a", DRIVER) == f"nvcr.io/nvidia/driver:{version}-ubuntu24.04"
    # The real controller deletes a DaemonSet that has no node, and makes it again.
    names = {each["metadata"]["name"].rpartition("-")[0] for each in stage.daemonsets(DRIVER)}
    assert names - {"nvidia-gpu-driver-amzn2023"} == {"nvidia-gpu-driver-ubuntu24.04"}
    assert not stage.cordoned("a")
