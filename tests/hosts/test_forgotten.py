"""Runs that lack a variable of an earlier run, or may not finish, on one host with a kubelet."""

import json

import pytest

from tests.lab.cluster.world import is_ready

PODS = "/api/v1/namespaces/default/pods"
ASKED = {"accel_sysctls": {"vm.max_map_count": 999999}, "accel_kernel_arguments": "lab.round=1", "accel_gds": True}


@pytest.fixture(scope="module")
def lab(start_lab):
    machine = {"type": "pcie-h100", "gpus": 1, "nics": 0, "cluster": "lab"}
    lab = start_lab({"machines": {"gpu": machine}, "clusters": {"lab": {}}, "vars": {"accel_protected_timeout": 3}})
    assert play(lab, **ASKED, accel_protected_selector="tier=gold").states["gpu"] == "verified"
    return lab


@pytest.fixture(scope="module")
def node(lab):
    return lab.node("gpu")


def play(lab, name="nodes", **variables):
    run = lab.playbook(f"playbooks/{name}.yml", "--extra-vars", json.dumps(variables))
    assert run.rc == 0, run.out
    return run


def test_forgotten_settings_stay(lab, node):
    before = (node.boots, node.snapshot())
    assert play(lab).states["gpu"] == "verified"
    assert (node.boots, node.snapshot()) == before and "nvidia-gds" in " ".join(node.packages())


def test_a_rollback_takes_back_what_would_stay(lab, node):
    play(lab, accel_sysctls={"vm.max_map_count": 888888})
    play(lab, "rollback")
    play(lab)
    assert node.out("sysctl -n vm.max_map_count") == "999999"


def test_an_uninstall_that_must_wait_removes_nothing(lab, node):
    def files():
        return {path: digest for path, digest in node.snapshot().items() if path.startswith(("/etc", "/proc"))}

    before = files()
    assert play(lab, "uninstall", accel_reboot="never").states["gpu"] == "pending"
    assert (files(), node.run("test -e /var/run/cdi/nvidia.yaml").returncode) == (before, 0)


def test_a_forgotten_selector_protects_until_it_is_false(lab, node):
    container = {"name": "job", "image": "localhost/lab:1", "command": ["sleep", "3600"]}
    spec = {"nodeName": "gpu", "containers": [container], "terminationGracePeriodSeconds": 1}
    lab.cluster.api.post(PODS, {"metadata": {"name": "gold", "labels": {"tier": "gold"}}, "spec": spec})
    lab.cluster.wait(lambda: is_ready(lab.cluster.api.get(f"{PODS}/gold")), "the pod")
    emptied = {"accel_sysctls": {}, "accel_kernel_arguments": [], "accel_drain_force": True}
    boots = node.boots
    assert (play(lab, **emptied).states["gpu"], node.boots) == ("pending", boots)
    assert is_ready(lab.cluster.api.get(f"{PODS}/gold"))
    assert play(lab, **emptied, accel_protected_selector=False).states["gpu"] == "verified"
    assert "lab.round" not in node.read("/proc/cmdline") and node.out("sysctl -n vm.max_map_count") != "999999"
