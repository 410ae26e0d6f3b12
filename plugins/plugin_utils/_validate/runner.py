"""Run trials as Jobs, and leave nothing behind."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.waiting import WaitTimeout, wait_for
from .._kube.client import Cluster
from .._kube.names import VALIDATION_PREFIX
from .._kube.objects import Object, condition, timestamp
from . import jobs
from .groups import NodeGroup
from .jobs import RUN_LABEL
from .trials import Outcome, Trial, seconds_for

_HOPELESS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
_INDEX = "batch.kubernetes.io/job-completion-index"


_DISPLACED = Outcome(False, False, "A pod was evicted, preempted or deleted.")


class Runner:
    """Runs trials as Jobs. It is a context manager, and works in a namespace of its own unless it is given one."""

    def __init__(
        self, cluster: Cluster, options: Mapping[str, Any], progress: Callable[[str], None], confirm: Callable[[], None]
    ) -> None:
        self.confirm = confirm
        # Raises to give the running trials up.
        self.while_waiting: Callable[[], None] = lambda: None
        self.cluster, self.options, self.progress = cluster, options, progress
        self.run = VALIDATION_PREFIX + secrets.token_hex(3)
        self.namespace = options["namespace"] or self.run
        self.selector = f"{RUN_LABEL}={self.run}"
        self.count = 0

    def __enter__(self) -> Runner:
        # Where NVIDIA's runtime is not the default, as on k3s, a pod has to name it.
        known = self.cluster.get("node.k8s.io/v1", "RuntimeClass", "nvidia")
        self.options = {**self.options, "runtime_class": "nvidia" if known else None}
        self._sweep()
        try:
            if not self.options["namespace"]:
                namespace = jobs.labelled("v1", "Namespace", self.run, self.run)
                # RDMA needs IPC_LOCK, which the baseline level forbids.
                namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "privileged"
                self.cluster.create(namespace)
            self._create(jobs.service(self.run))
            self._create(jobs.secret(self.run))
        except BaseException:
            with contextlib.suppress(FleetError):
                self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        for leftover in self.cluster.list("batch/v1", "Job", self.namespace, labels=self.selector):
            self.cluster.delete("batch/v1", "Job", leftover["metadata"]["name"], self.namespace)
        for kind in ("Service", "Secret"):
            self.cluster.delete("v1", kind, self.run, self.namespace)
        if not self.options["namespace"]:
            self.cluster.delete("v1", "Namespace", self.run)

    def __call__(self, what: str, group: NodeGroup, trials: Sequence[Trial]) -> list[Outcome]:
        """Run trials side by side. They share no node."""
        self.confirm()
        self.progress(f"{group.name}: {what}")
        timeout = max(seconds_for(trial, self.options) for trial in trials)
        named = {f"{trial.test}-{self.run[-6:]}-{self.count + at}": trial for at, trial in enumerate(trials)}
        self.count += len(named)
        for name, trial in named.items():
            self._create(jobs.job(name, self.run, trial, group, self.options))
        done: dict[str, Outcome] = {}
        pods: dict[str, list[Object]] = {}

        def unfinished() -> list[str]:
            self.while_waiting()
            before = {name: len(each) for name, each in pods.items()}
            pods.clear()
            for pod in self.cluster.each("v1", "Pod", self.namespace, labels=self.selector):
                pods.setdefault(pod["metadata"]["labels"].get("job-name"), []).append(pod)
            if not pods.keys() & named.keys():
                self._raise_refusal()
            for name in named.keys() - done.keys():
                if outcome := _ended(pods.get(name, [])):
                    done[name] = outcome
                elif len(pods.get(name, [])) < before.get(name, 0):
                    done[name] = _DISPLACED
            return [" + ".join(trial.nodes) for name, trial in named.items() if name not in done]

        with contextlib.suppress(WaitTimeout):
            wait_for(what, unfinished, timeout, self.progress)
        for name in named:
            self.cluster.delete("batch/v1", "Job", name, self.namespace)
        return [done.get(name) or _timed_out(pods.get(name, []), trial, timeout) for name, trial in named.items()]

    def _create(self, obj: Object) -> None:
        self.cluster.create({**obj, "metadata": {**obj["metadata"], "namespace": self.namespace}})

    def _raise_refusal(self) -> None:
        """Raise if the cluster refuses a Job's pods.

        A quota or policy that forbids the pods shows only in the Job's events.
        """
        for event in self.cluster.each("v1", "Event", self.namespace, fields="reason=FailedCreate"):
            message = event.get("message", "")
            # A new namespace gets its service account a moment later.
            if self.run[-6:] in event["involvedObject"]["name"] and "serviceaccount" not in message:
                raise FleetError(
                    f"The cluster refuses the validation pods: {message}. "
                    "Name a namespace that admits them in accel_validate_namespace."
                )

    def _sweep(self) -> None:
        """Remove the namespaces of killed runs, once their Jobs have expired."""
        if self.options["namespace"]:
            return
        old = timestamp(datetime.now(timezone.utc) - timedelta(hours=1))
        for namespace in self.cluster.list("v1", "Namespace", labels=RUN_LABEL):
            name = namespace["metadata"]["name"]
            stale = (
                namespace["metadata"]["creationTimestamp"] < old and name == namespace["metadata"]["labels"][RUN_LABEL]
            )
            if stale and not any(self.cluster.list(*kind, name) for kind in (("batch/v1", "Job"), ("v1", "Pod"))):
                self.cluster.delete("v1", "Namespace", name)


def _state(pod: Object) -> Object:
    return dig(pod, "status", "containerStatuses", default=[{}])[0].get("state", {})


def _ended(pods: list[Object]) -> Outcome | None:
    """A trial's outcome, once it has one. Pod 0 has the result. The others serve it, and matter only when they fail."""
    for pod in sorted(pods, key=lambda pod: int(dig(pod, "metadata", "annotations", _INDEX, default=0))):
        waiting, ended = _state(pod).get("waiting", {}), _state(pod).get("terminated")
        if waiting.get("reason") in _HOPELESS:
            return Outcome(False, False, f"{waiting['reason']}: {waiting.get('message', '')}")
        if condition(pod, "DisruptionTarget").get("status") == "True":
            return _DISPLACED
        # When one pod fails, the Job deletes the others. Their exit status is not the test's.
        if "deletionTimestamp" in pod["metadata"]:
            continue
        if ended and (ended["exitCode"] or dig(pod, "metadata", "annotations", _INDEX) == "0"):
            output = ended.get("message") or f"{ended.get('reason')}, exit status {ended['exitCode']}"
            # 126 and 127 are the shell's: the image lacks the program.
            return Outcome(ended["exitCode"] not in (126, 127), ended["exitCode"] == 0, output)
        if not ended and dig(pod, "status", "phase") == "Failed":
            return Outcome(False, False, f"{dig(pod, 'status', 'reason')}: {dig(pod, 'status', 'message')}")
    return None


def _timed_out(pods: list[Object], trial: Trial, timeout: int) -> Outcome:
    stuck = [pod for pod in pods if "waiting" in _state(pod) or not _state(pod)]
    if len(pods) >= len(trial.nodes) and not stuck:
        return Outcome(True, False, f"It was still running after {timeout} s.")
    reasons = [
        _state(pod).get("waiting", {}).get("reason") or condition(pod, "PodScheduled").get("message") for pod in stuck
    ]
    return Outcome(False, False, f"It had not started after {timeout} s: {next(filter(None, reasons), 'no pod')}")
