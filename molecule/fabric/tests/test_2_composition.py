"""Five GPUs, two on gpu-1 and three on gpu-2 at the start."""

import os
import signal

import pytest
import yaml

from molecule.pools.fleet import pod
from tests.captures import SHARED
from tests.lab import redfish_schemas
from tests.lab.redfish import Fault
from tests.rulebook import running

DYNAMIC = ({"min": 2, "max": 4}, {"min": 1, "max": 3})
SCHEMAS = SHARED / "upstream/redfish/2025.4/json-schema"


def jam():
    raise Fault(500, "The switch port is down.")


def test_a_pod_of_no_team_or_over_its_quota_moves_nothing(rack):
    rack.submit("default", pod("stray", 4, "nvidia.com/gpu"))
    rack.submit("vision", pod("train", 4))
    rack.wait_unschedulable("train")
    quota = "/api/v1/namespaces/vision/resourcequotas/accel-production"
    rack.fleet.api.patch(quota, {"spec": {"hard": {"requests.nvidia.com/gpu": 3}}})
    lowered = rack.plan(*DYNAMIC, check_mode=True)
    rack.fleet.api.patch(quota, {"spec": {"hard": {"requests.nvidia.com/gpu": 6}}})
    assert (lowered["moves"], len(rack.plan(*DYNAMIC, check_mode=True)["moves"])) == ([], 2)


def test_a_quarantined_node_gives_no_gpu(rack, lab):
    lab.cluster.kubectl("taint", "node", "gpu-2", "accel.fleet/quarantine:NoSchedule")
    plan = rack.plan(4, 1, check_mode=True)
    lab.cluster.kubectl("taint", "node", "gpu-2", "accel.fleet/quarantine-")
    assert plan["moves"] == [] and "gpu-2 is in quarantine" in plan["pending"][0]


def test_a_wrong_host_is_refused_and_no_node_leaves_service(rack, lab):
    writes = len(lab.cluster.writes())
    run = rack.run(4, {"max": 1, "host": "gpu-1"})
    assert run.rc != 0 and "This is not the Node's machine" in run.out, run.out
    assert (rack.chassis.actions(), rack.counts()) == ([], (2, 3, 0))
    assert [write["resource"] for write in lab.cluster.writes()[writes:]].count("pods") == 0


def test_a_pod_that_needs_four_gets_two_from_an_idle_node(rack, lab):
    rack.submit("vision", pod("train", 4))
    rack.wait_unschedulable("train")

    writes = len(lab.cluster.writes())
    plan = rack.run(*DYNAMIC, "--check")
    assert plan.out.count("from gpu-2 to gpu-1: vision/train waits for 4 GPUs") == 2, plan.out
    assert (rack.chassis.actions(), len(lab.cluster.writes())) == ([], writes)

    run = rack.run(*DYNAMIC, "-vvv")
    assert run.rc == 0, run.out[-6000:]
    assert rack.chassis.password not in run.out and rack.chassis.sessions == {}
    assert rack.chassis.actions() == ["Remove", "Add", "Remove", "Add"]
    assert rack.fleet.running("vision", 1)[0]["spec"]["nodeName"] == "gpu-1"
    assert rack.counts() == (4, 1, 0)
    assert "nvidia.com/gpu=3" in lab.node("gpu-1").out("nvidia-ctk cdi list").split()
    rack.first_moves = list(rack.chassis.exchanges)

    writes = len(lab.cluster.writes())
    assert (rack.plan(*DYNAMIC, gpu_fabric_grace=0)["moves"], len(lab.cluster.writes())) == ([], writes)


@pytest.mark.skipif(not SCHEMAS.is_dir(), reason="DMTF's schemas are not at hand")
def test_the_requests_and_answers_of_that_move_fit_the_schemas(rack):
    assert "RemoveResourceBlock" in redfish_schemas.check(rack.first_moves, SCHEMAS)


