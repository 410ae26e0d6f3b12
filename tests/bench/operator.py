"""The converged role gpu_operator against `helm upgrade` of the same chart and values, on twin clusters."""

import contextlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from tests.bench.measure import compare, in_turns, playbook, timed
from tests.lab.cluster import LabCluster

NODES = [{"name": "gpu", "count": 2, "accelerator": "h100", "gpus": 8}]
PLAY = [{"hosts": "lab", "connection": "local", "gather_facts": False, "roles": ["accel.fleet.gpu_operator"]}]
RELEASE = ("gpu-operator", "--namespace=gpu-operator")


class Installation:
    def __init__(self, cluster, folder, chart):
        self.cluster, self.folder = cluster, folder
        self.chart = chart or cluster.chart("gpu-operator")
        host = {**cluster.variables(), "gpu_operator_chart": str(self.chart)}
        (folder / "inventory.json").write_text(json.dumps({"accel_clusters": {"hosts": {"lab": host}}}))
        (folder / "play.yml").write_text(json.dumps(PLAY))
        self.play()
        (folder / "values.json").write_text(self.helm("get", "values", *RELEASE, "--output=json").output)

    def play(self):
        return playbook("-i", self.folder / "inventory.json", self.folder / "play.yml")

    def helm(self, *arguments):
        environment = {**os.environ, "KUBECONFIG": str(self.cluster.kubeconfig)}
        return timed(self.cluster.bin / "helm", *arguments, env=environment)

    def upgrade(self):
        return self.helm("upgrade", *RELEASE, self.chart, "--values", self.folder / "values.json")


@contextlib.contextmanager
def installed(chart):
    with tempfile.TemporaryDirectory() as folder:
        cluster = LabCluster(Path(folder, "cluster"))
        try:
            yield Installation(cluster.up(nodes=NODES), Path(folder), chart)
        finally:
            cluster.down()


def operator(options):
    with installed(options.chart) as ours, installed(options.chart) as twin:
        before = len(ours.cluster.writes())
        runs = in_turns(options.rounds, ours.play, twin.upgrade)
        writes = len(ours.cluster.writes()) - before
    if changed := [run.output for run in runs[0] if re.search(r"changed=[1-9]", run.output)]:
        sys.exit(f"The operator was not converged:\n{changed[0]}")
    compare("Converged operator against helm upgrade", *runs)
    print(f"  writes: {writes}")
