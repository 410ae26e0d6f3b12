"""Refuse kernels that are too new for a release of an out-of-tree module."""

from __future__ import annotations

from .._errors import FleetError
from .._versions import order
from .kernel_modules import module_file
from .step import HostChange, Order, Step


class KernelLimit(Step):
    """Refuses to build for a kernel from `unsupported_from` on. A module that is already built there is kept."""

    kind = "kernel_limit"
    order = Order.STOPS

    def _already_built(self, kernel: str) -> bool:
        """Whether this release is installed, and has its module for that kernel."""
        if self.resource.get("found") not in (None, self.resource["version"]):
            return False
        path = module_file(self.host, self.resource["module"], kernel)
        return bool(path) and f"{kernel}/kernel/" not in str(path)

    def plan(self) -> list[HostChange]:
        resource = self.resource
        limit = f"{resource['stack']} {resource['version']} supports only kernels before {resource['unsupported_from']}"
        for kernel in self.run.kernels:
            if order(kernel) < order(resource["unsupported_from"]):
                continue
            if self._already_built(kernel):
                self.run.note(f"{limit}. It is already built for {kernel}, and is kept.")
            elif not self.run.recipe.get("rollback"):
                raise FleetError(f"{limit}, and this host would build it for {kernel}. {resource['remedy']}")
        return []
