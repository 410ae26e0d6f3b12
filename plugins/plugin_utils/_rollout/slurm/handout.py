"""Write our part of Slurm's files into the report's folder, for a site that puts them in place itself."""

from __future__ import annotations

import os
from typing import Any

from ....module_utils._host import Host
from ....module_utils._slurm import hostlist
from ....module_utils._slurm.files import as_block, gres_of
from .decision import Decision
from .topology import YAML_FROM


def write(folder: str, decision: Decision) -> None:
    """Write our part of Slurm's files into a folder.

    Each file begins by saying where it goes. They describe the hosts of this run, whoever does so now.
    """
    home, topology = os.path.dirname(decision.overview["path"]), decision.topology
    nodes = {
        each["names"][0]: each["lines"] for each in decision.surveys.values() if each["lines"] and not each["fault"]
    }
    alike: dict[str, list[Any]] = {}
    for node in hostlist.in_order(nodes):
        alike.setdefault(gres_of(nodes[node]), []).append(node)
    in_yaml = decision.overview["release"] >= YAML_FROM and decision.overview["site_topology"].endswith(".yaml")
    settings = ["GresTypes=gpu"]
    if topology.groups and not in_yaml:
        settings.append(f"TopologyPlugin={topology.plugin}")
    settings += [*decision.health, "# Add each Gres to the line that these nodes have already."]
    settings += [f"# NodeName={hostlist.compress(names)} Gres={gres}" for gres, names in alike.items()]
    texts = {
        "slurm.conf": settings,
        "gres.conf": as_block(nodes),
        "topology.conf": [] if in_yaml else topology.lines(),
        "topology.yaml": topology.as_yaml().splitlines() if in_yaml and topology.groups else [],
    }
    for name, lines in texts.items():
        where = f"# Add these lines to {home}/{name}, on the controller and on each node that has a copy."
        text = "\n".join([where, "# Then restart slurmd on the nodes, and slurmctld.", *lines, ""])
        if lines:
            Host().write(os.path.join(folder, name), text.encode())
        else:
            Host().remove(os.path.join(folder, name))
