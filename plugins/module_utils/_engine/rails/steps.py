"""The steps of the resource `rails`, and the check that every rail is whole on the host's side."""

from __future__ import annotations

import ipaddress
from typing import Iterator, cast

from ..._facts.ports import INFINIBAND
from ..._facts.rails import gids
from ..._host import Host, poll
from ..._resources import Rail, RailNetwork, Resource
from ..probes import Probe
from ..step import Run, Step
from . import live
from .addresses import Addresses
from .lossless import lossless_steps
from .nccl import NcclFile

_GID_SECONDS = 10


def rail_steps(run: Run, resource: Resource) -> list[Step]:
    network = resource["network"]
    steps: list[Step] = [NcclFile(run, resource, path) for path in resource["nccl_files"]]
    if any("address" in rail for rail in network["rails"]):
        steps.append(Addresses(run, resource, "addresses"))
    if network["lossless"]:
        steps += lossless_steps(run, resource)
    return [*steps, _Whole(run, resource, resource["id"])]


def rails_in_force(run: Run) -> RailNetwork | None:
    """The recipe's rails for the result. A RoCE rail that the site has addressed has that address, to be proved."""
    network = next((resource["network"] for resource in run.resources("rails")), None)
    if network is None:
        return None
    rails = []
    for rail in network["rails"]:
        theirs = live.addresses(live.links(run.host).get(str(rail["interface"]), {}))
        found: Rail = {"address": theirs[0], "gateway": None} if theirs and rail["link_layer"] == "ethernet" else {}
        rails.append(rail if "address" in rail else cast(Rail, {**rail, **found}))
    return {**network, "rails": rails}


class _Whole(Probe):
    """Checks that each rail has its device, and that its address has a GID and leaves by the rail's own NIC.

    What needs a cable or a peer is left to the proof, so that a dead link rolls no driver back.
    """

    def problems(self) -> list[str]:
        # The kernel fills the GID table a moment after an address comes.
        seconds = 0 if self.run.check_mode else _GID_SECONDS
        return poll(self._query, lambda found: not any("GID" in text for text in found), seconds, pause=0.5)

    def _query(self) -> list[str]:
        rails = self.resource["network"]["rails"]
        return [f"{live.name_of(rail)} {text}" for rail in rails for text in self._faults(rail)]

    def _faults(self, rail: Rail) -> Iterator[str]:
        link = live.links(self.host).get(str(rail["interface"]))
        has_device = rail["device"] and self.host.exists(f"{INFINIBAND}/{rail['device']}")
        if rail["pci"] and not self.host.exists(f"/sys/bus/pci/devices/{rail['pci']}"):
            yield f"has lost its card at {rail['pci']}. If that is meant, name the others in accel_rails.nics"
        elif not has_device or ("address" in rail and link is None):
            # Where facts had no name for it, this run has just loaded its driver, and the next pass will see it.
            if self.resource["driver_comes_later"] or self._is_new(rail):
                self.run.note("Some rails have no driver yet. Run again once they have.")
            else:
                yield f"has no {'interface' if has_device else 'RDMA device'}. See the kernel's log for its driver"
        # InfiniBand's own traffic needs no address, so one that the site has given it is not judged.
        elif link and live.has_carrier(link) and ("address" in rail or rail["link_layer"] == "ethernet"):
            for address in live.addresses(link)[:1]:
                if wrong := live.wrong_way(self.host, str(rail["interface"]), address):
                    yield f"has {address}, and {wrong}. It needs a table and a source rule of its own"
                if rail["link_layer"] == "ethernet" and not _has_gid(self.host, rail, address):
                    yield f"has no RoCE v2 GID for {address}. Check that RoCE is enabled on its card"

    def _is_new(self, rail: Rail) -> bool:
        card = f"/sys/bus/pci/devices/{rail['pci']}"
        return (not rail["interface"] and bool(self.host.glob(f"{card}/net/*"))) or (
            not rail["device"] and bool(self.host.glob(f"{card}/infiniband/*"))
        )


def _has_gid(host: Host, rail: Rail, address: str) -> bool:
    ending = ipaddress.ip_interface(address).packed.hex(":", 2)
    return any(gid.endswith(f"ffff:{ending}") for gid in gids(host, str(rail["device"]), rail["port"]))
