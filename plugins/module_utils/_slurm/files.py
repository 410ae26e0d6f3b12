"""One host's view of Slurm's files: what the site has in them, what we have, and what they become."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from typing import Dict, Iterator, List, Mapping, Sequence, TypedDict

from .._errors import FleetError
from .._host import Host
from . import edits, hostlist
from .lines import Line, read_lines

_MOST_NESTING = 8
# The lines of gres.conf, without their NodeName, by node.
GresLines = Dict[str, List[str]]


class Ours(TypedDict):
    """All that we put into Slurm's files, as the lines of our blocks. The Gres of each node follows from `gres`."""

    gres: list[str]
    topology: list[str]
    settings: list[str]


class SlurmFiles:
    """slurm.conf, gres.conf, topology.conf and all that they include."""

    def __init__(self, host: Host, path: str) -> None:
        self.host, self.path = host, path
        self.gres_path, self.topology_path = (self.beside(name) for name in ("gres.conf", "topology.conf"))
        # By path: each file as it is, and as the site has it. None is no file.
        self.texts: dict[str, str | None] = {}
        self.theirs: dict[str, str | None] = {}
        self._cluster = ""
        self._lines = {each: list(self._read(each, 0)) for each in (path, self.gres_path, self.topology_path)}
        if self.texts[path] is None:
            raise FleetError(f"{path} does not exist. Start Slurm's daemon with -f or SLURM_CONF, so that it is found.")

    def beside(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.path), name)

    def _read(self, path: str, depth: int) -> Iterator[tuple[str, Line]]:
        """The site's lines in the order in which Slurm reads them, each with its file."""
        if depth > _MOST_NESTING:
            raise FleetError(f"{path} is included more than {_MOST_NESTING} files deep. Check for a loop of Include.")
        self.texts[path] = self.host.read(path)
        self.theirs[path] = edits.without_ours(path, self.texts[path])
        for line in read_lines(self.theirs[path] or ""):
            self._cluster = line.get("clustername").lower() or self._cluster
            yield path, line
            if line.included:
                yield from self._read(self.included_by(path, line), depth + 1)

    def included_by(self, path: str, line: Line) -> str:
        return os.path.join(os.path.dirname(path), (line.included or "").replace("%c", self._cluster))

    @property
    def ours(self) -> Ours:
        gres, topology, settings = (
            edits.block_of(self.texts[p]) for p in (self.gres_path, self.topology_path, self.path)
        )
        return {"gres": gres, "topology": topology, "settings": [x for x in settings if not x.startswith("GresTypes")]}

    def settings(self, key: str) -> list[str]:
        """The site's values of a key of slurm.conf."""
        return [line.get(key) for _path, line in self._lines[self.path] if key in line.values]

    def setting(self, key: str) -> str:
        return "".join(self.settings(key)[-1:])

    def _node_lines(self) -> Iterator[tuple[str, Line, str]]:
        """Each line of nodes, with its file and the Gres that it inherits."""
        inherited = ""
        for path, line in self._lines[self.path]:
            if line.first_key == "nodename" and line.get("nodename").upper() == "DEFAULT":
                inherited = line.get("gres") or inherited
            elif line.first_key == "nodename":
                yield path, line, inherited

    def nodes(self) -> list[str]:
        return [name for _path, line, _gres in self._node_lines() for name in hostlist.expand(line.get("nodename"))]

    def described_by_site(self) -> dict[str, str]:
        """The nodes whose GPUs the site describes itself, each with the file that does."""
        found: dict[str, str] = {}
        for path, line in self._lines[self.gres_path]:
            if line.get("name").lower() == "gpu" or line.get("autodetect").lower() not in ("", "off"):
                found.update(dict.fromkeys(hostlist.expand(line.get("nodename")) or self.nodes(), path))
        for path, line, inherited in self._node_lines():
            if any(map(edits.is_gpu, (line.get("gres") or inherited).split(","))):
                found.update(dict.fromkeys(hostlist.expand(line.get("nodename")), path))
        return found

    def topology_of_site(self) -> str:
        """What makes the topology the site's own, or nothing."""
        if self.host.exists(yaml := self.beside("topology.yaml")):
            return yaml
        if any(line.values for _path, line in self._lines[self.topology_path]):
            return self.topology_path
        return f"TopologyPlugin={self.setting('topologyplugin')}" if self.setting("topologyplugin") else ""

    def rendered(self, ours: Ours) -> dict[str, str | None]:
        """Every file's text with `ours` in it."""
        gres = {node: gres_of(lines) for node, lines in by_node(ours["gres"]).items()}
        changes = {id(line): edits.with_gres(line, gres, inherited) for _path, line, inherited in self._node_lines()}
        settings = list(ours["settings"])
        types = [line for _path, line in self._lines[self.path] if "grestypes" in line.values]
        # The site may have come to rely on our GresTypes for nodes of its own.
        if gres or (self.texts != self.theirs and self.described_by_site()):
            if not types:
                settings.insert(0, "GresTypes=gpu")
            elif not any(map(edits.is_gpu, types[-1].get("grestypes").split(","))):
                changes[id(types[-1])] = [edits.with_gres_type(types[-1])]
        texts = dict(self.theirs)
        for path in {path for path, line in self._lines[self.path] if id(line) in changes}:
            own = (line for each, line in self._lines[self.path] if each == path)
            texts[path] = "".join(str(new) for line in own for new in changes.get(id(line), [line]))
        blocks = {self.path: settings, self.gres_path: ours["gres"], self.topology_path: ours["topology"]}
        return {path: edits.with_block(text, blocks.get(path, [])) for path, text in texts.items()}

    def changes(self, ours: Ours) -> dict[str, str | None]:
        return {path: text for path, text in self.rendered(ours).items() if text != self.texts[path]}


def by_node(block: Sequence[str]) -> GresLines:
    found: GresLines = {}
    for names, _blank, rest in (line.partition(" ") for line in block if line.startswith("NodeName=")):
        for name in hostlist.expand(names.partition("=")[2]):
            found.setdefault(name, []).append(rest)
    return found


def as_block(nodes: Mapping[str, Sequence[str]]) -> list[str]:
    """The lines of gres.conf. Nodes that are alike share theirs."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name in hostlist.in_order(nodes):
        alike.setdefault(tuple(nodes[name]), []).append(name)
    return [f"NodeName={hostlist.compress(names)} {line}" for lines, names in alike.items() for line in lines]


def gres_of(lines: Sequence[str]) -> str:
    """A node's Gres in slurm.conf, from its lines in gres.conf."""
    types = Counter(word[5:] for line in lines for word in line.split() if word.startswith("Type="))
    return ",".join(f"gpu:{name}:{count}" for name, count in types.items())


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
