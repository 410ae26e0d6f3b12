"""Test one node that its caller has out of service, from the first test to the last within one task."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...module_utils._errors import FleetError
from .._base.ledger import Ledger
from .._base.task import Task, TaskError
from .._config.policy import Policy
from .._config.roles.validate import ValidateVariables
from .._config.settings import Settings
from .._kube.client import Cluster
from .._kube.objects import Object
from .._kube.surroundings import Surroundings
from .._saved import files
from . import options as validation_options
from .campaign import TEST_OF, Campaign
from .groups import ACROSS, NodeGroup, sort_nodes
from .hosts import host_of, order, sort_hosts
from .keys import key_files
from .runner import Runner
from .trials import Outcome, Run, Trial

# A node's part of a validation's result. It has only `skipped` where no test can run on such a node.
Result = dict[str, Any]
_TESTS = ("smoke", "diag", "nic", "node")


def options_of(lookup: Callable[[str], Any], failed: Sequence[str] = ()) -> dict[str, Any]:
    """The tests that need no second node, and those that have made the `failed` checks."""
    options = validation_options.of_variables(lookup, accepting=False)
    tests = options["tests"] if ValidateVariables(lookup).is_given("tests") else _TESTS
    tests = [*tests, *(TEST_OF[check] for check in failed if check in TEST_OF)]
    own = {"registry": Settings(lookup).registry or "", "ignore": list(Policy(lookup).drain_ignore)}
    return {**options, **own, "tests": [test for test in tests if test not in ACROSS]}


def with_jobs(
    cluster: Cluster,
    node: Object,
    options: Mapping[str, Any],
    progress: Callable[[str], None],
    confirm: Callable[[], None],
) -> Result:
    groups, skipped = sort_nodes([node], set(), Surroundings.read(cluster), named=True)
    if not groups:
        reason = next(iter(skipped.values()), "no accelerator is allocatable")
        if not reason.startswith("divided"):
            raise FleetError(f"It can't be tested: {reason}.")
        return {"skipped": reason}
    with Runner(cluster, options, progress, confirm) as runner:
        runner.while_waiting = confirm
        return _carry_out(groups[0], runner, runner.options)


def over_ssh(task: Task, options: dict[str, Any], confirm: Callable[[], None]) -> Result:
    lease = Policy(task.variable).lease_seconds

    def call(step: str, **arguments: Any) -> dict[str, Any]:
        return task.call_module("accel.fleet.accel_trial", {"step": step, "run": Ledger().run, **arguments})

    def run(what: str, group: NodeGroup, trials: Sequence[Trial]) -> list[Outcome]:
        task.progress(f"{group.name}: {what}")
        asked = json.dumps({**order(trials[0], 0, group, hosts, 0), "id": uuid.uuid4().hex})
        while True:
            confirm()
            if ended := call("exchange", order=asked, seconds=max(1, lease // 4))["outcome"]:
                return [Outcome(ended["started"], ended["passed"], ended["output"], ended.get("diagnosis"))]

    seen = call("look", path=options["path"])
    if seen["outfit"]["mig"]:
        return {"skipped": "divided by MIG"}
    hosts = {task.host: host_of(seen["facts"], seen["outfit"], options)}
    if not call("start", keys=key_files(), seconds=lease)["claimed"]:
        raise FleetError("Another run is testing it.")
    try:
        return _carry_out(sort_hosts(hosts)[0][0], run, options)
    finally:
        with suppress(FleetError, TaskError):
            call("end")


def keep(path: str, name: str, result: Result) -> None:
    """Drop from a saved validation those of the node's findings whose tests it has now passed."""
    with Ledger().lock(path):
        saved = files.load_if_there(path, "validation") or {"nodes": {}}
        if found := saved["nodes"].get(name, {}).get("findings"):
            saved["nodes"][name]["findings"] = [
                each for each in found if TEST_OF.get(each["check"]) not in result.get("ran", ())
            ]
            files.save(path, saved)


def _carry_out(group: NodeGroup, run: Run, options: Mapping[str, Any]) -> Result:
    campaign = Campaign(group, run, options)
    campaign.carry_out()
    result = campaign.nodes[group.nodes[0]]
    return result if result["ran"] or result["findings"] else {"skipped": next(iter(result["untested"].values()))}
