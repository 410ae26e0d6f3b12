"""The real ansible-rulebook, with no command typed once it runs."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from molecule.fabric import latecomer
from molecule.pools.fleet import POOL, pod
from tests.lab import prerequisites

PROJECT = Path(__file__).resolve().parents[3]
LONG = 900


@pytest.fixture(scope="module", autouse=True)
def java():
    prerequisites.install("events")


class Rulebook:
    def __init__(self, lab, log):
        self.lab, self.log = lab, log

    def runs(self):
        return self.log.read_text().count("PLAY RECAP")

    def wait(self, condition, what):
        try:
            return self.lab.cluster.wait(condition, what, timeout=LONG)
        except TimeoutError:
            pytest.fail(f"Waited in vain for {what}:\n{self.log.read_text()[-6000:]}")


@contextlib.contextmanager
def running(lab, name, folder):
    variables = {"accel_kubeconfig": str(lab.cluster.kubeconfig), "events_quiet_seconds": 4}
    (folder / "vars.json").write_text(json.dumps(variables))
    command = ["ansible-rulebook", "-r", f"accel.fleet.{name}", "-i", lab.inventory, "-e", folder / "vars.json", "-v"]
    rulebook = Rulebook(lab, folder / "rulebook.log")
    with rulebook.log.open("w") as log:
        process = subprocess.Popen(
            command,
            cwd=PROJECT,
            env={**lab.environment(), "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        rulebook.wait(lambda: process.poll() is not None or "Following" in rulebook.log.read_text(), "the source")
        assert process.poll() is None, rulebook.log.read_text()
        yield rulebook
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def in_inventory(lab, variables):
    file = lab.inventory
    before = file.read_text()
    inventory = yaml.safe_load(before)
    inventory["all"]["vars"].update(variables)
    file.write_text(yaml.safe_dump(inventory))
    try:
        yield
    finally:
        file.write_text(before)


def test_a_pending_pod_asks_for_composition(rack, lab, tmp_path):
    variables = rack.variables({"min": 1, "max": 4}, {"min": 1, "max": 3})
    with in_inventory(lab, variables), running(lab, "fabric", tmp_path) as rulebook:
        rulebook.wait(lambda: rulebook.runs() == 1, "the first review")
        rack.submit("vision", pod("train", 2, nodeSelector={"kubernetes.io/hostname": "gpu-2"}))
        rulebook.wait(lambda: rulebook.runs() == 2, "the composition")
        assert rack.fleet.running("vision", 1)[0]["spec"]["nodeName"] == "gpu-2"
        assert rack.counts() == (3, 2, 0)


@pytest.fixture(scope="module")
def rulebook(lab, tmp_path_factory):
    with running(lab, "nodes", tmp_path_factory.mktemp("rulebook")) as rulebook:
        yield rulebook


def pool_nodes(lab):
    return {node["metadata"]["name"] for node in lab.cluster.api.items(f"/api/v1/nodes?labelSelector={POOL}")}


def test_a_new_node_becomes_usable_in_its_pool_though_the_watch_was_dropped(rack, lab, rulebook):
    lab.cluster.stop("apiserver")
    lab.cluster.start("apiserver")
    latecomer.join(lab)
    rulebook.wait(lambda: rulebook.runs() == 1, "a run")
    assert latecomer.NAME in pool_nodes(lab), rulebook.log.read_text()[-4000:]
    assert lab.node(latecomer.NAME).boots == 2
    rack.submit("vision", pod(nodeSelector={"kubernetes.io/hostname": latecomer.NAME}))
    assert rack.fleet.running("vision", 1)[0]["spec"]["nodeName"] == latecomer.NAME


def test_twenty_nodes_at_once_cause_at_most_two_runs(lab, rulebook):
    # Had the last run's cordon, reboot or labels been taken for changes, their runs would be counted here too.
    names = {f"burst-{number}" for number in range(20)}
    for name in names:
        lab.cluster.set_node(name, accelerator="h100", gpus=2)
    rulebook.wait(lambda: names <= pool_nodes(lab) and rulebook.runs() > 1, "the nodes to join the pool")
    assert rulebook.log.read_text().count("PLAY [Share the GPUs]") <= 3


def test_an_unhealthy_gpus_node_is_quarantined(lab, rulebook):
    lab.cluster.set_node("burst-0", healthy_gpus=1)
    path = "/api/v1/nodes/burst-0"
    rulebook.wait(lambda: "accel.fleet/quarantine" in str(lab.cluster.api.get(path)["spec"]), "the quarantine")


def test_removed_nodes_leave_the_pool(lab, rulebook):
    rulebook.wait(lambda: "PLAY RECAP" in rulebook.log.read_text().rpartition("PLAY [Report]")[2], "the report's end")
    before = rulebook.runs()
    for number in range(20):
        lab.cluster.remove_node(f"burst-{number}")
    rulebook.wait(lambda: rulebook.runs() > before, "a run")
    assert pool_nodes(lab) == {"gpu-1", "gpu-2", latecomer.NAME}
    assert rulebook.runs() <= 5
