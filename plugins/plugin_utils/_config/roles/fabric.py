"""The variables of the role gpu_fabric."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._base import fields
from ..._base.inputs import flag, text, whole_number
from ..._base.redfish import service_url
from ..declaration import Variables, variable
from ..readers import duration, existing_file


@dataclass(frozen=True)
class Share:
    """One node's entry in gpu_fabric_nodes."""

    least: int
    most: int
    host: str  # in the inventory
    system: str | None = None  # its Id in Redfish


def _share(node: str, value: Any) -> Share:
    where = f"gpu_fabric_nodes.{node}"
    if not isinstance(value, Mapping):
        value = dict.fromkeys(("min", "max"), whole_number(where, value))
    given = fields.mapping(where, value, ("min", "max", "host", "system"))
    least = whole_number(f"{where}.min", given.get("min", 1))
    most = whole_number(f"{where}.max", given.get("max"), least)
    return Share(least, most, str(given.get("host", node)), str(given["system"]) if "system" in given else None)


def _shares(name: str, value: Any) -> dict[str, Share]:
    return {node: _share(node, item) for node, item in fields.mapping(name, value).items()}


class FabricVariables(Variables):
    """Attach GPUs of a PCIe fabric to the nodes that need them.

    Runs on a cluster's inventory entry, and does nothing unless `gpu_fabric_url` is set. See [the fabric](fabric.md).

    No vendor's chassis has been tried.
    """

    prefix = "gpu_fabric_"

    url = variable(
        lambda _name, value: service_url("gpu_fabric_", value),
        "The Redfish service, such as `https://chassis.example.com`.",
    )
    username = variable(text, "An account that may compose systems.")
    password = variable(lambda _name, value: str(value), "Its password.", no_log=True)
    ca_file = variable(
        existing_file,
        "The CA of the service's certificate, on the controller. Unset means `accel_ca_file`, or else the public CAs.",
    )
    verify_tls = variable(flag, "`false` sends the password to whoever answers.", default=True)
    nodes = variable(
        _shares,
        "By Node name, its number of the fabric's GPUs, or a map of `min` (default 1), `max`, and where they differ "
        "from the Node's name, the inventory's `host` and the Redfish `system`.",
        default={},
    )
    grace = variable(
        duration(),
        "How long a node stays idle before it returns what it has above `min`, such as `600` or `10m`.",
        default="10m",
    )
    timeout = variable(
        duration(1), "Seconds for each wait, be it for a Redfish task, a host's driver or a device plugin.", default=600
    )
