"""The Gaudi and AMD roles after their first day."""

import json

import pytest

GAUDI = "clusterpolicies.habanalabs.habana.ai"


@pytest.fixture(scope="module", autouse=True)
def cluster(bench):
    nodes = [{"name": "gaudi", "accelerator": "gaudi3"}, {"name": "amd", "accelerator": "mi300x", "driver": "6.16.6"}]
    bench.cluster.up("metal", nodes)
    bench.variables = {"nodewright_state": "unmanaged"}
    assert bench.play().rc == 0
    return bench.cluster


def gaudi(bench):
    (policy,) = bench.get(GAUDI)["items"]
    return policy


def test_gaudis_deleted_policy_comes_back_as_the_role_wants_it(bench, cluster):
    cluster.kubectl("delete", GAUDI, "--all")
    assert bench.play(role="gaudi_operator").rc == 0
    assert gaudi(bench)["spec"]["runtime"]["configuration"]["container_engine"] == "containerd"
    assert bench.offers("gaudi", "habana.ai/gaudi") == "8"


def test_a_gaudi_upgrade_waits_for_leave_then_moves_every_image_and_switches_to_dra(bench, cluster):
    newer = {
        "gaudi_operator_chart": str(cluster.chart("habana-ai-operator", "1.24.0-1007")),
        "gaudi_operator_dra": True,
    }
    bench.occupy("gaudi", "habana.ai/gaudi")
    run = bench.play(role="gaudi_operator", accel_reboot="never", **newer)
    assert (run.rc, run.writes) == (0, [])
    assert "is withheld: accel_reboot is never and work runs on gaudi" in run.out
    bench.vacate()
    bench.converge(role="gaudi_operator", **newer)
    assert "1.23.0" not in json.dumps(gaudi(bench)["spec"])
    assert bench.offers("gaudi", "habana.ai/gaudi") == "0"
    assert [len(item["spec"]["devices"]) for item in bench.get("resourceslices")["items"]] == [8]


def test_amds_operator_brings_the_driver_once_it_has_a_registry(bench, cluster):
    cluster.set_node("amd", driver=None)
    bench.converge(role="amd_operator", amd_operator_driver_image="registry.example.com/amdgpu")
    driver = bench.get("deviceconfig", "default", "-n", "kube-amd-gpu")["spec"]["driver"]
    assert (driver["enable"], driver["version"], driver["upgradePolicy"]["maxParallelUpgrades"]) == (True, "30.20.1", 1)
    assert driver["blacklist"] is True
    assert bench.offers("amd", "amd.com/gpu") == "8"


def test_amds_chart_is_installed_without_argo_workflows(bench):
    values = json.loads(bench.helm("get", "values", "amd-gpu-operator", "-n", "kube-amd-gpu", "-o", "json"))
    assert values["remediation"] == {"enabled": False, "installCRDs": False}


def test_cert_manager_stays_while_anything_needs_it(bench):
    run = bench.play(role="cert_manager", cert_manager_state="absent")
    assert (run.rc, run.writes) == (2, [])
    assert "needs cert-manager" in run.out


def test_absent_removes_all_three(bench):
    assert (
        bench.play(**{f"{role}_state": "absent" for role in ("gaudi_operator", "amd_operator", "cert_manager")}).rc == 0
    )
    assert [item["name"] for item in json.loads(bench.helm("list", "-A", "-o", "json"))] == ["node-feature-discovery"]
    assert bench.get(f"{GAUDI},deviceconfigs", "-A")["items"] == []