def test_idle_gpus_return_after_the_grace_time(rack):
    assert rack.plan(*DYNAMIC, gpu_fabric_grace=1)["moves"] == []  # This run is the first to see the node idle.
    assert rack.plan(*DYNAMIC, gpu_fabric_grace="1h")["moves"] == []
    assert rack.run(*DYNAMIC, gpu_fabric_grace=1).rc == 0
    assert rack.counts() == (2, 1, 2)


def test_a_gpu_that_a_process_uses_is_not_detached(rack, lab):
    lab.node("gpu-1").hold_gpu()
    run = rack.run(1, 1)
    lab.node("gpu-1").release_gpu()
    assert "gpu-1 keeps its GPUs, which are in use by" in run.out, run.out
    assert (rack.chassis.actions(), rack.counts()) == ([], (2, 1, 2))


def test_a_pod_that_lands_during_the_move_keeps_the_gpus(rack, lab):
    def kubelet(verb):
        lab.node("gpu-1").out(f"systemctl kill --kill-whom=main --signal={verb} kubelet")

    def land_once_released():
        if len(lab.node("gpu-1").out("nvidia-smi -L").splitlines()) == 1:
            # A kubelet that saw the pod now, with its device plugin paused, would refuse it.
            kubelet("STOP")
            rack.submit("default", pod("late", 1, "nvidia.com/gpu", nodeName="gpu-1"))
            rack.chassis.hooks["DELETE", ""] = lambda: kubelet("CONT")
        else:
            rack.chassis.hooks["POST", "/Sessions"] = land_once_released

    rack.chassis.hooks["POST", "/Sessions"] = land_once_released
    run = rack.run(1, 1)
    assert "A pod landed on gpu-1 during the move" in run.out, run.out
    assert (rack.chassis.actions(), rack.counts()) == ([], (2, 1, 2))


def test_a_failed_detach_gives_the_gpu_back_to_its_node(rack):
    rack.during["Remove"] = jam
    run = rack.run(1, 1)
    assert run.rc != 0 and "The switch port is down." in run.out, run.out
    assert rack.counts() == (2, 1, 2)


def test_a_failed_attach_loses_no_gpu_and_the_next_run_finishes(rack):
    rack.during["Add"] = jam
    assert rack.run(2, 3).rc != 0
    assert rack.counts() == (2, 1, 2)
    assert rack.run(2, 3).rc == 0
    assert rack.counts() == (2, 3, 0)


def test_a_run_killed_half_way_loses_no_gpu_and_the_next_finishes(rack, lab):
    rack.submit("vision", pod("train", 4))
    rack.wait_unschedulable("train")
    process = lab.start_playbook(*rack.arguments(*DYNAMIC))
    rack.during["Remove"] = lambda: os.killpg(process.pid, signal.SIGKILL)
    out, _ = process.communicate()
    assert process.returncode == -signal.SIGKILL, out
    assert [taint["key"] for taint in rack.fleet.node("gpu-2")["spec"]["taints"]] == ["accel.fleet/fabric"]

    run = rack.run(*DYNAMIC)
    assert run.rc == 0, run.out
    assert rack.fleet.running("vision", 1)[0]["spec"]["nodeName"] == "gpu-1"
    assert rack.counts() == (4, 1, 0)


def test_under_the_rulebook_a_pending_pod_asks_for_composition(rack, lab, tmp_path):
    inventory = yaml.safe_load(before := lab.inventory.read_text())
    inventory["all"]["vars"].update(rack.variables({"max": 4}, {"max": 3}))
    lab.inventory.write_text(yaml.safe_dump(inventory))
    try:
        with running(lab, "fabric", tmp_path) as rulebook:
            rulebook.wait(lambda: rulebook.runs() == 1, "the first review")
            rack.submit("vision", pod("train", 2, nodeSelector={"kubernetes.io/hostname": "gpu-2"}))
            rulebook.wait(lambda: rulebook.runs() == 2, "the composition")
    finally:
        lab.inventory.write_text(before)
    assert rack.fleet.running("vision", 1)[0]["spec"]["nodeName"] == "gpu-2"
    assert rack.counts() == (3, 2, 0)
