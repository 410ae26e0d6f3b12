"""Install an operator on OpenShift, through the Operator Lifecycle Manager."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...module_utils._errors import FleetError
from .._base.documents import data_file
from .._base.nested import dig, merged
from .._base.waiting import wait_for
from .._config.roles.operator import OlmVariables
from .._disruption.gate import Disruption
from .._kube.client import Change
from .._kube.objects import Object, labelled, new_object
from .._kube.schema import refuse_schema_errors, served_schemas
from .._kube.suppliers import in_force
from .installer import InstallPlan, Setup
from .olm_policies import MAKERS, Inputs
from .olm_subscription import MADE_FOR, MARKETPLACE, OLM, Desired, Subscription
from .options import Options
from .site import DATA

if TYPE_CHECKING:
    from .base import Operator


def openshift() -> dict[str, Any]:
    return data_file(DATA / "openshift.yml")


def privilege(operator: Operator) -> Object | None:
    """The binding that lets the pods of an operator's namespace use the privileged constraints, where they need it."""
    if operator.site.survey.service != "openshift" or operator.name not in openshift()["privileged"]:
        return None
    group, namespace = "rbac.authorization.k8s.io", operator.installer.namespace
    return {
        "apiVersion": f"{group}/v1",
        "kind": "RoleBinding",
        "metadata": {"name": f"accel-{operator.name.replace('_', '-')}-privileged", "namespace": namespace},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "system:openshift:scc:privileged"},
        "subjects": [{"apiGroup": group, "kind": "Group", "name": f"system:serviceaccounts:{namespace}"}],
    }


@dataclass
class OlmWork:
    setup: Setup
    hold: Sequence[str]
    # Each Subscription with the objects that it needs and the version to arrive at.
    parts: list[tuple[Subscription, list[Object], str | None]]


