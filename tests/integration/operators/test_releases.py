"""The life of one release: adopted, drifted, stuck, upgraded, removed.

LAB_HELM=4 runs it with Helm 4, which needs kubernetes.core 6.4.0 or later.
"""

import base64
import gzip
import json
import os
import time

import pytest

from tests.lab.cluster import crds
from tests.lab.cluster.operators import real

pytestmark = [
    pytest.mark.quick,
    pytest.mark.skipif("gpu" in real.chosen(), reason="it needs two releases of the controller, and a program is one"),
]

ROLE = {"role": "gpu_operator"}
NAME = ("by-hand", "gpus")


@pytest.fixture(scope="module", autouse=True)
def cluster(bench):
    nodes = [{"name": "gpu", "accelerator": "h100", "gpus": 8}]
    bench.cluster.up(shape="eks", nodes=nodes, helm=int(os.environ.get("LAB_HELM", 3)))
    bench.variables = {"gpu_operator_chart": str(bench.cluster.chart("gpu-operator", "v26.3.3"))}
    return bench.cluster


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"accel_kubeconfig": ""}, "No cluster is named"),
        ({"accel_context": "lba"}, "has no context 'lba'. Set accel_context to one of: lab"),
        ({"accel_helm": "/nowhere/helm"}, "Helm is missing on the control machine"),
        ({"gpu_operator_values": {"driver": {"enable": False}}}, "Did you mean driver.enabled?"),
        pytest.param(
            {"gpu_operator_values": {"mig": {"strategy": "both"}}},
            "spec.mig.strategy must be one of",
            marks=pytest.mark.skipif(not crds.upstream("gpu-operator"), reason="it needs the real definition"),
        ),
    ],
    ids=["unnamed", "context", "helm", "value", "schema"],
)
def test_the_preflight_stops_before_any_change(bench, variables, message):
    run = bench.play(**variables)
    assert (run.rc, run.writes) == (2, [])
    assert message in run.out


def test_check_mode_shows_each_chart_on_a_bare_cluster(bench):
    run = bench.play("--check", "--diff")
    assert (run.rc, run.writes) == (0, [])
    assert "from the chart gpu-operator v26.3.3" in run.out
    assert "+ version: 580.173.02" in run.out
    assert "+kind: Skyhook" in run.out


def test_a_hand_made_release_is_adopted_with_its_values_and_its_driver(bench):
    chart = bench.variables["gpu_operator_chart"]
    own = ["--set", "mig.strategy=mixed", "--set-json", 'toolkit.env=[{"name":"MINE","value":"1"}]']
    bench.helm("install", NAME[0], chart, "-n", NAME[1], "--create-namespace", *own)
    driver = bench.policy()["driver"]["version"]
    run = bench.converge(**ROLE, gpu_operator_dcgm=True)
    policy = bench.policy()
    assert "own values: mig.strategy, toolkit.env.MINE" in run.out
    assert (policy["mig"]["strategy"], policy["driver"]["version"]) == ("mixed", driver)
    assert policy["toolkit"]["env"] == [{"name": "MINE", "value": "1"}]
    assert policy["dcgm"]["enabled"]
    assert bench.history(*NAME) == ["superseded", "deployed"]
    assert bench.offers("gpu") == "8"


def test_a_value_that_is_no_longer_asked_for_goes(bench):
    assert bench.play(**ROLE).rc == 0
    policy = bench.policy()
    assert (policy["dcgm"]["enabled"], policy["mig"]["strategy"]) == (False, "mixed")


def test_deleted_and_edited_objects_come_back_without_a_revision(bench, cluster):
    history = bench.history(*NAME)
    cluster.kubectl("delete", "deployment", "gpu-operator", "-n", NAME[1])
    cluster.api.patch("/apis/nvidia.com/v1/clusterpolicies/cluster-policy", {"spec": {"gfd": {"enabled": False}}})
    check = bench.play("--check", "--diff", **ROLE)
    assert (check.changed, check.writes) == (1, [])
    assert "- enabled: false + enabled: true" in check.out
    bench.converge(**ROLE)
    assert bench.policy()["gfd"]["enabled"]
    assert bench.get("deployment", "gpu-operator", "-n", NAME[1])["status"]["availableReplicas"] == 1
    assert bench.history(*NAME) == history


def backdate(bench, seconds):
    """Have the API server say that the pending revision was last written so long ago."""
    (secret,) = bench.get("secrets", "-n", NAME[1], "-l", "owner=helm,status=pending-upgrade")["items"]
    then = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds))
    entry = {"manager": "helm", "operation": "Update", "apiVersion": "v1", "time": then}
    fields = {"fieldsType": "FieldsV1", "fieldsV1": {"f:type": {}}}
    path = f"/api/v1/namespaces/{NAME[1]}/secrets/{secret['metadata']['name']}"
    bench.cluster.api.patch(path, {"metadata": {"managedFields": [entry | fields]}})


