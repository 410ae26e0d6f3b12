"""The Kubernetes objects of one trial. They need no operator: an Indexed Job has one pod on each node."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._base.nested import merged
from .._kube.devices import whole_resource
from .._kube.names import NETWORKS
from .._kube.objects import Object
from .groups import NodeGroup
from .keys import key_files
from .trials import Trial, environment, program_of, seconds_for

RUN_LABEL = "accel.fleet/validation"

# The result travels in the termination message, which holds 4,096 bytes and needs no route to the kubelet.
_WRAPPER = """\
export PATH="$PATH${EXTRA_PATH:+:$EXTRA_PATH}" INDEX="$JOB_COMPLETION_INDEX"
bash -ec "$1" 2>&1 | tee /tmp/output
status=${PIPESTATUS[0]}
grep -v -e '^#  *Rank' -e 'NCCL INFO' /tmp/output | tail -c 4000 > /dev/termination-log
exit "$status"
"""


def job(name: str, run: str, trial: Trial, group: NodeGroup, options: Mapping[str, Any]) -> Object:
    kind, across = group.kind, len(trial.nodes) > 1
    rdma = dict(kind.rdma) if (across and trial.test != "tcp") or trial.test == "nic" else {}
    # On the host's network the interface is not eth0, and the Service's names need the cluster's DNS.
    on_host = bool(options["pod_spec"].get("hostNetwork"))
    env = environment(trial, group, options, {} if on_host else {"NCCL_SOCKET_IFNAME": "eth0"})
    named = re.fullmatch(r"=?([\w.,-]+)", env.get("NCCL_SOCKET_IFNAME", "")) if on_host else None
    env |= {"JOB": name, "SUBDOMAIN": run, "INTERFACES": named[1] if named else "" if on_host else "eth0"}
    image, script = program_of(trial, group, options)
    seconds = seconds_for(trial, options) + 60
    container = {
        "name": trial.test,
        "image": image,
        "command": ["bash", "-c", _literal(_WRAPPER), "validate", _literal(script)],
        "env": [{"name": key, "value": _literal(str(value))} for key, value in env.items()],
        "resources": {"limits": {whole_resource(kind.vendor): kind.devices, **rdma}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}, {"name": "ssh", "mountPath": "/ssh"}],
        "securityContext": {"capabilities": {"add": ["IPC_LOCK", "SYS_CHROOT"] if across or rdma else []}},
    }
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]} for node in trial.nodes]
    taints = {key for node in trial.nodes for key in group.taints.get(node, ())}
    pod = {
        "restartPolicy": "Never",
        "subdomain": run,
        "dnsPolicy": "ClusterFirstWithHostNet" if on_host else None,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "runtimeClassName": options["runtime_class"] if kind.vendor == "nvidia" else None,
        # A pod takes all of a node's devices, so no two share a node.
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        # Only the taints seen at the start, so that a node which is cordoned meanwhile gets no pod.
        "tolerations": [{"key": key, "operator": "Exists"} for key in sorted(taints)],
        "containers": [container],
        "volumes": [
            {"name": "shm", "emptyDir": {"medium": "Memory"}},
            {"name": "ssh", "secret": {"secretName": run, "defaultMode": 0o400}},
        ],
    }
    networks = ",".join(kind.networks) if rdma and not on_host else None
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
        "activeDeadlineSeconds": seconds,
        "ttlSecondsAfterFinished": seconds,
        "template": {"metadata": metadata, "spec": merged(pod, options["pod_spec"])},
    }
    return labelled("batch/v1", "Job", name, run, spec=spec)


def service(run: str) -> Object:
    spec = {"clusterIP": "None", "selector": {RUN_LABEL: run}, "publishNotReadyAddresses": True}
    return labelled("v1", "Service", run, run, spec=spec)


def secret(run: str) -> Object:
    """A key pair that lives as long as the run."""
    return labelled("v1", "Secret", run, run, stringData=key_files())


def labelled(api_version: str, kind: str, name: str, run: str, **body: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {RUN_LABEL: run}}, **body}


def _literal(text: str) -> str:
    """Text that reaches a container as it is.

    The kubelet expands $(NAME) in commands and values, and turns $$ into $.
    """
    return text.replace("$", "$$")
