"""Decide what Slurm's files should hold, from what the controller and the nodes have told."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ....module_utils._program import CHECK
from ....module_utils._slurm.devices import same_devices
from ....module_utils._slurm.files import Ours, as_block, by_node, gres_of
from . import topology

# The result of a node's survey, with what the rollout knows of the host: `held`, `fault`, `leaves` and `interval`.
Survey = Mapping[str, Any]
# The first with gres.conf's MultipleFiles, and its flags for each vendor.
_OLDEST = [21, 8]


class Decision:
    """What one Slurm cluster's files should hold.

    `overview` is the controller's, and `surveys` are by host. A node that has none keeps what it has.
    """

    def __init__(self, overview: Mapping[str, Any], surveys: Mapping[str, Survey], uninstalls: bool) -> None:
        self.overview, self.surveys, self.uninstalls = overview, surveys, uninstalls
        self.nodes: list[str] = overview["nodes"]
        self.notes: dict[str, list[str]] = defaultdict(list)
        # Why a host's GPUs are not yet in Slurm.
        self.pending: dict[str, str] = {}
        self.known = set(self.nodes)
        self.gres = {node: lines for node, lines in by_node(overview["ours"]["gres"]).items() if node in self.known}
        for host, survey in surveys.items():
            self._take(host, survey)
        self.topology = topology.arrange(self._places(), self.nodes, overview["release"])
        self.health = self._health()
        self._advise()

    @property
    def ours(self) -> Ours:
        own = self.topology.groups and not self.overview["site_topology"]
        return {
            "gres": as_block(self.gres),
            "topology": self.topology.lines() if own else [],
            "settings": ([f"TopologyPlugin={self.topology.plugin}"] if own else []) + self.health,
        }

    def _take(self, host: str, survey: Survey) -> None:
        node, lines = survey["names"][0], survey["lines"]
        told, described = self.gres.get(node), self.overview["described"].get(node)
        if self.uninstalls:
            if survey["held"]:
                self.gres.pop(node, None)
        elif described and told:
            self.pending[host] = f"{described} describes its GPUs beside our block. Take that out"
        elif described:
            self.notes[host] += _on_sites_own(described, survey)
        elif survey["held"] and lines is not None and not (told and same_devices(told, lines)):
            self.gres[node] = lines
        elif told and survey["held"] and lines is None:
            self.pending[host] = f"its devices can't be described: {survey['cause']}"
        elif not told and lines != []:
            if blocker := self._blocker(node, survey):
                self.pending[host] = f"Slurm is not told of its GPUs, since {blocker}"
            else:
                self.gres[node] = lines

    def _blocker(self, node: str, survey: Survey) -> str:
        """Adding GPUs takes none from any job, so it needs no drain. Only these stand in its way."""
        if self.overview["release"] < _OLDEST:
            return "it is older than 21.08"
        if node not in self.known:
            return f"no line of {self.overview['path']} has NodeName={node}"
        if not survey["may_restart"]:
            return "slurmd.service is stopped, or its restart would end the jobs. Start it, with KillMode=process"
        return str(survey["cause"] or survey["fault"])

    def _places(self) -> dict[str, str]:
        """A node whose cables can't be seen now stays where it was."""
        places = topology.places_in(self.overview["ours"]["topology"])
        domains = {host: topology.domain_name(each["domain"]) for host, each in self.surveys.items() if each["domain"]}
        # Some boards report a domain that is their own host alone.
        sizes = Counter([*domains.values(), *places.values()])
        for host, survey in self.surveys.items():
            node, domain = survey["names"][0], domains.get(host, "")
            if self.uninstalls and node not in self.gres:
                places.pop(node, None)
            elif domain and sizes[domain] > 1:
                places[node] = domain
            elif survey["leaves"] and not (survey["lines"] is None and topology.is_domain(places.get(node, ""))):
                places[node] = survey["leaves"]
        return places

    def _health(self) -> list[str]:
        """There is one program for all nodes, so it is ours only where every node has it and the site has none."""
        earlier = [line for line in self.overview["ours"]["settings"] if line.startswith("HealthCheck")]
        has = dict.fromkeys(self.nodes, bool(earlier))
        has.update({node: survey["has_check"] for survey in self.surveys.values() for node in survey["names"]})
        site = self.overview["health"]
        if site["HealthCheckProgram"] or not all(has.values()):
            return []
        intervals = [survey["interval"] for survey in self.surveys.values() if survey["interval"]]
        if not intervals:
            return earlier
        values = {
            "HealthCheckProgram": CHECK,
            "HealthCheckInterval": min(intervals),
            "HealthCheckNodeState": "ANY,CYCLE",
        }
        return [f"{key}={value}" for key, value in values.items() if not site[key]]

    def _advise(self) -> None:
        for host, survey in self.surveys.items():
            if self.uninstalls or survey["lines"] == []:
                continue
            divided = any("MultipleFiles=" in line for line in survey["lines"] or [])
            self.notes[host] += self.overview["notes"]["mig" if divided else "whole"] + survey["notes"]
            if self.topology.groups and (site := self.overview["site_topology"]):
                self.notes[host].append(f"Slurm's topology stays your own, by {site}.")


def _on_sites_own(path: str, survey: Survey) -> list[str]:
    notes = [f"Its GPUs stay as {path} describes them. To have them kept in line, take them out there."]
    counted = sum(int(entry.rpartition(":")[2]) for entry in survey["gres"] if entry.rpartition(":")[2].isdigit())
    if survey["lines"] is not None and counted != len(survey["lines"]):
        notes.append(
            f"Slurm has {counted} GPUs on it, and it has {len(survey['lines'])}: Gres={gres_of(survey['lines'])}."
        )
    return notes
