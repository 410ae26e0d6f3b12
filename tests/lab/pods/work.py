"""A team's pod that shows which GPUs it got, for the demo and the tests."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from ..cluster.world import dig
from ..guest.kubernetes import SANDBOX_IMAGE

if TYPE_CHECKING:
    from ..cluster import LabCluster

TEAM, MEMBER = "vision", "alice"
PODS = f"/api/v1/namespaces/{TEAM}/pods"
# Opening a file shows that the container may use it.
SHOW_GPUS = 'for gpu in /dev/nvidia[0-9]*; do if [ -c "$gpu" ]; then : <"$gpu" && echo "$gpu"; fi; done'


class PodFailed(Exception):
    """The pod did not run to its end. The message is the kubelet's."""


def pod_spec(gpus: int, script: str, node: str | None = None) -> dict[str, Any]:
    """One container that asks for GPUs of no particular kind."""
    container: dict[str, Any] = {"name": "job", "image": SANDBOX_IMAGE, "command": ["sh", "-c", script]}
    if gpus:
        container["resources"] = {"limits": {"accel.fleet/gpu": gpus}}
    place = {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
    return {"containers": [container], "terminationGracePeriodSeconds": 1, **place}


def _user(namespace: str) -> str:
    return MEMBER if namespace == TEAM else "admin"


def submit(cluster: LabCluster, name: str, gpus: int, node: str | None = None, namespace: str = TEAM) -> None:
    """Replace any pod of that name: as a member of the team or, in another namespace, as the administrator."""
    cluster.kubectl("delete", "pod", name, f"--namespace={namespace}", "--ignore-not-found")
    spec = {**pod_spec(gpus, SHOW_GPUS, node), "restartPolicy": "Never"}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    cluster.kubectl("create", f"--namespace={namespace}", "--filename=-", stdin=json.dumps(pod), user=_user(namespace))


def printed(cluster: LabCluster, name: str, namespace: str = TEAM) -> list[str]:
    """What a pod printed, once it has ended well."""
    home = f"/api/v1/namespaces/{namespace}"
    uid = cluster.api.get(f"{home}/pods/{name}")["metadata"]["uid"]

    def ended() -> bool:
        status = cluster.api.get(f"{home}/pods/{name}")["status"]
        events = cluster.api.items(f"{home}/events?fieldSelector=involvedObject.uid={uid}")
        refusals = [event["message"] for event in events if event["reason"] in ("Failed", "FailedCreatePodSandBox")]
        if refusals or status["phase"] == "Failed":
            states = [dig(container, "state.terminated.message") for container in status.get("containerStatuses", [])]
            raise PodFailed(next(filter(None, [*refusals, *states, status.get("message")]), "It ended with an error."))
        return bool(status["phase"] == "Succeeded")

    cluster.wait(ended, f"pod {name} to end", timeout=300)
    return str(cluster.kubectl("logs", name, f"--namespace={namespace}", user=_user(namespace)).stdout).split()


def gpus_seen(cluster: LabCluster, gpus: int, node: str | None = None) -> list[str]:
    """The GPU device files of a new pod that asks for so many. The pod is removed again."""
    name = f"shows-{gpus}-on-{node or 'any'}"
    submit(cluster, name, gpus, node)
    try:
        return printed(cluster, name)
    finally:
        cluster.api.delete(f"{PODS}/{name}")
