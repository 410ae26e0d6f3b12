"""GPUs go into a Slurm whose files are shared, or that is configless. The tests of each share its cluster."""

import json
import re

import pytest

from tests.lab.errors import wait_for
from tests.slurm import Slurm

CONF = "/etc/slurm/slurm.conf"
NODE = {"type": "pcie-h100", "gpus": 2}
VARIABLES = {"accel_watch": True, "accel_dcgm": False, "accel_ready_timeout": 90, "accel_max_unavailable": 2}


@pytest.fixture(scope="module", params=["shared", "configless"])
def lab(start_lab, request):
    machines = {
        "gpu-1": {**NODE, "slurm": "controller", "slurm_files": request.param},
        "gpu-2": {**NODE, "gpu": "h100", "slurm": "node"},
    }
    lab = start_lab({"machines": machines, "vars": VARIABLES})
    yield lab
    lab.down()


@pytest.fixture
def slurm(lab):
    return Slurm(lab.node("gpu-1"))


@pytest.fixture
def play(lab, tmp_path):
    def run(playbook, *arguments, rc=0, **variables):
        variables = {"accel_report_dir": str(tmp_path), "accel_slurm_controller": "gpu-1", **variables}
        done = lab.playbook(f"playbooks/{playbook}.yml", "-e", json.dumps(variables), *arguments)
        assert done.rc == rc, done.out
        return done

    return run


def test_without_a_controller_the_lines_go_to_the_reports_folder(slurm, play, tmp_path):
    before = slurm.files(slurm.head)
    run = play("site", accel_slurm_controller="")
    assert set(run.states.values()) == {"verified"} and f"{tmp_path}/slurm has the lines" in run.out
    assert (
        "NodeName=gpu-2 Name=gpu Type=h100 File=/dev/nvidia1 Cores=0-3 Links=18,-1"
        in (tmp_path / "slurm/gres.conf").read_text()
    )
    planned = play("slurm", "--check", "--diff")
    assert set(planned.states.values()) == {"pending"} and "+GresTypes=gpu" in planned.out
    assert slurm.files(slurm.head) == before


def test_the_sites_unread_changes_are_not_put_in_force(slurm, play):
    text = slurm.head.read(CONF)
    slurm.head.write(CONF, text + "MaxJobCount=7\n")
    assert "has changes that slurmctld has not read" in play("slurm", rc=2).out
    slurm.head.write(CONF, text)


def test_gpus_are_added_under_running_jobs_with_no_consent_and_an_administrators_drain_stays(lab, slurm, play):
    jobs = {node: slurm.occupy(node) for node in lab.nodes}
    slurm.head.out("scontrol update NodeName=gpu-2 State=DRAIN Reason='gres/gpu 1 is flaky'")
    assert set(play("slurm", accel_reboot="never").states.values()) == {"verified"}
    assert [slurm.node(node) for node in lab.nodes] == [("mixed", "none"), ("draining", "gres/gpu 1 is flaky")]
    for node, job in jobs.items():
        slurm.finish(node, job)
    slurm.head.out("scontrol update NodeName=gpu-2 State=RESUME")
    assert slurm.head.out("srun --nodes=2 --gres=gpu:h100:2 printenv CUDA_VISIBLE_DEVICES").split() == ["0,1"] * 2
    assert not re.search(r"changed=[1-9]", play("site").out)


def test_slurm_itself_runs_the_check(lab, slurm):
    node = lab.node("gpu-2")
    node.out("systemctl stop accel-fleet-check.timer")
    node.fault("remap_failed", 1)
    node.out("systemctl restart slurmd")
    wait_for(lambda: slurm.node(node)[1].startswith("accel.fleet check: "), "the drain", pause=0.5)
    node.clear_faults()
    node.out("systemctl restart slurmd accel-fleet-check.timer")
    slurm.await_node(node, "idle")


def test_every_node_is_divided_and_a_rollback_makes_them_whole_again(lab, slurm, play):
    assert set(play("nodes", accel_mig="3g.40gb").states.values()) == {"verified"}
    assert [slurm.gres(node) for node in lab.nodes] == [["gpu:h100_3g.40gb:4"]] * 2
    slurm.head.out("srun --nodes=2 --gres=gpu:4 true")
    assert set(play("rollback").states.values()) == {"verified"}
    assert [slurm.gres(node) for node in lab.nodes] == [["gpu:h100:2"]] * 2
    assert [node.boots for node in lab.nodes] == [2, 2]


def test_uninstall_gives_the_files_back(lab, slurm, play):
    assert set(play("uninstall").states.values()) == {"verified"}
    assert slurm.head.read(CONF) == (slurm.head.shared / "seed/slurm.conf").read_text()
    assert len(slurm.head.out("srun --nodes=2 hostname").split()) == 2
