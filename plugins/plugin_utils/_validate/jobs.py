"""The Kubernetes objects of one trial. They need no operator: an Indexed Job has one pod on each node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._base.nested import merged
from .._kube.devices import whole_resource
from .._kube.names import NETWORKS
from .._kube.objects import Object
from .groups import NodeGroup, suites

RUN_LABEL = "accel.fleet/validation"

# The result travels in the termination message, which holds 4,096 bytes and needs no route to the kubelet.
_WRAPPER = """\
export PATH="$PATH${EXTRA_PATH:+:$EXTRA_PATH}" INDEX="$JOB_COMPLETION_INDEX"
bash -ec "$1" 2>&1 | tee /tmp/output
status=${PIPESTATUS[0]}
grep -v -e '^#  *Rank' -e 'NCCL INFO' /tmp/output | tail -c 4000 > /dev/termination-log
exit "$status"
"""


@dataclass(frozen=True)
class Trial:
    """One test on some nodes. `test` is smoke, collective, or tcp: the collective with every faster path turned off."""

    test: str
    nodes: tuple[str, ...]


def job(name: str, run: str, trial: Trial, group: NodeGroup, options: Mapping[str, Any]) -> Object:
    kind, suite = group.kind, group.suite(options["images"], options.get("registry"))
    across = len(trial.nodes) > 1
    rdma = dict(kind.rdma) if across and trial.test != "tcp" else {}
    forwarded = {**suites()["env"], **suite.get("env", {}), **dict(kind.nccl if rdma else ()), **options["env"]}
    if trial.test == "tcp":
        forwarded |= suites()["tcp_env"]
    env = {
        **forwarded,
        "FORWARD": " ".join(forwarded),
        "PROGRAM": suite["program"],
        "EXTRA_PATH": suite.get("path", ""),
        "GPUS": kind.devices,
        "NODES": len(trial.nodes),
        "JOB": name,
        "SUBDOMAIN": run,
        # 16 GiB over TCP would take most of an hour.
        "LARGEST": "1G" if trial.test == "tcp" or (across and group.network == "TCP") else "16G",
    }
    smoke = trial.test == "smoke"
    script = suite["smoke"] if smoke else suites()["scripts"][suite["script"]]
    container = {
        "name": trial.test,
        "image": suite.get("smoke_image", suite["image"]) if smoke else suite["image"],
        "command": ["bash", "-c", _literal(_WRAPPER), "validate", _literal(script)],
        "env": [{"name": key, "value": _literal(str(value))} for key, value in env.items()],
        "resources": {"limits": {whole_resource(kind.vendor): kind.devices, **rdma}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}, {"name": "ssh", "mountPath": "/ssh"}],
        "securityContext": {"capabilities": {"add": ["IPC_LOCK", "SYS_CHROOT"] if across else []}},
    }
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]} for node in trial.nodes]
    pod = {
        "restartPolicy": "Never",
        "subdomain": run,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "runtimeClassName": options["runtime_class"] if kind.vendor == "nvidia" else None,
        # A pod takes all of a node's devices, so no two share a node.
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        # Only the taints seen at the start, so that a node which is cordoned meanwhile gets no pod.
        "tolerations": [{"key": key, "operator": "Exists"} for key in sorted(group.taints)],
        "containers": [container],
        "volumes": [
            {"name": "shm", "emptyDir": {"medium": "Memory"}},
            {"name": "ssh", "secret": {"secretName": run, "defaultMode": 0o400}},
        ],
    }
    networks = ",".join(kind.networks) if rdma else None
    metadata = {
        "labels": {RUN_LABEL: run},
        "annotations": {NETWORKS: networks} if networks else {},
    }
    spec = {
        "completionMode": "Indexed",
        "completions": len(trial.nodes),
        "parallelism": len(trial.nodes),
        "backoffLimit": 0,
        # These two free the devices and remove the Job even if the controller is killed.
        "activeDeadlineSeconds": options["timeout"] + 60,
        "ttlSecondsAfterFinished": options["timeout"] + 60,
        "template": {"metadata": metadata, "spec": merged(pod, options["pod_spec"])},
    }
    return labelled("batch/v1", "Job", name, run, spec=spec)


def service(run: str) -> Object:
    spec = {"clusterIP": "None", "selector": {RUN_LABEL: run}, "publishNotReadyAddresses": True}
    return labelled("v1", "Service", run, run, spec=spec)


def secret(run: str) -> Object:
    """A key pair that lives as long as the run."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    ).decode()
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
    files = {"key": private, "key.pub": f"{public}\n", "known_hosts": f"* {public}\n"}
    return labelled("v1", "Secret", run, run, stringData=files)


def labelled(api_version: str, kind: str, name: str, run: str, **body: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {RUN_LABEL: run}}, **body}


def _literal(text: str) -> str:
    """Text that reaches a container as it is.

    The kubelet expands $(NAME) in commands and values, and turns $$ into $.
    """
    return text.replace("$", "$$")
