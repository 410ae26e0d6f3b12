"""A campaign's tests across nodes, which tell a slow node from a slow leaf and from slow uplinks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...module_utils._health.findings import DEGRADED, UNKNOWN, finding
from .._base.phrases import abridged
from .pairing import Pair, Search, search
from .scores import Scores
from .trials import CHECK_IMAGE, bandwidth_of

_NETWORK = "Check the switches, ACS, GPUDirect, and that NCCL uses every NIC (accel_validate_env)."
_NODE = "Check the node's NICs, cables and switch ports, and its ACS and GPUDirect."
# RDMA that gains less than this over TCP is probably TCP itself.
_LEAST_GAIN = 1.5


class Across:
    """Runs a campaign's tests across nodes, and writes into its scores."""

    def __init__(self, scores: Scores) -> None:
        self.scores, self.group, self.keep = scores, scores.group, scores.keep
        self.nodes, self.result = scores.nodes, scores.result
        self.run, self.blame, self.gbs = scores.run, scores.blame, scores.gbs
        # The best pair's bandwidth, once pairs have run.
        self.best = 0.0

    def search(self, what: str, nodes: list[str], errors: dict[str, str]) -> Search:
        """Test pairs until the slow nodes are known. `errors` gets the output of each node's last failed pair."""

        def measure(pairs: list[Pair]) -> list[float | None]:
            speeds: list[float | None] = []
            for pair, outcome in zip(pairs, self.run(what, "collective", pairs), strict=True):
                speed = bandwidth_of(outcome).busbw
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
            self.problem(
                UNKNOWN, "No pair of nodes completed an all-reduce", next(iter(errors.values()), ""), CHECK_IMAGE
            )
            for node in nodes:
                self.nodes[node]["untested"]["pairs"] = "no pair completed an all-reduce"
            return []
        fastest: dict[str, float] = {}
        for pair, speed in found.measured.items():
            fastest |= {node: max(speed, fastest.get(node, 0)) for node in pair}
        good, on_slow_leaves = found.good, set()
        for name, members in self.by_leaves(nodes).items():
            if len(members) > 1 and good.isdisjoint(members) and fastest.keys() >= set(members):
                on_slow_leaves.update(members)
                most = self.gbs(max(fastest[node] for node in members))
                evidence = (
                    f"None of {abridged(members, 5, ', ')} gets over {most}, "
                    f"with each other or with the rest. The best pair has {best}"
                )
                summary, action = f"All nodes on the leaves {name} are slow", "Check those switches before any node."
                self.result["findings"].append(finding("leaf", DEGRADED, summary, evidence, action, name))
        for node in nodes:
            if node in on_slow_leaves:
                self.nodes[node]["untested"]["pairs"] = "all nodes on its leaves are slow"
            else:
                self.nodes[node]["ran"]["pairs"] = f"{self.gbs(fastest.get(node, 0))} with its best partner"
        for node, trials in ((node, trials) for node, trials in found.slow.items() if node not in on_slow_leaves):
            shown = [f"{self.gbs(speed) if speed else 'failed'} with {other}" for other, speed in trials.items()]
            evidence = f"{', '.join(shown)}; the best pair has {best}. {errors.get(node, '')}"
            self.blame(node, finding("slow-node", DEGRADED, "The node slows every partner", evidence, _NODE))
            self.nodes[node]["peers"]["pairs"] = found.best
        for node in (each for each in found.undecided if each not in on_slow_leaves):
            evidence = errors.get(node, f"Its pairs were slower than {best}, and too few partners were clear.")
            action = "Validate it again, with nodes that are known to be sound, in accel_validate_nodes."
            self.blame(node, finding("slow-node", UNKNOWN, "Pairing could not clear the node", evidence, action))
        if len(nodes) == 2:
            self.hold_to_earlier_peers(nodes, found.best)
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
            speed, tcp = bandwidth_of(outcome).busbw, None
            if speed is None:
                broke = outcome.started and not outcome.passed
                severity, action = (DEGRADED, _NETWORK) if broke else (UNKNOWN, "Mend what the evidence names.")
                self.problem(severity, f"All-reduce across {size} nodes gave no result", outcome.output[-500:], action)
                return
            if compare:
                (outcome,) = self.run(f"all-reduce across {size} nodes over TCP", "tcp", [nodes[:size]])
                tcp = bandwidth_of(outcome).busbw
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

    def hold_to_earlier_peers(self, pair: list[str], speed: float) -> None:
        """One pair has nothing to be compared with, which must not clear a node that was slow."""
        for node in pair:
            if speed < (peers := self.scores.earlier_peers(node, "pairs")) * self.keep:
                evidence = f"{self.gbs(speed)}; the best pair had {self.gbs(peers)} when it was found slow"
                self.blame(node, finding("slow-node", DEGRADED, "The node is still slow", evidence, _NODE))
                self.nodes[node]["peers"]["pairs"] = peers

    def hold_to_floor(self, what: str, speed: float) -> None:
        floor = self.scores.floors["across"]
        if floor and speed < floor * self.keep:
            self.problem(
                DEGRADED, f"{what} is under the floor", f"{self.gbs(speed)}; the floor is {floor:g} GB/s", _NETWORK
            )

    def problem(self, severity: str, summary: str, evidence: str, action: str) -> None:
        """A finding on the group, which no one node explains."""
        self.result["findings"].append(finding("fabric-bandwidth", severity, summary, evidence, action))