@pytest.mark.parametrize("status", ["failed", "pending-upgrade"])
def test_a_stuck_release_is_named_and_recovered(bench, cluster, status):
    secrets = bench.get("secrets", "-n", NAME[1], "-l", "owner=helm,status=deployed")["items"]
    record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secrets[0]["data"]["release"]))))
    record["version"] += 1
    record["info"]["status"] = status
    labels = {**secrets[0]["metadata"]["labels"], "status": status, "version": str(record["version"])}
    secret = {
        "metadata": {"name": f"sh.helm.release.v1.{NAME[0]}.v{record['version']}", "labels": labels},
        "type": secrets[0]["type"],
        "stringData": {"release": base64.b64encode(gzip.compress(json.dumps(record).encode())).decode()},
    }
    cluster.api.post(f"/api/v1/namespaces/{NAME[1]}/secrets", secret)
    if status != "failed":
        # Its Helm may be waiting for pods, until hours have passed.
        run = bench.play(**ROLE)
        assert (run.rc, run.writes) == (2, [])
        assert "someone else's Helm may still be working on it" in run.out
        backdate(bench, 7 * 3600)
    run = bench.play(**ROLE)
    assert run.rc == 0
    assert f"whose revision {record['version']} is {status}" in run.out
    assert bench.history(*NAME)[-1] == "deployed"
    assert bench.policy()["mig"]["strategy"] == "mixed"


def test_our_own_interrupted_upgrade_is_recovered(bench, cluster, tmp_path):
    kubectl = f"{cluster.bin}/kubectl --kubeconfig {cluster.kubeconfig} -n {NAME[1]}"
    dying = tmp_path / "helm"
    dying.write_text(
        f'#!/bin/sh\n{cluster.bin}/helm "$@" || exit\ncase " $* " in *" upgrade "*) ;; *) exit 0 ;; esac\n'
        f"{kubectl} label secret -l owner=helm,status=deployed --overwrite status=pending-upgrade\nexit 1\n"
    )
    dying.chmod(0o755)
    assert bench.play(**ROLE, gpu_operator_dcgm=True, accel_helm=str(dying)).rc == 2
    backdate(bench, 120)
    run = bench.play(**ROLE)
    assert run.rc == 0 and "is pending-upgrade" in run.out
    assert bench.history(*NAME)[-1] == "deployed"


def test_never_withholds_a_driver_from_a_node_in_use_and_does_the_rest(bench):
    driver = bench.policy()["driver"]["version"]
    bench.occupy("gpu")
    asked = {"accel_reboot": "never", "accel_driver_version": 595, "gpu_operator_dcgm": True}
    run = bench.converge(**ROLE, **asked)
    assert "the change of the driver is withheld: accel_reboot is never and work runs on gpu" in run.out
    assert (bench.policy()["driver"]["version"], bench.policy()["dcgm"]["enabled"]) == (driver, True)
    upgrade = bench.play(**ROLE, **asked, gpu_operator_chart=str(bench.cluster.chart("gpu-operator")))
    assert (upgrade.rc, upgrade.writes) == (0, [])
    assert bench.play(**ROLE, **asked, gpu_operator_state="absent").writes == []
    bench.vacate()


def test_an_upgrade_brings_crds_first_and_ends_on_the_new_driver(bench):
    bench.variables = {}
    run = bench.converge(**ROLE, accel_driver_version=595)
    written = [write["resource"] for write in run.writes]
    assert written.index("customresourcedefinitions") < written.index("clusterpolicies")
    labels = bench.get("node", "gpu")["metadata"]["labels"]
    assert labels["nvidia.com/cuda.driver-version.full"] == "595.91.07"
    assert bench.offers("gpu") == "8"


def test_a_downgrade_is_refused(bench, cluster):
    run = bench.play(**ROLE, gpu_operator_chart=str(cluster.chart("gpu-operator", "v26.3.3")))
    assert (run.rc, run.writes) == (2, [])
    assert "cannot go from v26.7.0 to v26.3.3" in run.out


def test_absent_removes_the_release_and_our_labels(bench):
    bench.converge(**ROLE, gpu_operator_state="absent")
    assert json.loads(bench.helm("list", "-A", "-o", "json")) == []
    assert "accel.fleet/driver-owner" not in bench.get("node", "gpu")["metadata"]["labels"]
