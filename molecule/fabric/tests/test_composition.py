"""Five GPUs, two on gpu-1 and three on gpu-2 at the start."""

import os
import signal
from pathlib import Path

from molecule.pools.fleet import pod
from tests.lab import redfish_schemas
from tests.lab.redfish import Fault

DYNAMIC = ({"min": 2, "max": 4}, {"min": 1, "max": 3})
SCHEMAS = Path(__file__).resolve().parents[4] / "shared/upstream/redfish/2025.4/json-schema"


def jam():
    raise Fault(500, "The switch port is down.")


def test_a_pod_over_its_quota_or_of_no_team_moves_nothing(rack):
    rack.submit("vision", pod("train", 4))
    rack.submit("default", pod("stray", 4, "nvidia.com/gpu"))
    rack.wait_unschedulable("train")
    quota = "/api/v1/namespaces/vision/resourcequotas/accel-production"
    rack.fleet.api.patch(quota, {"spec": {"hard": {"requests.nvidia.com/gpu": 3}}})
    run = rack.run(*DYNAMIC, "--check")
    rack.fleet.api.patch(quota, {"spec": {"hard": {"requests.nvidia.com/gpu": 6}}})
    assert (run.rc, run.changed["lab"]) == (0, 0), run.out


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
    assert lab.node("gpu-1").read("/var/run/cdi/nvidia.yaml").count("/dev/nvidia3") == 2
    if SCHEMAS.is_dir():
        assert "RemoveResourceBlock" in redfish_schemas.check(rack.chassis.exchanges, SCHEMAS)

    writes = len(lab.cluster.writes())
    again = rack.run(*DYNAMIC, gpu_fabric_grace=0)
    assert (again.changed["lab"], len(lab.cluster.writes())) == (0, writes), again.out


def test_idle_gpus_return_after_the_grace_time(rack):
    assert rack.run(*DYNAMIC, gpu_fabric_grace=1).rc == 0
    assert rack.chassis.actions() == []  # This run is the first to see the node idle.
    assert rack.run(*DYNAMIC, gpu_fabric_grace=1).rc == 0
    assert rack.counts() == (2, 1, 2)


def test_a_gpu_that_a_process_uses_is_not_detached(rack, lab):
    lab.node("gpu-1").hold_gpu()
    run = rack.run(1, 1)
    lab.node("gpu-1").release_gpu()
    assert "gpu-1 keeps its GPUs, which are in use by" in run.out, run.out
    assert (rack.chassis.actions(), rack.counts()) == ([], (2, 1, 2))


def test_a_pod_that_lands_during_the_move_keeps_the_gpus(rack, lab):
    def land_once_released():
        if len(lab.node("gpu-1").out("nvidia-smi -L").splitlines()) == 1:
            rack.submit("default", pod("late", 1, "nvidia.com/gpu", nodeName="gpu-1"))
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
