"""The variables that declare the rails, read into one form."""

from __future__ import annotations

import ipaddress
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Interface, IPv4Network
from typing import Any, Literal

from ...module_utils._errors import FleetError
from ...module_utils._resources import Lossless
from .._base import fields, inputs
from .._base.inputs import choice, flag, seconds, text, trimmed, whole_number, words
from .declaration import Variables, variable
from .readers import labels

MOST_RAILS = 64
_KEYS = (
    "subnets",
    "gateway",
    "mtu",
    "lossless",
    "nics",
    "parts",
    "pods",
    "node_selector",
    "nccl",
    "manager",
    "table",
    "undo_after",
)
_MANAGERS = ("auto", "netplan", "networkd", "networkmanager")
_UNUSABLE = tuple(map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")))


@dataclass(frozen=True)
class PodRange:
    """The offsets that pods may have in each rail's subnet, or in its part of a shared one. None is the default."""

    first: int | None = None
    last: int | None = None
    per_node: int = 8


@dataclass(frozen=True)
class Rails:
    """accel_rails. `true` is this with every default."""

    subnets: tuple[IPv4Network, ...] = ()
    gateway: int | None = None
    mtu: int | None = None
    lossless: Lossless | None = None
    nics: tuple[str, ...] = ()
    parts: int = 8
    pods: PodRange | None = PodRange()
    node_selector: Mapping[str, str] = field(default_factory=dict)
    nccl: Mapping[str, str | None] = field(default_factory=dict)
    manager: str = "auto"
    table: int = 101
    undo_after: int = 60


def _rails(name: str, value: Any) -> Rails | Literal[False]:
    typed = trimmed(value) if isinstance(value, str) else ""
    if value == [] or typed.lower() in ("absent", "[]"):
        return False
    if not isinstance(value, Mapping) and ":" not in typed and typed != "{}":
        try:
            return flag(name, value) and Rails()
        except FleetError:
            raise FleetError(f"{name} must be true, false or a map, such as {{subnets: [10.10.0.0/16]}}.") from None
    given = fields.mapping(name, value, _KEYS)
    if not given:
        raise FleetError(f"{name} is empty. Write true for rails that need no addresses, or false to remove ours.")
    subnets = tuple(_subnet(f"{name}.subnets", word) for word in _listed(f"{name}.subnets", given.get("subnets")))
    for one, other in itertools.combinations(subnets, 2):
        if one.overlaps(other):
            raise FleetError(
                f"{name}.subnets has {one} and {other}, which overlap. For a shared subnet, give just one."
            )
    nics = tuple(
        text(f"{name}.nics", word, r"\w[\w.:-]{0,62}", "an interface, an RDMA device or a PCI address")
        for word in _listed(f"{name}.nics", given.get("nics"))
    )
    if len(subnets) > 1 and nics and len(nics) != len(subnets):
        raise FleetError(f"{name} has {len(subnets)} subnets for {len(nics)} nics. Give one for each, or one for all.")
    defaults = Rails()
    return Rails(
        subnets=subnets,
        gateway=_offset(f"{name}.gateway", given["gateway"]) if "gateway" in given else None,
        mtu=whole_number(f"{name}.mtu", given["mtu"], 1280, 9978) if "mtu" in given else None,
        lossless=_lossless(f"{name}.lossless", given.get("lossless", False)),
        nics=nics,
        parts=whole_number(f"{name}.parts", given.get("parts", defaults.parts), 1, MOST_RAILS),
        pods=_pods(f"{name}.pods", given.get("pods", True)),
        node_selector=labels(f"{name}.node_selector", given.get("node_selector")),
        nccl=_nccl(f"{name}.nccl", given.get("nccl")),
        manager=choice(f"{name}.manager", given.get("manager", defaults.manager), _MANAGERS),
        # The kernel's own tables begin at 253.
        table=whole_number(f"{name}.table", given.get("table", defaults.table), 1, 253 - MOST_RAILS),
        undo_after=seconds(f"{name}.undo_after", given.get("undo_after", defaults.undo_after), 10),
    )


def _listed(name: str, value: Any) -> list[str]:
    found = [word for item in words(name, value) for word in words(name, item)]
    if len(found) > MOST_RAILS:
        raise FleetError(f"{name} has {len(found)} items. A host may have up to {MOST_RAILS} rails.")
    if twice := next((word for word in found if found.count(word) > 1), None):
        raise FleetError(f"{name} has {twice[:100]} twice. Give each rail its own.")
    return found


def _with_prefix(name: str, word: str, example: str) -> IPv4Interface:
    try:
        found = ipaddress.ip_interface(word)
    except ValueError:
        found = None
    if not isinstance(found, IPv4Interface) or "/" not in word:
        raise FleetError(f"{name} has '{word[:100]}'. Write an IPv4 {example}, with its prefix length.")
    if found.network.prefixlen == 32 or any(found.network.overlaps(special) for special in _UNUSABLE):
        raise FleetError(f"{name} has {word}, in which hosts can't reach each other. Write an IPv4 {example}.")
    return found


def _subnet(name: str, word: str) -> IPv4Network:
    found = _with_prefix(name, word, "subnet such as 10.10.0.0/24")
    if found.ip != found.network.network_address:
        raise FleetError(f"{name} has {word}, which is an address. Its subnet is {found.network}.")
    return found.network


def _addresses(name: str, value: Any) -> Sequence[IPv4Interface]:
    found = [_with_prefix(name, word, "address such as 10.20.0.1/31") for word in _listed(name, value)]
    for address in found:
        if address.network.prefixlen < 31 and address.ip in (address.network[0], address.network[-1]):
            raise FleetError(f"{name} has {address}, which is the first or last address of its subnet, and no host's.")
        if sum(other.ip == address.ip for other in found) > 1:
            raise FleetError(f"{name} has {address.ip} twice. Give each rail its own.")
    return found


def _offset(name: str, value: Any) -> int:
    if re.fullmatch(r"\d+(\.\d+){3}", trimmed(value)):
        raise FleetError(
            f"{name} is the address {trimmed(value)}. Give its offset in each subnet: 254 for 10.10.0.254/24."
        )
    return whole_number(name, value, 1, 1 << 24)


def _is_switch(value: Any) -> bool:
    return not isinstance(value, Mapping) and ":" not in str(value)


def _lossless(name: str, value: Any) -> Lossless | None:
    if _is_switch(value) and not flag(name, value):
        return None
    given = {} if _is_switch(value) else fields.mapping(name, value, ("dscp", "priority", "cnp_dscp"))
    if not {"dscp", "priority"} <= given.keys():
        raise FleetError(
            f"{name} needs the dscp and the priority that the switches have, such as {{dscp: 26, priority: 3}}."
        )
    dscp = whole_number(f"{name}.dscp", given["dscp"], 0, 255)
    if dscp > 63:
        raise FleetError(
            f"{name}.dscp is {dscp}, and a DSCP ends at 63. If that is a traffic class, write {dscp >> 2}."
        )
    pfc = sorted(
        {whole_number(f"{name}.priority", word, 0, 7) for word in words(f"{name}.priority", given["priority"])}
    )
    if dscp >> 3 not in pfc:
        raise FleetError(
            f"{name}: DSCP {dscp} travels in priority {dscp >> 3}, which would have no PFC. Set priority to {dscp >> 3}"
            + (f", or dscp to one from {pfc[0] * 8} to {pfc[0] * 8 + 7}" if pfc else "")
            + ", as the switches have it."
        )
    notices = whole_number(f"{name}.cnp_dscp", given["cnp_dscp"], 0, 63) if "cnp_dscp" in given else None
    return {"dscp": dscp, "pfc": pfc, "cnp_dscp": notices}


def _pods(name: str, value: Any) -> PodRange | None:
    if _is_switch(value):
        return PodRange() if flag(name, value) else None
    given = fields.mapping(name, value, ("first", "last", "per_node"))
    first, last = (_offset(f"{name}.{key}", given[key]) if key in given else None for key in ("first", "last"))
    return PodRange(first, last, whole_number(f"{name}.per_node", given.get("per_node", PodRange.per_node), 1, 1024))


def _nccl(name: str, value: Any) -> dict[str, str | None]:
    found = {}
    for key, item in inputs.mapping(name, value).items():
        typed = int(item) if isinstance(item, bool) else item
        setting = None if item is None else text(f"{name}.{key}", typed, r"[ -~]{1,900}", "a value on one line")
        found[text(f"A key of {name}", key, r"[NR]CCL_[A-Z0-9_]+", "a name such as NCCL_IB_TIMEOUT")] = setting
    return found


class RailSettings(Variables):
    """The network that training runs on."""

    rails = variable(
        _rails,
        "A map that gives the rails their addresses, or `true` where they need none of ours. Unset leaves them as "
        "they are, and `false` removes what we set up.",
    )
    rail_host = variable(
        _offset, "This host's offset in each subnet.", shown_default="the number that ends its short name"
    )
    rail_addresses = variable(_addresses, "Each rail's address with its prefix length, in place of `subnets`.")

    @property
    def declared_rails(self) -> Rails | None:
        """The declaration, if rails are wanted. Addresses that are given outright need no other."""
        return Rails() if self.rails is None and self.rail_addresses else self.rails or None
