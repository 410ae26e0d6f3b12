"""Take all work out of Kueue's hands, with no pod evicted and none left waiting. A killed run's successor goes on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._base.nested import dig
from ..._base.waiting import wait_for
from ..._disruption.gate import Gate
from ..._kube import names, queueing
from ..._kube.client import LIVE_PODS, ApiError, Change, Cluster
from ..._kube.objects import Object, condition, describe
from ..._kube.surroundings import ADMISSION
from . import leftovers

ATTEMPTS = 5


def release(gate: Gate, version: str, timeout: int) -> Iterator[Change | str | None]:
    """The changes, as they are made. A running Kueue would answer most of them by deleting a pod, so it stops first."""
    cluster = gate.cluster
    yield from _stop_kueue(gate, timeout)
    workloads = cluster.list(queueing.API, "Workload")
    unfinished = [one for one in workloads if condition(one, "Finished").get("status") != "True"]
    yield from leftovers.keep(cluster, version, unfinished)
    # An inactive Workload was stopped on purpose.
    waiting = {
        owner["metadata"]["uid"]
        for one in unfinished
        if (owner := leftovers.owner_of(one)) and one["spec"].get("active", True)
    }
    known = {owner["metadata"]["uid"] for one in workloads if (owner := leftovers.owner_of(one))}
    count = 0
    for kind in queueing.WORKLOADS:
        for work in cluster.list(kind.api_version, kind.kind, labels=queueing.QUEUE):
            uid, owners = work["metadata"]["uid"], dig(work, "metadata", "ownerReferences", default=[])
            # Kueue may not have seen the newest yet. A queued job's own jobs follow it.
            unseen = uid not in known and not any(owner["uid"] in known for owner in owners)
            resume = (uid in waiting or unseen) and dig(work, *kind.suspend)
            count += edit(cluster, work, _freed_work(kind.suspend if resume else None))
    with gate.permit([]):
        for pod in cluster.list("v1", "Pod", labels=queueing.QUEUE) + cluster.list(
            "v1", "Pod", labels=queueing.POD_SET
        ):
            edit(cluster, pod, _freed_pod)
    yield f"take {count} workloads, and all pods, out of the queues"
    for one in workloads:
        _delete(cluster, one)
    for kind_name in reversed(queueing.KINDS):
        for obj in cluster.list(queueing.API, kind_name, labels=names.OURS):
            yield _delete(cluster, obj)


def edit(cluster: Cluster, obj: Object, patch_of: Callable[[Object], Object]) -> bool:
    """Patch an object as it is by then, for its controller writes to it too. False if it is gone."""
    for attempt in range(ATTEMPTS):
        metadata, patch = obj["metadata"], patch_of(obj)
        patch["metadata"]["resourceVersion"] = metadata["resourceVersion"]
        try:
            if not cluster.check_mode:
                cluster.patch(obj["apiVersion"], obj["kind"], metadata["name"], patch, metadata.get("namespace"))
        except ApiError as error:
            if error.status not in (404, 409) or attempt == ATTEMPTS - 1:
                raise
            if not (obj := cluster.live(obj) or {}):
                return False
        else:
            break
    return True


def _stop_kueue(gate: Gate, timeout: int) -> Iterator[Change | None]:
    cluster = gate.cluster
    # First, or the teams could make no pod from here on.
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        for hooks in cluster.list(f"{ADMISSION}/v1", kind, labels=queueing.INSTALLED):
            yield cluster.discard(hooks)
    for deployment in queueing.controllers(cluster):
        name, namespace = deployment["metadata"]["name"], deployment["metadata"]["namespace"]
        if deployment["spec"]["replicas"]:
            yield Change(deployment, cluster.patch("apps/v1", "Deployment", name, {"spec": {"replicas": 0}}, namespace))
        if not cluster.check_mode:
            wait_for("Kueue to stop", lambda: _running(cluster, namespace), timeout, gate.progress)  # noqa: B023


def _running(cluster: Cluster, namespace: str) -> list[str]:
    pods = cluster.each("v1", "Pod", namespace, labels=queueing.INSTALLED, fields=LIVE_PODS)
    return [f"{describe(pod)} still runs" for pod in pods]


def _unmarked(obj: Mapping[str, Any]) -> Object:
    metadata = obj["metadata"]
    patch: Object = {
        part: {key: None for key in metadata.get(part) or () if key.startswith(queueing.PREFIX)}
        for part in ("labels", "annotations")
    }
    patch["finalizers"] = [name for name in metadata.get("finalizers") or () if not name.startswith(queueing.PREFIX)]
    return {"metadata": patch}


def _freed_work(suspend: tuple[str, ...] | None) -> Callable[[Object], Object]:
    resumed: Any = False if suspend else {}
    for key in reversed(suspend or ()):
        resumed = {key: resumed}
    return lambda work: {**_unmarked(work), **resumed}


def _freed_pod(pod: Object) -> Object:
    gates = [one for one in pod["spec"].get("schedulingGates", ()) if not one["name"].startswith(queueing.PREFIX)]
    return {**_unmarked(pod), "spec": {"schedulingGates": gates}}


def _delete(cluster: Cluster, obj: Object) -> Change:
    if obj["metadata"].get("finalizers"):
        edit(cluster, obj, lambda _unused: {"metadata": {"finalizers": None}})
    if not cluster.check_mode:
        cluster.discard(obj)
    return Change(obj, None)
