"""The part of a recipe that accel_rails asks for. It is computed, since layers of data can't count addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Interface

from ...module_utils._errors import FleetError
from ...module_utils._facts.rails import rails_of, unaddressed
from ...module_utils._facts.shapes import Facts, RdmaLink
from ...module_utils._resources import Rail, RailNetwork, Resource
from .._base.inputs import suggestion
from .._base.phrases import abridged
from .._config.nccl import nccl_settings
from .._config.rail_plan import places
from .._config.rails import Rails, RailSettings

# In datagram mode, on a fabric whose own MTU is 4096.
_IPOIB_MTU = 4092
# RoCE's largest packet, of 4096 bytes, with its headers.
_FULL_ROCE_MTU = 4200
# Each rail answers ARP for its own address alone, and takes packets from the host's other rails. The kernel goes by the
# larger of an interface's value and that of `all`, so loose filtering needs 2 and no other link has to change.
_ARP = {"arp_ignore": "1", "arp_announce": "2", "arp_filter": "1", "rp_filter": "2", "accept_local": "1"}
# A pod's network namespace starts with the host's values for `all`, and has no other way to get these.
_ARP_IN_PODS = {"net.ipv4.conf.all.arp_ignore": "1", "net.ipv4.conf.all.arp_announce": "2"}


@dataclass
class RailRecipe:
    """The rails' part of a recipe. `caveat` is what the host's row must say even when it is verified."""

    resources: list[Resource] = field(default_factory=list)
    in_scope: bool = False
    notes: list[str] = field(default_factory=list)
    caveat: str = ""


def resolve_rails(
    facts: Facts, settings: RailSettings, host: str, owners: Mapping[str, str], others: Sequence[Resource]
) -> RailRecipe:
    """Work out the rails' part of a host's recipe.

    `host` is its name in the inventory, and `others` are the rest of its recipe.
    """
    declared, earlier = settings.declared_rails, (facts.get("stack") or {}).get("rails") or []
    if settings.rails is False:
        return RailRecipe(in_scope=True)
    if declared is None:
        kept = ["accel_rails is unset, so the rails are left as they are, and not checked."] if earlier else []
        return RailRecipe(notes=kept, caveat=unaddressed(rails_of(facts)))
    if facts["os"]["immutable"]:
        return RailRecipe(caveat="accel_rails is not applied, since this system is read-only")
    rails = _choose(facts, declared, earlier)
    if not rails:
        return RailRecipe(caveat="accel_rails is not applied, since no RDMA card sits beside its accelerators")
    _address(rails, declared, settings, host)
    addressed = [rail for rail in rails if "address" in rail]
    recipe = RailRecipe(in_scope=True, notes=_remarks(declared, rails))
    if not addressed:
        used = {(rail["pci"], rail["device"], rail["port"]) for rail in rails}
        recipe.caveat = unaddressed(
            [link for link in facts["rdma_links"] if (link["address"], link["device"], link["port"]) in used]
        )
    if any(rail["link_layer"] == "infiniband" for rail in addressed):
        recipe.resources.append({"type": "kernel_module", "id": "ib_ipoib", "component": "rails", "name": "ib_ipoib"})
    if sysctls := _sysctls(addressed, bool((facts.get("kubelet") or {}).get("present")), others):
        recipe.resources.append(
            {"type": "sysctl", "id": "rails-arp", "component": "rails", "settings": sysctls, "optional": ["net/*"]}
        )
    network: RailNetwork = {
        "rails": rails,
        "mtu": declared.mtu,
        "manager": declared.manager,
        "lossless": declared.lossless if any(rail["link_layer"] == "ethernet" for rail in rails) else None,
        "nccl": nccl_settings(declared, rails, facts.get("default_interface")),
        "pods_per_node": declared.pods.per_node if declared.pods else None,
    }
    amd = any(device["vendor"] == "amd" for device in facts["accelerators"])
    recipe.resources.append(
        {
            "type": "rails",
            "id": "rails",
            "component": "rails",
            "network": network,
            "nccl_files": ["/etc/nccl.conf", *(["/etc/rccl.conf"] if amd else [])],
            "image_files": bool(facts.get("vendor_image")) or owners["rdma"] == "image",
            "driver_comes_later": owners["rdma"] == "operator",
        }
    )
    return recipe


def _rail(link: RdmaLink) -> Rail:
    return {
        "pci": link["address"],
        "vendor": link["vendor"],
        "interface": link["interface"],
        "device": link["device"],
        "port": link["port"],
        "link_layer": link["link_layer"],
    }


def _choose(facts: Facts, declared: Rails, earlier: Sequence[Rail]) -> list[Rail]:
    """The host's rails, in their order.

    A card or a GPU that has fallen off the bus must not renumber the rest, so the rails that last verified stand
    unless as many are found.
    """
    links, found = facts.get("rdma_links") or [], rails_of(facts)
    present = {(link["address"] or link["device"], link["port"]): _rail(link) for link in links}
    known = {key: old for old in earlier if (key := (old["pci"] or old["device"], old["port"]))}
    if declared.nics:
        chosen = [_named(name, links, earlier) for name in declared.nics]
        if len({(rail["pci"], rail["device"], rail["port"]) for rail in chosen}) < len(chosen):
            raise FleetError("accel_rails.nics names one port twice, under different names. Name each rail once.")
    elif len(found) < len(earlier) or (len(found) == len(earlier) and any(link["doubtful"] for link in found)):
        chosen = [present.get(key, old) for key, old in known.items()]
    elif doubtful := [link for link in found if link["doubtful"]]:
        raise FleetError(
            f"This host has more cards like {_name(doubtful[0])} beside an accelerator than it has accelerators "
            "there, so "
            "the rails are not known. Name them in accel_rails.nics, from: "
            f"{abridged([_name(link) for link in links], 20, ', ')}."
        )
    else:
        chosen = [_rail(link) for link in found]
    rails: list[Rail] = []
    for number, rail in enumerate(chosen):
        # While its driver is away, a rail keeps its names, and so its files.
        old = known.get((rail["pci"] or rail["device"], rail["port"]), rail)
        layer = old["link_layer"] if rail["link_layer"] == "unknown" else rail["link_layer"]
        names: Rail = {"interface": rail["interface"] or old["interface"], "device": rail["device"] or old["device"]}
        rails.append(
            {
                "number": number,
                "pci": rail["pci"],
                "vendor": rail["vendor"],
                "port": rail["port"],
                "link_layer": layer,
                **names,
            }
        )
    return rails


def _name(link: RdmaLink) -> str:
    return str(link["interface"] or link["device"] or link["address"])


def _named(name: str, links: Sequence[RdmaLink], earlier: Sequence[Rail]) -> Rail:
    for rail in [*map(_rail, links), *earlier]:
        pci = rail["pci"] or ""
        if name in (rail["interface"], rail["device"], f"{rail['device']}:{rail['port']}") or name.lower() in (
            pci,
            pci[5:],
        ):
            if any(link["management"] and link["interface"] == rail["interface"] for link in links):
                raise FleetError(
                    f"accel_rails.nics has {name}, which carries the default route or this run's connection. That is "
                    "never a rail."
                )
            return next(
                (_rail(link) for link in links if pci and (link["address"], link["port"]) == (pci, rail["port"])), rail
            )
    known = [_name(link) for link in links]
    raise FleetError(
        f"accel_rails.nics has {name}, which is no RDMA card of this host. It has: "
        f"{abridged(known, 20, ', ') or 'none'}.{suggestion(name, known)}"
    )


def _address(rails: Sequence[Rail], declared: Rails, settings: RailSettings, host: str) -> None:
    found = places(settings, host, len(rails))
    if found and any(rail["vendor"] == "amazon" for rail in rails):
        raise FleetError("accel_rails gives addresses, and EFA takes none of ours. Set it to true on this host.")
    if found and (declared.mtu or 0) > _IPOIB_MTU and any(rail["link_layer"] == "infiniband" for rail in rails):
        raise FleetError(
            f"accel_rails.mtu is {declared.mtu}, and IPoIB carries at most {_IPOIB_MTU}. Lower it on this host, or "
            "leave it out."
        )
    for rail, place in zip(rails, found, strict=False):
        rail.update(
            {
                "address": str(place.address),
                "gateway": str(place.gateway) if place.gateway else None,
                "table": declared.table + rail["number"],
            }
        )
        if place.pods:
            rail["pods"] = [str(address) for address in place.pods]


def _remarks(declared: Rails, rails: Sequence[Rail]) -> list[str]:
    roce = [rail for rail in rails if rail["link_layer"] == "ethernet"]
    addressed = any("address" in rail for rail in rails)
    remarks = {
        "accel_rails.lossless is for RoCE, and this host has no such rail.": declared.lossless and not roce,
        "accel_rails.mtu and gateway are set only together with addresses, so they are not used.": (
            declared.mtu or declared.gateway
        )
        and not addressed,
        f"RoCE's largest packets need an MTU of {_FULL_ROCE_MTU}. Set accel_rails.mtu to what the switches carry.": roce
        and addressed
        and declared.mtu is None,
    }
    return [text for text, holds in remarks.items() if holds]


def _sysctls(rails: Sequence[Rail], has_pods: bool, others: Sequence[Resource]) -> dict[str, str]:
    """The ARP settings. Rails in subnets of their own get them too, or a crossed cable would seem to work."""
    found = {
        f"net/ipv4/conf/{rail['interface']}/{key}": value
        for rail in rails
        if rail["interface"]
        for key, value in _ARP.items()
    }
    shared = len({IPv4Interface(rail["address"]).network for rail in rails}) < len(rails)
    if shared and has_pods and any("pods" in rail for rail in rails):
        tuned = {key for resource in others if resource["type"] == "sysctl" for key in resource["settings"]}
        found |= {key: value for key, value in _ARP_IN_PODS.items() if key not in tuned}
    return found
