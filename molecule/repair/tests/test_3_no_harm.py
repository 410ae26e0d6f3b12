"""What a repair leaves alone."""

import threading

import pytest

from tests.lab.errors import wait_for


def test_with_every_node_failing_one_rule_nothing_is_changed(lab, repairs):
    lab.node("slurm-2").out("systemctl stop accel-fleet-check.timer")
    writes, boots = lab.cluster.writes(), [node.boots for node in lab.nodes]
    for node in lab.nodes:
        node.fault("xid", [0, 109])
    run = repairs.run(rc=2)
    assert "Nothing was changed. 4 of 5 nodes have failed at once" in run.out
    assert all(map(repairs.is_open, lab.nodes)) and not any(map(repairs.cases, lab.nodes))
    assert (lab.cluster.writes(), [node.boots for node in lab.nodes]) == (writes, boots)


def test_protected_work_stays_while_its_node_takes_no_more_and_holds_up_no_other(lab, repairs):
    guarded, busy, idle = (lab.node(name) for name in ("kube-1", "slurm-2", "kube-2"))
    repairs.start_pod(guarded, "training", protected=True)
    job = repairs.slurm.occupy(busy, "--gres=gpu:1")
    for node in (guarded, busy, idle):
        node.fault("xid", [0, 119])
    run = repairs.run(accel_protected_timeout=2, accel_repair_max_failed=3)
    assert run.states == {"kube-1": "pending", "slurm-2": "pending", "kube-2": "repaired"}
    assert (repairs.phase("training"), repairs.slurm.job(job)) == ("Running", "RUNNING")
    assert not (repairs.is_open(guarded) or repairs.is_open(busy))
    repairs.end_pod("training")
    repairs.slurm.finish(busy, job)
    assert set(repairs.run(accel_repair_max_failed=3).states.values()) == {"repaired"}


def test_a_node_that_another_has_taken_out_is_left_alone(lab, repairs):
    lab.cluster.kubectl("cordon", "kube-1")
    lab.cluster.kubectl("annotate", "node", "kube-2", "quarantineHealthEvent=[]")
    repairs.slurm.head.out("scontrol update NodeName=slurm-2 State=DRAIN Reason='new fans'")
    nodes = [lab.node(name) for name in ("kube-1", "kube-2", "slurm-2")]
    for node in nodes:
        node.fault("xid", [0, 119])
    run = repairs.run()
    assert run.states == dict.fromkeys(("kube-1", "kube-2", "slurm-2"), "left alone") and "NVSentinel" in run.out
    assert not any(map(repairs.cases, nodes)) and repairs.reason(nodes[2]) == "new fans"
    nodes[2].out(": > /.lab/boot/dmesg")
    lab.cluster.kubectl("uncordon", "kube-1")
    lab.cluster.kubectl("annotate", "node", "kube-2", "quarantineHealthEvent-")
    repairs.slurm.head.out("scontrol update NodeName=slurm-2 State=RESUME")


@pytest.mark.parametrize(("failing", "upgraded"), [("kube-1", "kube-2"), ("slurm-2", "slurm-1")])
def test_a_repair_and_an_upgrade_at_once_share_the_budget(lab, repairs, failing, upgraded):
    def is_out(name):
        if name.startswith("kube"):
            return bool(repairs.raw(name)["spec"].get("unschedulable"))
        return "maintenance" in lab.node("slurm-2").run(f"sinfo --noheader --nodes={name} --format=%E").stdout

    lab.node(failing).fault("xid", [0, 119])
    lab.node(failing).fault("diag_hangs")
    done = []
    repair = threading.Thread(target=lambda: done.append(repairs.run()))
    repair.start()
    wait_for(lambda: is_out(failing), "the repair's drain", pause=0.5)
    arguments = repairs.arguments("--limit", upgraded, playbook="nodes", accel_driver_version="580.178.04")
    with lab.start_playbook(*arguments) as upgrade:
        assert any("waiting for room in the disruption budget" in line for line in upgrade.stdout)
        assert is_out(failing) and not is_out(upgraded)
        lab.node(failing).clear_faults()
        output = upgrade.communicate()[0]
    repair.join()
    assert upgrade.returncode == 0, output
    assert done[0].states == {failing: "repaired"} and lab.node(upgraded).state["driver"] == "580.178.04"


def test_a_node_that_a_person_returns_in_its_retest_is_set_aside_again(lab, repairs):
    node = lab.node("kube-1")
    node.fault("xid", [0, 119])
    with lab.start_playbook(*repairs.arguments()) as repair:
        assert any(": smoke test" in line for line in repair.stdout)
        lab.cluster.kubectl("uncordon", "kube-1")
        assert "returned it to service during its retest" in repair.communicate()[0]
    assert not repairs.is_open(node)
    assert repairs.run().states == {"kube-1": "repaired"}
