"""Validate one cluster with Jobs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import suggestion
from .._base.ledger import Ledger
from .._base.nested import dig
from .._base.phrases import abridged
from .._base.task import Task
from .._config.health import Reporting
from .._config.policy import Policy
from .._config.settings import Settings
from .._disruption.gate import Gate
from .._kube.client import Cluster
from .._kube.devices import gpu_users
from .._kube.objects import Object
from .._kube.surroundings import Surroundings
from .._saved import files
from .campaign import Campaign
from .groups import NodeGroup, sort_nodes
from .runner import Runner
from .trials import Journal
from .validation import peers_of, summary, with_earlier


def validate_cluster(task: Task, options: Mapping[str, Any], held: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Test the cluster, save the result, and return it with its `lines` and its `path`.

    An acceptance gives `held`: the Nodes that may not be tested together with others, and why. It tests cordoned nodes
    too, and goes on where a killed one stopped.
    """
    options = {**options, "registry": Settings(task.variable).registry or ""}
    cluster, folder = Cluster.named(task), Reporting(task.variable).report_dir
    # Names of hosts outside Kubernetes have been served over SSH.
    wanted = [name for name in options["nodes"] if not Ledger().read("plain_hosts", name)]
    if options["nodes"] and not wanted:
        return {"lines": []}
    nodes = _chosen(cluster, wanted, options["selector"])
    named = bool(wanted or options["selector"] or held is not None)
    groups, skipped = sort_nodes(nodes.values(), set(gpu_users(cluster)), Surroundings.read(cluster), named)
    if task.check_mode:
        return {"lines": [f"would test {group.name}: {abridged(group.nodes, 8, ', ')}" for group in groups]}
    path = files.validation_path(folder, task.host)
    earlier = files.load_if_there(path, "validation") or {"nodes": {}}
    # A folder that can't be written is refused now, and not after an hour of tests.
    files.check_writable(path)
    gate = Gate(cluster, Policy(task.variable), progress=task.progress)
    with gate.borrowing([name for group in groups for name in group.nodes]) as (refused, confirm):
        for group in groups:
            group.nodes = [name for name in group.nodes if name not in refused]
            group.held |= held or {}
            group.earlier = {name: peers_of(earlier, name, nodes[name]["metadata"]["uid"]) for name in group.nodes}
        journal = None if held is None else Journal(folder, owner_of(task.host))
        campaigns = _carry_out(Runner(cluster, options, task.progress, confirm), groups, journal)
    tested = {name: node for each in campaigns for name, node in each.nodes.items()}
    tested |= {name: {"skipped": reason, "findings": []} for name, reason in {**skipped, **refused}.items()}
    result = {
        "groups": [each.result for each in campaigns],
        "nodes": {name: {**node, "uid": nodes[name]["metadata"]["uid"]} for name, node in tested.items()},
    }
    files.save(path, files.stamped("validation", with_earlier(result, earlier)))
    Ledger().write("validated", task.host, result)
    return {**result, "lines": summary(result), "path": path}


def owner_of(cluster: str) -> str:
    """The name under which that cluster's progress is kept."""
    return f"cluster-{cluster}"


def _chosen(cluster: Cluster, names: list[str], selector: str | None) -> dict[str, Object]:
    nodes = {dig(node, "metadata", "name"): node for node in cluster.each("v1", "Node", labels=selector)}
    if selector and not nodes:
        raise FleetError(f"accel_validate_selector '{selector}' matches no Node. Check the labels.")
    for name in names:
        if name not in nodes:
            raise FleetError(f"accel_validate_nodes names {name}, which is not a Node here.{suggestion(name, nodes)}")
    return {name: nodes[name] for name in names or nodes}


def _carry_out(runner: Runner, groups: list[NodeGroup], journal: Journal | None) -> list[Campaign]:
    run = journal.around(runner, runner.options) if journal else runner
    campaigns = [Campaign(group, run, runner.options) for group in groups if group.nodes]
    if campaigns:
        with runner:
            for campaign in campaigns:
                campaign.carry_out()
    return campaigns
