"""The base class of the operators: the hooks through which `converge` installs, configures and removes one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from .._base.documents import data_file
from .._base.nested import dig, texts_in
from .._base.redaction import secrets_in
from .._base.waiting import wait_for
from .._config.roles.operator import OperatorVariables
from .._disruption.gate import Disruption
from .._disruption.outages import retry_advice, upgrade_state
from .._helm.history import RELEASE_NAME, find_release
from .._helm.images import Use
from .._kube.client import Change
from .._kube.explain import troubled_pods, unrolled
from .._kube.nodes import Node
from .._kube.objects import Object, describe
from .helm_installer import RECORD_LABEL, HelmInstaller
from .installer import Installer, InstallPlan, Setup
from .olm_installer import OlmInstaller, openshift
from .rules import RULE
from .site import DATA, Site

LABEL = "accel.fleet/operator"


class Operator:
    """One Kubernetes operator, and what it needs on this cluster.

    A subclass has a role and a data file of its `name`. Only `converge` writes to the cluster.
    """

    name: ClassVar[str]
    # Its role's variables. `options` holds their values.
    declaration: ClassVar[type[OperatorVariables]]
    # The components of a node that it can supply.
    components: Sequence[str] = ()
    # Node labels on which it acts with no budget of its own.
    paced_labels: Sequence[str] = ()
    # Whether its chart can run Node Feature Discovery.
    bundles_nfd = False

    def __init__(self, site: Site) -> None:
        self.site = site
        self.data = data_file(DATA / f"{self.name}.yml")
        self.title: str = self.data["title"]
        self.options = self.declaration(site.variables.get)
        self.state = self.options.state
        self.values = self.options.values
        self.namespace_asked = self.options.namespace
        self.version_asked = self.options.version
        self.wait = self.options.wait
        self.timeout = self.options.timeout
        # For the user: what is worth knowing, and what is left undone.
        self.notes: list[str] = []
        self.pending: list[str] = []
        self.check()

    def check(self) -> None:
        """Read the role's own variables, which checks each, and check how they fit together. No request is made."""

    def needed(self) -> bool:
        """Whether the cluster's hardware needs this operator."""
        raise NotImplementedError

    def wanted(self) -> str | None:
        """What the playbooks make of it: present, absent, or None to leave it alone."""
        if self.state == "auto":
            return "present" if self.needed() else None
        return None if self.state == "unmanaged" else self.state

    @cached_property
    def installer(self) -> Installer:
        """The installer to use: OLM on OpenShift where it has the operator, else Helm.

        An existing Helm release stays with Helm, on OpenShift too.
        """
        offered = self.site.survey.service == "openshift" and self.name in openshift()["packages"]
        if offered and not find_release(self.site.cluster, self.data["release"], [self.data["chart"]]):
            return OlmInstaller(self)
        return HelmInstaller(self)

    def home(self, version: str) -> tuple[str, str]:
        """The repository and name of that version's chart."""
        return self.data["repository"], self.data["chart"]

    def namespace_of(self, api_version: str) -> str:
        """The namespace of the operator's resources of that API version."""
        return self.installer.namespace

    def nodes(self) -> list[Node]:
        """The nodes that the operator serves."""
        return []

    def setup(self) -> Setup:
        raise NotImplementedError

    def resources(self, plan: InstallPlan) -> list[Object]:
        """The custom resources to apply after the installation, in order."""
        return []

    def disruptions(self, before: Object | None, after: Object | None) -> list[Disruption]:
        """What this change of an object disturbs."""
        return []

    def held_values(self, changes: Sequence[Change]) -> Sequence[str]:
        """The top-level chart values to leave as they are while these changes are withheld."""
        return ()

    def keeps(self, obj: Object) -> bool:
        """Whether to keep an object of ours that is no longer wanted, as when a node group is scaled to zero."""
        return False

    def label_disruption(self, node: Node, labels: Mapping[str, str | None]) -> Disruption | None:
        """What these new labels of a node disturb: by default, each component that they bring or take away."""
        after = {key: value for key, value in {**node.labels, **labels}.items() if value is not None}
        suppliers = self.site.suppliers
        moved = suppliers.of(node.vendor, node.labels) ^ suppliers.of(node.vendor, after)
        what = f"the owner of the {' and '.join(sorted(moved))}"
        return Disruption(what, [node], self.name, abrupt=True) if moved else None

    def paced_disruption(self, node: Node, labels: Mapping[str, str | None]) -> Disruption | None:
        """What those of the labels disturb that are among `paced_labels`, if they have to wait for their wave."""
        return None

    def admission_blockers(self) -> list[str]:
        """Why the operator cannot accept a custom resource yet."""
        return unrolled(self.site.cluster, self.installer.namespace, "Deployment")

    def blockers(self) -> list[str]:
        """Why the operator's custom resources are not ready yet."""
        return []

    def node_blocker(self, node: Node) -> str | None:
        """What one of its nodes still lacks, as words that follow the node's name."""
        return None

    def node_failure(self, node: Node) -> str | None:
        """What has gone wrong on one of its nodes for good, with the way out. Waiting would not help."""
        failed = upgrade_state(self.name, node.labels) == "upgrade-failed"
        if not failed or not node.ready or not self.site.suppliers.of(node.vendor, node.labels) & {"driver", "rdma"}:
            return None
        return f"{node.name} is in the driver upgrade state upgrade-failed. {retry_advice(self.name, node.name)}"

    def hints(self) -> list[str]:
        """Likely causes to show when the wait for readiness fails."""
        return []

    def removal(self) -> Setup:
        """Refuse a removal that would strand something, and return the node labels to write after it."""
        return Setup()

    def dependents(self) -> list[Object]:
        """Objects that are not ours, but must be deleted before the operator."""
        return []

    def secrets(self) -> list[str]:
        """Values to hide in output, besides the variables whose names mark them as secret."""
        return list(secrets_in([self.installer.installed_values, *self.options.structures()]))

    def driver(self) -> str | None:
        """The driver's version and owner, for the closing table."""
        return None

    def own_images(self) -> list[str]:
        """The texts that the user has put into the custom resources. accel_registry leaves them as written."""
        keys = self.data.get("overrides", ())
        return [text for key in keys for text in texts_in(getattr(self.options, key))]

    def pulled(self, use: Use) -> list[str]:
        """The images that nodes really pull for an image reference in an object."""
        return [use.reference]

    def driver_builds(self) -> list[tuple[Node, str]]:
        """The nodes for which it builds a driver from the vendor's package repository, each with the version."""
        return []

    def other_downloads(self) -> list[str]:
        """Notes on what the operator's pods download that the mirror list cannot name exactly."""
        return []

    @cached_property
    def carries_nfd(self) -> bool:
        """Whether this chart runs the cluster's one Node Feature Discovery. The chart that runs it now keeps it."""
        if not self.bundles_nfd or self.site.survey.service == "openshift":
            return False
        if self.site.cluster.check_mode and (claimed := self.site.earlier.get("nfd")):
            return bool(claimed == self.name)
        workers = self.site.survey.nfd_workers
        if workers:
            return all(self._released_by_us(worker) for worker in workers)
        # A deleted worker comes back with its own release.
        claims = self.site.cluster.each(
            "v1", "ConfigMap", labels=f"{RECORD_LABEL},accel.fleet/nfd=true", metadata_only=True
        )
        return all(claim["metadata"]["labels"][RECORD_LABEL] == self.name for claim in claims)

    @property
    def takes_nfd_rules(self) -> bool:
        """Whether the cluster will know a NodeFeatureRule by the time this chart is installed."""
        planned = self.site.cluster.check_mode and bool(self.site.earlier.get("nfd"))
        return self.carries_nfd or planned or self.site.cluster.serves(*RULE)

    def await_deletion(self, obj: Object) -> None:
        """Wait until a deleted object is gone.

        Only the operator can remove its finalizers, and the operator is about to be uninstalled.
        """
        cluster = self.site.cluster
        if not cluster.check_mode:
            wait_for(
                f"the {self.title} to let go",
                lambda: [f"{describe(obj)} still exists"] if cluster.live(obj) else [],
                self.timeout,
                self.site.progress,
                lambda: troubled_pods(cluster, self.installer.namespace),
            )

    def _released_by_us(self, obj: Mapping[str, Any]) -> bool:
        found = dig(obj, "metadata", "annotations", RELEASE_NAME), obj["metadata"]["namespace"]
        return found == (self.installer.release, self.installer.namespace)
