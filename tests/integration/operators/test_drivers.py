"""The GPU role with a driver of each owner: against the stand-in, or with LAB_GPU_OPERATOR the real controller."""

import pytest

from tests.integration.operators.scene import Scene

ROLE = {"role": "gpu_operator"}
STATE = "nvidia.com/gpu-driver-upgrade-state"
RUNNING = "nvidia.com/cuda.driver-version.full"
GPU = {"accelerator": "h100", "gpus": 8}


@pytest.fixture(scope="module")
def scene(bench):
    bench.cluster.up("eks", [{"name": "cpu"}, {"name": "gpu", **GPU, "driver": "580.95.05", "runtime": True}])
    return Scene(bench)


def operands(bench):
    return {item["metadata"]["name"] for item in bench.get("daemonsets", "-n", "gpu-operator")["items"]}


def test_the_hosts_driver_and_toolkit_get_neither_from_the_operator(bench, scene):
    bench.converge(**ROLE, accel_driver_owner="image", accel_toolkit_owner="image")
    assert not {"nvidia-driver-daemonset", "nvidia-container-toolkit-daemonset"} & operands(bench)
    assert (bench.offers("gpu"), scene.label("gpu", RUNNING), scene.most_cordoned()) == ("8", "580.95.05", 0)
    assert bench.play(**ROLE, gpu_operator_state="absent").rc == 0


def test_a_bare_node_gets_the_operators_driver_for_its_system(bench, scene):
    scene.cluster.remove_node("gpu")
    scene.cluster.set_node("bare", **GPU)
    scene.until(lambda: scene.node("bare") and not scene.node("gpu"), "the new node")
    bench.converge(**ROLE, accel_driver_version=580)
    daemonset = bench.get("daemonset", "nvidia-driver-daemonset", "-n", "gpu-operator")
    (container,) = daemonset["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"nvcr.io/nvidia/driver:{scene.label('bare', RUNNING)}-ubuntu24.04"
    assert (bench.offers("bare"), scene.most_cordoned()) == ("8", 0)


def deleting_empty_dirs(allowed):
    return {"gpu_operator_values": {"driver": {"upgradePolicy": {"gpuPodDeletion": {"deleteEmptyDir": allowed}}}}}


def test_an_upgrade_that_may_not_delete_an_empty_dir_fails_with_the_node_cordoned(bench, scene):
    scene.work("training", "bare", empty_dir=True)
    run = bench.play(**ROLE, **deleting_empty_dirs(False), accel_driver_version=595, gpu_operator_timeout=30)
    assert run.rc == 2
    assert "upgrade-failed" in run.out
    assert (scene.label("bare", STATE), scene.cordoned("bare")) == ("upgrade-failed", True)
    assert scene.running() == {"training"}


def test_an_upgrade_that_may_evicts_the_pod_and_ends_on_the_new_driver(bench, scene):
    asked = {**ROLE, **deleting_empty_dirs(True), "accel_driver_version": 595}
    bench.play(**asked, gpu_operator_timeout=1)
    assert bench.policy()["driver"]["upgradePolicy"]["podDeletion"]["deleteEmptyDir"]
    scene.set_labels("bare", {STATE: "upgrade-required"})
    scene.until(lambda: scene.label("bare", STATE) == "upgrade-done", "the second attempt")
    assert bench.play(**asked).rc == 0
    assert (scene.running(), scene.cordoned("bare"), scene.label("bare", RUNNING)) == (set(), False, "595.91.07")
