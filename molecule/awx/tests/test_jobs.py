"""A bare fleet's life in AWX. Each test goes on from the one before."""

import base64
import json
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.faults.node_watch import GPU, NodeWatch

NODES = ["gpu-1", "gpu-2", "gpu-3"]
ALL_VERIFIED = dict.fromkeys([*NODES, "solo", "lab"], "verified")


def boots(lab):
    return {node.name: node.boots for node in lab.nodes}


def secret(lab, name, key):
    (found,) = lab.cluster.api.items(f"/api/v1/secrets?fieldSelector=metadata.name={name}")
    return json.loads(base64.b64decode(found["data"][key]))


def variables_of(launch, group, **variables):
    return patch.dict(launch.inventory[group].setdefault("vars", {}), variables)


@pytest.fixture(scope="module")
def rollout(lab, launch):
    """The workflow, with what the fleet was like after each step."""
    steps = {}
    with NodeWatch(lab.cluster.api) as watch:
        for name, jobs in launch.workflow("rollout"):
            packages = {node.name: node.packages() for node in lab.nodes}
            steps[name] = SimpleNamespace(jobs=jobs, boots=boots(lab), packages=packages, writes=lab.cluster.writes())
    return SimpleNamespace(watch=watch, **steps)


def test_the_approver_has_the_plan_as_an_artifact_and_a_bare_fleet(rollout):
    (plan,) = rollout.plan.jobs
    assert plan.states == dict.fromkeys(ALL_VERIFIED, "pending")
    assert any("nvidia-container-toolkit" in step for step in plan.artifacts["accel_fleet"]["gpu-1"]["plan"])
    assert "4 to reboot" in plan.artifacts["accel_plan_page"]
    assert (set(rollout.approval.boots.values()), rollout.approval.writes) == ({1}, [])
    assert not any("nvidia" in name for packages in rollout.approval.packages.values() for name in packages)


def test_three_slices_at_once_keep_a_budget_of_one(rollout):
    assert [job.states.keys() - {"solo"} for job in rollout.nodes.jobs] == [{name} for name in NODES]
    assert [rollout.nodes.boots[name] for name in NODES] == [2, 2, 2]
    assert (rollout.watch.most_out, rollout.watch.exposed) == (1, set())
    assert any("disruption budget" in job.out for job in rollout.nodes.jobs), "No slice had to wait for another."


def test_a_slice_spares_a_host_that_no_lease_can_count(rollout):
    (row,) = (job.artifacts["accel_fleet"]["solo"] for job in rollout.nodes.jobs if "solo" in job.states)
    assert (rollout.clusters.boots["solo"], row["state"]) == (1, "pending")
    assert "slice" in row["reason"]


def test_the_cluster_job_makes_the_gpus_schedulable(lab, rollout):
    assert [job.states for job in rollout.clusters.jobs] == [{"lab": "verified"}]
    for name in NODES:
        assert lab.cluster.api.get(f"/api/v1/nodes/{name}")["status"]["allocatable"][GPU] == "1"


def test_the_bmc_credential_reaches_the_exporter_as_typed(lab, rollout, secrets):
    assert secrets["BMC"].items() <= secret(lab, "bmc-metric-conf", "config.json").items()
    assert not any("of-the-test" in job.out for job in rollout.plan.jobs + rollout.clusters.jobs)


def test_the_drift_check_fails_on_the_spared_host_and_mends_nothing(lab, launch, rollout):
    job = launch.template("drift")
    assert (job.rc, job.states) == (2, ALL_VERIFIED | {"solo": "pending"}), job.out
    assert boots(lab) == rollout.clusters.boots


def test_apply_finishes_that_host_and_the_drift_check_then_passes(launch):
    job = launch.template("apply")
    assert (job.rc, job.states, job.changed.keys()) == (0, ALL_VERIFIED, {"solo"}), job.out
    job = launch.template("drift", limit="solo,lab")
    assert (job.rc, job.changed) == (0, {}), job.out


def test_upgrade_follows_the_inventory_until_a_question_is_answered(lab, launch):
    job = launch.template("upgrade", limit="gpu-1")
    assert (job.rc, job.changed, job.artifacts["accel_fleet"]["gpu-1"]["driver"][:3]) == (0, {}, "570"), job.out
    job = launch.template("upgrade", limit="gpu-1", accel_driver_version="580", accel_reboot="never")
    assert (job.rc, job.states, lab.node("gpu-1").boots) == (0, {"gpu-1": "pending"}, 2), job.out
    assert "-> 580" in job.artifacts["accel_fleet"]["gpu-1"]["driver"]


def test_the_workflow_refuses_what_has_changed_since_its_approval(lab, launch):
    steps, before = launch.workflow("rollout"), lab.node("solo").packages()
    assert [next(steps)[0], next(steps)[0]] == ["plan", "approval"]
    with (
        variables_of(launch, "accel_nodes", accel_driver_version="595"),
        pytest.raises(AssertionError, match="does not hold"),
    ):
        next(steps)
    assert lab.node("solo").packages() == before


@pytest.mark.parametrize("name", ["validate", "report"])
def test_the_findings_come_back_as_artifacts(launch, name):
    job = launch.template(name, limit="lab,gpu-2")
    assert job.rc == 0, job.out
    summary = job.artifacts["accel_report"]["summary"]
    assert summary["healthy"] >= 1 and summary["failed"] == 0


def test_the_fabric_credential_logs_in_to_the_chassis(launch, chassis):
    public = {key: value for key, value in chassis.variables().items() if key.endswith(("_url", "_ca_file"))}
    with variables_of(launch, "accel_clusters", **public, gpu_fabric_nodes={"gpu-1": {"min": 0, "max": 1}}):
        job = launch.template("fabric")
    assert job.rc == 0, job.out
    assert [status for method, path, _, status, _ in chassis.exchanges if path.endswith("Sessions")][:1] == [201]
    assert chassis.password not in job.out


def test_the_ngc_key_becomes_the_pull_secret_of_a_vgpu_guest(lab, launch, secrets):
    lab.cluster.set_node("guest", accelerator="h100", gpus=1)
    lab.cluster.wait(lambda: lab.cluster.api.get("/api/v1/nodes/guest"), "the guest to register")
    guest = {"vgpu_token": "a.token", "vgpu_image": "vgpu-guest-driver-5", "vgpu_version": "580.105.08", "wait": False}
    with variables_of(launch, "accel_clusters", **{f"gpu_operator_{key}": value for key, value in guest.items()}):
        job = launch.template("clusters")
    assert job.rc == 0, job.out
    key = secrets["NGC key"]["api_key"]
    assert [login["password"] for login in secret(lab, "accel-ngc", ".dockerconfigjson")["auths"].values()] == [key]
    assert key not in job.out
