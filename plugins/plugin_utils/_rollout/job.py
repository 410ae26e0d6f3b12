"""One host's part in a rollout: its variables, its machine and its cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from .._base.task import Task
from .._config.policy import Policy
from .._config.settings import Settings
from .._disruption.cordon import Cordon
from .._disruption.errors import check_alive
from .._disruption.gate import Gate
from .._disruption.work import selector_for
from .._kube.client import Cluster
from .._kube.record import read_owners, record_patch
from .entries import Entry, RolloutLedger
from .machine import Machine
from .status import node_record


class Job:
    """Everything that one step needs to work on one host.

    Variables are read on first use, so that a bad one fails the host like any other cause.
    """

    def __init__(self, task: Task, ledger: RolloutLedger, entry: Entry, operation: str) -> None:
        self.task = task
        self.ledger = ledger
        self.entry = entry
        self.operation = operation
        self.machine = Machine(task, entry.python)
        self.recorded = False

    @cached_property
    def variables(self) -> dict[str, Any]:
        return self.task.variables("accel_")

    @cached_property
    def policy(self) -> Policy:
        return Policy.parse(self.variables)

    @cached_property
    def settings(self) -> Settings:
        return Settings.parse(self.variables)

    @cached_property
    def options(self) -> dict[str, Any]:
        """The options that accel_apply gets at every step of this operation."""
        by_operation: dict[str, dict[str, Any]] = {
            "kernel": {"kernel": self.settings.kernel or "latest"},
            "rollback": {"rollback": True},
            "uninstall": {"state": "absent"},
            "slurm": {"slurm_only": True},
        }
        return by_operation.get(self.operation, {})

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.named(self.task)

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.cluster, self.policy, self.settings.reboot == "auto", self.task.progress)

    @property
    def node_name(self) -> str:
        return str(self.entry.node["metadata"]["name"]) if self.entry.node else ""

    @contextmanager
    def exclusively(self) -> Iterator[Callable[[], None]]:
        """Hold the node's Lease to keep other runs off it, without counting against the disruption budget."""
        if not self.node_name:
            yield check_alive
            return
        with self.gate.exclusively(self.node_name) as confirm:
            yield confirm

    @property
    def record_is_stale(self) -> bool:
        """Whether the record on the Node needs an update.

        It is judged from the survey, so that a correct record costs no request.
        """
        return self.entry.node is not None and self._record_patch(self.entry.node) is not None

    def write_record(self) -> None:
        if self.entry.node is None:
            return
        if patch := self._record_patch(Cordon(self.cluster, self.node_name).node()):
            self.cluster.patch("v1", "Node", self.node_name, patch)
            self.recorded = True

    def _record_patch(self, node: dict[str, Any]) -> dict[str, Any] | None:
        if self.operation == "slurm":
            return None  # Nothing that the record tells of was looked at.
        if self.operation == "uninstall":
            if self.entry.state == "verified":
                return record_patch(node, None)
            if not read_owners(node):
                return None
        record = node_record(self.entry, node)
        if record and (selector := selector_for(node, self.policy)):
            record["protected_selector"] = selector
        return record_patch(node, record)
