"""With members' own credentials, nothing gets a team more than its grant."""

import pytest

from molecule.pools.fleet import deployment, job, path_of, pod
from molecule.queues.queued import API, KUEUE
from tests.lab.cluster.api import ApiError


@pytest.fixture
def full(fleet):
    """Team speech holds all 12 GPUs of its grant, and 4 more of the pool are idle."""
    admitted = fleet.create("speech", job("admitted", 3, gpus=4))
    pods = fleet.running("speech", 3)
    yield admitted, pods[0]
    fleet.stays(lambda: len([one for one in fleet.pods("speech") if one["spec"].get("nodeName")]) == 3, 3)


def refused(message):
    return pytest.raises(ApiError, match=message)


def test_a_waiting_job_keeps_its_queue_and_priority(fleet, full):
    work = fleet.create("speech", job("waiting", 16, pool="experimental"))
    fleet.waits("speech", "waiting")
    member, path = fleet.member("speech"), path_of("speech", work, "waiting")
    for change in ({"queue-name": "production"}, {"queue-name": None}, {"priority-class": "accel-production"}):
        with refused("cannot be changed"):
            member.patch(path, {"metadata": {"labels": {KUEUE + key: value for key, value in change.items()}}})
    with refused("cannot be changed"):
        member.patch(path, {"metadata": {"annotations": {KUEUE + "priority-boost": "9000"}}})
    member.patch(path, {"metadata": {"labels": {"note": "mine"}}, "spec": {"suspend": False}})
    fleet.wait(lambda: fleet.api.get(path)["spec"]["suspend"], "Kueue to suspend it again")
    name = fleet.workload("speech", "waiting")["metadata"]["name"]
    with refused("cannot patch"):
        member.patch(f"{API}/namespaces/speech/workloads/{name}", {"spec": {"priority": 9000}})


def test_a_waiting_pod_keeps_its_gates(fleet, full):
    work = fleet.create("speech", pod("waiting"))
    for gates in ([], work["spec"]["schedulingGates"][:1], work["spec"]["schedulingGates"][1:]):
        with refused("Only Kueue"):
            fleet.member("speech").patch(path_of("speech", work, "waiting"), {"spec": {"schedulingGates": gates}})


def test_a_false_owner_is_refused(fleet, full):
    admitted, one = full
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "admitted", "uid": admitted["metadata"]["uid"]}
    owned = {"ownerReferences": [{**owner, "controller": True}]}
    like_one = {**owned, "annotations": one["metadata"]["annotations"], "labels": one["metadata"]["labels"]}
    for work, metadata, message in (
        (pod(), owned, "has not been through the queue"),
        (pod(schedulingGates=[{"name": KUEUE + "topology"}]), like_one, "names queued work as its controller"),
        (job("child"), owned, "names other work as its controller"),
        (deployment("child", 1), owned, "names other work as its controller"),
    ):
        with refused(message):
            fleet.create("speech", {**work, "metadata": {**work["metadata"], **metadata}})
    later = fleet.create("speech", deployment("later", 0))
    with refused("names other work as its controller"):
        fleet.member("speech").patch(path_of("speech", later, "later"), {"metadata": owned})


def test_pods_cannot_leave_their_job_and_run_on(fleet, full):
    admitted, one = full
    member, path = fleet.member("speech"), path_of("speech", pod(), one["metadata"]["name"])
    for metadata in ({"ownerReferences": None}, {"labels": {"batch.kubernetes.io/controller-uid": None}}):
        with refused("left its owner"):
            member.patch(path, {"metadata": metadata})
    member.patch(path, {"metadata": {"labels": {"note": "mine"}}})
    for options in ({}, {"propagationPolicy": "Orphan"}, {"orphanDependents": True}):
        with refused("would run on outside the queue"):
            member.request("DELETE", path_of("speech", admitted, "admitted"), options)
    with refused("would run on outside the queue"):
        member.request("DELETE", path_of("speech", admitted), {"propagationPolicy": "Orphan"})


def test_another_pool_is_refused_or_stays_in_its_own_queue(fleet, full):
    with refused("Team vision has no quota in the pool 'experimental'"):
        fleet.create("vision", job("elsewhere", pool="experimental"))
    claim = job("claim")
    claim["metadata"]["labels"] = {KUEUE + "queue-name": "experimental"}
    assert fleet.create("speech", claim)["metadata"]["labels"][KUEUE + "queue-name"] == "production"
    fleet.waits("speech", "claim")


def test_a_borrower_cannot_become_production_while_it_waits(fleet):
    blocker = job("blocker", 4, gpus=4)
    fleet.create("vision", blocker)
    fleet.running("vision", 4)
    work = fleet.create("speech", job("turncoat", 4, gpus=4, pool="experimental"))
    fleet.waits("speech", "turncoat")
    template = {"metadata": {"labels": {"accel.fleet/pool": "production"}}}
    fleet.member("speech").patch(path_of("speech", work, "turncoat"), {"spec": {"template": template}})
    fleet.remove("vision", blocker)
    events = "/api/v1/namespaces/speech/events?fieldSelector=involvedObject.name%3Dturncoat"
    fleet.wait(lambda: "admitted to another" in str(fleet.api.items(events)), "the refusal of its pods")
    assert not fleet.pods("speech")


def test_no_finalizer_keeps_pods_beyond_their_jobs_deletion(fleet, full):
    kept, work = {"finalizers": ["example.com/keep"]}, job("kept")
    with refused("A finalizer would keep"):
        fleet.member("speech").patch(path_of("speech", work, "admitted"), {"metadata": kept})
    with refused("A finalizer would keep"):
        fleet.create("speech", {**work, "metadata": {"name": "kept", **kept}})
    fleet.member("speech").delete(
        path_of("speech", work, fleet.create("speech", work)["metadata"]["name"]), propagationPolicy="Foreground"
    )


def test_what_would_silently_go_wrong_is_refused(fleet):
    grouped = pod(labels={KUEUE + "pod-group-name": "g"})
    grouped["metadata"]["annotations"] = {KUEUE + "pod-group-total-count": "2"}
    with refused("Use a Job"):
        fleet.create("speech", grouped)
    with refused("only in the pod template"):
        fleet.create(
            "speech", {**job("work"), "metadata": {"name": "work", "labels": {"accel.fleet/pool": "experimental"}}}
        )
