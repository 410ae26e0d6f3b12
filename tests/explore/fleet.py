"""A lab with work on it, in which steps are run."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from tests.lab import Lab
from tests.lab.cluster.api import ApiError
from tests.lab.cluster.world import is_ready
from tests.lab.errors import wait_for
from tests.lab.guest.kubernetes import SANDBOX_IMAGE

PODS = "/api/v1/namespaces/default/pods"
NETWORKS = "k8s.v1.cni.cncf.io/networks"
PROTECTED = "accel.fleet/protected"
# A line at which a run may be killed: a task's name, or a step's progress.
MILESTONE = re.compile(r"TASK \[|  \S+: \w")
SHORT_WAITS = {
    "accel_lease_seconds": 10,
    "accel_lease_timeout": 30,
    "accel_protected_timeout": 3,
    "accel_drain_timeout": 30,
    "accel_ready_timeout": 90,
    "gpu_operator_timeout": 120,
    "network_operator_timeout": 120,
    "gpu_pools_timeout": 120,
}


@dataclass(frozen=True)
class Job:
    """A pod that the fleet's users keep running on a node."""

    node: str
    resource: str = "nvidia.com/gpu"
    protected: bool = False
    network: str | None = None


class Fleet:
    """`variables` are its inventory's. `made_up` are hosts that the inventory lists, and that no step may reach."""

    def __init__(self, name, layout):
        self.lab = Lab(name, say=lambda text: None)
        self.lab.down()
        self.lab.up(layout)
        self.cluster = next(iter(self.lab.clusters.values()), None)
        self.variables, self.made_up = {}, []
        self.jobs, self.slurm_nodes, self.sites_lines = {}, [], {}
        self.node_versions = []
        nodes = [node for cluster in layout.get("clusters", {}).values() for node in cluster["nodes"]]
        self.gpu_nodes = {node["name"] for node in nodes if "accelerator" in node}
        self.gpu_nodes |= {node.name for node in self.lab.nodes if node.machine["cluster"]}
        if self.cluster:
            owner = self.cluster.api.post("/api/v1/namespaces/default/configmaps", {"metadata": {"name": "owner"}})
            self._owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "controller": True}
            self._owner["uid"] = owner["metadata"]["uid"]
            threading.Thread(target=self._record, args=[owner["metadata"]["resourceVersion"]], daemon=True).start()

    def helm(self, *arguments):
        command = [self.cluster.bin / "helm", f"--kubeconfig={self.cluster.kubeconfig}", *arguments]
        subprocess.run(command, capture_output=True, check=True)

    def edit(self, node, path, line):
        """Add a line to a file, as an administrator would. It has to survive."""
        node.out(f"mkdir -p {Path(path).parent} && cat >> {path}", f"{line}\n")
        self.sites_lines[node.name, path] = line

    def offers(self, node):
        """The devices that a Node offers, by resource."""
        allocatable = self.cluster.api.get(f"/api/v1/nodes/{node}")["status"]["allocatable"]
        return {name: int(count) for name, count in allocatable.items() if "/" in name and count != "0"}

    def start_work(self):
        """Start each job that is not running, where its node can take it."""
        for name, job in self.jobs.items():
            node = self.cluster.api.get(f"/api/v1/nodes/{job.node}")
            open_to_it = (
                is_ready(node) and not node["spec"].get("unschedulable") and job.resource in self.offers(job.node)
            )
            if open_to_it and not self.cluster.api.get(f"{PODS}/{name}"):
                self._start_pod(name, job)
        for node in self.slurm_nodes:
            if node.run("sinfo --noheader --format=%T").stdout.strip() == "idle":
                node.out("sbatch --no-requeue --output=/dev/null --wrap 'sleep 86400'")
                wait_for(lambda: self.slurm_jobs(node), "the job to start", pause=0.5)  # noqa: B023

    def end_work(self):
        if self.cluster:
            self.cluster.api.delete(PODS)
            self.cluster.wait(lambda: not self.cluster.api.items(PODS), "the pods to end")
        for node in self.slurm_nodes:
            node.out("scancel --user=root")
            wait_for(lambda: not node.out("squeue --noheader"), "the jobs to end", pause=0.5)  # noqa: B023

    def slurm_jobs(self, node):
        """The processes of its jobs, which tell more than the queue: Slurm learns of a dead job late."""
        return {(node.boots, pid) for pid in node.run("pgrep -fx 'sleep 86400'").stdout.split()}

    def run(self, step):
        """Returns the run's exit status and output."""
        kept = {name: value for name, value in self.variables.items() if name not in step.drops}
        variables = {**SHORT_WAITS, **kept, **step.asks, "accel_reboot": "auto" if step.consent else "never"}
        variables["accel_report_dir"] = str(self.lab.folder / "reports")
        hosts = self.lab.folder / "made-up.json"
        hosts.write_text(
            json.dumps({"accel_nodes": {"hosts": {x: {"ansible_connection": "local"} for x in self.made_up}}})
        )
        arguments = [
            *step.command.split(),
            "-e",
            json.dumps(variables),
            *(["--limit", step.limit] if step.limit else []),
        ]
        process = self.lab.start_playbook(*arguments, first=hosts if self.made_up else None)
        lines, milestones = [], 0
        with process:
            for line in process.stdout:
                lines.append(line)
                milestones += bool(MILESTONE.match(line))
                if milestones == step.killed_at:
                    _kill_family(process.pid)
                    break
        return process.returncode, "".join(lines)

    def _start_pod(self, name, job):
        container = {"name": "job", "image": SANDBOX_IMAGE, "command": ["sleep", "86400"]}
        container["resources"] = {"limits": {job.resource: 1}}
        metadata = {
            "name": name,
            "labels": {PROTECTED: "true"} if job.protected else {},
            "annotations": {NETWORKS: job.network} if job.network else {},
            "ownerReferences": [self._owner],
        }
        spec = {"nodeName": job.node, "containers": [container], "terminationGracePeriodSeconds": 1}
        spec["volumes"] = [{"name": "shm", "emptyDir": {}}]
        self.cluster.api.post(PODS, {"metadata": metadata, "spec": spec})
        self.cluster.wait(lambda: is_ready(self.cluster.api.get(f"{PODS}/{name}")), f"the pod {name}")

    def _record(self, version):
        with contextlib.suppress(ApiError, OSError):  # The cluster has gone.
            while True:
                for event in self.cluster.api.watch("/api/v1/nodes", version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    self.node_versions.append(event["object"])


def _kill_family(pid):
    """A run's forks leave its process group, so they are found by descent."""
    children = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += file.read_text().split()
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    for child in children:
        _kill_family(int(child))
