"""Why a wait did not end: the pods in trouble, with their nodes and last events."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .._base.nested import dig
from .client import Cluster
from .objects import condition

PODS_SHOWN = 6
EVENTS_SHOWN = 3


def troubled_pods(cluster: Cluster, namespace: str, nodes: Collection[str] | None = None) -> list[str]:
    """Pods that are not ready, those on `nodes` first. Where all are ready, the device plugins of `nodes`."""
    pods = cluster.list("v1", "Pod", namespace)
    suspects = set(nodes or ())
    shown = [pod for pod in pods if _trouble(pod)] or [
        pod
        for pod in pods
        if dig(pod, "spec", "nodeName") in suspects
        and any(word in pod["metadata"]["name"] for word in ("plugin", "-dp-"))
    ]
    # Most operands only wait for the driver, so a pod that is failing by itself says more.
    shown.sort(key=lambda pod: (dig(pod, "spec", "nodeName") not in suspects, "BackOff" not in _trouble(pod)))
    events = sorted(cluster.each("v1", "Event", namespace), key=_moment)
    lines = []
    for pod in shown[:PODS_SHOWN]:
        name, node = pod["metadata"]["name"], dig(pod, "spec", "nodeName", default="(none)")
        lines.append(f"Node {node}, pod {namespace}/{name}: {_trouble(pod) or 'ready, so see its log'}")
        own = [event for event in events if dig(event, "involvedObject", "name") == name]
        lines += [f"  {_event(event)}" for event in own[-EVENTS_SHOWN:]] or ["  no events"]
    if len(shown) > PODS_SHOWN:
        lines.append(f"{len(shown) - PODS_SHOWN} more pods: kubectl get pods -n {namespace} -o wide")
    # A quota or an admission rule leaves no pod to look at.
    refusals = [event for event in events if event.get("reason") == "FailedCreate"][-EVENTS_SHOWN:]
    return lines + [f"{dig(event, 'involvedObject', 'name')}: {_event(event)}" for event in refusals]


def unrolled(cluster: Cluster, namespace: str, kind: str) -> list[str]:
    """The Deployments or DaemonSets of a namespace whose pods are not all current and available."""
    found = []
    for item in cluster.each("apps/v1", kind, namespace):
        status = item.get("status") or {}
        if kind == "Deployment":
            wanted, keys = item["spec"].get("replicas", 1), ["updatedReplicas", "availableReplicas"]
        else:
            wanted, keys = status.get("desiredNumberScheduled", 0), ["numberAvailable"]
            keys += [] if dig(item, "spec", "updateStrategy", "type") == "OnDelete" else ["updatedNumberScheduled"]
        done = min(status.get(key, 0) for key in keys)
        if done < wanted or status.get("observedGeneration", 0) < item["metadata"].get("generation", 0):
            found.append(f"{kind} {item['metadata']['name']} has {done} of {wanted} pods current and available")
    return found


def _trouble(pod: Mapping[str, Any]) -> str:
    status = pod.get("status") or {}
    if status.get("phase") == "Succeeded" or condition(pod, "Ready").get("status") == "True":
        return ""
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        state = dig(container, "state", "waiting") or dig(container, "state", "terminated") or {}
        if state.get("reason") not in (None, "Completed", "PodInitializing"):
            return f"{container['name']} is in {state['reason']} {state.get('message', '')}".strip()
    return f"{status.get('phase', 'Pending')}, not ready {condition(pod, 'PodScheduled').get('message', '')}".strip()


def _moment(event: Mapping[str, Any]) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or dig(event, "metadata", "creationTimestamp"))


def _event(event: Mapping[str, Any]) -> str:
    return f"{event.get('type', '')} {event.get('reason', '')}: {str(event.get('message', '')).strip()[:300]}"
