"""Whole jobs or nothing, in the right place."""

import pytest

from molecule.pools.fleet import deployment, job, path_of, pod
from molecule.pools.workloads import KINDS, await_admission, define, workload
from molecule.queues.queued import uids

LEAVES = "accel.fleet/leaves"


def leaves(fleet, pods):
    return {fleet.labels(one["spec"]["nodeName"])[LEAVES] for one in pods}


def test_two_large_jobs_run_one_after_the_other_also_across_a_restart(fleet):
    first, second = job("first", 12), job("second", 12)
    fleet.create("vision", first)
    fleet.create("speech", second)
    running = uids(fleet.running("vision", 12))
    assert "topology" in fleet.waits("speech", "second")
    fleet.create("vision", job("filler", 4))
    running |= uids(fleet.running("vision", 16))
    fleet.restart_kueue()
    fleet.stays(lambda: not fleet.pods("speech") and uids(fleet.pods("vision")) == running, 10)
    fleet.remove("vision", first)
    fleet.running("speech", 12)


def test_a_job_over_its_grant_gets_no_pod_and_the_report_says_why(lab, fleet, tmp_path):
    fleet.create("speech", job("too-large", 13))
    reason = fleet.waits("speech", "too-large")
    assert "quota" in reason
    assert not fleet.pods("speech")
    assert "too-large" in lab.cluster.kubectl("get", "workloads,localqueues", "--namespace=speech", user="bob").stdout
    lab.playbook("playbooks/report.yml", "-e", f"accel_report_dir={tmp_path}")
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Queues", "Job too-large", "insufficient quota"))


@pytest.mark.parametrize("production", [job("urgent", 4), pod("urgent", gpus=4)], ids=["job", "pod"])
def test_production_displaces_a_borrower_whole_and_it_returns_with_no_failure(fleet, production):
    borrower = job("borrower", 4, gpus=4, pool="experimental")
    borrower["spec"]["backoffLimit"] = 0
    fleet.create("speech", borrower)
    fleet.running("speech", 4)
    fleet.create("vision", production)
    fleet.running("vision", 4 if production["kind"] == "Job" else 1)
    assert not fleet.pods("speech")
    fleet.remove("vision", production)
    fleet.running("speech", 4)
    assert not fleet.api.get(path_of("speech", borrower, "borrower"))["status"].get("failed")


def test_a_borrowing_deployment_makes_way_too(fleet):
    fleet.create("speech", deployment("service", 4, gpus=4, pool="experimental"))
    fleet.running("speech", 4)
    fleet.create("vision", job("urgent", 2, gpus=4))
    fleet.running("vision", 2)
    fleet.running("speech", 2)


def test_a_job_that_asks_for_one_group_of_leaves_lands_in_one_or_waits(fleet):
    for node in ("gpu-1", "gpu-2"):
        fleet.create("vision", pod(node, nodeSelector={"kubernetes.io/hostname": node}))
    fleet.running("vision", 2)
    together = job("together", 2, gpus=4, labels={"accel.fleet/same-leaves": "a"})
    fleet.create("speech", together)
    # Two whole nodes are free, but under different leaves.
    assert "topology" in fleet.waits("speech", "together")
    fleet.remove("vision", pod("gpu-2"))
    assert leaves(fleet, fleet.running("speech", 2)) == {"west"}


def test_by_default_a_job_lands_as_close_together_as_it_fits(fleet):
    fleet.create("vision", job("small", 4))
    assert len({one["spec"]["nodeName"] for one in fleet.running("vision", 4)}) == 1
    fleet.create("speech", job("large", 2, gpus=4))
    assert len(leaves(fleet, fleet.running("speech", 2))) == 1


def test_a_quarantine_or_a_cordon_stops_no_running_job(fleet):
    fleet.create("vision", job("training", 4, gpus=4))
    running = uids(fleet.running("vision", 4))
    taints = {"taints": [{"key": "accel.fleet/quarantine", "effect": "NoSchedule"}]}
    try:
        fleet.api.patch("/api/v1/nodes/gpu-1", {"spec": taints})
        fleet.api.patch("/api/v1/nodes/gpu-2", {"spec": {"unschedulable": True}})
        fleet.stays(lambda: uids(fleet.pods("vision")) == running)
    finally:
        for node in ("gpu-1", "gpu-2"):
            fleet.api.patch(f"/api/v1/nodes/{node}", {"spec": {"taints": None, "unschedulable": None}})


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_admitted_whole_and_under_one_group_of_leaves(fleet, kind):
    """Their operators do not run, so this goes as far as Kueue's decision."""
    define(fleet.lab)
    fleet.restart_kueue()
    await_admission(fleet)
    fleet.create("vision", workload(kind, "fits", 2, 4, {"accel.fleet/same-leaves": "a"}))
    fleet.condition("vision", "fits", "Admitted", "True")
    assignments = fleet.workload("vision", "fits")["status"]["admission"]["podSetAssignments"]
    with_gpus = [one for one in assignments if "nvidia.com/gpu" in one["resourceUsage"]]
    assert sum(int(one["resourceUsage"]["nvidia.com/gpu"]) for one in with_gpus) == 8
    placed = str([one["topologyAssignment"] for one in with_gpus])
    assert {digit for digit in "1234" if f"'{digit}'" in placed or f"gpu-{digit}" in placed} in ({"1", "3"}, {"2", "4"})
    fleet.create("vision", workload(kind, "waits", 3, 4))
    assert fleet.waits("vision", "waits")


def test_a_copy_of_admitted_work_starts(lab, fleet):
    fleet.create("vision", job("first"))
    fleet.create("vision", pod("plain"))
    fleet.running("vision", 2)
    copy = job("second")
    template = fleet.api.get(path_of("vision", copy, "first"))["spec"]["template"]
    labels = template["metadata"]["labels"]
    template["metadata"]["labels"] = {key: labels[key] for key in labels if not key.endswith(("-uid", "job-name"))}
    fleet.create("vision", {**copy, "spec": {"template": template}})
    debug = ("debug", "plain", "--namespace=vision", "--copy-to=copy", "--image=x", "--container=look", "--", "sleep")
    lab.cluster.kubectl(*debug, user="alice")
    fleet.running("vision", 4)
