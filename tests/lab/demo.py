"""The demo: the default lab from bare to a scheduled GPU pod, by the commands that a user would type."""

from __future__ import annotations

import json
import os
import subprocess

from . import PROJECT
from .errors import LabError, wait_for
from .lab import Lab

SIMULATED = (
    "The silicon is simulated: GPUs, NICs, vendors' packages and operators are stand-ins. "
    "SSH, systemd, apt, GRUB, containerd, the reboots, Helm and the Kubernetes control plane are real."
)
POD = "wants-a-gpu"
TEAM = "vision"


def schedule_gpu_pod(lab: Lab) -> str:
    """Create a team's pod that asks for one GPU of no particular kind, and return the node on which it runs."""
    container = {"name": "job", "image": "cuda-job", "command": ["sleep", "infinity"]}
    container |= {"resources": {"limits": {"accel.fleet/gpu": 1}}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": POD}, "spec": {"containers": [container]}}
    lab.cluster.kubectl("create", f"--namespace={TEAM}", "--filename=-", stdin=json.dumps(pod), user="alice")
    path = f"/api/v1/namespaces/{TEAM}/pods/{POD}"
    wait_for(lambda: lab.cluster.api.get(path)["status"]["phase"] == "Running", "the GPU pod to be scheduled")
    return lab.cluster.api.get(path)["spec"]["nodeName"]


def remove_gpu_pod(lab: Lab) -> None:
    lab.cluster.kubectl("delete", "pod", POD, f"--namespace={TEAM}", "--ignore-not-found")


def _kubectl(lab: Lab, what: str, *columns: str) -> None:
    lab.say(f"\n$ kubectl get {what} --namespace {TEAM}")
    output = f"--output=custom-columns={','.join(columns)}"
    lab.say(lab.cluster.kubectl("get", what, f"--namespace={TEAM}", output).stdout.rstrip())


def _playbook(lab: Lab, playbook: str) -> None:
    command = ["ansible-playbook", "-i", lab.inventory_argument, playbook]
    lab.say(f"\n$ {' '.join(command)}")
    # Ansible refuses the non-blocking pipes that some callers hand down.
    for stream in (1, 2):
        os.set_blocking(stream, True)
    if subprocess.run(command, cwd=PROJECT, env=lab.environment(), stdin=subprocess.DEVNULL, check=False).returncode:
        raise LabError(f"{playbook} failed; the reason is above. The lab stays up until `make lab-down`.")


def demo(lab: Lab) -> None:
    lab.say(SIMULATED)
    lab.up()
    remove_gpu_pod(lab)
    _playbook(lab, "site.yml")
    node = schedule_gpu_pod(lab)
    pool = r"POOL:.metadata.labels.accel\.fleet/pool"
    _kubectl(lab, "nodes", "NAME:.metadata.name", r"GPUS:.status.allocatable.nvidia\.com/gpu", pool)
    gpus = r"GPUS:.spec.containers[0].resources.limits.nvidia\.com/gpu"
    _kubectl(lab, "pods", "NAME:.metadata.name", gpus, pool, "STATUS:.status.phase", "NODE:.spec.nodeName")
    # The bandwidth tests take every GPU.
    remove_gpu_pod(lab)
    _playbook(lab, "playbooks/validate.yml")
    reboots = ", ".join(f"{each.name} {each.boots - 1}" for each in lab.nodes)
    lab.say(f"A pod of team {TEAM} that asked for a GPU was scheduled on {node}. Reboots: {reboots}.\n{SIMULATED}")
    lab.say("The lab stays up for your own runs; `make lab-down` removes it.")
    lab.say(f"Open the report: {PROJECT / 'reports' / 'report.html'}")
