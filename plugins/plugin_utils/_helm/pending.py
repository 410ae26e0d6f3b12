"""Tell whose a release's unfinished revision is, and whether a Helm may still be working on it.

Helm holds no lock and records no deadline: the pending revision is all that there is to see.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable
from datetime import datetime
from typing import TypedDict

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.waiting import wait_for
from .._kube.client import Cluster
from .._kube.objects import Object
from .history import Revision, Stored, revisions
from .release import Release, longest_run

# Our Helm waits for hooks and nothing else. When it has shown no life for this long, it is gone.
QUIET = 60
# Someone else's may wait for pods, for as long as its --timeout says.
ABANDONED = 6 * 3600
# How far a revision's creation may lie from the start of the attempt that made it, with the clocks' skew.
START_MARGIN = 600


class Attempt(TypedDict):
    """An upgrade of ours, noted before Helm starts, by which a later run knows its revision."""

    revision: int
    request: str
    started: int
    timeout: int


def next_attempt(release: Release, version: str, values: Object, timeout: int) -> Attempt:
    number = release.history[-1].number + 1 if release.history else 1
    return Attempt(revision=number, request=_digest(version, values), started=int(time.time()), timeout=timeout)


class Pending:
    """A release's unfinished revision, if it has one. `attempt` is our last upgrade, unless that was completed."""

    def __init__(self, cluster: Cluster, release: Release, attempt: Attempt | None) -> None:
        self._cluster = cluster
        self._release = release
        self._attempt = attempt

    def refuse_anothers(self) -> None:
        """Raise if the revision is not ours, and is young enough for its Helm to be running."""
        last, name, namespace = self._revision, self._release.name, self._release.namespace
        if not last or self._our_attempt(last):
            return
        age = time.time() - _touched(last)
        if age < ABANDONED or any(dig(job, "status", "ready") for job in self._running_hooks()):
            raise FleetError(
                f"Revision {last.number} of the release {namespace}/{name} is {last.status} since {age / 60:.0f} min, "
                "and someone else's Helm may still be working on it. Run this again when that has ended. If no Helm "
                f"runs, drop the revision first: kubectl delete secret {last.secret} -n {namespace}"
            )

    def wait_until_free(self, timeout: int, progress: Callable[[str], None]) -> None:
        """Wait until no Helm of ours can be at work. Raises if the release is no longer as it was read."""
        self._refuse_if_changed()
        self.refuse_anothers()
        last = self._revision
        if not last or not (attempt := self._our_attempt(last)):
            return
        alive = _touched(last)

        def blockers() -> list[str]:
            nonlocal alive
            self._refuse_if_changed()
            # A hook whose pod never starts outlasts the Helm that waited for it.
            awaited = time.time() < attempt["started"] + longest_run(attempt["timeout"])
            if any(awaited or dig(job, "status", "ready") for job in self._running_hooks()):
                alive = time.time()
            return [f"revision {last.number} is {last.status}"] if time.time() - alive < QUIET else []

        wait_for(f"the Helm command that holds the release {self._release.name}", blockers, timeout + QUIET, progress)

    @property
    def _revision(self) -> Revision | None:
        return next((last for last in self._release.history[-1:] if last.unfinished), None)

    def _our_attempt(self, revision: Revision) -> Attempt | None:
        """The attempt of ours that made this revision. Had our Helm written nothing, the next one got its number."""
        attempt = self._attempt
        if not attempt or attempt["revision"] != revision.number or not revision.status.startswith("pending"):
            return None
        if abs(_seconds(revision.created) - attempt["started"]) > START_MARGIN:
            return None
        stored = Stored(self._cluster, self._release.namespace, revision)
        return attempt if _digest(stored.version, stored.values) == attempt["request"] else None

    def _running_hooks(self) -> list[Object]:
        jobs = self._cluster.each("batch/v1", "Job", self._release.namespace)
        hooks = (job for job in jobs if dig(job, "metadata", "annotations", "helm.sh/hook"))
        return [job for job in hooks if dig(job, "status", "active") or dig(job, "status", "ready")]

    def _refuse_if_changed(self) -> None:
        release = self._release
        if revisions(self._cluster, release.name, release.namespace)[-1:] != release.history[-1:]:
            raise FleetError(
                f"The release {release.namespace}/{release.name} has changed since this run read it, so another Helm "
                "has been at work. Run this again."
            )


def _digest(version: str, values: Object) -> str:
    return hashlib.sha256(json.dumps([version, values], sort_keys=True).encode()).hexdigest()


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def _touched(revision: Revision) -> float:
    """When Helm last wrote the revision. An uninstall makes no new one, so its creation does not tell."""
    return _seconds(revision.modified or revision.created)
