"""Each fault gets the least remedy that mends it, and the node takes work again."""

import gzip
import json
import re

import pytest

from tests import rulebook


def plugin_pod(lab, name):
    pods = lab.cluster.api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={name}")
    return next(pod["metadata"]["uid"] for pod in pods if "device-plugin" in pod["metadata"]["name"])


def test_a_sound_fleet_is_left_as_it_is(lab, repairs):
    writes = lab.cluster.writes()
    run = repairs.run()
    assert "No node needs a repair, of 5" in run.out and not any(run.changed.values())
    assert lab.cluster.writes() == writes


def test_check_mode_names_the_remedy_and_without_consent_only_evidence_is_collected(lab, repairs):
    node, writes = lab.node("kube-1"), lab.cluster.writes()
    node.fault("xid", [2, 119])
    assert "would reset, for 0000:38:00.0 Xid 119" in repairs.run("--check").out
    assert not repairs.folder.exists()
    run = repairs.run(accel_reboot="never")
    assert run.states == {"kube-1": "pending"} and "Withheld: accel_reboot is never" in run.out
    files = repairs.evidence("kube-1")
    assert b"): 119," in files["dmesg.txt"] and b"): 119," in gzip.decompress(files["nvidia-bug-report.log.gz"])
    assert {"summary.md", "health.json", "nvidia-smi.xml", "diagnostic.json"} <= files.keys()
    assert not any(repairs.run(accel_reboot="never").changed.values())
    assert lab.cluster.writes() == writes


def test_xid_119_is_mended_by_a_reset_and_no_reboot_on_a_node(lab, repairs):
    node = lab.node("kube-1")
    repairs.start_pod(node, "job")
    boots, plugin = node.boots, plugin_pod(lab, "kube-1")
    node.fault("xid", [2, 119])
    run = repairs.run()
    assert run.states == {"kube-1": "repaired"} and "reset; passed smoke, diag, node" in run.out
    assert (node.boots, repairs.phase("job")) == (boots, None) and plugin_pod(lab, "kube-1") != plugin
    assert repairs.events("kube-1")[-5:] == [
        f"Repair{x}" for x in ("Started", "Draining", "Remedy", "Retesting", "Returned")
    ]
    assert node.out("systemctl is-active nvidia-fabricmanager nvidia-persistenced").split() == ["active"] * 2
    repairs.takes_work(node)
    assert "No node needs a repair" in repairs.run().out


def test_xid_119_is_mended_by_a_reset_in_slurm_which_puts_the_power_limit_back(lab, repairs):
    node = lab.node("slurm-2")
    boots = node.boots
    node.fault("xid", [1, 119])
    assert node.run("accel-fleet-check").returncode == 1
    run = repairs.run()
    assert run.states == {"slurm-2": "repaired"} and "reset; passed smoke, diag, node" in run.out
    assert (
        node.boots == boots and re.findall(r"<requested_power_limit>(\d+)", node.out("nvidia-smi -q -x")) == ["300"] * 2
    )
    assert node.out("accel-fleet-check") == "healthy"
    repairs.takes_work(node)
    node.fault("xid", [1, 119])
    assert node.run("accel-fleet-check --dry-run").returncode == 1


@pytest.mark.parametrize("name", ["kube-2", "slurm-2"])
def test_a_gpu_off_the_bus_is_mended_by_one_reboot(lab, repairs, name):
    node = lab.node(name)
    boots = node.boots
    node.fault("gpu_falls", 1)
    assert repairs.run().states == {name: "repaired"}
    assert (node.boots, repairs.remedies(node)) == (boots + 1, ["reboot"])
    assert b"It no longer answers" in repairs.evidence(name)["summary.md"]
    repairs.takes_work(node)


def test_a_stopped_fabric_manager_is_mended_by_its_restart(lab, repairs):
    node = lab.node("kube-1")
    before = node.boots, node.unit_starts("gpu-reset")
    node.out("systemctl stop nvidia-fabricmanager")
    assert repairs.run().states == {"kube-1": "repaired"}
    assert (node.boots, node.unit_starts("gpu-reset")) == before and repairs.remedies(node) == ["restart"]
    repairs.takes_work(node)


def test_a_reset_that_is_refused_restores_the_daemons_and_is_followed_by_a_reboot(lab, repairs):
    node = lab.node("slurm-2")
    starts = node.unit_starts("nvidia-persistenced")
    node.fault("reset_fails")
    node.fault("xid", [0, 119])
    run = repairs.run(accel_repair_attempts=1)
    assert run.states == {"slurm-2": "repaired"} and "In use by another client" in run.out
    assert repairs.remedies(node) == ["reset", "reboot"] and node.unit_starts("nvidia-persistenced") == starts + 2


@pytest.mark.parametrize(("name", "kinds"), [("kube-2", ["ForceOff", "On"]), ("slurm-2", ["PowerCycle"])])
def test_a_host_that_hangs_in_its_reboot_is_brought_back_by_its_bmc(lab, repairs, bmc, name, kinds):
    node = lab.node(name)
    service = bmc(node, kinds=kinds)
    node.fault("gpu_falls", 1)
    node.fault("never_returns")
    assert repairs.run(accel_reboot_timeout=30, **service.variables()).states == {name: "repaired"}
    assert (service.resets, repairs.remedies(node), service.sessions) == (kinds, ["reboot", "power-cycle"], {})
    repairs.takes_work(node)


def test_the_rulebook_repairs_a_node_with_no_command_typed(lab, repairs, tmp_path):
    node = lab.node("kube-2")
    with rulebook.running(lab, "repair", tmp_path) as rules:
        rules.wait(lambda: rules.runs() == 1, "the review at the start")
        node.fault("xid", [0, 119])
        rules.wait(lambda: rules.runs() == 2, "the repair")
    assert (repairs.cases(node)[-1]["state"], repairs.remedies(node)) == ("repaired", ["reset"])
    repairs.takes_work(node)

    repairs.run(playbook="report")
    rows = {row["name"]: row for row in json.loads((repairs.folder / "report.json").read_text())["nodes"]}
    assert [case["remedies"] for case in rows["kube-2"]["repairs"]] == [["reset"]]
