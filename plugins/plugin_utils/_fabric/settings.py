"""What a composition run takes from the variables of the role gpu_fabric."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import is_unset
from .._base.redfish import Access
from .._config.roles.fabric import FabricVariables, Share


@dataclass(frozen=True)
class FabricSettings:
    access: Access
    nodes: Mapping[str, Share]
    grace: int
    timeout: int

    @classmethod
    def parse(cls, variables: Mapping[str, Any]) -> FabricSettings:
        """Check the role's variables, which are named here without the role's prefix."""
        given = FabricVariables.of_options(variables)
        for key in ("url", "username", "password", "nodes"):
            if is_unset(given.as_typed(key)) or not given.as_typed(key):
                raise FleetError(
                    f"gpu_fabric_{key} is missing. Composition needs the url, username, password and nodes."
                )
        access = Access(str(given.url), str(given.username), str(given.password), given.ca_file, given.verify_tls)
        return cls(access, given.nodes, given.grace, given.timeout)

    def check_hosts(self, inventory: Collection[str]) -> None:
        for name, share in self.nodes.items():
            if share.host not in inventory:
                raise FleetError(
                    f"A GPU is released over SSH, but the inventory has no host {share.host}. "
                    f"Name the node's host in gpu_fabric_nodes.{name}.host."
                )
