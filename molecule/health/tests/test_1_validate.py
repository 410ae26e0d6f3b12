import json

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import Cluster, Target
from ansible_collections.accel.fleet.plugins.plugin_utils._monitoring.monitoring import reconcile

from tests.captures import SHARED

SERVICE = {
    "metadata": {"name": "nvidia-dcgm-exporter", "labels": {"app": "nvidia-dcgm-exporter"}},
    "spec": {"ports": [{"name": "gpu-metrics", "port": 9400}]},
}


def leftovers(cluster):
    kinds = "namespaces,jobs,pods,services,secrets"
    return cluster.kubectl("get", kinds, "-A", "-l", "accel.fleet/validation", "-o", "name").stdout.split()


def test_one_slow_node_among_eight_is_named_and_nothing_else_is(lab, reports):
    lab.cluster.set_node("far-4", network_speed=0.5)
    done = reports.run("validate", rc=2, accel_validate_nodes=[f"far-{number}" for number in range(1, 9)])
    assert sum(done.changed.values()) == 0
    lab.cluster.set_node("far-4", network_speed=1)

    assert reports.faults == {"far-4": ("degraded", {("slow-node", "")})}
    assert [(node["differences"], node["pending"]) for node in reports.nodes.values()] == [([], [])] * 10
    (group,) = reports.data["clusters"][0]["validation"]["groups"]
    assert (len(group["nodes"]), group["network"], group["floors"]["node"], group["findings"]) == (8, "RDMA", 460, [])
    assert len(group["rounds"]) <= 3
    assert [step["nodes"] for step in group["scale"]] == [2, 4, 7]
    assert all(step["busbw"] > 10 * step["tcp"] for step in group["scale"])
    words = " ".join(done.out.split())
    assert words.count("GB/s") == words.count("GB/s (simulated)") > 0
    assert f"Report: {reports.folder}/report.html" in done.out
    lab.cluster.wait(lambda: not leftovers(lab.cluster), "the validation's objects to go")


def test_a_namespace_that_forbids_the_pods_is_named_and_left_clean(lab, reports):
    lab.cluster.kubectl("create", "namespace", "strict")
    lab.cluster.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    done = reports.run("validate", "-l", "lab", rc=2, accel_validate_namespace="strict", accel_validate_nodes="far-1")
    assert "The cluster refuses the validation pods" in done.out
    assert leftovers(lab.cluster) == []
    lab.cluster.kubectl("delete", "namespace", "strict", "--wait=false")


@pytest.mark.skipif(not SHARED.is_dir(), reason="no Prometheus definitions are at hand")
def test_monitoring_fits_the_real_definitions_and_goes_again(lab, reports):
    def objects():
        found = lab.cluster.kubectl("get", "servicemonitors,prometheusrules", "-n", "default", "-o", "json")
        return {item["kind"]: item["spec"] for item in json.loads(found.stdout)["items"]}

    lab.cluster.install_crds("prometheus-operator")
    lab.cluster.api.post("/api/v1/namespaces/default/services", SERVICE)
    variables = {"accel_validate_tests": "smoke", "accel_validate_nodes": "far-1", "accel_validate_monitoring": "yes"}
    assert reports.run("validate", "-l", "lab", **variables).changed["lab"] == 1
    assert objects()["ServiceMonitor"]["selector"]["matchLabels"] == SERVICE["metadata"]["labels"]
    assert objects()["PrometheusRule"]["groups"][0]["name"] == "accel-fleet-nvidia"
    cluster = Cluster(Target.parse(str(lab.cluster.kubeconfig), None))
    assert reconcile(cluster, True, {}) == ([], [])
    assert (len(reconcile(cluster, False, {})[0]), objects()) == (2, {})
