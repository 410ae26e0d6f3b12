"""Nodewright, formerly Skyhook: tuning for the nodes that SSH does not reach."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import Facts
from ...module_utils._resources import Resource
from ...module_utils._versions import numbers
from .._base.nested import dig
from .._base.phrases import abridged
from .._config.readers import a_map_with
from .._config.roles.nodewright import NodewrightVariables
from .._config.settings import Settings
from .._disruption.gate import Disruption
from .._helm.values import layered
from .._kube.nodes import INSTANCE_TYPE, Node, platforms
from .._kube.objects import Object, describe, differences, new_object
from .._kube.record import owner_label
from .._kube.selectors import selects, structured
from .._kube.survey import CLOUDS, Survey
from .._recipe.resolve import resolve
from .base import LABEL, Operator
from .draining import protected_pods
from .installer import InstallPlan, Setup
from .packages import TuningPackages

GROUP = "accel.fleet/tuning"
GKE_MODEL = "cloud.google.com/gke-accelerator"
FIRST_PRIORITY = 100


@dataclass
class TuningGroup:
    """Nodes that get the same packages. They share one resource, so that no two resources reboot a node at once."""

    name: str
    nodes: list[Node]
    packages: dict[str, Object]
    selector: Object | None = None


class Nodewright(Operator):
    name = "nodewright"
    declaration = NodewrightVariables
    options: NodewrightVariables

    def check(self) -> None:
        options = self.options
        self._tuning = options.tuning
        self._setup = options.setup
        self._taint = options.taint_new_nodes
        self._required = options.runtime_required or self._taint
        self._selector = options.node_selector
        self._tolerations = options.tolerations
        self._extra = options.packages
        for name, package in self._extra.items():
            if not re.fullmatch(r"[a-z][-a-z0-9]{0,41}[a-z]", name) or not isinstance(package, dict):
                raise FleetError(
                    f"nodewright_packages.{name} must be a map, under a name of 2 to 43 lower-case letters, digits "
                    "and hyphens that starts and ends with a letter."
                )
            a_map_with(["interrupt", "configInterrupts"])(f"nodewright_packages.{name}", self._extra[name])
        self._resources: dict[str, Object] = {}
        self._left_out: set[str] = set()
        self._live_cache: tuple[Survey | None, dict[str, Object | None]] = (None, {})

    def home(self, version: str) -> tuple[str, str]:
        former = self.data["former_home"]
        older = numbers(version) < numbers(former["before"])
        return (former["repository"], former["chart"]) if older else super().home(version)

    def needed(self) -> bool:
        # OpenShift has its own operators for tuning and for reboots.
        return self.site.survey.service != "openshift" and bool(
            self._groups or (self.installer.installed and self.installer.managed)
        )

    def nodes(self) -> list[Node]:
        if self.site.settings.delivery == "ssh":
            return []
        wanted = self._selector.items()
        return [
            node
            for node in self.site.survey.of()
            if not self._tuned_over_ssh(node) and (not node.name or wanted <= node.labels.items())
        ]

    def setup(self) -> Setup:
        on_cos = any(node.os["id"] == "cos" for node in self.nodes() or self.site.survey.nodes)
        for name, package in (item for group in self._groups for item in group.packages.items()):
            if on_cos and "reboot" in _interrupts(package):
                raise FleetError(
                    f"The package {name} reboots. With Container-Optimized OS nodes Nodewright applies every package "
                    "again after each boot, so it would never stop. Remove that interrupt, or narrow "
                    "nodewright_node_selector to one system."
                )
        labelled = {node.name: group.name for group in self._groups if not group.selector for node in group.nodes}
        labels: dict[str, dict[str, str | None]] = {
            node.name: {GROUP: labelled.get(node.name)} for node in self.site.survey.nodes
        }
        return Setup(defaults=self.data["cos_values"] if on_cos else {}, labels=labels)

    def resources(self, plan: InstallPlan) -> list[Object]:
        kinds = [tuple(kind) for kind in self.data["kinds"]]
        in_chart = [kind for kind in kinds if kind in plan.schemas]
        # The new CRD outlives its release, so its presence alone proves nothing.
        renamed = numbers(plan.version) >= numbers(self.data["renamed_in"]) and self.site.cluster.serves(*kinds[0])
        if in_chart:
            api_version, kind = in_chart[0]
        else:
            api_version, kind = kinds[0] if renamed else kinds[1]
        self._refuse_a_renaming_mid_rollout(kind)
        self._resources = {}
        for at, group in enumerate(self._groups):
            obj = new_object(api_version, kind, f"accel-{group.name}", spec=self._spec(group, at))
            live = self.site.cluster.live(obj)
            obj["spec"]["packages"] = self._allowed(group, live)
            if live and dig(live, "spec", "nodeSelectors"):
                obj["spec"] |= self._allowed_reach(group, obj["spec"], live["spec"])
            if obj["spec"]["packages"]:
                self._resources[group.name] = obj
        return list(self._resources.values())

    def keeps(self, obj: Object) -> bool:
        selectors = dig(obj, "spec", "nodeSelectors", default={})
        uses_cloud_labels = all(term["key"] != GROUP for term in selectors.get("matchExpressions") or [{"key": GROUP}])
        vacant = not any(selects(selectors, node.labels) for node in self.site.survey.nodes)
        return uses_cloud_labels and vacant and self.site.settings.delivery != "ssh"

    def disruptions(self, before: Object | None, after: Object | None) -> list[Disruption]:
        groups = {f"accel-{group.name}": group for group in self._groups}
        group = groups.get(dig(after, "metadata", "name")) if dig(after, "spec", "packages") else None
        if group is None or after is None:
            return []
        running = dig(before, "spec", "packages", default={})
        interrupting = {name: item for name, item in after["spec"]["packages"].items() if _interrupts(item)}
        if any(differences(item, running.get(name)) for name, item in interrupting.items()):
            return [self._interruption(group.nodes)]
        joining = self._joining(group, dig(before, "spec", default={}), after["spec"]) if interrupting else []
        return [self._interruption(joining)] if joining else []

    def label_disruption(self, node: Node, labels: Mapping[str, str | None]) -> Disruption | None:
        """A node that joins its group gets the interrupts that an earlier run allowed for the group."""
        packages = dig(self._resources.get(self._group_of.get(node.name, "")), "spec", "packages", default={})
        joins = labels.get(GROUP) and any(map(_interrupts, packages.values()))
        return self._interruption([node], f"the tuning of {node.name}") if joins else None

    def blockers(self) -> list[str]:
        found = []
        for name, wanted in self._resources.items():
            live = self._live()[name]
            status = dig(live, "status", "status", default="without a status")
            if status != "complete" and any(
                node.name for group in self._groups if group.name == name for node in group.nodes
            ):
                found.append(
                    f"{describe(wanted)} is {status}, with {dig(live, 'status', 'completeNodes', default=0)} nodes done"
                )
        return found

    def node_blocker(self, node: Node) -> str | None:
        name = self._group_of.get(node.name, "")
        if name not in self._resources or node.name in self._left_out:
            return None
        live = self._live()[name]
        prefix = self._resources[name]["apiVersion"].partition("/")[0]
        if node.labels.get(f"{prefix}/ignore") == "true":
            return None
        status = dig(live, "status", "nodeStatus", node.name, default="not started")
        if dig(live, "status", "observedGeneration", default=0) < dig(live, "metadata", "generation", default=0):
            status = "not started"
        tainted = prefix in node.taints and self._required
        if status == "complete" and not tainted:
            return None
        states = dig(live, "status", "nodeState", node.name, default={}).values()
        unfinished = [
            f"{item['name']} is {item['state']} at its {item.get('stage')} stage"
            for item in states
            if item["state"] != "complete"
        ]
        held = f", and is held by the taint {prefix}" if prefix in node.taints else ""
        return f"is {status}{held}" + (f" (package {', '.join(unfinished)})" if unfinished else "")

    def removal(self) -> Setup:
        return Setup(labels={node.name: {GROUP: None} for node in self.site.survey.nodes})

    def _tuned_over_ssh(self, node: Node) -> bool:
        if node.record:
            return node.labels.get(owner_label("tuning")) == "host"
        return self.site.over_ssh(node) and not node.os["immutable"] and self.site.settings.delivery != "nodewright"

    @cached_property
    def _group_of(self) -> dict[str, str]:
        return {node.name: group.name for group in self._groups for node in group.nodes}

    @cached_property
    def _groups(self) -> list[TuningGroup]:
        alike: dict[tuple[Any, ...], list[Node]] = {}
        for node in self.nodes():
            alike.setdefault((node.vendor, node.model, node.os["id"], node.os["version"], node.arch), []).append(node)
        groups: dict[tuple[str, str], TuningGroup] = {}
        for nodes in (alike[key] for key in sorted(alike)):
            first, packages = nodes[0], layered(self._packages(nodes[0]), self._extra)
            model = str(first.vendor if first.model == "unknown" else first.model)
            if not packages:
                continue
            taken = any(group.name == model for group in groups.values())
            name = "-".join([model, first.os["id"], first.os["version"], first.arch]) if taken else model
            name = re.sub(r"[^a-z0-9]+", "-", name)
            groups.setdefault((model, json.dumps(packages)), TuningGroup(name, [], packages)).nodes += nodes
        for group in groups.values():
            group.selector = self._cloud_selector(group)
            if not group.selector and not any(node.name for node in group.nodes):
                self.notes.append(f"New {group.name} nodes are tuned once they carry the label {GROUP}={group.name}")
        return list(groups.values())

    def _packages(self, node: Node) -> dict[str, Object]:
        settings, service = self.site.settings, self.site.survey.service
        traits = {"service": service, "accelerator": node.model, "intent": settings.intent, "os": node.os["id"]}
        packages = TuningPackages(self.data, traits, self.site.registry)
        tuning = self._tuning
        if tuning == "auto":
            # NVIDIA's packages take no settings of the user's.
            customised = (
                settings.tuning is False or settings.sysctls or settings.layers or settings.kernel_arguments is not True
            )
            fitting = (
                name for name in ("nvidia-tuned", "nvidia-tuning-gke") if not customised and not packages.lacks(name)
            )
            tuning = "nvidia-tuned" if self._setup else next(fitting, "recipe")
        if self._setup and tuning != "nvidia-tuned":
            raise FleetError("nodewright_setup goes with nvidia-tuned alone. Set nodewright_tuning to auto.")
        if tuning != "recipe":
            makers = {"nvidia-tuning-gke": packages.nvidia_gke, "no-op": packages.no_op}
            return makers[tuning]() if tuning in makers else packages.nvidia_tuned(self._setup)
        rendered = packages.recipe(tuning_resources(node, service, settings, self.site.owner(node, "driver")), node.os)
        self.notes += [note for note in packages.notes if note not in self.notes]
        # Something has to complete before the taint is lifted.
        return rendered or (packages.no_op() if self._required and not self._extra else {})

    def _cloud_selector(self, group: TuningGroup) -> Object | None:
        """A selector that picks exactly this group by the cloud's own labels, or None.

        A new node has those labels from the start, and gets ours only in a later run.
        """
        if self.site.survey.service not in CLOUDS:
            return None
        key = GKE_MODEL if self.site.survey.service == "gke" else INSTANCE_TYPE
        members = {node.name for node in group.nodes}
        values = {node.labels.get(key) for node in group.nodes if node.name}
        if self.site.survey.service == "eks":
            families = platforms()["ec2"].items()
            model = group.nodes[0].model
            values |= {
                f"{name}.{size}" for name, entry in families if entry["model"] == model for size in entry["sizes"]
            }
        wanted = self._selector.items()
        outsiders = (
            node.name not in members and node.labels.get(key) in values and wanted <= node.labels.items()
            for node in self.site.survey.nodes
        )
        if not values or None in values or any(outsiders):
            return None
        return {"key": key, "operator": "In", "values": sorted(map(str, values))}

    def _spec(self, group: TuningGroup, at: int) -> Object:
        chosen = group.selector or {"key": GROUP, "operator": "In", "values": [group.name]}
        return {
            "nodeSelectors": {
                "matchExpressions": [chosen],
                **({"matchLabels": self._selector} if self._selector else {}),
            },
            "additionalTolerations": [*self.data["tolerations"], *self._tolerations],
            "interruptionBudget": {
                "count": 1 if sum(node.control_plane for node in group.nodes) > 1 else self.site.budget
            },
            "podNonInterruptLabels": structured(protected_pods(self.site.policy)),
            # One group after the other, or each would spend the whole budget.
            "priority": FIRST_PRIORITY + at,
            "sequencing": "all" if len(self._groups) > 1 else "node",
            "runtimeRequired": self._required,
            "autoTaintNewNodes": self._taint,
        }

    def _allowed(self, group: TuningGroup, live: Object | None) -> dict[str, Object]:
        """The group's packages to apply.

        Those that would interrupt a node stay as they are while that is not allowed.
        """
        running = dig(live, "spec", "packages", default={})
        # Nodewright adds a `name` field to each live package.
        running = {name: {key: value for key, value in item.items() if key != "name"} for name, item in running.items()}
        changed = [name for name, package in group.packages.items() if differences(package, running.get(name))]
        interrupting = [name for name in changed if _interrupts(group.packages[name])]
        if not interrupting:
            return group.packages
        self._refuse_concurrent_interrupts(group)
        reason = self._objection(group.nodes)
        if not reason:
            return group.packages
        if all(group.packages[name]["image"].endswith("/nvidia-tuning-gke") for name in interrupting):
            # That package sets its values live, and its service restart only repeats that.
            return {name: {k: v for k, v in item.items() if k != "interrupt"} for name, item in group.packages.items()}
        self.pending.append(f"{', '.join(interrupting)} would interrupt the {group.name} nodes, and {reason}")
        chained = any(package.get("dependsOn") for package in group.packages.values())
        free = {} if chained else {name: item for name, item in group.packages.items() if name not in interrupting}
        return {name: item for name, item in running.items() if chained or name in interrupting} | free

    def _allowed_reach(self, group: TuningGroup, spec: Object, running: Object) -> Object:
        """The node selectors and tolerations to apply to a group's existing resource.

        The running ones stay for a group that is scaled to zero, and where wider ones would interrupt a node.
        """
        kept = {key: running.get(key, []) for key in ("nodeSelectors", "additionalTolerations")}
        if not group.selector and not any(node.name for node in group.nodes):
            return {"nodeSelectors": kept["nodeSelectors"]}
        joining = self._joining(group, running, spec) if any(map(_interrupts, spec["packages"].values())) else []
        if joining and (reason := self._objection(joining)):
            names = [node.name for node in joining]
            self.pending.append(f"tuning would interrupt {abridged(names, 3, ', ')}, and {reason}")
            self._left_out.update(names)
            return kept
        return {}

    def _joining(self, group: TuningGroup, running: Object, spec: Object) -> list[Node]:
        """The nodes that a resource reaches with `spec`, and did not with `running`."""
        # A node that joins through our own label is checked by label_disruption instead.
        own = {} if group.selector else {GROUP: group.name}
        was, now = ({each.get("key") for each in side.get("additionalTolerations") or ()} for side in (running, spec))

        def picks(side: Object, node: Node) -> bool:
            return selects(side.get("nodeSelectors", {}), {**node.labels, **own})

        reached = (node for node in group.nodes if node.name and picks(spec, node))
        return [node for node in reached if not picks(running, node) or (now - was) & set(node.taints)]

    def _interruption(self, nodes: list[Node], what: str = "the tuning") -> Disruption:
        return Disruption(what, nodes, self.name, interrupts=True)

    def _objection(self, nodes: list[Node]) -> str | None:
        """Why these nodes may not be interrupted. Consent is needed with none too, for those that will come."""
        gate = self.site.gate
        return gate.objection(self._interruption(nodes)) if gate.consent else "accel_reboot is never"

    def _refuse_concurrent_interrupts(self, group: TuningGroup) -> None:
        """Refuse if someone else's unfinished resource may interrupt one of the group's nodes."""
        for other in (obj for kind in self.data["kinds"] for obj in self.site.cluster.each(*kind)):
            ours = dig(other, "metadata", "labels", LABEL) or other["metadata"]["name"] == f"accel-{group.name}"
            busy = dig(other, "status", "status") not in ("complete", "disabled")
            if ours or not busy or not any(map(_interrupts, dig(other, "spec", "packages", default={}).values())):
                continue
            selector = dig(other, "spec", "nodeSelectors", default={})
            if shared := next((node for node in group.nodes if node.name and selects(selector, node.labels)), None):
                raise FleetError(
                    f"{describe(other)} may interrupt {shared.name} at the same time as our tuning. "
                    "Let it complete, or move its packages into nodewright_packages and delete it."
                )

    def _refuse_a_renaming_mid_rollout(self, kind: str) -> None:
        installed = self.installer.installed
        if kind == "NodeWright" and installed and numbers(installed) < numbers(self.data["renamed_in"]):
            for other in self.site.cluster.each(*self.data["kinds"][1]):
                if dig(other, "status", "status") != "complete":
                    raise FleetError(
                        f"{describe(other)} is not complete, and this upgrade would strand it. Let it finish."
                    )

    def _live(self) -> dict[str, Object | None]:
        """Our live resources by group name, read once for each survey of the nodes."""
        if self._live_cache[0] is not self.site.survey:
            self._live_cache = (
                self.site.survey,
                {name: self.site.cluster.live(obj) for name, obj in self._resources.items()},
            )
        return self._live_cache[1]


def tuning_resources(node: Node, service: str, settings: Settings, driver_owner: str) -> list[Resource]:
    """The tuning resources that SSH would deliver, resolved from what the Node object tells."""
    # RKE2 and k3s run their containerd inside their own unit, whose name depends on the node's role.
    unit = f"{node.engine}.service" if node.engine and service not in ("k3s", "rke2", "k0s") else None
    facts: Facts = {
        "os": node.os,
        "arch": node.arch,
        "kernel": node.kernel,
        "accelerators": [node.accelerator] * (node.count or 1),
        "bare_metal": service not in CLOUDS and not node.instance_type,
        "engine": {"name": node.engine, "unit": unit},
    }
    own = settings.replace(delivery="nodewright", service=service if service in CLOUDS else "none", driver_version=None)
    return list(resolve(facts, own, components=("tuning",), recorded_owners={"driver": driver_owner})["resources"])


def _interrupts(package: Mapping[str, Any]) -> set[str]:
    """The types of interrupt that a package causes, such as reboot."""
    interrupts = [package.get("interrupt"), *(package.get("configInterrupts") or {}).values()]
    return {dig(item, "type", default="") for item in interrupts if item} - {"noop"}
