"""Take one group of nodes through the tests: each part, each node, pairs, 2, 4, ... N nodes, and a soak.

It is the same in a cluster and over SSH. It decides by the outcomes alone, so it can be played again from them.
"""

from __future__ import annotations

import statistics

from ...module_utils._diag.verdict import UNTESTED
from ...module_utils._health.findings import DEGRADED, NOTE, finding
from .across import Across
from .parts import diagnosis_of, nic_results
from .scores import Scores
from .trials import Outcome, bandwidth_of

# The test that makes each check's findings.
TEST_OF = {
    **{test: test for test in ("smoke", "diag", "nic", "soak")},
    "diag-setting": "diag",
    "collective": "node",
    "bandwidth": "node",
    "slow-node": "pairs",
    "leaf": "pairs",
}


class Campaign(Scores):
    """The tests of one group of nodes, step by step. Only the nodes that pass a step go on to the next."""

    def carry_out(self) -> None:
        started = self.smoke(self.group.nodes) if self.admit("smoke", self.group.nodes) else self.group.nodes
        sound = self.diagnose("diag", started) if self.admit("diag", started) else started
        slow = self.nics(started) if self.group.kind.rdma and self.admit("nic", started) else set()
        if self.group.kind.devices > 1 and self.admit("node", sound):
            sound = self.within(sound)
        # A group of leaves is filled before the next is begun.
        linked = sorted((node for node in sound if node not in slow), key=lambda node: self.group.leaves.get(node, ""))
        across = Across(self)
        if some := self.admit("pairs", linked):
            linked = across.pairs(some)
        if some := self.admit("scale", linked):
            across.scale(some)
        if self.admit("soak", sound):
            self.diagnose("soak", sound)
        for each in (self.result, *self.nodes.values()):
            each["simulated"] = self.simulated

    def smoke(self, nodes: list[str]) -> list[str]:
        sign = self.group.suite(self.options["images"])["passed"]
        outcomes = dict(zip(nodes, self.run("smoke test", "smoke", [[node] for node in nodes]), strict=True))
        failures = {node: each for node, each in outcomes.items() if not (each.passed and sign in each.output)}
        self.blame_failures("smoke", "smoke test", failures, len(nodes))
        for node in nodes:
            self.nodes[node]["smoke"] = "not passed" if node in failures else "passed"
            self.nodes[node]["ran"]["smoke"] = ""
        return [node for node in nodes if node not in failures]

    def diagnose(self, test: str, nodes: list[str]) -> list[str]:
        """Run the vendor's diagnostic, or its soak. A node with only a wrong setting goes on."""
        level, seconds = self.options["level"], self.options["soak"]
        what = f"diagnostic of level {level}" if test == "diag" else f"soak of {seconds} s"
        sound = []
        for node, outcome in zip(nodes, self.run(what, test, [[node] for node in nodes]), strict=True):
            said = diagnosis_of(outcome, test == "soak" or level > 1, self.group.kind.devices)
            faults = [item for item in said["findings"] if item["severity"] != NOTE]
            loaded = [each for each in said["tests"] if each["status"] != UNTESTED and each["name"] == "diagnostic"]
            if said["status"] == UNTESTED and (not said["tests"] or (test == "soak" and not loaded)):
                self.nodes[node]["untested"][test] = said["findings"][0]["evidence"]
            else:
                self.nodes[node]["ran"][test] = what
            if test == "diag":
                self.nodes[node]["diag"] = [{**each, "info": ""} for each in said["tests"]]
            known = {item["evidence"] for item in self.nodes[node]["findings"]}
            for item in (each for each in faults if each["evidence"] not in known):
                self.blame(node, {**item, "check": "soak"} if test == "soak" else item)
            if all(item["check"] == "diag-setting" for item in faults):
                sound.append(node)
        return sound

    def nics(self, nodes: list[str]) -> set[str]:
        """Test each NIC against itself, and return the nodes that have a slow one."""
        slow: set[str] = set()
        for node, outcome in zip(nodes, self.run("each NIC", "nic", [[node] for node in nodes]), strict=True):
            nics, found = nic_results(outcome, self.keep, self.mark)
            if not nics and (outcome.passed or "ib_write_bw is not" in outcome.output):
                self.nodes[node]["untested"]["nic"] = outcome.output.strip()[-200:] or "it has no active port"
                continue
            self.nodes[node]["nics"] = nics
            self.nodes[node]["ran"]["nic"] = f"{len(nics)} ports"
            self.nodes[node]["findings"] += found
            slow.update(node for item in found if item["severity"] == DEGRADED)
        return slow

    def within(self, nodes: list[str]) -> list[str]:
        outcomes = self.run("all-reduce within each node", "collective", [[node] for node in nodes])
        failures, speeds, curves = {}, {}, {}
        for node, outcome in zip(nodes, outcomes, strict=True):
            result = bandwidth_of(outcome)
            self.nodes[node]["ran"]["node"] = "" if result.busbw is None else self.gbs(result.busbw)
            if result.busbw is None:
                failures[node] = Outcome(outcome.started, outcome.passed and not result.wrong, outcome.output)
            else:
                speeds[node] = self.nodes[node]["busbw"] = result.busbw
                curves[node] = result.curve
        self.blame_failures("collective", "all-reduce within the node", failures, len(nodes))
        if not speeds:
            return []
        usual = statistics.median_high(speeds.values())
        self.result["curve"] = next(curves[node] for node in speeds if speeds[node] == usual)
        floor = self.floors["node"] or 0
        if len(speeds) == 1:
            usual = max(usual, self.earlier_peers(next(iter(speeds)), "node"))
        sound = []
        for node, speed in speeds.items():
            # A node as slow as its peers is reported and still goes on, since it holds none of them back.
            if speed >= usual * self.keep:
                sound.append(node)
            else:
                self.nodes[node]["peers"]["node"] = usual
            if speed < max(usual, floor) * self.keep:
                evidence = f"{self.gbs(speed)}; the median node has {self.gbs(usual)}"
                evidence += f"; the floor is {floor:g} GB/s" if floor else ""
                action = "Check the node's links between accelerators, its clocks and its cooling."
                self.blame(node, finding("bandwidth", DEGRADED, "All-reduce within the node is slow", evidence, action))
        return sound
