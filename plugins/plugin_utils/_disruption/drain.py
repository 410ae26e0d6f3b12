"""Empty a cordoned Node through the eviction API."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.waiting import WaitTimeout, wait_for
from .._config.policy import Policy
from .._kube.client import ApiError, Cluster
from .._kube.objects import Object
from .._kube.record import PREFIX
from .errors import Deferred, check_alive

PROTECTED = PREFIX + "protected"


class Drain:
    def __init__(self, cluster: Cluster, node: str, policy: Policy, progress: Callable[[str], None]) -> None:
        self.cluster = cluster
        self.node = node
        self.policy = policy
        self.progress = progress

    def run(self) -> None:
        """Wait for the protected pods to end, then evict the rest.

        Nothing is evicted before they have ended, so a node that is given up loses no work.
        """
        try:
            wait_for("protected pods to end", self._protected, self.policy.protected_timeout, self.progress)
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

    def _wait(self, attempt: Callable[[], list[str]], at_least: int = 0) -> None:
        wait_for("the drain", attempt, max(at_least, self.policy.drain_timeout), self.progress)

    def _pods(self, selector: str | None = None) -> list[Object]:
        check_alive()
        found = self.cluster.list("v1", "Pod", labels=selector, fields=f"spec.nodeName={self.node}")
        return [pod for pod in found if _must_leave(pod)]

    def _protected(self, pods: list[Object] | None = None) -> list[str]:
        found = [pod for pod in (self._pods() if pods is None else pods) if _is_protected(pod)]
        if self.policy.protected_selector:
            found += self._pods(self.policy.protected_selector)
        return sorted({_name(pod) for pod in found})

    def _evict(self, force: bool) -> list[str]:
        """Try once to remove every pod. Returns those that are still there, and why."""
        pods = self._pods()
        if protected := self._protected(pods):
            return [f"{name} is protected" for name in protected]
        staying = [pod for pod in pods if not _controller(pod) and not dig(pod, "metadata", "deletionTimestamp")]
        if staying and not self.policy.drain_force:
            return [f"{_name(pod)} has no controller to start it elsewhere" for pod in staying]
        answers = {_name(pod): self._remove(pod, force) for pod in pods}
        remaining = map(_name, self._pods() if pods else ())
        return [f"{name} {answers.get(name, 'has just arrived')}" for name in remaining]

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


def _must_leave(pod: Object) -> bool:
    ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    static = dig(pod, "metadata", "annotations", "kubernetes.io/config.mirror") is not None
    return not (ended or static or _controller(pod) == "DaemonSet")


def _controller(pod: Object) -> str | None:
    owners = dig(pod, "metadata", "ownerReferences", default=[])
    return next((owner["kind"] for owner in owners if owner.get("controller")), None)


def _is_protected(pod: Object) -> bool:
    """Whether the pod has our label or annotation that protects it from eviction.

    Any value but a plain no protects: a misspelt yes must not cost a job.
    """
    values = (dig(pod, "metadata", section, PROTECTED, default="false") for section in ("labels", "annotations"))
    return any(value.strip().lower() not in ("false", "no", "0") for value in values)


def _name(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
