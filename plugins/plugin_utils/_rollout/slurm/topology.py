"""Slurm's topology, from groups of nodes that share their leaves or an NVLink domain."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import yaml

from ....module_utils._slurm import hostlist
from ....module_utils._slurm.lines import Line

_DOMAIN, _OTHERS, _TOP = "nvlink-", "unplaced", "top"
_BLOCKS_FROM = [23, 11]
YAML_FROM = [25, 5]


class Topology(NamedTuple):
    """Nodes by the name of their switch, or of their block."""

    groups: dict[str, list[str]]
    in_blocks: bool = False

    @property
    def plugin(self) -> str:
        return "topology/block" if self.in_blocks else "topology/tree"

    def lines(self) -> list[str]:
        """The lines of topology.conf. Jobs span only switches that have a parent in common."""
        key = "BlockName" if self.in_blocks else "SwitchName"
        lines = [f"{key}={name} Nodes={hostlist.compress(nodes)}" for name, nodes in self.groups.items()]
        if self.in_blocks:
            return [*lines, f"BlockSizes={self._smallest}"]
        return [*lines, f"SwitchName={_TOP} Switches={','.join(self.groups)}"] if lines[1:] else lines

    def as_yaml(self) -> str:
        """An entry of topology.yaml."""
        word = "block" if self.in_blocks else "switch"
        rows = [{word: name, "nodes": hostlist.compress(nodes)} for name, nodes in self.groups.items()]
        top = [{"switch": _TOP, "children": ",".join(self.groups)}] if rows[1:] else []
        blocks = {"block": {"block_sizes": [self._smallest], "blocks": rows}}
        shape = blocks if self.in_blocks else {"tree": {"switches": top + rows}}
        return yaml.safe_dump([{"topology": "accel-fleet", "cluster_default": False, **shape}], sort_keys=False)

    @property
    def _smallest(self) -> int:
        return min(map(len, self.groups.values()))


def places_in(lines: Sequence[str]) -> dict[str, str]:
    """Each node's group in our lines of topology.conf."""
    rows = ((line.get("switchname") or line.get("blockname"), line.get("nodes")) for line in map(Line, lines))
    return {node: name for name, nodes in rows if name != _OTHERS for node in hostlist.expand(nodes)}


def domain_name(domain: str) -> str:
    return _DOMAIN + hashlib.sha256(domain.encode()).hexdigest()[:8]


def is_domain(name: str) -> bool:
    return name.startswith(_DOMAIN)


def arrange(places: Mapping[str, str], nodes: Sequence[str], release: list[int]) -> Topology:
    """A node that is in no switch or block gets no jobs. So the rest share one switch, which rules blocks out."""
    groups: dict[str, list[str]] = {}
    for node in hostlist.in_order(nodes):
        groups.setdefault(places.get(node, _OTHERS), []).append(node)
    if set(groups) <= {_OTHERS}:
        return Topology({})
    return Topology(groups, release >= _BLOCKS_FROM and all(map(is_domain, groups)))
