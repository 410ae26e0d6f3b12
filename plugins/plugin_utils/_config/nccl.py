"""What NCCL and RCCL must be told of the rails, on hosts and in pods."""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import IPv4Interface

from ...module_utils._engine.rails.lossless import traffic_class
from ...module_utils._resources import Rail
from .rails import Rails

HCA, SOCKET = "NCCL_IB_HCA", "NCCL_SOCKET_IFNAME"


def nccl_settings(declared: Rails, rails: Sequence[Rail], management: str | None) -> dict[str, str]:
    """The GID's index is left out: it moves with the addresses, and NCCL finds it from release 2.21 on."""
    found: dict[str, str | None] = {}
    roce = [rail for rail in rails if rail["link_layer"] == "ethernet"]
    # EFA is used through libfabric. Without the leading =, mlx5_1 would also select mlx5_10.
    if all(rail["device"] and rail["vendor"] != "amazon" for rail in rails):
        found[HCA] = "=" + ",".join(f"{rail['device']}:{rail['port']}".removesuffix(":1") for rail in rails)
    if management and any("address" in rail for rail in rails):
        # Otherwise the ranks may try to meet over different rails.
        found[SOCKET] = f"={management}"
    if declared.lossless and roce:
        found["NCCL_IB_TC"] = str(traffic_class(declared.lossless["dscp"]))
    unrouted = {IPv4Interface(rail["address"]).network for rail in roce if "address" in rail and not rail["gateway"]}
    if len(unrouted) > 1:
        found["NCCL_CROSS_NIC"] = "0"
    return {key: value for key, value in {**found, **declared.nccl}.items() if value is not None}
