"""One cluster as the operators see it: its facts, the user's settings, the owners, and what may be disturbed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from .._base.documents import data_file
from .._base.inputs import portion
from .._base.nested import dig, merged
from .._base.waiting import abridged
from .._config.clusters import ClusterVariables
from .._config.egress import Egress
from .._config.health import Reporting
from .._config.policy import Policy
from .._config.settings import Settings
from .._disruption.cordon import OUT
from .._helm.program import Helm
from .._kube.client import LIVE_PODS, Cluster
from .._kube.devices import asked, is_rdma
from .._kube.nodes import Node
from .._kube.objects import Object
from .._kube.record import QUARANTINE, owner_label
from .._kube.survey import Survey, survey
from .._kube.vendor_names import GATES, NIC_POLICY

DRA_API = "resource.k8s.io/v1"
DATA = Path(__file__).parent / "data"
UPGRADE_LABELS = {
    "gpu_operator": "nvidia.com/gpu-driver-upgrade-state",
    "network_operator": "nvidia.com/ofed-driver-upgrade-state",
}
TOLERATION = {"key": QUARANTINE, "operator": "Exists", "effect": "NoSchedule"}
TUNING_CORDON = re.compile(r"(skyhook|nodewright)\.nvidia\.com/cordon_")


def in_force(policies: Iterable[Object]) -> Object | None:
    """The one policy that the operator obeys. It marks the others as ignored."""
    return next((policy for policy in policies if dig(policy, "status", "state") != "ignored"), None)


class Site:
    """The cluster, settings and lookups that all operators of one run share.

    `ssh_host` takes a Node's name or address. It gives None if the inventory has no such host, and else the record that
    a dry run has planned for its Node, which may be empty.
    """

    def __init__(
        self,
        cluster: Cluster,
        variables: Mapping[str, Any],
        helm: Helm,
        ssh_host: Callable[[str], Mapping[str, Any] | None] = lambda name: None,
        progress: Callable[[str], None] = lambda message: None,
        earlier: Mapping[str, Any] | None = None,
    ) -> None:
        self.cluster = cluster
        self.variables = variables
        self.helm = helm
        self.progress = progress
        # What the roles before this one reported. In check mode the cluster does not show it.
        self.earlier = earlier or {}
        self._ssh_host = cache(ssh_host)
        self.settings = Settings.parse(variables)
        self._policy = Policy.parse(variables)
        cluster_variables = ClusterVariables(variables.get)
        self.registry = self.settings.registry
        self.egress = Egress.of(self.settings)
        self._quarantines = Reporting(variables.get).quarantine
        self.chart_source = cluster_variables.chart_source
        self._named = cluster_variables.accelerator

    @cached_property
    def survey(self) -> Survey:
        amend = self._as_prepared if self.cluster.check_mode else None
        return survey(self.cluster, self.settings.service, self._named, amend)

    def look_again(self) -> None:
        """Drop what was cached of the cluster, so that the next use reads it again."""
        for name in ("survey", "gpu_policy", "nic_policy", "_published"):
            vars(self).pop(name, None)

    @cached_property
    def gpu_policy(self) -> Object | None:
        return in_force(self.cluster.each("nvidia.com/v1", "ClusterPolicy"))

    @cached_property
    def nic_policy(self) -> Object | None:
        return self.cluster.get(*NIC_POLICY)

    def offered(self, node: Node, dra_driver: str | None) -> int:
        """How many devices a node offers: through its device plugin, or the DRA drivers that match `dra_driver`."""
        if dra_driver is None:
            return node.accelerators_offered
        return sum(nodes[node.name] for driver, nodes in self._published.items() if fnmatchcase(driver, dra_driver))

    @property
    def budget(self) -> int:
        """How many nodes an operator may take out at once."""
        return portion(self._policy.max_unavailable, len(self.survey.of()))

    def over_ssh(self, node: Node) -> bool:
        return bool(node.record) or any(self._ssh_host(key) is not None for key in (node.name, node.address) if key)

    def waits_for(self, node: Node) -> str | None:
        """Why no operator can make this node work yet."""
        if not node.ready:
            return "is not Ready"
        if node.all_left_alone:
            return "has no accelerator of its own"
        if node.record:
            return None if node.record.get("state") == "verified" else f"is {node.record.get('state')} on the host"
        return "is not prepared over SSH yet" if self.over_ssh(node) else None

    def owner(self, node: Node, component: str, implied: str | None = None) -> str:
        """Who owns this component (driver, toolkit or rdma) on a node.

        `implied` is the owner that the user's chart values imply.
        """
        recorded = node.labels.get(owner_label(component))
        if node.record and recorded:
            return recorded
        setting = getattr(self.settings, f"{component}_owner")
        rule = self.rule(node, component)
        # The system of a node group that is scaled to zero is only a guess.
        fixed = bool(node.name) and component in rule.get("fixed", ())
        if self.over_ssh(node) and not node.os["immutable"]:
            return "host" if setting == "auto" else setting
        chosen = implied if setting == "auto" else setting
        if chosen == "operator" and fixed:
            raise FleetError(
                f"The {component} cannot be the operator's on {node.name or 'these nodes'} ({node.os['name']}). "
                f"{rule['hint']} Set accel_{component}_owner to auto."
            )
        if chosen or recorded:
            return str(chosen or recorded)
        if fixed:
            return "image"
        if existing := self._existing_owner(node, component):
            return existing
        # An image without a driver has no toolkit either.
        if component == "toolkit" and self.owner(node, "driver") == "operator":
            return "operator"
        return str(dig(rule, "owners", component, default="operator"))

    def rule(self, node: Node, component: str) -> Mapping[str, Any]:
        rules = data_file(DATA / "owners.yml")["rules"]
        return next((rule for rule in rules if component in rule["owners"] and self.meets(node, rule["when"])), {})

    def meets(self, node: Node, when: Mapping[str, Any], owners: Mapping[str, str] | None = None) -> bool:
        """Whether a node meets a condition of the data files."""
        traits = {"service": self.survey.service, "os": node.os["id"], "model": node.model, **(owners or {})}
        labelled = all(node.labels.get(key) in allowed for key, allowed in when.get("labels", {}).items())
        return labelled and all(traits[key] in allowed for key, allowed in when.items() if key != "labels")

    def quarantine_toleration(self, policy: Object | None, *path: str) -> list[Object]:
        """The toleration of the quarantine taint to add to a policy, as a list that may be empty.

        Operands must come back on a quarantined node, or it never checks healthy. Adding the toleration restarts the
        drivers, so a policy that runs without it gets it only under accel_quarantine. `path` leads from the spec to the
        tolerations.
        """
        wanted = policy is None or self._quarantines or TOLERATION in dig(policy, "spec", *path, default=[])
        return [TOLERATION] if wanted else []

    def blocker(self, nodes: Iterable[Node], asker: str, abrupt: bool = False) -> str | None:
        """Why the operator `asker` may not disturb these nodes now, or None.

        A node that offers no device and runs no work cannot be disturbed. An `abrupt` change is one for which no
        operator drains.
        """
        names = {node.name for node in nodes if any(node.offers.values()) or node.name in self.in_use}
        if not names:
            return None
        used = abridged(sorted(names & self.in_use), 3, ", ")
        if used and self.settings.reboot == "never":
            return f"accel_reboot is never and work runs on {used}"
        if used and abrupt:
            return f"it would strike all nodes at once and undrained, and work runs on {used}"
        return self.other_mechanism(asker)

    def other_mechanism(self, asker: str) -> str | None:
        """Say what else is taking nodes out of service now, or return None.

        Only one mechanism may do so at a time, or their budgets would add up.
        """
        for node in self.survey.nodes:
            at_work = [
                name for name, label in UPGRADE_LABELS.items() if node.labels.get(label, "") not in ("", "upgrade-done")
            ]
            if any(map(TUNING_CORDON.match, node.annotations)):
                at_work.append("nodewright")
            if node.labels.get(OUT) == "rollout":
                at_work.append("the nodes playbook")
            if others := [name for name in at_work if name != asker]:
                return f"{others[0]} is still at work on {node.name}"
        return None

    @cached_property
    def in_use(self) -> set[str]:
        """The nodes on which a pod holds an accelerator or an RDMA device."""
        pods = self.cluster.each("v1", "Pod", fields=f"{LIVE_PODS},spec.nodeName!=")
        return {pod["spec"]["nodeName"] for pod in pods if _holds_a_device(pod)}

    def _existing_owner(self, node: Node, component: str) -> str | None:
        if component == "rdma":
            policy, enabled = self.nic_policy, bool(dig(self.nic_policy, "spec", "ofedDriver"))
        elif node.vendor != "nvidia":
            return None
        elif node.labels.get(GATES[component]) in ("false", "pre-installed"):
            return "image"
        else:
            policy, enabled = self.gpu_policy, dig(self.gpu_policy, "spec", component, "enabled", default=True)
        if policy is None:
            working = any(map(is_rdma, node.offers)) if component == "rdma" else node.accelerators_offered
            return "image" if working else None
        if enabled:
            return "operator"
        # The policy may have it off because SSH hosts install their own, which says nothing about other nodes.
        return "image" if node.accelerators_offered or not self._has_records else None

    @cached_property
    def _published(self) -> dict[str, Counter[str]]:
        """How many devices each DRA driver has on each node."""
        counts: dict[str, Counter[str]] = {}
        for spec in (item["spec"] for item in self.cluster.each(DRA_API, "ResourceSlice")):
            counts.setdefault(spec["driver"], Counter())[spec.get("nodeName", "")] += len(spec.get("devices") or [])
        return counts

    @cached_property
    def _has_records(self) -> bool:
        return any(node.record for node in self.survey.nodes)

    def _as_prepared(self, raw: Object) -> Object:
        """Add to a Node the labels and annotations that the node plays would have written outside check mode."""
        name = raw["metadata"]["name"]
        planned = self._ssh_host(name) or {}
        if planned.get("name") != name:
            return raw
        return merged(raw, {"metadata": {key: dict(planned.get(key) or {}) for key in ("labels", "annotations")}})


def _holds_a_device(pod: Mapping[str, Any]) -> bool:
    owners: Sequence[Mapping[str, Any]] = dig(pod, "metadata", "ownerReferences", default=[])
    if any(owner["kind"] == "DaemonSet" for owner in owners):
        return False
    limits = [
        name for container in pod["spec"]["containers"] for name in dig(container, "resources", "limits", default={})
    ]
    return bool(asked(pod) or any(map(is_rdma, limits)) or pod["spec"].get("resourceClaims"))
