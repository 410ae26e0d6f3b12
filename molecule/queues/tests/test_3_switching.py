"""Turning the queues on and off under work, and Kueue's outage."""

import contextlib
import json
import os
import signal

import pytest

from molecule.pools.fleet import deployment, job, path_of, pod
from molecule.queues.queued import API, CONTROLLER, KUEUE, pools, uids
from tests.faults.strikes import family
from tests.lab.cluster import crds
from tests.lab.cluster.api import ApiError
from tests.lab.cluster.processes import Process

LEFTOVERS = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies/accel-fleet-queues-leftovers"


def is_replaced(fleet, namespace, app, count):
    victim = fleet.running(namespace, count, app)[0]
    fleet.remove(namespace, {**victim, "kind": "Pod"})
    return victim["metadata"]["uid"] not in uids(fleet.running(namespace, count, app))


def test_off_then_on_then_off_evicts_nothing_and_strands_nothing(lab, fleet):
    fleet.create("speech", job("training", 2, gpus=4))
    fleet.create("vision", deployment("service", 2))
    fleet.create("vision", pod("notebook", gpus=2))
    running = uids(fleet.running("speech", 2) + fleet.running("vision", 3))
    waiting = [job("waiting", 2, gpus=4), deployment("queued", 1, gpus=4), pod("big", gpus=4)]
    fleet.create("vision", pod("filler", gpus=4))
    running |= uids(fleet.running("vision", 4))
    for work in waiting:
        fleet.create("vision", work)
    fleet.waits("vision", "waiting")

    before = len(lab.cluster.writes())
    assert "take 2 workloads" in pools(lab, "--check", "-v", accel_queues=False).out
    assert lab.cluster.writes()[before:] == []

    pools(lab, accel_queues=False)
    assert running <= uids(fleet.pods("speech") + fleet.pods("vision"))
    fleet.wait(lambda: "kueue" not in str(fleet.api.get("/apis")), "Kueue's definitions to go")
    assert not fleet.api.get(path_of("vision", waiting[0], "waiting"))["spec"]["suspend"]
    for one in fleet.pods("vision"):
        assert not one["spec"].get("schedulingGates")
        assert not any(KUEUE in name for name in one["metadata"].get("finalizers", []))
    for work in (*waiting[1:], pod("filler"), pod("notebook"), deployment("service", 2)):
        fleet.remove("vision", work)
    fleet.running("vision", 2, "waiting")
    assert is_replaced(fleet, "speech", "training", 2)
    running = uids(fleet.running("speech", 2) + fleet.running("vision", 2))

    assert "older than the queues" in pools(lab, accel_queues=True).out
    fleet.create("speech", job("newer", 1))
    assert "topology" in fleet.waits("speech", "newer")
    assert running == uids(fleet.pods("speech") + fleet.pods("vision"))
    fleet.remove("speech", job("newer"))
    assert is_replaced(fleet, "speech", "training", 2)
    assert is_replaced(fleet, "vision", "waiting", 2)

    fleet.clear()
    pools(lab)
    assert not fleet.api.optional("GET", LEFTOVERS)


def test_a_lower_grant_and_another_topology_evict_nothing(lab, fleet):
    fleet.create("vision", job("training", 4, gpus=4))
    running = uids(fleet.running("vision", 4))
    fleet.create("speech", job("borrower", 1, pool="experimental"))
    fleet.waits("speech", "borrower")
    changed = {
        "accel_pools": [{"name": "production", "select": {"model": "h100"}, "topology": []}],
        "accel_teams": [
            {"name": name, "users": ["alice", "bob"], "pools": {"production": 4}} for name in ("vision", "speech")
        ],
    }
    assert "so delete it: Job speech/borrower" in " ".join(pools(lab, **changed).out.split())
    fleet.create("speech", job("next", 1))
    fleet.waits("speech", "next")
    assert uids(fleet.pods("vision")) == running
    assert is_replaced(fleet, "vision", "training", 4)
    fleet.clear()
    pools(lab)
    # Kueue lifts a Topology's finalizer a second after its flavor has gone.
    fleet.wait(lambda: len(fleet.api.items(f"{API}/topologies")) == 1, "the other Topology to go")


