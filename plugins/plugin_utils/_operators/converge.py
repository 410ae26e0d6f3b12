"""Bring one operator to its wanted state: refuse, label, install, configure, wait."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig, merged
from .._base.waiting import abridged
from .._helm.images import relocated
from .._kube.client import ApiError, Change
from .._kube.connection import WEBHOOK_DOWN
from .._kube.objects import Object, differences, labelled, new_object, text_diff
from .._kube.schema import refuse_schema_errors, served_schemas
from .base import LABEL, Operator
from .installer import InstallPlan, Setup
from .olm_installer import privilege
from .readiness import Readiness


class OperatorRun:
    """Converges one operator on one cluster. In check mode it takes the same decisions and writes nothing."""

    def __init__(self, operator: Operator, earlier: OperatorRun | None = None) -> None:
        self._operator = operator
        self._site = operator.site
        self._cluster = operator.site.cluster
        self._withheld = False
        self.steps: list[str] = earlier.steps if earlier else []
        self.diffs: list[dict[str, str]] = earlier.diffs if earlier else []
        self.version: str | None = None

    def preflight(self) -> tuple[Setup, InstallPlan, list[Object]]:
        """Plan the installation and the custom resources, and raise every refusal before anything is written."""
        setup = self._operator.setup()
        if dig(setup.values, "nfd", "enabled") is False and dig(self._operator.values, "nfd", "enabled"):
            raise FleetError(
                f"{self._operator.name}_values sets nfd.enabled, but this cluster gets its Node Feature Discovery "
                "elsewhere and must run only one. Remove that value."
            )
        plan = self._operator.installer.plan(setup)
        resources = [self._ours(self._relocated(obj)) for obj in self._operator.resources(plan)]
        for obj in resources:
            refuse_schema_errors(obj, self._schema(obj, plan))
        return setup, plan, resources

    def present(self) -> None:
        operator, installer, before = self._operator, self._operator.installer, len(self.steps)
        setup, plan, resources = self.preflight()
        allowed = self._allowed_plan(setup, plan)
        objects = [self._ours(merged(obj, {"metadata": {"namespace": installer.namespace}})) for obj in setup.objects]
        self.version = allowed.version if allowed else installer.installed

        self._label_namespace()
        self._apply([*filter(None, [privilege(operator)]), *objects])
        self._label_nodes(setup.labels)
        if allowed and allowed.steps:
            self.steps += allowed.steps
            self.diffs += allowed.diffs
            operator.notes += allowed.notes
            if not self._cluster.check_mode:
                installer.apply(allowed)
        if allowed:
            self._apply(resources, after_operator=True)
        if not self._withheld:
            self._prune([*objects, *resources])
        if operator.wait and not self._withheld:
            readiness = Readiness(operator)
            if not self._cluster.check_mode:
                readiness.wait(changed=len(self.steps) > before)
            elif not self.steps:
                readiness.report()

    def absent(self) -> None:
        operator = self._operator
        afterwards = operator.removal()
        if operator.installer.installed and (
            reason := self._site.blocker(operator.nodes(), operator.name, abrupt=True)
        ):
            operator.pending.append(f"its removal is withheld: {reason}")
            return
        for obj in [*operator.dependents(), *self._existing()]:
            self._note(self._cluster.discard(obj))
            operator.await_deletion(obj)
        self.steps += operator.installer.remove()
        if binding := privilege(operator):
            self._note(self._cluster.discard(binding))
        self._label_nodes(afterwards.labels)

    def _schema(self, obj: Object, plan: InstallPlan) -> Object:
        """The schema to check this object against, or an empty one.

        The plan of a converged installation has no schemas. CRDs are large, so they are read only if the object
        changes.
        """
        kind = (obj["apiVersion"], obj["kind"])
        if plan.schemas or plan.steps or not differences(obj, self._cluster.live(obj)):
            return plan.schemas.get(kind, {})
        return served_schemas(self._cluster, [kind]).get(kind, {})

    def _allowed_plan(self, setup: Setup, plan: InstallPlan) -> InstallPlan | None:
        """The part of the plan that may run now: all of it, the part that disturbs no work, or None."""
        reason = self._first_blocker(plan.changes)
        if not reason:
            return plan
        self._withhold(reason)
        if self._operator.held_values and self._operator.installer.installed == plan.version:
            rest = self._operator.installer.plan(setup, self._operator.held_values)
            return None if self._first_blocker(rest.changes) or not rest.changes else rest
        return None

    def _first_blocker(self, changes: Iterable[Change]) -> str | None:
        for change in changes:
            if disruption := self._operator.disruption(change.before, change.after):
                what, nodes = disruption
                abrupt = self._operator.is_abrupt(change.before, change.after)
                if reason := self._site.blocker(nodes, self._operator.name, abrupt):
                    return f"the change of {what} is withheld: {reason}"
        return None

    def _withhold(self, reason: str) -> None:
        self._withheld = True
        self._operator.pending.append(reason)

    def _note(self, change: Change | None) -> None:
        if change:
            self.steps.append(change.summary)
            self.diffs.append(change.diff)

    def _label_namespace(self) -> None:
        labels = self._operator.data.get("namespace_labels", {})
        namespace = labelled(new_object("v1", "Namespace", self._operator.installer.namespace), labels)
        # Each operator has its own field manager, since operators may share a namespace.
        self._note(self._cluster.apply(namespace, manager=f"accel-fleet-{self._operator.name}"))

    def _apply(self, objects: Iterable[Object], after_operator: bool = False) -> None:
        """Apply the objects in order, and stop at the first whose change must be withheld.

        `after_operator` is for custom resources: the operator's webhook has to admit them, and the operator may install
        their CRDs itself.
        """
        readiness = Readiness(self._operator)
        for obj in objects:
            try:
                change = self._cluster.dry_run.apply(obj)
            except ApiError as error:
                # The dry run may have met the old operator's schema, or a webhook that is not up yet.
                if not (after_operator and (self.steps or WEBHOOK_DOWN in str(error))):
                    raise
                change = Change(self._cluster.live(obj), obj)
            if change and (reason := self._first_blocker([change])):
                self._withhold(reason)
                return
            if change and not self._cluster.check_mode:
                if after_operator:
                    readiness.wait_to_admit(obj)
                change = self._cluster.apply(obj)
            self._note(change)

    def _label_nodes(self, wanted: Mapping[str, Mapping[str, str | None]]) -> None:
        before: dict[str, Any] = {}
        after: dict[str, Any] = {}
        withheld: dict[str, list[str]] = {}
        for node in self._site.survey.nodes:
            labels = {key: value for key, value in wanted.get(node.name, {}).items() if node.labels.get(key) != value}
            reasons = (
                f"{key} is withheld: {why}" for key in labels if (why := self._operator.label_blocker(node, key))
            )
            if reason := next(reasons, None):
                withheld.setdefault(reason, []).append(node.name)
            elif labels:
                self._cluster.patch("v1", "Node", node.name, {"metadata": {"labels": labels}})
                before[node.name] = {key: node.labels[key] for key in labels if key in node.labels}
                after[node.name] = {key: value for key, value in labels.items() if value is not None}
        if withheld:
            self._withhold(f"the change of {abridged(list(withheld), 3)}")
        if after:
            self.steps.append(f"label {abridged(list(after), 5, ', ')}")
            self.diffs.append(text_diff("node labels", {name: was for name, was in before.items() if was}, after))

    def _prune(self, wanted: Iterable[Object]) -> None:
        kept = {(obj["kind"], obj["metadata"]["name"]) for obj in wanted}
        for obj in self._existing():
            if (obj["kind"], obj["metadata"]["name"]) not in kept and not self._operator.keeps(obj):
                if reason := self._first_blocker([Change(obj, None)]):
                    self._withhold(reason)
                    return
                self._note(self._cluster.discard(obj))

    def _existing(self) -> list[Object]:
        """The objects that carry our label."""
        selector = f"{LABEL}={self._operator.name}"
        kinds = self._operator.data.get("kinds", ())
        namespaces = {version: self._operator.namespace_of(version) for version, _unused in kinds}
        return [
            obj
            for version, kind in kinds
            for obj in self._cluster.each(version, kind, namespaces[version], labels=selector)
        ]

    def _ours(self, obj: Object) -> Object:
        return labelled(obj, {LABEL: self._operator.name})

    def _relocated(self, obj: Object) -> Object:
        registry = self._site.registry
        if not registry:
            return obj
        return merged(obj, {"spec": relocated(obj.get("spec", {}), registry, self._operator.own_images())})
