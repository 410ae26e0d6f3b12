"""The operator roles on a real control plane with real Helm. The tests of one file share a cluster, in order.

LAB_GPU_OPERATOR and its like name a real controller, and LAB_GPU_OPERATOR_CHART and its like a real chart.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.lab import PROJECT
from tests.lab.cluster import LabCluster, charts
from tests.lab.cluster.operators import real


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.cluster = LabCluster(folder / "cluster")
        self.variables = {}

    def charts(self):
        """The cluster's variables, with the charts that the environment names in place of the lab's."""
        named = {key: os.environ.get(f"LAB_{key.upper()}") for key in charts.VARIABLES}
        return self.cluster.variables() | {key: path for key, path in named.items() if path}

    def play(self, *arguments, role=None, playbook="operators", hosts=(), **variables):
        """A playbook, or one role in a play of its own. `out` has its white space folded.

        `hosts` are listed in accel_nodes, for plays that leave them alone.
        """
        roles = ("gpu_operator", "network_operator", "nodewright")
        patient = {f"{name}_timeout": 300 for name in roles}
        host = {**self.charts(), "accel_reboot": "auto", **patient, **self.variables, **variables}
        inventory = self.folder / "inventory.json"
        groups = {"accel_clusters": {"hosts": {"lab": host}}}
        if hosts:
            groups["accel_nodes"] = {"hosts": {name: {"ansible_connection": "local"} for name in hosts}}
        inventory.write_text(json.dumps(groups))
        playbook = PROJECT / "playbooks" / f"{playbook}.yml"
        if role:
            playbook = self.folder / "role.yml"
            play = {"hosts": "lab", "connection": "local", "gather_facts": False, "roles": [f"accel.fleet.{role}"]}
            playbook.write_text(json.dumps([play]))
        program = Path(sys.executable).with_name("ansible-playbook")
        before = len(self.cluster.writes())
        done = subprocess.run(
            [program, "-i", inventory, playbook, *(arguments or ["-v"])],
            cwd=PROJECT,
            env={**os.environ, "ANSIBLE_STDOUT_CALLBACK": "default"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout[-6000:])
        changed = re.search(r"changed=(\d+)", done.stdout)
        return SimpleNamespace(
            rc=done.returncode,
            out=" ".join(done.stdout.split()),
            changed=int(changed[1]) if changed else None,
            writes=self.cluster.writes()[before:],
        )

    def converge(self, **options):
        """A run that succeeds, then one that changes nothing."""
        first = self.play(**options)
        assert first.rc == 0
        second = self.play(**options)
        assert (second.rc, second.changed, second.writes) == (0, 0, [])
        return first

    def helm(self, *arguments):
        environment = {**os.environ, "KUBECONFIG": str(self.cluster.kubeconfig)}
        command = [self.cluster.bin / "helm", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    def history(self, name="gpu-operator", namespace="gpu-operator"):
        return [item["status"] for item in json.loads(self.helm("history", name, "-n", namespace, "-o", "json"))]

    def get(self, *what):
        return json.loads(self.cluster.kubectl("get", *what, "-o", "json").stdout)

    def policy(self):
        return self.get("clusterpolicies.nvidia.com", "cluster-policy")["spec"]

    def offers(self, node, resource="nvidia.com/gpu"):
        return self.get("node", node)["status"]["allocatable"].get(resource)

    def occupy(self, node, resource="nvidia.com/gpu"):
        container = {"name": "job", "image": "job", "command": ["sleep"], "resources": {"limits": {resource: 1}}}
        pod = {"metadata": {"name": "job"}, "spec": {"nodeName": node, "containers": [container]}}
        self.cluster.api.post("/api/v1/namespaces/default/pods", pod)

    def vacate(self):
        self.cluster.kubectl("delete", "pod", "job", "--ignore-not-found")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    real.check()
    bench = Bench(tmp_path_factory.mktemp("operators"))
    yield bench
    bench.cluster.down()
