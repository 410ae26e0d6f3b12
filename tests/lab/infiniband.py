"""A lab's InfiniBand fabric, as a topology for ibsim: a leaf for each rail of each group, and one spine."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from .guest.files import load, put
from .guest.trees import node_guid

SPINE = "fc6a1c0300ff0000"


def publish(nodes: Path) -> None:
    """Give each node that has ibsim the fabric as the faults have it now. `nodes` is the lab's folder of them."""
    members = [(file.parent, load(file)) for file in sorted(nodes.glob("*/shared/machine.json"))]
    members = [(shared, machine) for shared, machine in members if "ibsim" in machine["tools"]]
    leaves, adapters = defaultdict(list), []
    for port, (shared, machine) in enumerate(members, 1):
        faults = load(shared / "faults.json")
        crossed = faults.get("rails_crossed", [])
        swapped = dict(zip(crossed, reversed(crossed), strict=True))
        for rail in (each for each in range(machine["nics"]) if each not in faults.get("rail_dead", [])):
            place, guid = (machine["leaves"], swapped.get(rail, rail)), node_guid(machine, rail)
            # Debian's ibsim knows nothing faster than HDR.
            link = "# lid 0 " + ("2xHDR" if faults.get("port_half_rate") == f"mlx5_{rail}" else "4xHDR")
            leaves[place].append(f'[{port}] "H-{guid}"[1] {link}')
            head = f'caguid=0x{guid}\nCa 1 "H-{guid}" # "{machine["name"]} mlx5_{rail}"'
            adapters.append(f'{head}\n[1] "S-{_leaf(*place)}"[{port}] {link}')
    records, downlinks = [], []
    for number, (place, lines) in enumerate(sorted(leaves.items()), 1):
        head = (
            f'switchguid=0x{_leaf(*place)}\nSwitch 64 "S-{_leaf(*place)}" # "MF0;leaf-{place[0]}-{place[1]}:MQM9700/U1"'
        )
        records.append("\n".join([head, *lines, f'[64] "S-{SPINE}"[{number}] # lid 0 4xHDR']))
        downlinks.append(f'[{number}] "S-{_leaf(*place)}"[64] # lid 0 4xHDR')
    records.append("\n".join([f'switchguid=0x{SPINE}\nSwitch 64 "S-{SPINE}" # "MF0;spine:MQM9700/U1"', *downlinks]))
    for shared, _machine in members:
        put(shared / "fabric.net", "\n\n".join(records + adapters) + "\n", 0o644)


def _leaf(group: int, rail: int) -> str:
    return f"fc6a1c0300{group:02x}{rail:02x}00"
