"""Take one group of nodes through the tests: each part, each node, pairs, 2, 4, ... N nodes, and a soak.

It is the same in a cluster and over SSH. It decides by the outcomes alone, so it can be played again from them.
"""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._diag.verdict import UNTESTED
from ...module_utils._health.findings import DEGRADED, FAILED, NOTE, UNKNOWN, Finding, finding
from .._base.waiting import abridged
from .groups import ACROSS, NodeGroup
from .pairing import Pair, Search, search
from .parts import diagnosis_of, nic_results
from .results import Bandwidth, is_simulated, parse
from .trials import Outcome, Run, Trial

# The test that makes each check's findings.
TEST_OF = {
    **{test: test for test in ("smoke", "diag", "nic", "soak")},
    "diag-setting": "diag",
    "collective": "node",
    "bandwidth": "node",
    "slow-node": "pairs",
    "leaf": "pairs",
}
_IMAGE = "Check the image, that it suits the driver, and accel_validate_timeout. accel_validate_images names another."
_NETWORK = "Check the switches, ACS, GPUDirect, and that NCCL uses every NIC (accel_validate_env)."
# RDMA that gains less than this over TCP is probably TCP itself.
_LEAST_GAIN = 1.5


class Campaign:
    """The tests of one group of nodes, step by step. Only the nodes that pass a step go on to the next."""

    def __init__(self, group: NodeGroup, run: Run, options: Mapping[str, Any]) -> None:
        self.group, self.runner, self.options = group, run, options
        self.keep = 1 - options["tolerance"] / 100
        self.floors = group.floors(options["floors"])
        self.simulated = False
        self.nodes: dict[str, dict[str, Any]] = {
            name: {"smoke": None, "busbw": None, "findings": [], "ran": {}, "untested": {}} for name in group.nodes
        }
        # The best pair's bandwidth, once pairs have run.
        self.best = 0.0
        self.result: dict[str, Any] = {
            "name": group.name,
            "nodes": group.nodes,
            "network": group.network,
            "floors": self.floors,
            **{part: [] for part in ("curve", "rounds", "scale", "findings")},
        }

    def carry_out(self) -> None:
        started = self.smoke(self.group.nodes) if self.admit("smoke", self.group.nodes) else self.group.nodes
        sound = self.diagnose("diag", started) if self.admit("diag", started) else started
        slow = self.nics(started) if self.group.kind.rdma and self.admit("nic", started) else set()
        if self.group.kind.devices > 1 and self.admit("node", sound):
            sound = self.within(sound)
        # A group of leaves is filled before the next is begun.
        linked = sorted((node for node in sound if node not in slow), key=lambda node: self.group.leaves.get(node, ""))
        if some := self.admit("pairs", linked):
            linked = self.pairs(some)
        if some := self.admit("scale", linked):
            self.scale(some)
        if self.admit("soak", sound):
            self.diagnose("soak", sound)
        for each in (self.result, *self.nodes.values()):
            each["simulated"] = self.simulated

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
                self.blame(node, finding(check, UNKNOWN, f"The {test} gave no result", evidence, _IMAGE))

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
            said = diagnosis_of(outcome, active=test == "soak" or level > 1)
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
            result = _result(outcome)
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
        sound = []
        for node, speed in speeds.items():
            # A node as slow as its peers is reported and still goes on, since it holds none of them back.
            if speed >= usual * self.keep:
                sound.append(node)
            if speed < max(usual, floor) * self.keep:
                evidence = f"{self.gbs(speed)}; the median node has {self.gbs(usual)}"
                evidence += f"; the floor is {floor:g} GB/s" if floor else ""
                action = "Check the node's links between accelerators, its clocks and its cooling."
                self.blame(node, finding("bandwidth", DEGRADED, "All-reduce within the node is slow", evidence, action))
        return sound

    def search(self, what: str, nodes: list[str], errors: dict[str, str]) -> Search:
        """Test pairs until the slow nodes are known. `errors` gets the output of each node's last failed pair."""

        def measure(pairs: list[Pair]) -> list[float | None]:
            speeds: list[float | None] = []
            for pair, outcome in zip(pairs, self.run(what, "collective", pairs), strict=True):
                speed = _result(outcome).busbw
                if speed is None:
                    errors.update(dict.fromkeys(pair, outcome.output[-400:]))
                speeds.append(0 if speed is None and outcome.started and not outcome.passed else speed)
            return speeds

        return search(nodes, measure, 1 - self.keep, self.group.leaves)

    def by_leaves(self, nodes: Sequence[str]) -> dict[str, list[str]]:
        members = defaultdict(list)
        for node in (each for each in nodes if each in self.group.leaves):
            members[self.group.leaves[node]].append(node)
        return members

    def pairs(self, nodes: list[str]) -> list[str]:
        errors: dict[str, str] = {}
        found = self.search("all-reduce in pairs", nodes, errors)
        self.best = found.best
        threshold, best = found.threshold, self.gbs(found.best)
        self.result["rounds"] = [
            [{"nodes": pair, "busbw": speed or None, "slow": (speed or 0) < threshold} for pair, speed in each.items()]
            for each in found.rounds
        ]
        if not found.best:
            self.problem(UNKNOWN, "No pair of nodes completed an all-reduce", next(iter(errors.values()), ""), _IMAGE)
            for node in nodes:
                self.nodes[node]["untested"]["pairs"] = "no pair completed an all-reduce"
            return []
        fastest: dict[str, float] = {}
        for pair, speed in found.measured.items():
            fastest |= {node: max(speed, fastest.get(node, 0)) for node in pair}
        good, excused = found.good, set()
        for name, members in self.by_leaves(nodes).items():
            if len(members) > 1 and good.isdisjoint(members) and fastest.keys() >= set(members):
                excused.update(members)
                most = self.gbs(max(fastest[node] for node in members))
                evidence = (
                    f"None of {abridged(members, 5, ', ')} gets over {most}, "
                    f"with each other or with the rest. The best pair has {best}"
                )
                summary, action = f"All nodes on the leaves {name} are slow", "Check those switches before any node."
                self.result["findings"].append(finding("leaf", DEGRADED, summary, evidence, action, name))
        for node in nodes:
            if node in excused:
                self.nodes[node]["untested"]["pairs"] = "all nodes on its leaves are slow"
            else:
                self.nodes[node]["ran"]["pairs"] = f"{self.gbs(fastest.get(node, 0))} with its best partner"
        for node, trials in ((node, trials) for node, trials in found.slow.items() if node not in excused):
            shown = [f"{self.gbs(speed) if speed else 'failed'} with {other}" for other, speed in trials.items()]
            evidence = f"{', '.join(shown)}; the best pair has {best}. {errors.get(node, '')}"
            action = "Check the node's NICs, cables and switch ports, and its ACS and GPUDirect."
            self.blame(node, finding("slow-node", DEGRADED, "The node slows every partner", evidence, action))
        for node in (each for each in found.undecided if each not in excused):
            evidence = errors.get(node, f"Its pairs were slower than {best}, and too few partners were clear.")
            action = "Validate it again, with nodes that are known to be sound, in accel_validate_nodes."
            self.blame(node, finding("slow-node", UNKNOWN, "Pairing could not clear the node", evidence, action))
        self.hold_to_floor("The best pair", found.best)
        return [node for node in nodes if node in good]

    def uplinks(self, nodes: list[str]) -> list[str]:
        """Pair one node of each group of leaves with those of others. Returns the nodes of the groups that keep up."""
        envoys = {members[0]: name for name, members in self.by_leaves(nodes).items()}
        if len(envoys) < 2:
            return nodes
        found = self.search("all-reduce between groups of leaves", list(envoys), {})
        action = "Check the links from those leaves to the spines, and the spines."
        for node, trials in found.slow.items():
            evidence = (
                f"{self.gbs(max(trials.values()))} to other leaves, which have {self.gbs(found.best)} between them"
            )
            summary = f"The uplinks of the leaves {envoys[node]} are slow"
            self.result["findings"].append(finding("uplinks", DEGRADED, summary, evidence, action, envoys[node]))
        if found.measured and found.best < self.best * self.keep:
            evidence = f"{self.gbs(found.best)} at best between {abridged(list(envoys.values()), 5, ', ')}"
            evidence += f", and {self.gbs(self.best)} within one"
            self.result["findings"].append(
                finding("uplinks", DEGRADED, "Traffic between leaves is slow", evidence, action)
            )
        cut_off = {envoys[node] for node in found.slow}
        return [node for node in nodes if self.group.leaves.get(node) not in cut_off]

    def scale(self, every: list[str]) -> None:
        for node in every:
            self.nodes[node]["untested"]["scale"] = "the all-reduce did not get as far as this node"
        nodes = self.uplinks(every)
        sizes = [*(2**power for power in range(1, len(nodes).bit_length()) if 2**power < len(nodes)), len(nodes)]
        compare = self.group.network in ("RDMA", "NVLink")
        base = speed = None
        for size in sizes:
            (outcome,) = self.run(f"all-reduce across {size} nodes", "collective", [nodes[:size]])
            speed, tcp = _result(outcome).busbw, None
            if speed is None:
                severity = DEGRADED if outcome.started and not outcome.passed else UNKNOWN
                self.problem(
                    severity, f"All-reduce across {size} nodes gave no result", outcome.output[-500:], _NETWORK
                )
                return
            if compare:
                (outcome,) = self.run(f"all-reduce across {size} nodes over TCP", "tcp", [nodes[:size]])
                tcp = _result(outcome).busbw
            base = base or speed
            efficiency = round(speed / base, 3) if base else None
            self.result["scale"].append({"nodes": size, "busbw": speed, "efficiency": efficiency, "tcp": tcp})
        for node in nodes:
            del self.nodes[node]["untested"]["scale"]
            self.nodes[node]["ran"]["scale"] = f"{self.gbs(speed or 0)} across {len(nodes)} nodes"
        first, last = self.result["scale"][0], self.result["scale"][-1]
        if first["tcp"] and first["busbw"] < first["tcp"] * _LEAST_GAIN:
            evidence = f"{self.gbs(first['busbw'])} against {self.gbs(first['tcp'])} on 2 nodes"
            self.problem(DEGRADED, f"{self.group.network} is hardly faster than TCP", evidence, _NETWORK)
        if not self.result["findings"]:
            self.hold_to_floor(f"All-reduce across {last['nodes']} nodes", last["busbw"])

    def hold_to_floor(self, what: str, speed: float) -> None:
        floor = self.floors["across"]
        if floor and speed < floor * self.keep:
            self.problem(
                DEGRADED, f"{what} is under the floor", f"{self.gbs(speed)}; the floor is {floor:g} GB/s", _NETWORK
            )

    def problem(self, severity: str, summary: str, evidence: str, action: str) -> None:
        """A finding on the group, which no one node explains."""
        self.result["findings"].append(finding("fabric-bandwidth", severity, summary, evidence, action))


def _result(outcome: Outcome) -> Bandwidth:
    """What a trial measured. The bandwidth of a run that failed or computed wrong values counts for nothing."""
    result = parse(outcome.output)
    return result if outcome.passed and not result.wrong else Bandwidth(wrong=result.wrong)
