"""Install an operator from its Helm chart: plan what differs, then bring the release there."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...module_utils._errors import FleetError, newer_format
from .._base.nested import dig
from .._base.phrases import abridged
from .._base.waiting import wait_for
from .._config.roles.operator import VersionCheck
from .._helm import values as helm_values
from .._helm.chart import Chart, Source
from .._helm.crds import foreign_crds
from .._helm.drift import Contents
from .._helm.history import find_release, revisions
from .._helm.images import relocated
from .._helm.pending import Pending, next_attempt
from .._helm.release import Release
from .._kube.client import Change
from .._kube.objects import Object, condition, describe, labelled, new_object, text_diff
from .._kube.schema import CRD, refuse_schema_errors, schemas
from .installer import InstallPlan, Setup
from .versions import refuse_jump

if TYPE_CHECKING:
    from .base import Operator

RECORD_LABEL = "accel.fleet/release-of"
RELEASE_LABEL = "accel.fleet/release"
FORMAT = 1


@dataclass
class HelmWork:
    """What `HelmInstaller.apply` needs to carry out a plan.

    `record` notes which values are ours. With it, a converged release needs neither the chart nor Helm.
    """

    record: dict[str, Any]
    values: Object
    objects: list[Object]
    crds: Sequence[Object] = ()
    chart: Chart | None = None
    force: bool = False


class HelmInstaller:
    release: str
    namespace: str

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._site = operator.site
        self._cluster = operator.site.cluster
        data, asked = operator.data, operator.namespace_asked
        found = find_release(self._cluster, data["release"], [data["chart"], *data.get("former_charts", ())])
        found = found or self._recorded_release()
        self.release, self.namespace = found or (data["release"], asked or data["namespace"])
        if asked and asked != self.namespace:
            raise FleetError(
                f"The {operator.title} is installed in the namespace {self.namespace}, and Helm cannot move it to "
                f"{asked}. Unset {operator.name}_namespace, or remove it first with {operator.name}_state: absent."
            )
        self._release = Release(self._cluster, self._site.helm, self.release, self.namespace)
        self._omits = data.get("omits", ())
        self._contents = Contents(self._cluster, self.release, self.namespace, data.get("takes_over", ()), self._omits)
        self._record_name = f"accel-fleet-{operator.name.replace('_', '-')}"

    @property
    def installed(self) -> str | None:
        return self._release.current.version if self._release.current else None

    @property
    def managed(self) -> bool:
        return bool(self._record)

    @property
    def installed_values(self) -> Object:
        return self._release.current.values if self._release.current else {}

    @property
    def hand_made_values(self) -> Object:
        return helm_values.without(self.installed_values, map(tuple, self._record.get("ours", ())))

    def plan(self, setup: Setup, hold: Sequence[str] = ()) -> InstallPlan:
        release, current, source = self._release, self._release.current, self._source(self._site.chart_source)
        if not release.history:
            self._refuse_a_second_installation()
        self._pending.refuse_anothers()
        by_hand = self.hand_made_values
        own = helm_values.layered(setup.values, self._operator.values)
        values = helm_values.layered(setup.defaults, by_hand, own)
        ours = {*helm_values.paths(own), *(set(helm_values.paths(values)) - set(helm_values.paths(by_hand)))}
        desired = json.dumps([values, sorted(ours), source.identity, self._site.registry, hold], sort_keys=True)
        record = {
            **{key: value for key, value in self._record.items() if key != "attempt"},
            "format": FORMAT,
            "wish": hashlib.sha256(desired.encode()).hexdigest(),
            "revision": current.number if current else 0,
        }
        if current and record == self._record and not release.stuck and self._has_its_crds():
            changes = self._contents.changes(current.objects, current.objects)
            plan = InstallPlan(
                current.version,
                changes=changes,
                objects=current.objects,
                work=HelmWork(record, current.values, current.objects),
            )
            return _with_changes(plan, "restore")

        chart = source.fetch(self._site.helm, self._site.egress)
        self._refuse_bad_input(chart)
        if registry := self._site.registry:
            moved = relocated(helm_values.layered(chart.defaults, setup.defaults, setup.values), registry)
            moved = helm_values.without(moved, helm_values.paths(by_hand))
            values = helm_values.layered(values, moved, self._operator.values)
            ours |= set(helm_values.paths(moved))
        if current and hold:
            values = {key: value for key, value in values.items() if key not in hold}
            values |= {key: current.values[key] for key in hold if key in current.values}
            ours |= {tuple(path) for path in self._record.get("ours", ()) if path[0] in hold}
        plan = self._compare(chart, values, {**record, "ours": sorted(map(list, ours)), "chart": source.identity})
        if kept := sorted(".".join(path) for path in helm_values.paths(helm_values.without(by_hand, ours))):
            plan.notes.append(f"Kept the release's own values: {abridged(kept, 10, ', ')}")
        if lost := sorted(".".join(at) for at in helm_values.paths(by_hand) if dig(values, *at) != dig(by_hand, *at)):
            plan.overrides.append(f"These hand-made values of {self.release} are replaced: {abridged(lost, 10, ', ')}")
        return plan

    def apply(self, plan: InstallPlan) -> None:
        work: HelmWork = plan.work
        self._cluster.guard.require("a Helm upgrade")
        timeout = max(self._operator.timeout, 60)
        if work.chart:
            self._pending.wait_until_free(timeout, self._site.progress)
        for crd in work.crds:
            self._cluster.apply(crd)
        wait_for("the chart's CRDs", lambda: self._unestablished(work.crds), 120, self._site.progress)
        if work.chart:
            self._release.unstick()
            # Save the record first. If this run dies, the next must not mistake our values for hand-made ones.
            ours = {*map(tuple, self._record.get("ours", ())), *map(tuple, work.record["ours"])}
            attempt = next_attempt(self._release, work.chart.version, work.values, timeout)
            begun = {"format": FORMAT, "ours": sorted(map(list, ours)), "wish": "", "attempt": attempt}
            self._save({**self._record, **begun})
            self._site.progress(plan.steps[0])
            self._release.upgrade(work.chart, work.values, timeout, work.force)
        if lost := self._contents.mend(work.objects):
            raise FleetError(
                f"The cluster does not keep these fields of the {self._operator.title}: {abridged(lost, 10, ', ')}. "
                "Look for an admission webhook or another controller that changes them."
            )
        self._save({**work.record, "revision": self._release.history[-1].number})

    def refuse_removal(self) -> None:
        if self._removal_overtakes:
            self._pending.refuse_anothers()

    def remove(self) -> list[str]:
        steps = []
        if self._release.history:
            steps.append(f"uninstall the release {self.namespace}/{self.release}")
            self.refuse_removal()
            if not self._cluster.check_mode:
                timeout = max(self._operator.timeout, 60)
                if self._removal_overtakes:
                    self._pending.wait_until_free(timeout, self._site.progress)
                self._cluster.guard.require("a Helm uninstall")
                self._release.uninstall(timeout)
        change = self._cluster.delete("v1", "ConfigMap", self._record_name, self.namespace)
        if change:
            steps.append(change.summary)
        return steps

    def origin(self) -> Source | None:
        """The source from which a mirror gets the chart, or None for the user's own file or folder."""
        source = self._source(None)
        return None if source.local else source

    def manifest(self, plan: InstallPlan) -> list[Object]:
        """The plan's objects together with the chart's hooks."""
        chart = self._source(self._site.chart_source).fetch(self._site.helm, self._site.egress)
        return self._release.render(chart, plan.work.values, self._site.survey.version, hooks=True)[1]

    def _compare(self, chart: Chart, values: Object, record: dict[str, Any]) -> InstallPlan:
        release, current = self._release, self._release.current
        crds, objects = release.render(chart, values, self._site.survey.version)
        plan = InstallPlan(
            chart.version, objects=objects, schemas=schemas([*crds, *(obj for obj in objects if obj["kind"] == CRD[1])])
        )
        for obj in objects:
            schema = plan.schemas.get((obj["apiVersion"], obj["kind"]), {})
            refuse_schema_errors(obj, schema, f"{self._operator.name}_values")
        foreign = self._foreign_crds(crds)
        record.pop("foreign_crds", None)
        if foreign:
            record["foreign_crds"] = foreign
            plan.notes.append(f"Left the CRDs that something else has installed: {abridged(foreign, 10, ', ')}")
        own = (crd for crd in crds if crd["metadata"]["name"] not in foreign)
        stale = [change for crd in own if (change := self._cluster.dry_run.apply(crd))]
        outdated = {change.after["metadata"]["name"] for change in stale if change.after}
        record["crds"] = sorted(crd["metadata"]["name"] for crd in crds)
        plan.work = work = HelmWork(
            record, values, objects, [crd for crd in crds if crd["metadata"]["name"] in outdated]
        )
        plan.changes = self._contents.changes(current.objects if current else [], objects)

        where = f"the release {self.namespace}/{self.release}"
        request_changed = not current or (current.version, current.values) != (chart.version, values)
        if (
            request_changed
            or release.stuck
            or (current and self._record.get("chart") != record["chart"] and plan.changes)
        ):
            work.chart = chart
            # Helm also puts back what the role has taken over, until the role writes it again.
            whole = Contents(self._cluster, self.release, self.namespace, omitted=self._omits)
            if current and self._operator.data.get("takes_over"):
                plan.changes = whole.changes(current.objects, objects)
            edited = bool(current and whole.changes(current.objects, current.objects))
            work.force = bool(release.history) and (
                not request_changed or edited or not release.deployed or bool(release.stuck)
            )
            verb = f"upgrade {where} from {current.version} to" if current else f"install {where} from"
            plan.steps.append(f"{verb} the chart {chart.name} {chart.version}")
            plan.diffs.append(text_diff(f"values of {where}: {plan.steps[0]}", self.installed_values, values))
        if stuck := release.stuck:
            plan.steps.append(f"recover {where}, whose revision {stuck.number} is {stuck.status}")
        plan.steps += [change.summary for change in stale]
        _with_changes(plan, None if work.chart else "restore", creations=bool(current))
        if not plan.steps and record != self._record:
            plan.steps.append(f"record which values of {where} are managed here")
        return plan

    def _foreign_crds(self, crds: Sequence[Object]) -> list[str]:
        groups = {api_version.partition("/")[0] for api_version, _kind in self._operator.data.get("policies", ())}
        brought = set(self._record.get("crds", ())) - set(self._record.get("foreign_crds", ()))
        adopting = bool(self._release.current) and "crds" not in self._record
        return foreign_crds(self._cluster, crds, self.release, groups, brought, adopting)

    @property
    def _removal_overtakes(self) -> bool:
        """Whether an uninstall could cut across another Helm command. An unfinished uninstall has the same aim."""
        return bool(self._release.history) and self._release.history[-1].status != "uninstalling"

    @property
    def _pending(self) -> Pending:
        return Pending(self._cluster, self._release, self._record.get("attempt"))

    def _source(self, mirror: str | None) -> Source:
        """Where the chart comes from. With no version asked for, the installed one stays."""
        operator, default = self._operator, self._operator.data["version"]
        version = self.installed or default
        if operator.version_asked:
            version = ("v" if default.startswith("v") else "") + operator.version_asked
        repository, name = operator.home(version)
        return Source.choose(operator.options.chart, name, repository, version, mirror)

    def _refuse_bad_input(self, chart: Chart) -> None:
        operator = self._operator
        if chart.name not in (operator.data["chart"], *operator.data.get("former_charts", ())):
            raise FleetError(f"{operator.name}_chart is the chart {chart.name}, not {operator.data['chart']}.")
        if operator.options.validate_values and (wrong := helm_values.unknown(operator.values, chart)):
            raise FleetError(
                f"{operator.name}_values does not suit the chart {chart.name} {chart.version}: {' '.join(wrong)} "
                f"To pass them on anyway, set {operator.name}_validate_values: false."
            )
        lines = operator.data.get("release_lines")
        checks = isinstance(operator.options, VersionCheck) and operator.options.validate_version
        if lines and self.installed and checks:
            refuse_jump(operator.name, self.installed, chart.version, lines)

    def _recorded_release(self) -> tuple[str, str] | None:
        """The name and namespace of the release that our record names, if it still exists.

        Nothing else leads to an adopted release of another name once its Deployment has been deleted.
        """
        ours = f"{RECORD_LABEL}={self._operator.name},{RELEASE_LABEL}"
        for record in self._cluster.each("v1", "ConfigMap", labels=ours, metadata_only=True):
            found = record["metadata"]["labels"][RELEASE_LABEL], record["metadata"]["namespace"]
            if revisions(self._cluster, *found):
                return found
        return None

    def _refuse_a_second_installation(self) -> None:
        name = self._operator.name
        policies = (obj for kind in self._operator.data.get("policies", ()) for obj in self._cluster.each(*kind))
        policy = next(policies, None)
        if policy and not self._record:
            for deployment in self._cluster.each("apps/v1", "Deployment", metadata_only=True):
                if self._operator.data["chart"] in deployment["metadata"]["name"]:
                    raise FleetError(
                        f"{describe(policy)} and {describe(deployment)} exist, but no Helm release of the "
                        f"{self._operator.title} does, so another tool manages it. Set {name}_state: unmanaged, "
                        "or remove that installation first."
                    )

    @cached_property
    def _record(self) -> dict[str, Any]:
        text = dig(self._cluster.get("v1", "ConfigMap", self._record_name, self.namespace), "data", "record")
        where = f"The ConfigMap {self.namespace}/{self._record_name}"
        try:
            record = json.loads(text) if text else {}
            if record and record["format"] > FORMAT:
                raise newer_format(where)
        except (ValueError, TypeError, KeyError):
            raise FleetError(f"{where} is damaged. Delete it: the release is then adopted with its values.") from None
        return dict(record)

    def _save(self, record: dict[str, Any]) -> None:
        labels = {RECORD_LABEL: self._operator.name, "accel.fleet/nfd": str(self._operator.carries_nfd).lower()}
        labels[RELEASE_LABEL] = self.release
        data = {"record": json.dumps(record, sort_keys=True)}
        config_map = new_object("v1", "ConfigMap", self._record_name, self.namespace, data=data)
        self._cluster.apply(labelled(config_map, labels))

    def _has_its_crds(self) -> bool:
        present = {crd["metadata"]["name"] for crd in self._cluster.each(*CRD, metadata_only=True)}
        return present.issuperset(self._record.get("crds", ()))

    def _unestablished(self, crds: Sequence[Object]) -> list[str]:
        live = ((crd, self._cluster.live(crd)) for crd in crds)
        return [describe(crd) for crd, found in live if condition(found, "Established").get("status") != "True"]


def _with_changes(plan: InstallPlan, verb: str | None, creations: bool = True) -> InstallPlan:
    """Add the plan's object changes to its steps and diffs.

    A first install passes `creations=False`. Its diff is its values, and the whole manifest would bury them.
    """
    changes: list[Change] = plan.changes
    plan.steps += [
        f"{verb} {change.summary.partition(' ')[2]}" if verb and change.after else change.summary for change in changes
    ]
    plan.diffs += [change.diff for change in changes if creations or change.before]
    return plan
