"""One ansible-rulebook follows the cluster through all these tests."""

import pytest

from molecule.fabric import latecomer
from molecule.pools.fleet import POOL, Fleet, pod
from tests.rulebook import running

BURST = {f"burst-{number}" for number in range(20)}


@pytest.fixture(scope="module")
def rulebook(lab, tmp_path_factory):
    with running(lab, "nodes", tmp_path_factory.mktemp("rulebook")) as rulebook:
        yield rulebook


def pool_nodes(lab):
    return {node["metadata"]["name"] for node in lab.cluster.api.items(f"/api/v1/nodes?labelSelector={POOL}")}


def test_a_new_node_becomes_usable_in_its_pool_though_the_watch_was_dropped(lab, rulebook):
    fleet, modules = Fleet(lab.cluster), lab.node("gpu-1").module_runs()
    lab.cluster.stop("apiserver")
    rulebook.wait(lambda: "The cluster cannot be followed" in rulebook.log.read_text(), "the source to notice")
    lab.cluster.start("apiserver")
    latecomer.join(lab)
    rulebook.wait(lambda: rulebook.runs() == 1, "a run")
    assert (lab.node(latecomer.NAME).boots, lab.node("gpu-1").module_runs()) == (2, modules)
    fleet.create("vision", pod(gpus=3))
    assert fleet.running("vision", 1)[0]["spec"]["nodeName"] == latecomer.NAME
    fleet.clear()


def test_twenty_nodes_at_once_cause_one_run(lab, rulebook):
    for name in BURST:
        lab.cluster.set_node(name, accelerator="h100", gpus=2, driver="580.178.04", runtime=True)
    rulebook.wait(lambda: rulebook.runs() > 1, "a run")
    assert pool_nodes(lab) >= BURST


def test_an_unhealthy_gpus_node_is_quarantined(lab, rulebook):
    lab.cluster.set_node("burst-0", healthy_gpus=1)
    rulebook.wait(lambda: rulebook.runs() > 2, "a run")
    nodes = lab.cluster.api.items("/api/v1/nodes")
    assert [one["metadata"]["name"] for one in nodes if "accel.fleet/quarantine" in str(one["spec"])] == ["burst-0"]


def test_removed_nodes_leave_and_our_own_changes_caused_no_run(lab, rulebook):
    for name in BURST:
        lab.cluster.remove_node(name)
    rulebook.wait(lambda: rulebook.runs() > 3, "a run")
    assert pool_nodes(lab) == {"gpu-1", latecomer.NAME}
    # Runs go in the order of their events, so one that a cordon, reboot, label or taint had caused would be here.
    runs = rulebook.log.read_text().split("PLAY RECAP")[:-1]
    kinds = [
        "report" if "Write the report" in run else "site" if "Check the clusters" in run else "pools" for run in runs
    ]
    assert kinds == ["site", "site", "report", "pools"]
