"""Write off nodes that a run left out of service, so that they stop counting against the budget."""

from __future__ import annotations

from ...module_utils._errors import FleetError
from .._base.inputs import suggestion
from .._disruption.cordon import OUT, Cordon, read_mark
from .._disruption.leases import Leases, holder_of


class NodesOut:
    """The nodes of one cluster that are out of service."""

    def __init__(self, leases: Leases) -> None:
        self.leases = leases
        self.live = leases.live()
        self.nodes = {node["metadata"]["name"]: node for node in leases.cluster.each("v1", "Node", labels=OUT)}

    def describe(self) -> list[str]:
        lines = []
        for name, node in sorted(self.nodes.items()):
            mark = read_mark(node)
            if name in self.live:
                standing = f"{holder_of(self.live[name])} is working on it"
            else:
                standing = "counts against the budget" if self._counts(name) else "written off"
            lines.append(f"{name}: out since {mark.get('since', '?')}; {standing}. {mark.get('reason', '')}".strip())
        return lines

    def find(self, word: str) -> str | None:
        """The name of the Node that `word` means: the Node's own name, or its host's in the inventory."""
        return next((name for name, node in self.nodes.items() if word in (name, read_mark(node).get("host"))), None)

    def write_off(self, name: str) -> bool:
        if not self._counts(name):
            return False
        Cordon(self.leases.cluster, name).write_off()
        self.leases.drop(name, expired_too=True)
        return True

    def _counts(self, name: str) -> bool:
        return bool(self.nodes[name]["metadata"]["labels"][OUT] == "rollout")


def write_off(clusters: list[NodesOut], names: list[str]) -> list[str]:
    """Write off the named nodes, and return those that changed. All names are checked before the first write."""
    chosen = []
    for word in names:
        found = [(out, name) for out in clusters if (name := out.find(word))]
        if not found:
            near = suggestion(word, (name for out in clusters for name in out.nodes))
            raise FleetError(f"No run has left '{word}' out of service, so it can't be written off.{near}")
        if len(found) > 1:
            raise FleetError(f"Several clusters have a node '{word}' that is out. Choose the cluster with --limit.")
        out, name = found[0]
        if name in out.live:
            raise FleetError(
                f"{holder_of(out.live[name])} is still working on {name}. Wait for that run, or stop it and let "
                "its Lease expire."
            )
        chosen.append(found[0])
    return [name for out, name in chosen if out.write_off(name)]