def stop_kueue(fleet):
    fleet.api.patch(CONTROLLER, {"spec": {"replicas": 0}})
    fleet.wait(lambda: not Process(fleet.lab.folder, "kueue-controller").pid, "Kueue to stop")


def test_an_outage_stops_only_the_teams_and_is_named_and_mended(lab, fleet, tmp_path):
    stop_kueue(fleet)
    fleet.api.post("/api/v1/namespaces", {"metadata": {"name": "other"}})
    fleet.wait(lambda: fleet.create("other", pod(gpus=None)), "a pod of no team")
    fleet.api.delete("/api/v1/namespaces/other")
    fleet.wait(lambda: not fleet.api.optional("GET", "/api/v1/namespaces/other"), "the namespace to go")
    with pytest.raises(ApiError, match="webhook"):
        fleet.create("vision", pod())
    lab.playbook("playbooks/report.yml", "-e", f"accel_report_dir={tmp_path}")
    assert "Kueue is down" in (tmp_path / "report.html").read_text()
    assert "Kueue is down" in pools(lab, rc=1, accel_queues="").out
    pools(lab)
    fleet.create("vision", pod())
    fleet.running("vision", 1)


def test_the_queues_can_be_turned_off_during_an_outage(lab, fleet):
    fleet.create("speech", job("training", 3, gpus=4))
    running = uids(fleet.running("speech", 3))
    fleet.create("vision", job("waiting", 2, gpus=4))
    fleet.waits("vision", "waiting")
    # Its pods stay ready, and its webhook does not answer.
    fleet.api.patch(
        "/api/v1/namespaces/kueue-system/configmaps/kueue-manager-config",
        {"data": {"controller_manager_config.yaml": "{kind: Nothing}"}},
    )
    Process(fleet.lab.folder, "kueue-controller").stop()
    pools(lab, accel_queues=False)
    fleet.running("vision", 1, "waiting")
    assert uids(fleet.pods("speech")) == running


def test_anothers_kueue_is_refused_and_left_alone(lab, fleet):
    pools(lab, accel_queues=False)
    definition = crds.minimal(next(kind for kind in crds.KINDS if kind.kind == "ClusterQueue"))
    crds.install(fleet.api, [definition])
    before = len(lab.cluster.writes())
    assert "a Kueue that accel.fleet did not install" in pools(lab, rc=1).out
    pools(lab, accel_queues=False)
    assert lab.cluster.writes()[before:] == []
    fleet.api.delete(f"{crds.PATH}/{definition['metadata']['name']}")
    fleet.wait(lambda: "kueue" not in str(fleet.api.get("/apis")), "the definition to go")
    pools(lab)


def test_a_killed_run_is_finished_and_the_pools_can_go_with_their_queues(lab, fleet):
    fleet.create("speech", job("training", 3, gpus=4))
    running = uids(fleet.running("speech", 3))
    fleet.create("vision", job("waiting", 2, gpus=4))
    fleet.waits("vision", "waiting")
    nothing = {"accel_pools": [], "accel_teams": []}
    assert "also set accel_queues: false" in " ".join(pools(lab, rc=1, **nothing).out.split())
    with lab.start_playbook("playbooks/pools.yml", "-e", json.dumps({**nothing, "accel_queues": False})) as run:
        fleet.wait(lambda: not fleet.api.get(CONTROLLER)["spec"]["replicas"], "Kueue to be stopped")
        for pid in list(family(run.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    pools(lab, **nothing, accel_queues=False)
    fleet.wait(lambda: len(fleet.pods("vision")) == 2, "the waiting job's pods")
    before = len(lab.cluster.writes())
    pools(lab, "--check")
    assert lab.cluster.writes()[before:] == []
    pools(lab)
    assert uids(fleet.pods("speech")) == running
