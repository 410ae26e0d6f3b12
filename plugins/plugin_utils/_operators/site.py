"""One cluster as the operators see it: its facts, the user's settings, the owners, and its gate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from .._advisories.advisories import Advisories
from .._base.documents import data_file
from .._base.nested import dig, merged
from .._base.phrases import abridged
from .._config.clusters import ClusterVariables
from .._config.egress import Egress
from .._config.health import Reporting
from .._config.policy import Policy
from .._config.settings import Settings
from .._disruption.gate import Gate
from .._helm.program import Helm
from .._kube.client import Cluster
from .._kube.devices import is_rdma
from .._kube.nodes import Node
from .._kube.objects import Object
from .._kube.record import QUARANTINE, owner_label
from .._kube.suppliers import Suppliers
from .._kube.survey import Survey, survey
from .._kube.vendor_names import GATES

DRA_API = "resource.k8s.io/v1"
# A gate that only the GPU Operator writes. It stays when that is removed, with all its others.
VALIDATOR_GATE = "nvidia.com/gpu.deploy.operator-validator"
DATA = Path(__file__).parent / "data"
TOLERATION = {"key": QUARANTINE, "operator": "Exists", "effect": "NoSchedule"}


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
        self.policy = Policy.parse(variables)
        self.advisories = Advisories.of(variables.get)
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
        for name in ("survey", "suppliers", "_published"):
            vars(self).pop(name, None)
        self.gate.look_again()

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.cluster, self.policy, self.settings.reboot == "auto", self.progress)

    @cached_property
    def suppliers(self) -> Suppliers:
        return Suppliers(self.cluster)

    @property
    def gpu_policy(self) -> Object | None:
        return self.suppliers.gpu_policy

    @property
    def nic_policy(self) -> Object | None:
        return self.suppliers.nic_policy

    def offered(self, node: Node, dra_driver: str | None) -> int:
        """How many devices a node offers: through its device plugin, or the DRA drivers that match `dra_driver`."""
        if dra_driver is None:
            return node.accelerators_offered
        return sum(nodes[node.name] for driver, nodes in self._published.items() if fnmatchcase(driver, dra_driver))

    @property
    def budget(self) -> int:
        """How many nodes an operator may take out at once."""
        return self.gate.budget(len(self.survey.of()))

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
        labelled = node.labels.get(owner_label(component))
        if node.record and labelled:
            return labelled
        setting = getattr(self.settings, f"{component}_owner")
        supplied = component in self.suppliers.of(node.vendor, node.labels)
        if self.over_ssh(node) and not node.os["immutable"]:
            # Only the nodes playbook takes a component from an operator, since it drains the node first.
            if supplied:
                return "operator"
            if setting != "auto":
                return str(setting)
            follows_driver = component == "toolkit" and not node.accelerators_offered and node.vendor == "nvidia"
            return "operator" if follows_driver and self.owner(node, "driver") == "operator" else "host"

        rule = self.rule(node, component)
        # The system of a node group that is scaled to zero is only a guess.
        fixed = bool(node.name) and component in rule.get("fixed", ())
        chosen = implied if setting == "auto" else setting
        if chosen == "operator" and fixed:
            raise FleetError(
                f"The {component} cannot be the operator's on {node.name or 'these nodes'} ({node.os['name']}). "
                f"{rule['hint']} Set accel_{component}_owner to auto."
            )
        if chosen:
            return str(chosen)
        if fixed:
            return labelled or "image"
        if supplied:
            return "operator"
        if self._is_gated_off(node, component):
            return labelled if labelled in ("host", "image") else "image"
        # Our label outlasts an operator that someone has replaced by the nodes' own software.
        if labelled and not (labelled == "operator" and _works(node, component)):
            return labelled
        if existing := self._existing_owner(node, component):
            return existing
        # An image without a driver has no toolkit either.
        if component == "toolkit" and self.owner(node, "driver") == "operator":
            return "operator"
        return str(dig(rule, "owners", component, default="operator"))

    def unmoved(self, nodes: Sequence[Node], component: str) -> str | None:
        """Say where a variable takes a component from the operator, which only the nodes playbook can do."""
        setting = getattr(self.settings, f"{component}_owner")
        if setting in ("auto", "operator"):
            return None
        names = [
            node.name for node in nodes if node.name and not node.record and self.owner(node, component) == "operator"
        ]
        return (
            f"the {component} of {abridged(names, 3, ', ')} becomes the {setting}'s with the nodes playbook"
            if names
            else None
        )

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

    def _existing_owner(self, node: Node, component: str) -> str | None:
        """The owner that a node without a record shows, where no operator supplies the component."""
        if component == "rdma":
            policy, enabled = self.nic_policy, bool(dig(self.nic_policy, "spec", "ofedDriver"))
        elif node.vendor != "nvidia":
            return None
        else:
            policy, enabled = self.gpu_policy, dig(self.gpu_policy, "spec", component, "enabled", default=True)
        if policy is None:
            return "image" if _works(node, component) else None
        if enabled:
            return "operator"
        # The policy may have it off because SSH hosts install their own, which says nothing about other nodes.
        return "image" if node.accelerators_offered or not self._has_records else None

    def _is_gated_off(self, node: Node, component: str) -> bool:
        """Whether the node's label keeps the GPU Operator's component away, and is no leftover of a removed one."""
        if component not in GATES or node.labels.get(GATES[component]) not in ("false", "pre-installed"):
            return False
        installed = self.gpu_policy or self.suppliers.runs_nvidia_driver
        return bool(installed) or VALIDATOR_GATE not in node.labels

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


def _works(node: Node, component: str) -> bool:
    return any(map(is_rdma, node.offers)) if component == "rdma" else bool(node.accelerators_offered)
