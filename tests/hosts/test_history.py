"""One real node, and runs that go wrong around it: a stalled run, a wrong kubeconfig, a broken inventory."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.lab.errors import wait_for

OLD, NEW = "570.172.08", "580.178.04"
LAYOUT = {
    "machines": {"gpu-1": {"type": "pcie-h100", "nic": "connectx-7", "nics": 1, "cluster": "lab"}},
    "clusters": {"lab": {}, "other": {"nodes": [{"name": "gpu-1", "accelerator": "h100"}]}},
    "vars": {"accel_lease_seconds": 10, "accel_driver_version": OLD},
}
NODE = "/api/v1/nodes/gpu-1"
PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab(LAYOUT)
    run = lab.playbook("playbooks/nodes.yml")
    assert run.states["gpu-1"] == "verified", run.out
    return lab


@pytest.fixture
def cluster(lab):
    return lab.clusters["lab"]


def read_until(process, text):
    lines = [""]
    while text not in lines[-1]:
        lines.append(process.stdout.readline())
        assert lines[-1], "".join(lines)


def family(pid):
    yield pid
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in file.read_text().split():
            yield from family(int(child))


@pytest.mark.parametrize("stage", [["site.yml", "--tags", "operators"], ["playbooks/pools.yml"]], ids=["site", "pools"])
def test_another_clusters_kubeconfig_gets_no_write_though_a_node_there_has_the_name(lab, stage):
    other = lab.clusters["other"]
    before = len(other.writes())
    wrong = {
        "accel_kubeconfig": str(other.kubeconfig),
        "accel_pools": [{"name": "all", "select": {}}],
        "accel_teams": [],
    }
    run = lab.playbook(*stage, "--limit", "lab", "-e", json.dumps(wrong))
    assert (run.rc, other.writes()[before:]) == (2, []), run.out
    assert "None of its Nodes is gpu-1" in run.out


def test_a_first_host_that_cannot_start_has_a_row_and_the_others_roll(lab, tmp_path):
    (tmp_path / "first.ini").write_text('[accel_nodes]\nbroken ansible_host="{{ nope }}"\n')
    boots = lab.node("gpu-1").boots
    process = lab.start_playbook(
        "playbooks/nodes.yml", "-e", "accel_kernel_arguments=lab.round=1", first=tmp_path / "first.ini"
    )
    out, _ = process.communicate()
    assert (process.returncode, lab.node("gpu-1").boots) == (2, boots + 1), out
    table = out.partition("NAME ")[2]
    assert table.index("broken") < table.index("gpu-1") and "1 failed, 1 verified" in table and "nope" in table


def test_a_tag_that_no_stage_has_is_named(lab):
    assert "has the tag driver" in " ".join(lab.playbook("site.yml", "--tags", "driver").out.split())


def test_a_stalled_run_writes_nothing_once_another_has_its_node(lab, cluster):
    container = {"name": "job", "image": "localhost/lab:1", "command": ["sleep", "3600"]}
    spec = {"nodeName": "gpu-1", "containers": [container], "terminationGracePeriodSeconds": 1}
    cluster.api.post(PODS, {"metadata": {"name": "job"}, "spec": spec})
    upgrade = ("playbooks/nodes.yml", "-e", f"accel_driver_version={NEW}")
    first, second = lab.start_playbook(*upgrade, "-e", "accel_drain_timeout=15"), None
    stopped = []
    try:
        read_until(first, "waiting for the drain")
        stopped = list(family(first.pid))
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        second = lab.start_playbook(*upgrade)
        read_until(second, "waiting for the drain")
        before = len(cluster.writes())
        while stopped:
            os.kill(stopped.pop(), signal.SIGCONT)
        out, _ = first.communicate()
        assert [write for write in cluster.writes()[before:] if write["resource"] != "leases"] == [], out
        assert "lost its Lease" in out and cluster.api.get(NODE)["spec"]["unschedulable"]
        cluster.api.delete(f"{PODS}/job")
        out, _ = second.communicate()
        assert second.returncode == 0 and lab.node("gpu-1").state["driver"] == NEW, out
    finally:
        for pid in stopped:
            os.kill(pid, signal.SIGKILL)
        for process in filter(None, (first, second)):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        cluster.api.delete(PODS)
        wait_for(lambda: not cluster.api.items(PODS), "the pod to go")


def test_a_rollback_leaves_the_record_whole(lab, cluster):
    def record():
        metadata = cluster.api.get(NODE)["metadata"]
        owners = {key: value for key, value in metadata["labels"].items() if key.endswith("-owner")}
        return {**json.loads(metadata["annotations"]["accel.fleet/node"]), **owners}

    assert lab.playbook("playbooks/nodes.yml", "-e", f"accel_driver_version={NEW}").rc == 0
    before = record()
    assert before["gpudirect"] and before["rdma_stack"] and before["accel.fleet/tuning-owner"] == "host"
    assert lab.playbook("playbooks/rollback.yml", "-e", f"accel_driver_version={NEW}").rc == 0
    assert record() == {**before, "driver": OLD}
