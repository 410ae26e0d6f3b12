"""plan.json: how it is sealed, read again, and taken apart into each host's and each cluster's share."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import trimmed
from .._base.intents import digest_of
from .._base.ledger import Ledger
from .._base.nested import plain
from .._base.task import Task
from .._config.policy import PlanVariables
from . import files

# What a kind lists for its hosts. An item that only some of them have names those under `hosts`.
LISTS = ("changes", "variables", "overrides", "notes")


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """The file's content, with an id that is the digest of all the rest."""
    plan = files.stamped("plan", content)
    return {"id": digest_of(plan), **plan}


def is_bound(task: Task) -> bool:
    """Whether this task must keep to a saved plan. The playbook that writes a new one need not."""
    return task.dry_pass != "plan" and task.variable(PlanVariables.plan.name) is not None


class SavedPlan:
    """The plan that accel_plan names. It is read once in a run, so replacing the file meanwhile changes nothing."""

    def __init__(self, task: Task) -> None:
        self._ledger, given = Ledger(), PlanVariables(task.variable).plan
        self._key = digest_of(given)
        overview = self._ledger.once(f"saved plan {self._key}", lambda: self._take_apart(read(given)))
        self.id: str = overview["id"]
        # The Slurm controllers whose files may change.
        self.slurm: list[str] = overview["slurm"]

    def host(self, name: str) -> dict[str, Any] | None:
        return self._ledger.read("saved_plan", f"{self._key} host {name}")

    def cluster(self, name: str) -> dict[str, Any] | None:
        return self._ledger.read("saved_plan", f"{self._key} cluster {name}")

    def _take_apart(self, plan: Mapping[str, Any]) -> dict[str, Any]:
        for kind in plan["kinds"]:
            for name, share in _shares(kind):
                self._ledger.write("saved_plan", f"{self._key} host {name}", share)
        for name, cluster in plan["clusters"].items():
            self._ledger.write("saved_plan", f"{self._key} cluster {name}", cluster)
        return {"id": plan["id"], "slurm": plan["slurm"]}


def read(given: Any) -> dict[str, Any]:
    """A plan from its file or its folder. AWX hands one over as its text, which Ansible may have parsed."""
    if not given:
        raise FleetError("accel_plan is empty. Name a plan.json, or leave the variable out to run with no plan.")
    if isinstance(given, Mapping) or trimmed(given).startswith("{"):
        where, text = "in accel_plan", json.dumps(plain(given)) if isinstance(given, Mapping) else trimmed(given)
        plan = files.parse(text, where, "plan")
    else:
        where = files.user_path(given)
        where = os.path.join(where, "plan.json") if os.path.isdir(where) else where
        if where.endswith(".md"):
            raise FleetError(f"accel_plan is {where}, the page for people. Name the plan.json beside it.")
        plan = files.load(where, "plan")
    if plan.get("id") != digest_of({key: value for key, value in plan.items() if key != "id"}):
        raise FleetError(
            f"The plan {where} has been edited or damaged, since its content does not fit its id. "
            "Use the file as the playbook plan wrote it, or plan again."
        )
    return plan


def _shares(kind: Mapping[str, Any]) -> Iterable[tuple[str, dict[str, Any]]]:
    common = {key: value for key, value in kind.items() if key not in ("hosts", *LISTS)}
    shares = {
        name: {**common, "machine": machine, "changes": [], "variables": []} for name, machine in kind["hosts"].items()
    }
    for key in ("changes", "variables"):
        for item in kind[key]:
            own = {field: value for field, value in item.items() if field != "hosts"}
            for name in item.get("hosts", shares):
                shares[name][key].append(own)
    return shares.items()
