"""The addresses that each host of the inventory claims on the rails, whatever --limit says."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ....module_utils._facts.rails import rails_of
from ....module_utils._facts.shapes import Facts
from ..._base.nested import dig
from ..._base.task import Task
from ..._config.rail_plan import RailPlace, Unnumbered, places
from ..._config.rails import Rails, RailSettings


@dataclass(frozen=True)
class Claim:
    """One host. `facts` are empty unless this run has asked it, or a fact cache has them."""

    host: str
    facts: Facts
    management: ipaddress.IPv4Address | None
    rails: Rails | None = None
    places: Sequence[RailPlace] = ()
    error: str = ""


def read_claims(task: Task, own: RailSettings, own_facts: Facts | None = None) -> list[Claim]:
    """A claim for each host of accel_nodes and of the play. `own` are this task's settings.

    A play's variables and a task's options are not among another host's, so those of this task stand in for them.
    """
    hosts = {name: task.variables_of(name) for name in dict.fromkeys([*task.group("accel_nodes"), *task.play_hosts])}
    from_play = RailSettings(hosts[task.host].get).rails != own.rails
    playing = set(task.play_hosts)
    settings: dict[str, RailSettings] = {task.host: own}
    claims = []
    # Hosts that have answered come first. They tell how many rails share a subnet on those that have not.
    counts: dict[Any, int] = {}
    known = {name: _facts(variables) for name, variables in hosts.items()}
    known[task.host] = own_facts or known[task.host]
    for name in sorted(hosts, key=lambda each: not known[each]):
        variables, facts = hosts[name], known[name]
        management = _literal(task.raw_variables_of(name).get("ansible_host", name))
        try:
            each = settings.get(name) or RailSettings(variables.get)
            if from_play and name != task.host and (name in playing or each.rails is None):
                each = RailSettings(variables.get, rails=own.rails)
            rails = each.declared_rails
            count = _count(each, rails, facts, counts) if rails else 0
            claims.append(Claim(name, facts, management, rails, places(each, name, count) if count else ()))
        except Unnumbered:
            # Its own plan refuses it, if it has rails. It has no address that could clash.
            claims.append(Claim(name, facts, management))
        except Exception as error:  # Ansible's own too, for a variable that can't be templated
            claims.append(Claim(name, facts, management, error=task.describe(error)))
    return sorted(claims, key=lambda claim: claim.host)


def _facts(variables: Mapping[str, Any]) -> Facts:
    found: Facts = dig(variables.get("ansible_facts"), "accel", default={})
    return found if "rdma_links" in found else {}


def _literal(value: Any) -> ipaddress.IPv4Address | None:
    try:
        return ipaddress.IPv4Address(str(value))
    except ValueError:
        return None


def _count(settings: RailSettings, rails: Rails, facts: Facts, counts: dict[Any, int]) -> int:
    """How many rails the host has, or must have if it is to be accepted."""
    if facts:
        found = len(rails.nics) or max(len(rails_of(facts)), len(facts["stack"]["rails"]))
        counts[rails.subnets] = max(found, counts.get(rails.subnets, 0))
        return found if facts["accelerators"] else 0
    declared = len(settings.rail_addresses or ()) or len(rails.nics)
    return declared or (len(rails.subnets) if len(rails.subnets) > 1 else counts.get(rails.subnets) or 1)
