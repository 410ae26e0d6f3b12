"""The variables of the role gpu_fabric, checked."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ...module_utils._errors import FleetError
from .._base import fields
from .._base.inputs import flag, is_unset, seconds, text, trimmed, whole_number
from .redfish import Access


@dataclass(frozen=True)
class Share:
    """One node's entry in gpu_fabric_nodes."""

    least: int
    most: int
    host: str  # in the inventory
    system: str | None = None  # its Id in Redfish


@dataclass(frozen=True)
class FabricSettings:
    access: Access
    nodes: Mapping[str, Share]
    grace: int
    timeout: int

    @classmethod
    def parse(cls, variables: Mapping[str, Any]) -> FabricSettings:
        """Check the role's variables, which are named here without the role's prefix."""
        given = {key: value for key, value in variables.items() if not is_unset(value)}
        for key in ("url", "username", "password", "nodes"):
            if not given.get(key):
                raise FleetError(
                    f"gpu_fabric_{key} is missing. Composition needs the url, username, password and nodes."
                )
        ca_file = os.path.expanduser(text("gpu_fabric_ca_file", given["ca_file"])) if "ca_file" in given else None
        if ca_file and not os.path.exists(ca_file):
            raise FleetError(f"gpu_fabric_ca_file is {ca_file}, which does not exist on the controller.")
        verify = flag("gpu_fabric_verify_tls", given.get("verify_tls", True))
        nodes = fields.mapping("gpu_fabric_nodes", given["nodes"])
        return cls(
            Access(
                _address(given["url"]),
                text("gpu_fabric_username", given["username"]),
                str(given["password"]),
                ca_file,
                verify,
            ),
            {name: _share(name, value) for name, value in nodes.items()},
            seconds("gpu_fabric_grace", given.get("grace", 600)),
            seconds("gpu_fabric_timeout", given.get("timeout", 600), 1),
        )

    def check_hosts(self, inventory: Collection[str]) -> None:
        for name, share in self.nodes.items():
            if share.host not in inventory:
                raise FleetError(
                    f"A GPU is released over SSH, but the inventory has no host {share.host}. "
                    f"Name the node's host in gpu_fabric_nodes.{name}.host."
                )


def _address(value: Any) -> str:
    """Check gpu_fabric_url and reduce it to https://HOST. No error repeats it, since it may hold a password."""
    typed = trimmed(value)
    try:
        parts = urlsplit(typed if "://" in typed else f"https://{typed}")
    except ValueError:
        raise FleetError("gpu_fabric_url is not a URL. Write it like https://chassis.example.com.") from None
    if "@" in parts.netloc:
        raise FleetError("gpu_fabric_url holds a user name. Move it to gpu_fabric_username and gpu_fabric_password.")
    if parts.scheme != "https" or not parts.hostname or parts.path.rstrip("/") not in ("", "/redfish/v1"):
        raise FleetError("gpu_fabric_url must be like https://chassis.example.com: Redfish logs in over TLS only.")
    return f"https://{parts.netloc}"


def _share(node: str, value: Any) -> Share:
    where = f"gpu_fabric_nodes.{node}"
    if not isinstance(value, Mapping):
        value = dict.fromkeys(("min", "max"), whole_number(where, value))
    given = fields.mapping(where, value, ("min", "max", "host", "system"))
    least = whole_number(f"{where}.min", given.get("min", 1))
    most = whole_number(f"{where}.max", given.get("max"), least)
    return Share(least, most, str(given.get("host", node)), str(given["system"]) if "system" in given else None)
