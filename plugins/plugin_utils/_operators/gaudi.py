"""The Intel Gaudi Base Operator and its ClusterPolicy."""

from __future__ import annotations

from functools import cached_property, reduce
from typing import Any
from urllib.parse import urlsplit

from ...module_utils._errors import FleetError
from ...module_utils._versions import numbers
from .._base.nested import dig
from .._config.roles.gaudi_operator import GaudiOperatorVariables
from .._disruption.gate import Disruption
from .._helm.values import layered
from .._kube.nodes import Node
from .._kube.objects import Object, describe, new_object
from .._kube.record import owner_label
from .._kube.suppliers import GAUDI_SECTIONS as SECTIONS
from .base import Operator
from .custom import shortfall, yielding
from .gaudi_bmc import BmcFile, bmc_file, bmc_object, mounted_kind
from .installer import InstallPlan, Setup

API, KIND = "habanalabs.habana.ai/v1", "ClusterPolicy"
LOADER_PATHS = ("repo_path", "mlnx_ofed_repo_path")


class GaudiOperator(Operator):
    name = "gaudi_operator"
    declaration = GaudiOperatorVariables
    options: GaudiOperatorVariables

    def check(self) -> None:
        options = self.options
        self._overrides = options.policy
        self._dra_asked = options.dra
        self._selector = options.node_selector
        self._loader = {
            "hugepage": options.hugepages,
            "external_ports": options.external_ports,
            "mlnx_ofed_version": options.ofed_archive,
        }
        bmc = options.bmc
        # An AWX credential can only set whole variables.
        given = {"username": options.bmc_username, "password": options.bmc_password}
        login = {key: value for key, value in given.items() if value is not None}
        self._bmc = bmc_file(bmc and login | bmc)
        self._bmc_kind: str | None = None
        for component, section in SECTIONS.items():
            if dig(self._overrides, section, "enabled") is not None:
                raise FleetError(f"gaudi_operator_policy sets {section}.enabled. Use accel_{component}_owner instead.")
        if "accelerator_allocation_mode" in self._overrides:
            raise FleetError("gaudi_operator_policy sets accelerator_allocation_mode. Use gaudi_operator_dra instead.")

    def needed(self) -> bool:
        return bool(self.site.survey.of("intel"))

    def nodes(self) -> list[Node]:
        selector = (
            self._overrides.get("node_selector")
            or self._selector
            or dig(self._live, "spec", "node_selector", default={})
        )
        return [
            node for node in self.site.survey.of("intel") if not node.name or selector.items() <= node.labels.items()
        ]

    def setup(self) -> Setup:
        if self.needed() and not self.nodes():
            raise FleetError(
                "The Gaudi policy's node selector matches no Gaudi node. Check gaudi_operator_node_selector."
            )
        unrecorded = [node for node in self.nodes() if node.name and not self.site.over_ssh(node)]
        labels: dict[str, dict[str, str | None]] = {
            node.name: {owner_label(part): self._owner(node, part) for part in SECTIONS} for node in unrecorded
        }
        return Setup(objects=[self._bmc_object(self._bmc)] if self._bmc else [], labels=labels)

    def resources(self, plan: InstallPlan) -> list[Object]:
        release = self._release = plan.version.removeprefix("v")
        from_chart = next((obj for obj in plan.objects if (obj["apiVersion"], obj["kind"]) == (API, KIND)), None)
        name = dig(from_chart or self._live, "metadata", "name", default=self.data["policy_name"])
        defaults = layered(self.data["spec"], dig(from_chart, "spec", default={}), self._mirrored())
        spec = layered(
            yielding(defaults, self._live, own=["helm"]),
            self._images(release),
            {section: {"enabled": self._runs(component)} for component, section in SECTIONS.items()},
            {"driver": {"driver_loader": {key: value for key, value in self._loader.items() if value is not None}}},
            {"runtime": {"configuration": {"container_engine": self._engine()}}},
            {"node_selector": self._selector} if self._selector else {},
            self._allocation(release),
            self._overrides,
        )
        self._refuse_systems_without_image(layered(dig(self._live, "spec", default={}), spec))
        self._note_skew(release)
        return [new_object(API, KIND, name, spec=spec)]

    def disruptions(self, before: Object | None, after: Object | None) -> list[Disruption]:
        """Each is abrupt, since the policy has no setting for a drain or a budget."""
        if (after or before or {})["apiVersion"] != API:
            return []
        old, new = (_disruptive_parts(side) for side in (before, after))
        changed = [what for what in old if old[what] != new[what]]
        return [Disruption(" and ".join(changed), self.nodes(), self.name, abrupt=True)] if changed else []

    def admission_blockers(self) -> list[str]:
        """Never wait before writing the policy.

        The operator has no webhook, and the chart's own policy should be corrected before the operator can act on it.
        """
        return []

    def blockers(self) -> list[str]:
        policy = next(self.site.cluster.each(API, KIND), None)
        conditions = dig(policy, "status", "conditions", default=[])
        if any((item.get("reason"), item.get("status")) == ("Reconciled", "True") for item in conditions):
            return []
        reasons = "; ".join(f"{item.get('reason')} {item.get('message', '')}".strip() for item in conditions)
        if not policy:
            return ["there is no policy"]
        return [f"{describe(policy)} is not reconciled: {reasons or 'it has no status'}"]

    def node_blocker(self, node: Node) -> str | None:
        return shortfall(node, self.site.offered(node, "*gaudi*" if self._dra else None), "Gaudi card")

    def hints(self) -> list[str]:
        if not self._bmc or (mounted := self._bmc_mounted()) in (None, self._bmc_kind):
            return []
        return [f"The BMC exporter mounts a {mounted}. Run this again, with gaudi_operator_bmc.kind unset."]

    def removal(self) -> Setup:
        unrecorded = (node for node in self.site.survey.of("intel") if not node.record)
        return Setup(labels={node.name: dict.fromkeys(map(owner_label, SECTIONS)) for node in unrecorded})

    def driver(self) -> str | None:
        found = set()
        for node in self.nodes():
            owner = self._owner(node, "driver")
            version = self._release if owner == "operator" else node.record.get("driver")
            found.add(" ".join(filter(None, ["Gaudi", version, f"({owner})"])))
        return ", ".join(sorted(found)) or None

    def other_downloads(self) -> list[str]:
        loader = self.data["spec"]["driver"]["driver_loader"]
        folders = " and ".join(f"https://{loader['repo_server']}/{loader[key]}" for key in LOADER_PATHS)
        return [f"The Gaudi driver's pods download from {folders}"] if self._runs("driver") else []

    def _bmc_mounted(self) -> str | None:
        daemon_sets = self.site.cluster.each("apps/v1", "DaemonSet", self.installer.namespace)
        return mounted_kind(daemon_sets, self.data["bmc"]["name"])

    def _bmc_object(self, file: BmcFile) -> Object:
        """The exporter's file, in the kind of object that the user names, else in the kind that its pods mount."""
        data, mounted = self.data["bmc"], self._bmc_mounted()
        kind = self._bmc_kind = file.kind or mounted or data["kind"]
        if mounted not in (None, kind):
            self.notes.append(f"The BMC exporter mounts a {mounted}, and not a {kind}. Unset gaudi_operator_bmc.kind")
        elif kind == "ConfigMap" and not file.kind:
            self.notes.append(f"Whoever may read ConfigMaps in {self.installer.namespace} can read the BMCs' passwords")
        return bmc_object(kind, file.text, data)

    def _mirrored(self) -> Object:
        """The spec fields that point the driver loader at accel_mirror.

        The policy takes a server and paths but no scheme, so only an https mirror works.
        """
        if not (self.site.settings.mirror and self._runs("driver")):
            return {}
        mirror, loader = urlsplit(self.site.settings.mirror), self.data["spec"]["driver"]["driver_loader"]
        if mirror.scheme != "https":
            self.notes.append("The Gaudi driver's pods do not use accel_mirror, since it is not an https URL")
            return {}
        paths = {key: f"{mirror.path}/{loader['repo_server']}/{loader[key]}".lstrip("/") for key in LOADER_PATHS}
        return {"driver": {"driver_loader": {"repo_server": mirror.netloc, **paths}}}

    @cached_property
    def _live(self) -> Object | None:
        """The policy as this run found it."""
        return next(self.site.cluster.each(API, KIND), None)

    @cached_property
    def _dra(self) -> bool:
        running = dig(self._live, "spec", "accelerator_allocation_mode") == "dra"
        return running if self._dra_asked is None else self._dra_asked

    def _owner(self, node: Node, component: str) -> str:
        """Who owns this component on a node. With no setting and no record, whoever supplies it now keeps it."""
        if owner_label(component) in node.labels or self._live is None:
            works = self._live is None and node.accelerators_offered
            return self.site.owner(node, component, "image" if works else None)
        enabled = dig(self._live, "spec", SECTIONS[component], "enabled", default=True)
        return self.site.owner(node, component, "operator" if enabled else "image")

    def _runs(self, component: str) -> bool:
        """Whether the operator runs this component.

        A policy has one switch for all of its nodes, so mixed owners are refused.
        """
        # One node for each answer, to name in the error.
        sides = {self._owner(node, component) == "operator": node.name or "new nodes" for node in self.nodes()}
        if len(sides) > 1:
            raise FleetError(
                f"The Gaudi {component} is the operator's on {sides[True]} but not on {sides[False]}, and one policy "
                f"cannot serve both. Set accel_{component}_owner, or narrow gaudi_operator_node_selector."
            )
        setting = getattr(self.site.settings, f"{component}_owner")
        running = bool(dig(self._live, "spec", SECTIONS[component], "enabled", default=True))
        return next(iter(sides), running if setting == "auto" else setting == "operator")

    def _engine(self) -> str:
        engines = sorted({node.engine for node in self.nodes() or self.site.survey.nodes if node.engine})
        given = dig(self._overrides, "runtime", "configuration", default={})
        if self._runs("toolkit") and "container_engine" not in given:
            if len(engines) != 1 or engines[0] not in self.data["engines"]:
                raise FleetError(
                    f"The Gaudi operator configures one of {', '.join(self.data['engines'])}, and these nodes run "
                    f"{' and '.join(engines) or 'an unknown engine'}. Narrow gaudi_operator_node_selector."
                )
            if self.site.survey.service in self.data["embedded_engines"]:
                raise FleetError(
                    f"The Gaudi operator is not known to configure the containerd inside {self.site.survey.service}. "
                    "Install the runtime on the hosts, or set runtime.configuration in gaudi_operator_policy."
                )
        return str(next((engine for engine in engines if engine in self.data["engines"]), self.data["engines"][0]))

    def _images(self, release: str) -> Object:
        """The spec's image fields, all at one release.

        Containers of another release than the driver's crash.
        """
        found: Object = {}
        for path, name in self.data["images"].items():
            keys = [*path.split("."), "image"]
            running = None if self.site.registry else dig(self._live, "spec", *keys)
            kept = running and running["tag"] == release
            image: Any = running if kept else {"repository": self.data["image_prefix"] + name, "tag": release}
            found = layered(found, reduce(lambda inner, key: {key: inner}, reversed(keys), image))
        return found

    def _allocation(self, release: str) -> Object:
        """The spec fields that choose the device plugin or DRA. One field selects, so the two never run together."""
        if numbers(release) >= numbers(self.data["dra_from"]):
            dra = {"accelerator_allocation_mode": "dra", "dra_resource_driver": self.data["dra_resource_driver"]}
            return dra if self._dra else {"accelerator_allocation_mode": "device-plugin"}
        if self._dra:
            raise FleetError(
                f"gaudi_operator_dra needs release {self.data['dra_from']}, not {release}. Set gaudi_operator_version."
            )
        return {}

    def _refuse_systems_without_image(self, spec: Object) -> None:
        images = dig(spec, "driver", "driver_loader", "images", default={})
        if not spec["driver"]["enabled"]:
            return
        for node in self.nodes():
            # CoreOS does not say in its name which RHEL it is.
            if node.os["id"] != "rhcos" and (system := f"{node.os['id']}_{node.os['version']}") not in images:
                raise FleetError(
                    f"The Gaudi operator has no driver image for {system}, which {node.name or 'this cluster'} runs. "
                    f"It has {', '.join(images)}. Install the driver on the hosts, or add one under "
                    "driver.driver_loader.images in gaudi_operator_policy."
                )

    def _note_skew(self, release: str) -> None:
        for node in self.nodes():
            driver = node.record.get("driver")
            if driver and self._owner(node, "driver") != "operator" and numbers(driver)[:2] != numbers(release)[:2]:
                self.notes.append(
                    f"{node.name} has the Gaudi driver {driver}, and the operator's images are of release {release}. "
                    "Bring accel_gaudi_version and gaudi_operator_version to one release"
                )
                return


def _disruptive_parts(policy: Object | None) -> dict[str, Any]:
    """The parts of a policy whose change disturbs running work, by their names in messages."""
    spec = dig(policy, "spec", default={})
    parts = {
        f"the {section}": dig(spec, section, "enabled", default=True) and [spec.get(section), spec.get("node_selector")]
        for section in SECTIONS.values()
    }
    return {**parts, "the allocation mode": spec.get("accelerator_allocation_mode") == "dra"}
