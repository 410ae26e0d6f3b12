"""Empty a cordoned Node through the eviction API."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from functools import cached_property

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.waiting import WaitTimeout, wait_for
from .._config.policy import Policy
from .._kube.client import ApiError, Cluster
from .._kube.objects import Object, timestamp
from .cordon import Cordon
from .errors import Deferred
from .work import controller_of, holds_a_device, is_protected, must_leave, pod_name, selector_for

_STUCK_AFTER = timedelta(minutes=5)


class Drain:
    def __init__(self, cluster: Cluster, node: str, policy: Policy, progress: Callable[[str], None]) -> None:
        self.cluster = cluster
        self.node = node
        self.policy = policy
        self.progress = progress
        # The pods that each controller had here when its first was evicted, by their UIDs.
        self._originals: dict[str, set[str]] = {}
        self._past_stuck_pods = False

    def run(self, past_stuck_pods: bool = False, minded: Callable[[list[str]], list[str]] = list) -> None:
        """Wait for the protected pods to end, then evict the rest.

        Nothing is evicted before they have ended, so a node that is given up loses no work.
        On a failed GPU a process may never leave the kernel. `past_stuck_pods` goes on without the pods that have
        been evicted and are long past their grace period.
        """
        self._past_stuck_pods = past_stuck_pods
        try:
            wait_for(
                "protected pods to end", lambda: minded(self.protected()), self.policy.protected_timeout, self.progress
            )
        except WaitTimeout as error:
            raise Deferred(f"{error} Run again later, or raise accel_protected_timeout.") from None
        try:
            self._wait(lambda: self._evict(force=False))
        except WaitTimeout as error:
            if not self.policy.drain_force:
                raise FleetError(
                    f"{error} Make room for these pods, raise accel_drain_timeout, or set accel_drain_force."
                ) from None
            self._wait(lambda: self._evict(force=True), at_least=120)

    def protected(self, pods: list[Object] | None = None) -> list[str]:
        """The names of the protected pods on the node."""
        found = [pod for pod in (self._pods() if pods is None else pods) if is_protected(pod)]
        if self._selector:
            found += self._pods(self._selector)
        return sorted({pod_name(pod) for pod in found})

    @cached_property
    def _selector(self) -> str | None:
        return selector_for(Cordon(self.cluster, self.node).node(), self.policy)

    def _wait(self, attempt: Callable[[], list[str]], at_least: int = 0) -> None:
        wait_for("the drain", attempt, max(at_least, self.policy.drain_timeout), self.progress)

    def _pods(self, selector: str | None = None) -> list[Object]:
        # A run that only waits must notice too that the node is no longer its own.
        self.cluster.guard.require("a drain")
        found = self.cluster.list("v1", "Pod", labels=selector, fields=f"spec.nodeName={self.node}")
        return [pod for pod in found if must_leave(pod) and not (self._past_stuck_pods and _is_stuck(pod))]

    def _evict(self, force: bool) -> list[str]:
        """Try once to remove every pod. Returns those that are still there, and why."""
        pods = self._pods()
        # After the listing, so that no pod in it can have come to a node in service.
        if not dig(Cordon(self.cluster, self.node).node(), "spec", "unschedulable"):
            raise Deferred("It is no longer cordoned, so its drain has stopped.")
        if protected := self.protected(pods):
            return [f"{name} is protected" for name in protected]
        staying = [pod for pod in pods if not controller_of(pod) and not dig(pod, "metadata", "deletionTimestamp")]
        if staying and not self.policy.drain_force:
            return [f"{pod_name(pod)} has no controller to start it elsewhere" for pod in staying]
        leaving = [pod for pod in pods if not self._came_back(pod)]
        for pod in leaving:
            if owner := controller_of(pod).get("uid"):
                self._originals.setdefault(owner, set()).add(pod["metadata"]["uid"])
        answers = {pod_name(pod): self._remove(pod, force) for pod in leaving}
        remaining = []
        for pod in self._pods() if leaving else pods:
            if not self._came_back(pod):
                remaining.append(f"{pod_name(pod)} {answers.get(pod_name(pod), 'has just arrived')}")
            elif holds_a_device(pod) and not force:
                remaining.append(
                    f"{pod_name(pod)} took a device here after the eviction, since it tolerates the taint "
                    "node.kubernetes.io/unschedulable or names this node"
                )
        return remaining

    def _came_back(self, pod: Object) -> bool:
        """Whether a controller has put this pod on the cordoned node in place of an evicted one. It always will."""
        originals = self._originals.get(controller_of(pod).get("uid", ""))
        return originals is not None and pod["metadata"]["uid"] not in originals

    def _remove(self, pod: Object, force: bool) -> str:
        metadata = pod["metadata"]
        if metadata.get("deletionTimestamp"):
            return "is terminating"
        address = {key: metadata[key] for key in ("name", "namespace")}
        same_pod = {"preconditions": {"uid": metadata["uid"]}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": address, "deleteOptions": same_pod}
        try:
            if force:
                self.cluster.delete("v1", "Pod", **address, options=same_pod)
            else:
                self.cluster.post("v1", "Pod", **address, subresource="eviction", body=eviction)
        except ApiError as error:
            if error.status in (404, 409):
                return "has just been replaced"
            if 0 < error.status < 500 and error.status != 429:
                raise
            causes = [cause.get("message") for cause in dig(error.body, "details", "causes", default=[])]
            return f"cannot be evicted: {(causes[0] if causes else None) or error.body.get('message') or error}"
        return "is terminating"


def _is_stuck(pod: Object) -> bool:
    """A pod's deletionTimestamp is the end of its grace period."""
    long_ago = timestamp(datetime.now(timezone.utc) - _STUCK_AFTER)
    return bool(dig(pod, "metadata", "deletionTimestamp", default=long_ago) < long_ago)
