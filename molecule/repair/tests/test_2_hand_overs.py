"""A repair knows when to stop, and takes a node back once a person has mended it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.lab.guest.trees import serial
from tests.repair import Repairs


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posts += [body] * (server.status == 200)
            self.send_response(server.status)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.posts, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/s3cret"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


@pytest.mark.parametrize("name", ["kube-2", "slurm-2"])
def test_a_failed_remap_is_handed_over_with_no_reboot_and_returns_once_the_gpu_is_swapped(lab, repairs, webhook, name):
    node, hook = lab.node(name), {"accel_repair_webhook": webhook.url}
    boots, webhook.status = node.boots, 503
    node.fault("remap_failed", 1)
    run = repairs.run("-vvv", rc=2, **hook)
    assert run.states == {name: "just handed over"} and "accel_repair_webhook answered 503" in run.out
    assert "s3cret" not in run.out
    assert node.boots == boots and not repairs.is_open(node)
    assert "handed over: no software mends it: 0000:28:00.0 Row remapping failed" in repairs.reason(node)
    page = (repairs.folder / "evidence" / name / "summary.md").read_text()
    assert f"0000:28:00.0: serial {serial(node.machine, 1)}, seat module 8" in page
    assert f"Serial: {serial(node.machine)}" in page and serial(node.machine, 0) not in page

    # Neither a reboot that hides the fault, nor the report's quarantine, nor a rollout returns it.
    webhook.status = 200
    node.clear_faults()
    node.reboot()
    repairs.run(playbook="report", accel_quarantine=True)
    repairs.run("--limit", name, playbook="nodes")
    for _ in range(2):
        assert repairs.run(**hook).states == {name: "handed over"}
    assert not repairs.is_open(node)
    assert [(post["node"], post["summary"]) for post in webhook.posts] == [(name, page.strip())]

    node.swap_gpu(1)
    run = repairs.run()
    assert run.states == {name: "repaired"} and "passed smoke, diag, node" in run.out
    repairs.takes_work(node)


def test_a_fault_that_outlasts_each_remedy_stops_at_the_limit(lab, repairs, bmc):
    node = lab.node("kube-2")
    boots, service = node.boots, bmc(node)
    node.fault("xid_persists", [0, 119])
    assert repairs.run(rc=2, **service.variables()).states == {"kube-2": "just handed over"}
    assert (repairs.remedies(node), node.boots, service.resets) == (["reset", "reboot"], boots + 1, [])
    assert not repairs.is_open(node) and "accel.fleet/out" not in repairs.raw("kube-2")["metadata"]["labels"]

    node.clear_faults()
    node.reboot()
    assert repairs.run(accel_repaired="kube-2").states == {"kube-2": "repaired"}


def test_a_fault_that_keeps_returning_stops_at_the_limit_across_runs_reboots_and_controllers(lab, repairs, tmp_path):
    node, states = lab.node("slurm-2"), []
    for at, (fault, rc) in enumerate([(("gpu_falls", 0), 0), (("xid", [0, 119]), 0), (("xid", [0, 119]), 2)]):
        node.fault(*fault)
        states.append(Repairs(lab, tmp_path / str(at)).run(rc=rc).states["slurm-2"])
    assert states == ["repaired", "repaired", "just handed over"]
    assert "accel_repair_attempts" in repairs.reason(node) and repairs.remedies(node) == []

    node.out(": > /.lab/boot/dmesg")
    repairs.slurm.head.out("scontrol update NodeName=slurm-2 State=RESUME")
    assert repairs.run().states == {} and repairs.cases(node)[-1]["state"] == "returned by hand"


def test_a_bmc_of_another_machine_cuts_no_power_and_the_host_is_handed_over(lab, repairs, bmc):
    node, service = lab.node("slurm-2"), bmc(lab.node("kube-1"))
    node.fault("gpu_falls", 1)
    node.fault("never_returns")
    assert repairs.run(rc=2, accel_reboot_timeout=10, **service.variables()).states == {"slurm-2": "just handed over"}
    assert service.resets == [] and "has no system with this host's UUID" in repairs.reason(node)
    assert repairs.run(**service.variables()).states == {"slurm-2": "unreachable"}
    node.clear_faults()
    assert repairs.run().states == {"slurm-2": "repaired"}


def test_without_ssh_a_node_is_handed_over_and_is_retested_after_its_reboot(lab, repairs):
    lab.cluster.set_node("far", healthy_gpus=7)
    lab.cluster.wait(lambda: repairs.raw("far")["status"]["allocatable"]["nvidia.com/gpu"] == "7", "the loss")
    run = repairs.run(rc=2)
    assert run.states == {"far": "just handed over"} and "only SSH could reboot it" in run.out
    assert {"summary.md", "node.json", "events.json"} == repairs.evidence("far").keys()
    lab.cluster.set_node("far", healthy_gpus=8)
    lab.cluster.wait(lambda: repairs.raw("far")["status"]["allocatable"]["nvidia.com/gpu"] == "8", "the GPU")
    assert repairs.run().states == {"far": "handed over"}
    lab.cluster.set_node("far", boot_id="another")
    lab.cluster.wait(lambda: repairs.raw("far")["status"]["nodeInfo"]["bootID"] == "another", "the reboot")
    assert repairs.run().states == {"far": "repaired"} and not repairs.raw("far")["spec"].get("taints")


def test_a_test_that_has_failed_is_repeated_whatever_the_tests_are_set_to(lab, repairs):
    node = lab.node("kube-1")
    node.fault("xid", [0, 119])
    node.fault("memory_fails", 1)
    assert repairs.run(rc=2, accel_repair_attempts=1).states == {"kube-1": "just handed over"}
    assert b"The test memory failed" in repairs.evidence("kube-1")["summary.md"]
    vouched = {"accel_repaired": "kube-1", "accel_validate_tests": ["smoke"], "accel_repair_attempts": 1}
    assert "The test memory failed" in repairs.run(rc=2, **vouched).out
    assert not repairs.is_open(node)
    node.clear_faults()
    assert repairs.run(**vouched).states == {"kube-1": "repaired"}


def test_a_persons_taint_is_not_taken_for_that_of_a_case_that_has_ended(lab, repairs):
    node = lab.node("kube-1")
    node.fault("remap_failed", 1)
    repairs.run(rc=2)
    node.clear_faults()
    lab.cluster.kubectl("taint", "node", "kube-1", "accel.fleet/quarantine-")
    repairs.run()
    lab.cluster.kubectl("taint", "node", "kube-1", "accel.fleet/quarantine=true:NoSchedule")
    repairs.run()
    assert not repairs.is_open(node) and len(repairs.cases(node)) == 1
    lab.cluster.kubectl("taint", "node", "kube-1", "accel.fleet/quarantine-")


def test_a_faulty_host_whose_history_is_damaged_takes_no_more_jobs(lab, repairs):
    node = lab.node("slurm-2")
    node.out("systemctl stop accel-fleet-check.timer; echo '{\"form' > /var/lib/accel-fleet-repairs.json")
    node.fault("xid", [0, 119])
    run = repairs.run(rc=2)
    assert "is damaged" in run.out and "Xid 119" in repairs.reason(node)
    repairs.forget(node)
    assert repairs.run().states == {"slurm-2": "repaired"}
