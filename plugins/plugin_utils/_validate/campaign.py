"""Take one group of nodes through the tests: smoke, within a node, in pairs, then across 2, 4, ... N nodes."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...module_utils._health.findings import DEGRADED, FAILED, UNKNOWN, Finding, finding
from .groups import NodeGroup
from .jobs import Trial
from .pairing import Pair, search
from .results import Bandwidth, is_simulated, parse
from .runner import Outcome

Run = Callable[[str, NodeGroup, Sequence[Trial]], list[Outcome]]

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
            name: {"smoke": None, "busbw": None, "findings": []} for name in group.nodes
        }
        self.result: dict[str, Any] = {
            "name": group.name,
            "nodes": group.nodes,
            "network": group.network,
            "floors": self.floors,
            **{part: [] for part in ("curve", "rounds", "scale", "findings")},
        }

    def carry_out(self) -> None:
        tests = self.options["tests"]
        sound = self.smoke(self.group.nodes)
        if "node" in tests and sound and self.group.kind.devices > 1:
            sound = self.within(sound)
        if "pairs" in tests and len(sound) > 1:
            sound = self.pairs(sound)
        if "scale" in tests and len(sound) > 1:
            self.scale(sound)
        for each in (self.result, *self.nodes.values()):
            each["simulated"] = self.simulated

    def run(self, what: str, test: str, sets: Sequence[Sequence[str]]) -> list[Outcome]:
        outcomes = self.runner(what, self.group, [Trial(test, tuple(nodes)) for nodes in sets])
        self.simulated = self.simulated or any(is_simulated(outcome.output) for outcome in outcomes)
        return outcomes

    def gbs(self, value: float) -> str:
        return f"{value:.1f} GB/s" + (" (simulated)" if self.simulated else "")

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
        return [node for node in nodes if node not in failures]

    def within(self, nodes: list[str]) -> list[str]:
        outcomes = self.run("all-reduce within each node", "collective", [[node] for node in nodes])
        failures, speeds, curves = {}, {}, {}
        for node, outcome in zip(nodes, outcomes, strict=True):
            result = _result(outcome)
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

    def pairs(self, nodes: list[str]) -> list[str]:
        errors: dict[str, str] = {}

        def measure(pairs: list[Pair]) -> list[float | None]:
            speeds: list[float | None] = []
            for pair, outcome in zip(pairs, self.run("all-reduce in pairs", "collective", pairs), strict=True):
                speed = _result(outcome).busbw
                if speed is None:
                    errors.update(dict.fromkeys(pair, outcome.output[-400:]))
                speeds.append(0 if speed is None and outcome.started and not outcome.passed else speed)
            return speeds

        found = search(nodes, measure, 1 - self.keep)
        threshold, best = found.threshold, self.gbs(found.best)
        self.result["rounds"] = [
            [{"nodes": pair, "busbw": speed or None, "slow": (speed or 0) < threshold} for pair, speed in each.items()]
            for each in found.rounds
        ]
        if not found.best:
            self.problem(UNKNOWN, "No pair of nodes completed an all-reduce", next(iter(errors.values()), ""), _IMAGE)
            return []
        for node, trials in found.slow.items():
            shown = [f"{self.gbs(speed) if speed else 'failed'} with {other}" for other, speed in trials.items()]
            evidence = f"{', '.join(shown)}; the best pair has {best}. {errors.get(node, '')}"
            action = "Check the node's NICs, cables and switch ports, and its ACS and GPUDirect."
            self.blame(node, finding("slow-node", DEGRADED, "The node slows every partner", evidence, action))
        for node in found.undecided:
            evidence = errors.get(node, f"Its pairs were slower than {best}, and too few partners were clear.")
            action = "Validate it again, with nodes that are known to be sound, in accel_validate_nodes."
            self.blame(node, finding("slow-node", UNKNOWN, "Pairing could not clear the node", evidence, action))
        self.hold_to_floor("The best pair", found.best)
        good = found.good
        return [node for node in nodes if node in good]

    def scale(self, nodes: list[str]) -> None:
        sizes = [*(2**power for power in range(1, len(nodes).bit_length()) if 2**power < len(nodes)), len(nodes)]
        compare = self.group.network in ("RDMA", "NVLink")
        base = None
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
