"""The playbooks, as an administrator runs them."""

import json

import pytest
import yaml

from molecule.pools.fleet import Fleet, container, declared, deployment, pod
from tests.lab.cluster import LabCluster
from tests.lab.cluster.api import ApiError


@pytest.mark.parametrize(
    ("teams", "message"),
    [
        (
            [{"name": "vision", "pools": {"production": 1}, "default_pool": "gaudi"}],
            "default_pool is 'gaudi', but the team has a quota only in: production",
        ),
        ("", "accel_teams is not set, but this cluster has the teams"),
    ],
    ids=["wrong-default", "blank-answer"],
)
def test_bad_input_stops_site_before_any_change(lab, teams, message):
    before = len(lab.cluster.writes())
    run = lab.playbook("site.yml", "-e", json.dumps({"accel_teams": teams}))
    assert run.rc != 0
    assert message in run.out
    assert len(lab.cluster.writes()) == before


def test_the_report_shows_pools_teams_and_refused_work(lab, fleet, tmp_path):
    fleet.create("vision", deployment("wrong", 1, pool="racks"))
    path = "/apis/apps/v1/namespaces/vision/deployments/wrong"
    fleet.wait(lambda: "ReplicaFailure" in str(fleet.api.get(path)["status"]), "the refusal")
    run = lab.playbook("playbooks/report.yml", "-e", f"accel_report_dir={tmp_path}")
    page = (tmp_path / "report.html").read_text()
    for text in ("experimental (borrows production)", "production (default)", "Team vision has no quota in the pool"):
        assert text in page, run.out


@pytest.fixture
def older(tmp_path):
    """A second cluster, which serves no mutating policies."""
    nodes = [{"name": "gpu", "labels": {"nvidia.com/gpu.product": "NVIDIA-L4"}, "allocatable": {"nvidia.com/gpu": 4}}]
    cluster = LabCluster(tmp_path / "cluster").up(nodes=nodes, mutating_policies=False, users={"alice": ["vision"]})
    yield Fleet(cluster)
    cluster.down()


def test_without_mutating_policies_the_printed_pod_runs_and_the_limits_hold(lab, older):
    pools, teams = declared(vision={"groups": ["vision"], "pools": {"cheap": 1}}, cheap={"select": {"model": "l4"}})
    variables = {"accel_kubeconfig": str(older.lab.kubeconfig), "accel_pools": pools[-1:], "accel_teams": teams[-1:]}
    run = lab.playbook("playbooks/pools.yml", "-e", json.dumps(variables))
    assert run.rc == 0, run.out
    printed = run.out.split("a GPU pod in pool cheap must say itself:\n")[1].split("\n\n")[0]
    said = yaml.safe_load(printed)["spec"]
    said["containers"] = [container(limits=said["containers"][0]["resources"]["limits"])]

    older.create("vision", pod(**said))
    assert older.running("vision", 1)[0]["spec"]["nodeName"] == "gpu"
    for wanted, message in [
        (pod("second", **said), "exceeded quota: accel-cheap"),
        (pod("any"), "cannot translate accel.fleet/gpu. In pool cheap, ask for nvidia.com/gpu."),
        (pod("bare", resource="nvidia.com/gpu"), "must have priorityClassName: accel-cheap and the nodeSelector"),
    ]:
        with pytest.raises(ApiError) as refusal:
            older.create("vision", wanted)
        assert message in str(refusal.value)