class OlmInstaller:
    release = None
    # Every Subscription is adopted.
    managed = True

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._site = operator.site
        self._cluster = operator.site.cluster
        self._package = openshift()["packages"][operator.name]
        olm = operator.options.olm if isinstance(operator.options, OlmVariables) else {}
        options = Options(f"{operator.name}_olm.", olm)
        self._desired = Desired.parse(options, operator.version_asked, operator.namespace_asked)
        self.subscription = Subscription(self._cluster, operator.name, self._package, self._desired)
        self.namespace = self.subscription.namespace
        self.installed_values: Object = {}
        self.hand_made_values: Object = {}

    @property
    def installed(self) -> str | None:
        return self.subscription.installed

    def plan(self, setup: Setup, hold: Sequence[str] = ()) -> InstallPlan:
        self._refuse_bad_input()
        main, upgrade = self.subscription, self._may_upgrade()
        version = main.target if upgrade else main.installed
        companions = [(other, other.objects(), None) for other in self._companions(setup)]
        parts = [*companions, (main, main.objects(upgrade), version)]
        plan = InstallPlan(
            version or self._package.get("line", ""), work=OlmWork(setup, hold, parts), schemas=self._schemas()
        )
        for subscription, objects, wanted in parts:
            changes = [self._cluster.dry_run.apply(obj) for obj in objects]
            plan.steps += [change.summary for change in changes if change]
            plan.diffs += [change.diff for change in changes if change]
            if not subscription.installed or wanted not in (None, subscription.installed):
                plan.steps.append(f"install {subscription.name} {wanted or 'from its channel'} through OLM")
        if main.installed and version not in (None, main.installed):
            plan.disruptions.append(self._upgrade())
        if main.waiting_upgrade and version == main.installed:
            self._operator.notes.append(
                f"OLM offers {main.waiting_upgrade}. To take it, set {self._operator.name}_version"
            )
        plan.changes = [change for obj in self._policies(setup, hold) if (change := self._cluster.dry_run.apply(obj))]
        plan.steps += [change.summary for change in plan.changes]
        plan.diffs += [change.diff for change in plan.changes]
        return plan

    def apply(self, plan: InstallPlan) -> None:
        work: OlmWork = plan.work
        timeout = self._operator.timeout or 60
        for subscription, objects, version in work.parts:
            namespace = new_object("v1", "Namespace", subscription.namespace)
            if subscription is not self.subscription and not self._cluster.live(namespace):
                self._cluster.create(namespace)
            for obj in objects:
                self._cluster.apply(obj)
            subscription.settle(timeout, self._site.progress, version)
        # Build the policies again, since the bundle's example and its CRD exist only now.
        for obj in self._policies(work.setup, work.hold):
            self._await_kind(obj, timeout)
            self._cluster.apply(obj)

    def refuse_removal(self) -> None:
        """Refuse nothing: OLM has no command that could be under way."""

    def remove(self) -> list[str]:
        """Delete the policy, our ConfigMaps and the Subscription, and return the steps.

        The policy goes first, while the operator can still clean up. Companions stay, as others may use them.
        """
        changes: list[Change | None] = []
        if policy := self._live_policy():
            changes.append(self._cluster.discard(policy))
            self._operator.await_deletion(policy)
        for item in self._cluster.list("v1", "ConfigMap", self.namespace, labels=f"{MADE_FOR}={self._operator.name}"):
            changes.append(self._cluster.discard(item))
        return [change.summary for change in [*changes, *self.subscription.remove()] if change]

    def packages(self, setup: Setup) -> list[Object]:
        """The OLM packages that a mirrored catalogue must hold."""
        companions = (Subscription(self._cluster, self._operator.name, x, Desired()) for x in self._needed(setup))
        return [subscription.listing() for subscription in (self.subscription, *companions)]

    def manifest(self, plan: InstallPlan) -> list[Object]:
        """The policy and its ConfigMaps, which elsewhere the chart makes."""
        return self._policies(plan.work.setup, ())

    def _refuse_bad_input(self) -> None:
        operator = self._operator
        if not self._cluster.serves(OLM, "Subscription"):
            raise FleetError(
                "This cluster is taken for OpenShift, but it has no Operator Lifecycle Manager. Check accel_service."
            )
        if operator.values and operator.name not in MAKERS:
            raise FleetError(
                f"On OpenShift the {operator.title} has no chart to take {operator.name}_values. Remove them."
            )

    def _upgrade(self) -> Disruption:
        """A new operator restarts its operands, among them the one that configures the container engine."""
        return Disruption("its version", self._operator.nodes(), self._operator.name)

    def _may_upgrade(self) -> bool:
        """Whether the operator may be upgraded now. If not, the reason is added to its pending list."""
        main = self.subscription
        if not main.installed or main.target == main.installed:
            return True
        reason = self._site.gate.objection(self._upgrade())
        if reason and (line := f"the upgrade to {main.target} is withheld: {reason}") not in self._operator.pending:
            self._operator.pending.append(line)
        return reason is None

    def _needed(self, setup: Setup) -> list[Object]:
        packages = openshift()["companions"].get(self._operator.name, ())
        return [package for package in packages if "when" not in package or dig(setup.values, *package["when"])]

    def _companions(self, setup: Setup) -> list[Subscription]:
        """The Subscriptions of companion operators that are missing or half installed. Others are left alone."""
        asked, found = self._desired, []
        own = asked.source or (asked.catalog_image and f"accel-{self.subscription.name}")
        for package in self._needed(setup):
            desired = Desired()
            # A mirror has one catalogue for everything, or none under Red Hat's name.
            if own and not self._cluster.get(OLM, "CatalogSource", package["source"], MARKETPLACE):
                desired = Desired(
                    source=own, source_namespace=asked.source_namespace, catalog_image=asked.catalog_image
                )
            found.append(Subscription(self._cluster, self._operator.name, package, desired))
        return [subscription for subscription in found if not subscription.installed]

    def _live_policy(self) -> Object | None:
        if self._operator.name not in MAKERS:
            return None
        return in_force(self._cluster.each(*MAKERS[self._operator.name][0], self.namespace))

    def _policies(self, setup: Setup, hold: Sequence[str]) -> list[Object]:
        operator = self._operator
        if operator.name not in MAKERS:
            return []
        live = self._live_policy()
        given = Inputs(
            setup, operator.values, self.namespace, live, self.subscription.csv, self._site.registry, openshift()
        )
        *others, policy = MAKERS[operator.name][1](given)
        if live and hold:
            policy["spec"] = {key: value for key, value in policy["spec"].items() if key not in hold}
            policy["spec"] |= {key: live["spec"][key] for key in hold if key in live["spec"]}
        schema = self._schemas().get((policy["apiVersion"], policy["kind"]), {})
        refuse_schema_errors(merged(live or {}, policy), schema, f"{operator.name}_values")
        mark = {MADE_FOR: operator.name}
        ours = live is None or dig(live, "metadata", "labels", MADE_FOR)
        return [*(labelled(obj, mark) for obj in others), labelled(policy, mark) if ours else policy]

    def _schemas(self) -> dict[tuple[str, str], Object]:
        """The served schemas of the operator's kinds, or none if an upgrade is about to replace them."""
        if self.subscription.target != self.installed:
            return {}
        kinds = list(self._operator.data.get("policies", ()))
        if self._operator.name in MAKERS:
            kinds.append(MAKERS[self._operator.name][0])
        return served_schemas(self._cluster, kinds)

    def _await_kind(self, obj: Object, timeout: int) -> None:
        missing = [f"{obj['kind']} is not served yet"]
        wait_for(
            "the operator's CRDs",
            lambda: [] if self._cluster.serves(obj["apiVersion"], obj["kind"]) else missing,
            timeout,
        )
