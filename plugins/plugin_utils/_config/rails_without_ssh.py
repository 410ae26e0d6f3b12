"""The rails of nodes that no run can look at, from the declaration alone."""

from __future__ import annotations

from ...module_utils._errors import FleetError
from ...module_utils._resources import Rail, RailNetwork
from .nccl import nccl_settings
from .rail_plan import lanes, pod_range
from .rails import Rails


def of_declaration(declared: Rails) -> RailNetwork:
    """The rails that the declaration alone describes.

    Each rail's `address` is its subnet. Its link layer follows from its name: udev's for IPoIB all begin with ib.
    """
    if other := next((name for name in declared.nics if ":" in name or name.startswith("mlx5_")), None):
        raise FleetError(f"accel_rails.nics has {other}, and nodes without SSH need the names of their interfaces.")
    rails: list[Rail] = [
        {
            "vendor": "mellanox",
            "interface": name,
            "device": None,
            "link_layer": "infiniband" if name.startswith("ib") else "ethernet",
        }
        for name in declared.nics
    ]
    for rail, lane in zip(rails, lanes(declared, len(rails)) if declared.subnets else (), strict=False):
        pods = pod_range(declared, lane)
        if pods is None:
            raise FleetError(
                f"The pods' range in {lane.subnet} has no room for one node. Change accel_rails.pods, or give larger "
                "subnets."
            )
        rail.update(
            {
                "address": str(lane.subnet),
                "gateway": str(lane.gateway) if lane.gateway else None,
                "pods": [str(each) for each in pods],
            }
        )
    # Nobody has set the MTU on these nodes, so each network takes its master's.
    per_node = declared.pods.per_node if declared.pods else None
    return {"rails": rails, "mtu": None, "nccl": nccl_settings(declared, rails, "eth0"), "pods_per_node": per_node}
