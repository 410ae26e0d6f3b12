"""The demo: the default lab from bare to a GPU pod and a repair, by the commands that a user would type."""

from __future__ import annotations

import os
import subprocess

from . import PROJECT
from .errors import LabError
from .lab import Lab
from .pods import work

SIMULATED = (
    "The silicon is simulated: GPUs, NICs, vendors' packages and operators are stand-ins. "
    "SSH, systemd, apt, GRUB, the reboots, Helm, Kubernetes with its kubelets, containerd and the pods are real."
)


def _kubectl(lab: Lab, what: str, *columns: str) -> None:
    lab.say(f"\n$ kubectl get {what} --namespace {work.TEAM}")
    output = f"--output=custom-columns={','.join(columns)}"
    lab.say(lab.cluster.kubectl("get", what, f"--namespace={work.TEAM}", output).stdout.rstrip())


def _playbook(lab: Lab, playbook: str) -> None:
    command = ["ansible-playbook", "-i", lab.inventory_argument, playbook]
    lab.say(f"\n$ {' '.join(command)}")
    # Ansible refuses the non-blocking pipes that some callers hand down.
    for stream in (1, 2):
        os.set_blocking(stream, True)
    if subprocess.run(command, cwd=PROJECT, env=lab.environment(), stdin=subprocess.DEVNULL, check=False).returncode:
        raise LabError(f"{playbook} failed; the reason is above. The lab stays up until `make lab-down`.")


def _run_pod(lab: Lab, name: str, gpus: int, node: str | None = None, namespace: str = work.TEAM) -> None:
    work.submit(lab.cluster, name, gpus, node, namespace)
    try:
        files = work.printed(lab.cluster, name, namespace)
    except work.PodFailed as failure:
        raise LabError(f"A pod failed: {failure} The lab stays up until `make lab-down`.") from None
    lab.say(f"\n$ kubectl logs {name} --namespace {namespace}")
    lab.say("\n".join(files) or "(it found no GPU device file)")
    if len(files) != gpus:
        raise LabError(f"Pod {name} asked for {gpus} GPUs, and got {len(files)}.")


def _run_pods(lab: Lab) -> None:
    _run_pod(lab, "wants-two-gpus", 2)
    pool = r"POOL:.metadata.labels.accel\.fleet/pool"
    _kubectl(lab, "nodes", "NAME:.metadata.name", r"GPUS:.status.allocatable.nvidia\.com/gpu", pool)
    limit = r"GPUS:.spec.containers[0].resources.limits.nvidia\.com/gpu"
    _kubectl(lab, "pods", "NAME:.metadata.name", limit, pool, "STATUS:.status.phase", "NODE:.spec.nodeName")
    node = lab.cluster.api.get(f"{work.PODS}/wants-two-gpus")["spec"]["nodeName"]
    lab.say(f"\nA team's pod that asks for no GPU is kept off {node}, so the administrator starts one there.")
    _run_pod(lab, "wants-none", 0, node, "default")


def demo(lab: Lab) -> None:
    lab.say(SIMULATED)
    lab.up()
    _playbook(lab, "site.yml")
    _run_pods(lab)
    _playbook(lab, "playbooks/validate.yml")
    lab.say("\nNow a GPU of gpu-1 fails, with Xid 119 in the kernel's log.")
    lab.node("gpu-1").fault("xid", [2, 119])
    _playbook(lab, "playbooks/repair.yml")
    _run_pod(lab, "after-the-repair", 2, "gpu-1")
    reboots = ", ".join(f"{each.name} {each.boots - 1}" for each in lab.nodes)
    lab.say(f"A pod of team {work.TEAM} ran with the two GPUs that it asked for, also after gpu-1 was repaired.")
    lab.say(f"Reboots: {reboots}.\n{SIMULATED}")
    lab.say("The lab stays up for your own runs; `make lab-down` removes it.")
    lab.say(f"Open the report: {PROJECT / 'reports' / 'report.html'}")
