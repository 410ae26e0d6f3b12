"""Bring one operator to its wanted state: refuse, label, install, configure, wait."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ...module_utils._errors import FleetError
from .._base.nested import dig, merged
from .._base.phrases import abridged
from .._disruption.errors import Deferred
from .._disruption.gate import Disruption
from .._helm.images import relocated
from .._kube.client import ApiError, Change
from .._kube.connection import WEBHOOK_DOWN
from .._kube.objects import Object, differences, labelled, new_object
from .._kube.schema import refuse_schema_errors, served_schemas
from .base import LABEL, Operator
from .installer import InstallPlan, Setup
from .labelling import LabelPlan, Labels, write_labels
from .olm_installer import privilege
from .readiness import Readiness
from .remembered import Remembered


class OperatorRun:
    """Converges one operator on one cluster. In check mode it takes the same decisions and writes nothing."""

    def __init__(self, operator: Operator, earlier: OperatorRun | None = None) -> None:
        self._operator = operator
        self._site = operator.site
        self._cluster = operator.site.cluster
        self._gate = operator.site.gate
        self._withheld = False
        self.steps: list[str] = earlier.steps if earlier else []
        self.diffs: list[dict[str, str]] = earlier.diffs if earlier else []
        self.version: str | None = None
        # For a saved plan: the labels that it writes by Node, and the hand-made values that ours replace.
        self.labels: dict[str, dict[str, str | None]] = {}
        self.overrides: list[str] = []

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
        """Decide all that must be withheld, and only then write the rest."""
        installer = self._operator.installer
        setup, plan, resources = self.preflight()
        objects = [self._ours(merged(obj, {"metadata": {"namespace": installer.namespace}})) for obj in setup.objects]
        remembered = Remembered(self._operator)
        if remembered.forgotten and (plan.steps or self._would_change([*objects, *resources])):
            self.version = installer.installed
            self._withhold(remembered.objection)
            return
        allowed = self._allowed_plan(setup, plan)
        self.version = allowed.version if allowed else installer.installed
        disruptions = [*allowed.disruptions, *self._disruptions(allowed.changes)] if allowed else []

        # A policy and its networks hang together, so they change together or not at all.
        stale = [] if self._withheld else self._unwanted([*objects, *resources])
        foreseen = [self._foresee(obj, bool(plan.steps)) for obj in resources] if allowed else []
        theirs = self._disruptions([*filter(None, foreseen), *(Change(obj, None) for obj in stale)])
        if reason := self._gate.withholds(theirs):
            self._withhold(reason)
        if reason or not allowed:
            resources, stale, theirs = [], [], []

        labels = LabelPlan.of(self._operator, setup.labels, holding_back=self._withheld)
        if labels.withheld:
            self._withhold(abridged(list(dict.fromkeys(labels.withheld)), 3))
        unmoved = (self._site.unmoved(self._operator.nodes(), part) for part in self._operator.components)
        self._operator.pending += filter(None, unmoved)
        before = len(self.steps)
        try:
            with self._gate.permit([*disruptions, *theirs, *labels.disruptions]):
                self._mark_namespace(remembered.annotation(remembered.earlier | remembered.given))
                self._apply([*filter(None, [privilege(self._operator)]), *objects])
                self._label_nodes(labels.now)
                self._install(allowed, setup)
                self._apply(resources, after_operator=True)
                for obj in stale:
                    self._note(self._cluster.discard(obj))
                if not self._withheld and remembered.earlier - remembered.given - remembered.forgotten:
                    self._mark_namespace(remembered.annotation(remembered.given | remembered.forgotten))
                if labels.paced and any(self._gate.at_stake(each) for each in [*disruptions, *theirs]):
                    self._verify(before)
                self._label_in_waves(labels)
                self._verify(before)
        except Deferred as late:
            self._withhold(str(late))

    def absent(self) -> None:
        operator = self._operator
        afterwards = operator.removal()
        operator.installer.refuse_removal()
        leaving = [*operator.dependents(), *self._existing()]
        disruptions = []
        if operator.installer.installed:
            disruptions = [Disruption("its installation", operator.nodes(), operator.name, abrupt=True)]
            disruptions += [each for each in self._disruptions(Change(obj, None) for obj in leaving) if each.used_on]
        if reason := next(filter(None, map(self._gate.objection, disruptions)), None):
            operator.pending.append(f"its removal is withheld: {reason}")
            return
        try:
            with self._gate.permit(disruptions):
                for obj in leaving:
                    self._note(self._cluster.discard(obj))
                    operator.await_deletion(obj)
                self.steps += operator.installer.remove()
                if binding := privilege(operator):
                    self._note(self._cluster.discard(binding))
                self._label_nodes(afterwards.labels)
        except Deferred as late:
            self._withhold(str(late))

    def _install(self, plan: InstallPlan | None, setup: Setup) -> None:
        if plan and plan.steps:
            self.steps += plan.steps
            self.diffs += plan.diffs
            self._operator.notes += plan.notes
            self.overrides += plan.overrides
            if not self._cluster.check_mode:
                self._operator.installer.apply(plan)
        namespace = self._operator.installer.namespace
        for name, keys in setup.config_keys.items():
            live = self._cluster.get("v1", "ConfigMap", name, namespace)
            missing = {key: text for key, text in keys.items() if key not in dig(live, "data", default={})}
            if live and missing:
                self._note(Change(live, self._cluster.patch("v1", "ConfigMap", name, {"data": missing}, namespace)))

    def _verify(self, steps_before: int) -> None:
        if not self._operator.wait or self._withheld:
            return
        readiness = Readiness(self._operator)
        if not self._cluster.check_mode:
            readiness.wait(changed=len(self.steps) > steps_before)
        elif not self.steps:
            readiness.report()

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
        reason = self._gate.withholds(self._disruptions(plan.changes))
        if not reason:
            return plan
        self._withhold(reason)
        held = self._operator.held_values(plan.changes)
        if held and self._operator.installer.installed == plan.version:
            rest = self._operator.installer.plan(setup, held)
            return None if self._gate.withholds(self._disruptions(rest.changes)) or not rest.changes else rest
        return None

    def _disruptions(self, changes: Iterable[Change]) -> list[Disruption]:
        return [each for change in changes for each in self._operator.disruptions(change.before, change.after)]

    def _foresee(self, obj: Object, operator_changes: bool) -> Change | None:
        """What applying a custom resource would change."""
        try:
            return self._cluster.dry_run.apply(obj)
        except ApiError as error:
            # The dry run may have met the old operator's schema, or a webhook that is not up yet.
            if not (operator_changes or WEBHOOK_DOWN in str(error)):
                raise
            return Change(self._cluster.live(obj), obj)

    def _withhold(self, reason: str) -> None:
        self._withheld = True
        self._operator.pending.append(reason)

    def _note(self, change: Change | None) -> None:
        if change:
            self.steps.append(change.summary)
            self.diffs.append(change.diff)

    def _would_change(self, wanted: Sequence[Object]) -> bool:
        return any(self._foresee(obj, operator_changes=False) for obj in wanted) or bool(self._unwanted(wanted))

    def _mark_namespace(self, annotations: Mapping[str, str]) -> None:
        labels = self._operator.data.get("namespace_labels", {})
        namespace = labelled(new_object("v1", "Namespace", self._operator.installer.namespace), labels)
        if annotations:
            namespace["metadata"]["annotations"] = dict(annotations)
        # Each operator has its own field manager, since operators may share a namespace.
        self._note(self._cluster.apply(namespace, manager=f"accel-fleet-{self._operator.name}"))

    def _apply(self, objects: Iterable[Object], after_operator: bool = False) -> None:
        """Apply the objects in order.

        `after_operator` is for custom resources: the operator's webhook has to admit them, and the operator may install
        their CRDs itself.
        """
        readiness = Readiness(self._operator)
        for obj in objects:
            change = self._foresee(obj, after_operator and bool(self.steps))
            if change and not self._cluster.check_mode:
                # A new operator's defaults may make more of the change than was foreseen.
                with self._gate.permit(self._disruptions([change])):
                    if after_operator:
                        readiness.wait_to_admit(obj)
                    change = self._cluster.apply(obj)
            self._note(change)

    def _label_nodes(self, wanted: Mapping[str, Labels]) -> None:
        if written := write_labels(self._site, wanted):
            self.steps.append(written[0])
            self.diffs.append(written[1])
            for node, labels in written[2].items():
                self.labels.setdefault(node, {}).update(labels)

    def _label_in_waves(self, labels: LabelPlan) -> None:
        waits = self._operator.wait and not self._cluster.check_mode
        withheld = self._gate.in_waves(
            labels.paced_disruptions,
            lambda wave: self._label_nodes({name: labels.paced[name] for name in wave}),
            Readiness(self._operator).wait_for_nodes if waits else None,
        )
        for reason in dict.fromkeys(withheld.values()):
            nodes = abridged([name for name in withheld if withheld[name] == reason], 3, ", ")
            self._withhold(f"the change of {labels.paced_disruptions[0].what} of {nodes} is withheld: {reason}")

    def _unwanted(self, wanted: Iterable[Object]) -> list[Object]:
        kept = {(obj["kind"], obj["metadata"]["name"]) for obj in wanted}
        found = (obj for obj in self._existing() if (obj["kind"], obj["metadata"]["name"]) not in kept)
        return [obj for obj in found if not self._operator.keeps(obj)]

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
        if not registry or "spec" not in obj:
            return obj
        return merged(obj, {"spec": relocated(obj.get("spec", {}), registry, self._operator.own_images())})
