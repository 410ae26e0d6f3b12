"""What a campaign has found so far, of each node and of the group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._health.findings import FAILED, UNKNOWN, Finding, finding
from .groups import ACROSS, NodeGroup
from .results import is_simulated
from .trials import CHECK_IMAGE, Outcome, Run, Trial


class Scores:
    """The results of one group of nodes, and the means to run trials and to enter what they show."""

    def __init__(self, group: NodeGroup, run: Run, options: Mapping[str, Any]) -> None:
        self.group, self.runner, self.options = group, run, options
        self.keep = 1 - options["tolerance"] / 100
        self.floors = group.floors(options["floors"])
        self.simulated = False
        self.nodes: dict[str, dict[str, Any]] = {
            name: {"smoke": None, "busbw": None, "findings": [], "ran": {}, "untested": {}, "peers": {}}
            for name in group.nodes
        }
        self.result: dict[str, Any] = {
            "name": group.name,
            "nodes": group.nodes,
            "network": group.network,
            "floors": self.floors,
            **{part: [] for part in ("curve", "rounds", "scale", "findings")},
        }

    def admit(self, test: str, sound: list[str]) -> list[str]:
        """Those of the `sound` nodes that take this test. For each other node of the group it notes why not."""
        if test != "smoke" and test not in self.options["tests"]:
            return []
        cannot = self.group.why_not(test, self.options["images"])
        held = self.group.held if test in ACROSS else {}
        taking = [] if cannot else [node for node in sound if node not in held]
        if test in ACROSS and len(taking) == 1:
            held, taking = {**held, taking[0]: "no sound node like it is there to test it with"}, []
        for node in self.nodes.keys() - taking:
            self.nodes[node]["untested"][test] = cannot or held.get(node, "an earlier test did not pass")
        return taking

    def run(self, what: str, test: str, sets: Sequence[Sequence[str]]) -> list[Outcome]:
        outcomes = self.runner(what, self.group, [Trial(test, tuple(nodes)) for nodes in sets])
        self.simulated = self.simulated or any(is_simulated(outcome.output) for outcome in outcomes)
        return outcomes

    def gbs(self, value: float) -> str:
        return f"{value:.1f} GB/s{self.mark}"

    @property
    def mark(self) -> str:
        return " (simulated)" if self.simulated else ""

    def blame(self, node: str, item: Finding) -> None:
        self.nodes[node]["findings"].append(item)

    def earlier_peers(self, node: str, test: str) -> float:
        """The bandwidth that it fell short of last time, for a retest that has no peers of its own."""
        return self.group.earlier.get(node, {}).get(test, 0)

    def blame_failures(self, check: str, test: str, failures: Mapping[str, Outcome], tried: int) -> None:
        """Put failed tests down to their nodes, or to the group.

        A test that fails on every node of several is more likely a wrong image than a broken fleet.
        """
        everywhere = len(failures) == tried > 1
        for node, outcome in failures.items():
            evidence = outcome.output[-500:]
            if outcome.started and not outcome.passed and not everywhere:
                action = "Read the node's kernel log, then drain and reboot it and validate again."
                self.blame(node, finding(check, FAILED, f"The {test} failed", evidence, action))
            else:
                self.blame(node, finding(check, UNKNOWN, f"The {test} gave no result", evidence, CHECK_IMAGE))
