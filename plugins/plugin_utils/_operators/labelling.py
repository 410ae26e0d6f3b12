"""Decide which of an operator's Node labels may be written now, and write them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base.phrases import abridged
from .._disruption.gate import Disruption
from .._kube.nodes import Node
from .._kube.objects import text_diff
from .base import Operator
from .site import Site

Labels = Mapping[str, str | None]


@dataclass
class LabelPlan:
    """The labels that differ, by node. None removes one."""

    # To write before the installation, with what that disturbs.
    now: dict[str, Labels] = field(default_factory=dict)
    disruptions: list[Disruption] = field(default_factory=list)
    # To write after it, in waves: the operator would act on them on all nodes at once.
    paced: dict[str, Labels] = field(default_factory=dict)
    paced_disruptions: list[Disruption] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, operator: Operator, wanted: Mapping[str, Labels], holding_back: bool = False) -> LabelPlan:
        """Sort the wanted labels by whether they may be written now.

        `holding_back` says that a change of the operator is withheld, and so must be the labels that go with it.
        """
        plan, gate = cls(), operator.site.gate
        for node in operator.site.survey.nodes:
            labels = _differing(node, wanted)
            if labels and holding_back and gate.has_something_to_lose(node):
                # Closing a gate that no operand has come through yet only protects the node.
                labels = {key: value for key, value in labels.items() if value == "false"}
                labels = {} if operator.label_disruption(node, labels) else labels
            paced = operator.paced_disruption(node, labels) if labels else None
            if paced:
                plan.paced[node.name] = {key: labels.pop(key) for key in operator.paced_labels if key in labels}
                plan.paced_disruptions.append(paced)
            disruption = operator.label_disruption(node, labels) if labels else None
            if disruption and (sentence := gate.withholds([disruption])):
                plan.withheld.append(sentence)
            elif labels:
                plan.now[node.name] = labels
                plan.disruptions += [disruption] if disruption else []
        return plan


def write_labels(site: Site, wanted: Mapping[str, Labels]) -> tuple[str, dict[str, str], dict[str, Labels]] | None:
    """Write the labels that differ. Returns the step, its diff and the labels by Node, or None if there were none."""
    before, after = {}, {}
    written: dict[str, Labels] = {}
    for node in site.survey.nodes:
        if labels := _differing(node, wanted):
            site.cluster.patch("v1", "Node", node.name, {"metadata": {"labels": labels}})
            written[node.name] = labels
            before[node.name] = {key: node.labels[key] for key in labels if key in node.labels}
            after[node.name] = {key: value for key, value in labels.items() if value is not None}
    if not after:
        return None
    diff = text_diff("node labels", {name: was for name, was in before.items() if was}, after)
    return f"label {abridged(list(after), 5, ', ')}", diff, written


def _differing(node: Node, wanted: Mapping[str, Labels]) -> dict[str, str | None]:
    return {key: value for key, value in wanted.get(node.name, {}).items() if node.labels.get(key) != value}
