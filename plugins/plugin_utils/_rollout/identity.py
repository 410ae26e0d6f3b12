"""Check that a kubeconfig leads to the cluster that the inventory's hosts are in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ...module_utils._errors import FleetError
from .._base.hostnames import short_name
from .._base.nested import dig
from .._base.phrases import abridged
from .._base.task import Task
from .._config.clusters import ClusterVariables
from .._config.policy import Policy
from .._disruption.outages import has_accelerators
from .._kube.client import Cluster, Target
from .._kube.objects import Object
from .matching import is_this_machine
from .survey import survey

# Hosts are asked one after the other, so only this many are.
WITNESSES = 3
# Needs neither root nor Python. It prints the boot id, the system UUID if that can be read, and whether a kubelet lives
# here, by the folders that it or its distribution makes.
QUESTION = (
    'echo "boot_id=$(cat /proc/sys/kernel/random/boot_id)"; '
    'echo "system_uuid=$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"; '
    "for d in /var/lib/kubelet /run/k0s /var/snap/microk8s/common/var/lib/kubelet; "
    "do [ ! -d $d ] || echo kubelet=yes; done"
)


class Identity:
    """The check for one host of accel_clusters. `witnesses` are asked QUESTION, and `judge` reads their answers."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.target = Cluster.target_of(task)

    def witnesses(self) -> list[str]:
        """The hosts to ask: those with a Node's name first, then others from all over the inventory."""
        if self.target is None:
            return []
        if ClusterVariables(self.task.variable).cluster_id:
            Cluster.named(self.task)  # raises for another cluster
            return []
        hosts = self.task.group("accel_nodes")
        if not hosts:
            return []
        names = self._node_names()
        namesakes = [host for host in hosts if short_name(host) in names]
        chosen: list[str] = []
        for candidates in (namesakes, _spread(hosts)):
            for host in candidates:
                if len(chosen) < WITNESSES and host not in chosen and self._belongs(host):
                    chosen.append(host)
        return chosen

    def _confirms(self, answer: Mapping[str, Any]) -> bool:
        """Whether the host that gave this answer is one of the cluster's Nodes."""
        said = _parse(answer)
        identity: Any = {key: said.get(key, "").lower() for key in ("boot_id", "system_uuid")}
        return bool(said) and any(is_this_machine(node, identity) for node in self._nodes)

    def judge(self, answers: Sequence[Mapping[str, Any]]) -> None:
        """Raise unless the answers let the run write to this cluster."""
        if not answers or any(map(self._confirms, answers)):
            return
        members = [answer["item"] for answer in answers if "kubelet" in _parse(answer)]
        silent = [answer["item"] for answer in answers if not _parse(answer)]
        if members:
            cause = f"None of its Nodes is {abridged(members, 5, ', ')}, where a kubelet runs"
        elif silent and not any(map(self._has_namesake, silent)) and any(map(has_accelerators, self._nodes)):
            cause = f"None of its Nodes is named like {abridged(silent, 5, ', ')}, and those do not answer"
        else:
            return
        cluster = Cluster.named(self.task)
        raise FleetError(
            f"The cluster at {cluster.connection.server} may be the wrong one, so nothing is written to it. {cause}. "
            f"Check accel_kubeconfig and accel_context. If it is the right one, set accel_cluster_id to {cluster.id()}."
        )

    @cached_property
    def _nodes(self) -> list[Object]:
        return survey(self.task, self.target) if self.target else []

    def _node_names(self) -> set[str]:
        return {short_name(node["metadata"]["name"]) for node in self._nodes}

    def _has_namesake(self, host: str) -> bool:
        variables = self.task.raw_variables_of(host)
        aliases = {
            short_name(str(name))
            for name in (host, variables.get(Policy.node_name.name), variables.get("ansible_host"))
        }
        addresses = {item["address"] for node in self._nodes for item in dig(node, "status", "addresses", default=[])}
        return not aliases.isdisjoint({*self._node_names(), *map(short_name, addresses)})

    def _belongs(self, host: str) -> bool:
        """Whether the inventory gives this host to the cluster."""
        variables = ClusterVariables(self.task.variables_of(host).get)
        if variables.cluster in self.task.group("accel_clusters"):
            return bool(variables.cluster == self.task.host)
        own = Target.of(variables)
        return own == self.target or (own is None and len(self.task.group("accel_clusters")) == 1)


def _parse(answer: Mapping[str, Any]) -> dict[str, str]:
    """What a host said, or nothing if it did not answer. A login may print more."""
    said = dict(line.strip().partition("=")[::2] for line in str(answer.get("stdout") or "").splitlines())
    return said if said.get("boot_id") else {}


def _spread(hosts: Sequence[str]) -> list[str]:
    """All hosts, in an order whose first few come from all parts of the list."""
    step = max(1, len(hosts) // WITNESSES)
    return [host for start in range(step) for host in hosts[start::step]]
