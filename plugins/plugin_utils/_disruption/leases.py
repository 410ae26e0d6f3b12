"""A Lease for each node that a run is working on."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone

from .._base.nested import dig
from .._kube.client import ApiError, Cluster
from .._kube.names import PREFIX
from .._kube.objects import Object
from .errors import Dispossessed, check_alive

API = "coordination.k8s.io/v1"
NAME_PREFIX = "accel-fleet."
# The label that says why a Lease is held.
# stage: harmless changes or tests, which cost no budget. disrupt and control-plane: the node is out, or about to be.
# delegate: an operator may take any node out.
PURPOSE = PREFIX + "purpose"
_TIME = "%Y-%m-%dT%H:%M:%S.%fZ"


def is_live(lease: Object) -> bool:
    renewed = dig(lease, "spec", "renewTime")
    if not renewed:
        return False
    age = datetime.now(timezone.utc) - datetime.strptime(renewed, _TIME).replace(tzinfo=timezone.utc)
    return age < timedelta(seconds=dig(lease, "spec", "leaseDurationSeconds", default=0))


def holder_of(lease: Object) -> str:
    return str(dig(lease, "spec", "holderIdentity", default=""))


class Leases:
    def __init__(self, cluster: Cluster, namespace: str, holder: str, seconds: int) -> None:
        self.cluster = cluster
        self.namespace = namespace
        self.holder = holder
        self.seconds = seconds

    def get(self, node: str) -> Object | None:
        return self.cluster.get(API, "Lease", NAME_PREFIX + node, self.namespace)

    def live(self) -> dict[str, Object]:
        """The Leases that have not expired, by node name."""
        found = self.cluster.list(API, "Lease", self.namespace, labels=PURPOSE)
        return {lease["metadata"]["name"].removeprefix(NAME_PREFIX): lease for lease in found if is_live(lease)}

    def take(self, node: str, purpose: str) -> str | None:
        """Try to take the node's Lease. Returns None on success, or else who holds it."""
        present = self.get(node)
        if present and is_live(present) and holder_of(present) != self.holder:
            return holder_of(present)
        lease: Object = {
            "apiVersion": API,
            "kind": "Lease",
            "metadata": {"name": NAME_PREFIX + node, "namespace": self.namespace, "labels": {PURPOSE: purpose}},
            "spec": {"holderIdentity": self.holder, "leaseDurationSeconds": self.seconds, "renewTime": _now()},
        }
        try:
            if present:
                lease["metadata"]["resourceVersion"] = present["metadata"]["resourceVersion"]
                self.cluster.replace(lease)
            else:
                self.cluster.create(lease)
        except ApiError as error:
            if error.status != 409:
                raise
            return "another run"
        return None

    def renew(self, node: str) -> None:
        ours = [
            {"op": "test", "path": "/spec/holderIdentity", "value": self.holder},
            {"op": "replace", "path": "/spec/renewTime", "value": _now()},
        ]
        try:
            self.cluster.patch(API, "Lease", NAME_PREFIX + node, ours, self.namespace, style="json")
        except ApiError as error:
            if error.status in (404, 422):
                raise Dispossessed(
                    f"This run lost its Lease on {node}, which another run may have taken over, and stopped there."
                ) from None
            raise

    def drop(self, node: str, expired_too: bool = False) -> bool:
        """Delete our Lease. False if there was none to delete."""
        lease = self.get(node)
        if lease is None or not (holder_of(lease) == self.holder or (expired_too and not is_live(lease))):
            return False
        unchanged = {"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}}
        try:
            self.cluster.delete(API, "Lease", NAME_PREFIX + node, self.namespace, options=unchanged)
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True

    @contextmanager
    def holding(self, node: str, after_lapse: Callable[[], None] = lambda: None) -> Iterator[Callable[[], None]]:
        """Keep a taken Lease alive, and drop it afterwards. Call what this yields before each step on the node.

        That also calls `after_lapse` if the Lease had run out for a while, during which other runs did not count it.
        """
        done, lapsed, renewed = threading.Event(), threading.Event(), time.time()

        def renew() -> None:
            nonlocal renewed
            self.renew(node)
            if time.time() - renewed > self.seconds:
                lapsed.set()
            renewed = time.time()

        def confirm() -> None:
            check_alive()
            renew()
            if lapsed.is_set():
                after_lapse()
                lapsed.clear()

        def beat() -> None:
            while not done.wait(self.seconds / 4):
                # No answer may end the heartbeat. `confirm` meets the same error, where it can be reported.
                with suppress(Exception):
                    renew()

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield confirm
        finally:
            done.set()
            heart.join()
            # A Lease that cannot be deleted expires by itself.
            with suppress(ApiError):
                self.drop(node)


def _now() -> str:
    return datetime.now(timezone.utc).strftime(_TIME)
