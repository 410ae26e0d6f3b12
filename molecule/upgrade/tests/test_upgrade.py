"""Two runs at once upgrade the two halves of a busy cluster. The tests read that one upgrade."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.faults.node_watch import GPU, NodeWatch

BUDGET = 2
UPGRADE = ("playbooks/nodes.yml", "-e", f"accel_driver_version=580 accel_max_unavailable={BUDGET}")
NAMES = [f"gpu-{number}" for number in range(1, 9)]
PROTECTED = "gpu-8"
PODS = "/api/v1/namespaces/default/pods"
CONTAINERS = [{"name": "main", "image": "example.com/app", "resources": {"limits": {GPU: 1}}}]


def running(cluster):
    return {pod["metadata"]["name"]: pod for pod in cluster.api.items(PODS) if pod["status"]["phase"] == "Running"}


def cordoned(cluster):
    return [
        node["metadata"]["name"] for node in cluster.api.items("/api/v1/nodes") if node["spec"].get("unschedulable")
    ]


def start_work(cluster):
    protected = {"name": "training", "labels": {"accel.fleet/protected": "true"}}
    cluster.api.post(PODS, {"metadata": protected, "spec": {"nodeName": PROTECTED, "containers": CONTAINERS}})
    selector = {"matchLabels": {"app": "serving"}}
    template = {"metadata": {"labels": {"app": "serving"}}, "spec": {"containers": CONTAINERS}}
    cluster.api.post(
        "/apis/apps/v1/namespaces/default/deployments",
        {"metadata": {"name": "serving"}, "spec": {"replicas": 5, "selector": selector, "template": template}},
    )
    cluster.api.post(
        "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
        {"metadata": {"name": "serving"}, "spec": {"maxUnavailable": 1, "selector": selector}},
    )
    cluster.wait(lambda: len(running(cluster)) == 6, "the pods to run")


@pytest.fixture(scope="module")
def upgrade(lab):
    cluster = lab.cluster
    start_work(cluster)
    before = SimpleNamespace(pods=running(cluster), boots={node.name: node.boots for node in lab.nodes})
    assert {node.state["driver"][:3] for node in lab.nodes} == {"570"}

    def half(names):
        return lab.playbook(*UPGRADE, "-e", "accel_protected_timeout=3", "--limit", ",".join(names))

    with NodeWatch(cluster.api) as watch, ThreadPoolExecutor() as pool:
        runs = list(pool.map(half, (NAMES[:4], NAMES[4:])))
    for run in runs:
        assert run.rc == 0, run.out
    return SimpleNamespace(before=before, runs=runs, watch=watch)


def test_never_more_nodes_are_out_than_the_budget(upgrade):
    assert upgrade.watch.most_out == BUDGET


def test_no_node_is_schedulable_while_it_is_down_or_lacks_its_gpu(upgrade):
    assert upgrade.watch.exposed == set()


def test_each_node_rebooted_once_into_the_new_branch(lab, upgrade):
    for node in lab.nodes[:-1]:
        assert (node.boots - upgrade.before.boots[node.name], node.state["driver"][:3]) == (1, "580"), node


def test_pods_left_by_eviction_and_run_again(lab, upgrade):
    lab.cluster.wait(lambda: len(running(lab.cluster)) == 6, "the pods to run again")
    assert running(lab.cluster).keys() & upgrade.before.pods.keys() == {"training"}
    verbs = {write["verb"] for write in lab.cluster.writes() if write["resource"].startswith("pods")}
    assert "delete" not in verbs


def test_the_protected_pod_was_never_evicted(lab, upgrade):
    pod = running(lab.cluster)["training"]
    assert pod["metadata"]["uid"] == upgrade.before.pods["training"]["metadata"]["uid"]
    assert lab.node(PROTECTED).boots == upgrade.before.boots[PROTECTED]
    assert "protected pods to end: default/training" in upgrade.runs[1].out


def test_no_cordon_or_lease_is_left(lab, upgrade):
    assert cordoned(lab.cluster) == []
    assert not lab.cluster.api.items("/apis/coordination.k8s.io/v1/leases?labelSelector=accel.fleet/purpose")


def test_the_last_node_follows_once_its_job_ends_and_keeps_another_cordon(lab, upgrade):
    lab.cluster.api.delete(f"{PODS}/training")
    lab.cluster.kubectl("cordon", PROTECTED)
    run = lab.playbook(*UPGRADE)
    assert run.rc == 0, run.out
    assert {name for name, count in run.changed.items() if count} == {PROTECTED}
    node = lab.node(PROTECTED)
    assert (node.boots - upgrade.before.boots[PROTECTED], node.state["driver"][:3]) == (1, "580")
    assert cordoned(lab.cluster) == [PROTECTED]
    assert "someone else's cordon is kept" in run.out
