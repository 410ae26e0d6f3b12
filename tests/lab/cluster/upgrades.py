"""The state machine by which NVIDIA's operators replace driver pods, node by node.

From k8s-operator-libs' pkg/upgrade, as vendored in NVIDIA/gpu-operator 10ee5b363, in its in-place mode. The Network
Operator pins an earlier commit of that library, and runs on this one here. A node takes one step in each round.
"""

import math
import time
from collections import namedtuple

from . import eviction, operands
from .operands import CONFIG
from .world import annotations, dig, is_ready, labels

DONE, REQUIRED, FAILED = "upgrade-done", "upgrade-required", "upgrade-failed"
RESTART = "pod-restart-required"
VALIDATION_TIMEOUT = 600
FAILING_AFTER_RESTARTS = 10

# One driver pod with its Node. An orphaned pod has no DaemonSet.
Target = namedtuple("Target", "name node pod daemonset")


def targets(world, namespace, role, marks=None):
    """The driver pods with these labels. None count while one is missing, so that no budget is spent twice.

    Here a pod that the scheduler has yet to place is missing too. The real library only skips that pod, and so may by
    chance start one node more than its budget. No test could rely on a count then. While there are orphans it is
    skipped here as well, since an orphan keeps its successor off the node until the upgrade deletes it.
    """

    def ours(resource):
        wanted = {operands.ROLE: role, **(marks or {})}.items()
        return [each for each in world.list(resource, namespace) if wanted <= labels(each).items()]

    pods = ours("pods")
    orphans = [pod for pod in pods if not pod["metadata"].get("ownerReferences")]
    pairs = [(pod, None) for pod in orphans]
    for daemonset in ours("daemonsets"):
        uid = daemonset["metadata"]["uid"]
        owned = [pod for pod in pods if any(x["uid"] == uid for x in pod["metadata"].get("ownerReferences", []))]
        placed = orphans or all(pod["spec"].get("nodeName") for pod in owned)
        if not placed or len(owned) != dig(daemonset, "status.desiredNumberScheduled", 0):
            return []
        pairs += [(pod, daemonset) for pod in owned]
    found = [
        Target(node["metadata"]["name"], node, pod, daemonset)
        for pod, daemonset in pairs
        if (node := world.get("nodes", pod["spec"].get("nodeName")))
    ]
    return sorted(found, key=lambda target: target.name)


def config_digest(pod):
    """What the GPU Operator stamps on a driver pod: a digest of all that would change the installed driver."""
    return operands.environment(pod["spec"]["containers"][0]).get("DRIVER_CONFIG_DIGEST")


class Upgrade:
    """One policy's upgrade of one driver, `gpu` or `ofed`.

    With `validators`, the roles of the pods that confirm a new driver, it is the GPU Operator's: that one also evicts
    the GPU pods first, and drains only where that fails.
    """

    def __init__(self, world, driver, policy, validators=()):
        self.world = world
        self.policy = policy
        self.validators = validators
        self.prefix = f"nvidia.com/{driver}-driver-upgrade"
        self.label = f"{self.prefix}-state"
        self.safe_load = f"{self.prefix}.driver-wait-for-safe-load"
        self.requested = f"{self.prefix}-requested"
        self.was_cordoned = f"{self.prefix}.node-initial-state.unschedulable"
        self.slots = 0

    def forget(self, names):
        """What becomes of nodes without automatic upgrades: the label goes, and a cordon stays."""
        for name in names:
            operands.mark(self.world, name, {self.label: None})

    def step(self, targets):
        steps = {
            None: self._compare,
            DONE: self._compare,
            REQUIRED: self._admit,
            "cordon-required": self._cordon,
            "wait-for-jobs-required": self._wait_for_jobs,
            "pod-deletion-required": self._delete_pods,
            "drain-required": self._drain,
            RESTART: self._restart,
            FAILED: self._recover,
            "validation-required": self._validate,
            "uncordon-required": self._uncordon,
        }
        states = [labels(target.node).get(self.label) or None for target in targets]
        self.slots = self._slots(targets, states)
        for target, state in zip(targets, states, strict=True):
            if state in steps:
                steps[state](target)

    def _slots(self, targets, states):
        """How many more nodes may start. A failed node keeps its slot, and anybody's cordon counts as unavailable."""
        limit = self.policy.get("maxUnavailable", len(targets))
        if isinstance(limit, str):
            limit = math.ceil(int(limit.removesuffix("%")) * len(targets) / 100)
        parallel = self.policy.get("maxParallelUpgrades", 1)
        started = sum(state not in (None, DONE, REQUIRED) for state in states)
        slots = min(parallel - started if parallel else states.count(REQUIRED), limit)
        unavailable = sum(_cordoned(x) or not is_ready(x.node) for x in targets) + states.count("cordon-required")
        if unavailable >= limit:
            return 0
        return min(slots, limit - unavailable) if limit < len(targets) else slots

    def _move(self, target, state, notes=None, unschedulable=None):
        operands.mark(self.world, target.name, {self.label: state}, notes, unschedulable)

    def _compare(self, target):
        notes = annotations(target.node)
        outdated = target.daemonset and not _current(target)
        if outdated or notes.get(self.safe_load) or notes.get(self.requested) == "true":
            self._move(target, REQUIRED, {self.was_cordoned: "true"} if _cordoned(target) else None)
        else:
            self._move(target, DONE)

    def _admit(self, target):
        """A node that is cordoned already needs no slot. One whose driver stays the same is not cleared of pods."""
        notes = annotations(target.node)
        operands.mark(self.world, target.name, annotations={self.requested: None})
        if labels(target.node).get(f"{self.prefix}.skip") == "true" or (self.slots <= 0 and not _cordoned(target)):
            return
        self.slots -= 1
        running = config_digest(target.pod)
        same_driver = running and target.daemonset and running == config_digest(target.daemonset["spec"]["template"])
        if same_driver and notes.get(self.requested) != "true" and not notes.get(self.safe_load):
            self._move(target, RESTART, unschedulable=True)
        else:
            self._move(target, "cordon-required")

    def _cordon(self, target):
        self.world.memory.pop((self.prefix, target.name), None)
        self._move(target, "wait-for-jobs-required", unschedulable=True)

    def _wait_for_jobs(self, target):
        selector = dig(self.policy, "waitForCompletion.podSelector")
        timeout = dig(self.policy, "waitForCompletion.timeoutSeconds")
        since = f"{self.prefix}-wait-for-pod-completion-start-time"
        busy = selector and any(map(operands.is_active, eviction.selected(self.world, target.name, selector)))
        if not busy or (timeout and self._expired(target, since, timeout)):
            self._move(target, "pod-deletion-required" if self.validators else "drain-required", {since: None})

    def _delete_pods(self, target):
        settings = self.policy.get("podDeletion")
        if settings is None:
            return  # The real one logs "pod deletion spec should not be empty", and tries for ever.
        failure = "drain-required" if dig(self.policy, "drain.enable") else FAILED
        self._clear(target, lambda: eviction.delete_gpu_pods(self.world, target.name, settings), failure)

    def _drain(self, target):
        if not dig(self.policy, "drain.enable"):
            self._move(target, RESTART)
            return
        settings = self.policy["drain"]
        selector = ",".join(filter(None, [settings.get("podSelector"), f"{self.prefix}-drain.skip!=true"]))
        self._clear(target, lambda: eviction.drain(self.world, target.name, settings, selector), FAILED)

    def _clear(self, target, job, failure):
        try:
            if not operands.advance(self.world, (self.prefix, target.name), job):
                self._move(target, RESTART)
        except eviction.DrainError as error:
            print(f"{self.label} of {target.name} is {failure}: {error}")
            self._move(target, failure)

    def _restart(self, target):
        if not _current(target):
            if "deletionTimestamp" not in target.pod["metadata"]:
                self.world.delete("pods", target.pod)
            return
        operands.mark(self.world, target.name, annotations={self.safe_load: None})
        status = target.pod.get("status", {})
        containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
        if is_ready(target.pod) and self.validators:
            self._move(target, "validation-required")
        elif is_ready(target.pod):
            self._finish(target)
        elif any(not each["ready"] and each["restartCount"] > FAILING_AFTER_RESTARTS for each in containers):
            self._move(target, FAILED)

    def _recover(self, target):
        """Nothing is tried again: a failed node leaves that state only once its driver pod is current and ready."""
        if _current(target) and is_ready(target.pod):
            self._finish(target)

    def _validate(self, target):
        since = f"{self.prefix}-validation-start-time"
        pods = [x for x in operands.pods_on(self.world, target.name) if labels(x).get(operands.ROLE) in self.validators]
        if pods and all(map(is_ready, pods)):
            operands.mark(self.world, target.name, annotations={since: None})
            self._finish(target)
        elif pods and self._expired(target, since, VALIDATION_TIMEOUT):
            self._move(target, FAILED, {since: None})

    def _finish(self, target):
        if self.was_cordoned in annotations(target.node):
            self._move(target, DONE, {self.was_cordoned: None})
        else:
            self._move(target, "uncordon-required")

    def _uncordon(self, target):
        self._move(target, DONE, unschedulable=False)

    def _expired(self, target, key, timeout):
        """Whether a wait, whose start is kept in an annotation, has run out."""
        started = annotations(target.node).get(key, str(int(time.time())))
        operands.mark(self.world, target.name, annotations={key: started})
        operands.look_again(self.world)
        return int(time.time()) > int(started) + timeout


def _cordoned(target):
    return bool(target.node["spec"].get("unschedulable"))


def _current(target):
    template = dig(target.daemonset, "spec.template")
    return bool(template) and annotations(target.pod)[CONFIG] == annotations(template)[CONFIG]
