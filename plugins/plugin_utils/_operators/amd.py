"""AMD's GPU Operator and its DeviceConfigs."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from ...module_utils._errors import FleetError
from ...module_utils._versions import numbers
from .._base.nested import dig
from .._config.roles.amd_operator import AmdOperatorVariables
from .._disruption.gate import Disruption
from .._helm.images import Use
from .._helm.values import layered
from .._kube.nodes import NFD_PREFIX, Node
from .._kube.objects import Object, condition, describe, new_object
from .._kube.record import owner_label
from .amd_remediation import Remediation
from .base import LABEL, Operator
from .custom import shortfall, yielding
from .driver_access import DriverAccess
from .helm_installer import HelmInstaller
from .installer import InstallPlan, Setup
from .rules import AMD_GPU, AMD_VIRTUAL_GPU, RULE, amd_rules

API, KIND = "amd.com/v1alpha1", "DeviceConfig"
OWNER = owner_label("driver")
# Selectors cannot say "any owner but the operator", so a mixed cluster gets this label too.
DRIVEN = "accel.fleet/amd-operator-driver"


class ConfigGroup(NamedTuple):
    """Nodes that one DeviceConfig can serve.

    They share a GPU label, and `driven` says whether the operator installs their driver.
    """

    label: str
    driven: bool


class AmdOperator(Operator):
    name = "amd_operator"
    declaration = AmdOperatorVariables
    options: AmdOperatorVariables
    bundles_nfd = True

    def check(self) -> None:
        options = self.options
        self._overrides = options.device_config
        self._dra_asked = options.dra
        self._image = options.driver_image
        self._push_secret = options.driver_image_secret
        self._driver_asked = options.driver_version
        self._configs: list[Object] = []
        if "deviceConfig" in self.values or "crds" in self.values:
            raise FleetError(
                "The role writes the DeviceConfig, not the chart. "
                "Move deviceConfig.spec from amd_operator_values to amd_operator_device_config, and drop crds."
            )
        for path, instead in (("driver.enable", "accel_driver_owner"), ("draDriver.enable", "amd_operator_dra")):
            if dig(self._overrides, *path.split(".")) is not None:
                raise FleetError(f"amd_operator_device_config sets {path}. Use {instead} instead.")

    def needed(self) -> bool:
        return bool(self.site.survey.of("amd"))

    def nodes(self) -> list[Node]:
        selector = self._overrides.get("selector") or {}
        narrowed = {key: value for key, value in selector.items() if key not in (AMD_GPU, AMD_VIRTUAL_GPU)}
        return [node for node in self.site.survey.of("amd") if not node.name or narrowed.items() <= node.labels.items()]

    def setup(self) -> Setup:
        if numbers(self.site.survey.version) < numbers(self.data["kubernetes"]):
            raise FleetError(
                f"AMD's operator needs Kubernetes {self.data['kubernetes']}, not {self.site.survey.version}."
            )
        values: Object = {
            "node-feature-discovery": {"enabled": self.carries_nfd},
            "installdefaultNFDRule": self.takes_nfd_rules,
            # The chart would write its DeviceConfig once, and never again.
            "crds": {"defaultCR": {"install": False, "upgrade": False}},
        }
        if self._built_for() and (proxy := DriverAccess(self.site, self.name).environment):
            values["global"] = {"proxy": {"env": proxy}}
        labels: dict[str, dict[str, str | None]] = {}
        for node in self.nodes():
            if not node.name:
                continue
            labels[node.name] = {DRIVEN: str(self._group(node).driven).lower() if self._mixed else None}
            if not self.site.over_ssh(node):
                labels[node.name][OWNER] = self._owner(node)
        argo = self._argo_values()
        return Setup(argo.defaults, layered(values, argo.values), labels=labels)

    def resources(self, plan: InstallPlan) -> list[Object]:
        if self._dra and () < numbers(plan.version) < numbers(self.data["dra_from"]):
            raise FleetError(
                f"amd_operator_dra needs release {self.data['dra_from']} of the operator, not {plan.version}."
            )
        if len(self._hand_made) > 1:
            names = ", ".join(item["metadata"]["name"] for item in self._hand_made)
            self.notes.append(f"Left the hand-made DeviceConfigs {names} as they are")
            self._configs = self._hand_made
            return []
        self._configs = [self._config(group, name, plan.version) for group, name in self._names().items()]
        # Under OLM no chart brings the rule that the selectors depend on.
        if self._has_rule() or (self.site.survey.service == "openshift" and not all(map(_labelled, self.nodes()))):
            namespace = self.installer.namespace if self.site.cluster.namespaced(*RULE) else None
            return [new_object(*RULE, "accel-amd-gpu", namespace, spec={"rules": amd_rules()}), *self._configs]
        return self._configs

    def keeps(self, obj: Object) -> bool:
        """Keep our DeviceConfigs while there are several hand-made ones.

        Nothing is written in that case, so nothing would replace ours.
        """
        return len(self._hand_made) > 1

    def disruptions(self, before: Object | None, after: Object | None) -> list[Disruption]:
        if (after or before or {})["kind"] != KIND:
            return []
        old, new = (_disruptive_parts(side) for side in (before, after))
        changed = [what for what in old if old[what] != new[what]]
        selectors = [dig(side, "spec", "selector", default={}) for side in (before, after) if side]
        nodes = [
            node for node in self.nodes() if any(_selects(selector, node, self._group(node)) for selector in selectors)
        ]
        # The drain and the budget belong to the upgrade policy, which does not apply to a driver that is switched off.
        abrupt = bool(old["the driver"] and not new["the driver"])
        return [Disruption(" and ".join(changed), nodes, self.name, abrupt)] if changed else []

    def blockers(self) -> list[str]:
        found = []
        for wanted in self._configs:
            live = self.site.cluster.live(wanted)
            error = condition(live, "Error")
            if error.get("status") == "True":
                found.append(f"{describe(wanted)} has the error {error.get('reason')}: {error.get('message')}")
            elif condition(live, "Ready").get("status") != "True":
                found.append(f"{describe(wanted)} is not ready")
            elif dig(live, "status", "observedGeneration", default=10**9) < dig(live, "metadata", "generation"):
                found.append(f"{describe(wanted)} has not been read since it changed")
            for name, module in dig(live, "status", "nodeModuleStatus", default={}).items():
                if (state := module.get("status")) and state not in self.data["settled_drivers"]:
                    found.append(f"{name} is in the driver state {state}")
        return found

    def node_blocker(self, node: Node) -> str | None:
        lack = shortfall(node, self.site.offered(node, "gpu.amd.com" if self._dra else None), "GPU")
        if lack and not _labelled(node):
            return f"has no label {AMD_GPU.removeprefix(NFD_PREFIX)} from Node Feature Discovery"
        if lack and len(self._hand_made) < 2 and self._group(node) not in self._groups:
            return "has turned out to need another DeviceConfig, so run this again"
        return lack

    def hints(self) -> list[str]:
        if all(node.record or self._group(node).driven for node in self.nodes()):
            return []
        return [
            "The nodes' own amdgpu driver is assumed. To have the operator build one, set amd_operator_driver_image."
        ]

    def removal(self) -> Setup:
        if self._remediation:
            self._remediation.refuse_harmful_removal()
        nodes = self.site.survey.of("amd")
        return Setup(labels={node.name: dict.fromkeys([DRIVEN] if node.record else [DRIVEN, OWNER]) for node in nodes})

    def driver(self) -> str | None:
        versions = (dig(config, "spec", "driver", "version") for config in self._configs)
        built = next(filter(None, versions), None)
        found = set()
        for node in self.nodes():
            number = built if self._group(node).driven else node.record.get("driver")
            found.add(" ".join(filter(None, ["amdgpu", number, f"({self._owner(node)})"])))
        return ", ".join(sorted(found)) or None

    def own_images(self) -> list[str]:
        """The user's own images, and the driver's repository, since the operator pushes to that address."""
        running = (dig(item, "spec", "driver", "image") for item in self._live)
        return [*super().own_images(), *filter(None, [self._image, *running])]

    def pulled(self, use: Use) -> list[str]:
        if use.path != (KIND, "spec", "driver"):
            return [use.reference]
        base = dig(use.section, "imageBuild", "baseImageRegistry", default="docker.io")
        return [f"{base}/ubuntu:{node.os['version']}" for node in self._built_for() if node.os["id"] == "ubuntu"]

    def driver_builds(self) -> list[tuple[Node, str]]:
        running = next((item for item in self._live if _group_of(item).driven), None)
        return [(node, self._driver(running)["version"]) for node in self._built_for()]

    @cached_property
    def _remediation(self) -> Remediation | None:
        """The chart's auto-remediation. None under OLM, whose bundle has no Argo Workflows."""
        if not isinstance(self.installer, HelmInstaller):
            return None
        return Remediation(self.site.cluster, self.installer, self.data["remediation"])

    def _argo_values(self) -> Setup:
        version = self.version_asked or self.installer.installed or self.data["version"]
        # The version of a chart that the user names is not known yet.
        if not self._remediation or not (self.options.chart or self._remediation.is_in(version)):
            return Setup()
        specs = [self._overrides, *(item.get("spec") for item in self._live)]
        used = any(dig(spec, "remediationWorkflow", "enable") for spec in specs)
        asked = self.values.get("remediation")
        return self._remediation.setup(asked if isinstance(asked, dict) else {}, used)

    def _built_for(self) -> list[Node]:
        return [node for node in self.nodes() if self._group(node).driven]

    def _sources(self, group: ConfigGroup, release: str) -> Object:
        """The spec fields that replace the operator's built-in addresses with the site's registry and mirror."""
        found: Object = {}
        if self.site.registry and self.site.survey.service != "openshift":
            exporter = {"metricsExporter": {"image": f"{self.data['exporter_image']}:{release}"}}
            found = layered(self.data["images"], exporter)
            if self._dra:
                found["draDriver"] = {"image": self.data["dra_image"]}
            if group.driven and all(node.os["id"] == "ubuntu" for node in self._built_for()):
                found["driver"] = {"imageBuild": {"baseImageRegistry": "docker.io/library"}}
        if group.driven and (mirror := self.site.settings.mirror):
            found = layered(found, {"driver": {"amdgpuInstallerRepoURL": f"{mirror}/{self.data['driver_repository']}"}})
        return found

    @cached_property
    def _live(self) -> list[Object]:
        """The DeviceConfigs as this run found them."""
        return self.site.cluster.list(API, KIND, self.installer.namespace)

    @cached_property
    def _hand_made(self) -> list[Object]:
        return [item for item in self._live if not dig(item, "metadata", "labels", LABEL)]

    @cached_property
    def _dra(self) -> bool:
        running = any(dig(item, "spec", "draDriver", "enable") for item in self._live)
        return running if self._dra_asked is None else self._dra_asked

    @cached_property
    def _groups(self) -> list[ConfigGroup]:
        """The groups that need a DeviceConfig. With no AMD node in the cluster, the existing groups stay."""
        groups = set(map(self._group, self.nodes())) or set(map(_group_of, self._live))
        if groups:
            return sorted(groups)
        driven = self.site.settings.driver_owner == "operator" or bool(self._image)
        return [ConfigGroup(AMD_GPU, driven)]

    @property
    def _mixed(self) -> bool:
        return len({group.driven for group in self._groups}) > 1

    def _has_rule(self) -> bool:
        return bool(self.site.cluster.list(*RULE, labels=f"{LABEL}={self.name}", metadata_only=True))

    def _owner(self, node: Node) -> str:
        """Who owns the driver on this node.

        The operator can install a driver only with a registry to keep it in, so the default is the node's own driver.
        """
        if self._image or OWNER in node.labels:
            return self.site.owner(node, "driver", "operator" if self._image else None)
        served = (
            item for item in self._live if dig(item, "spec", "selector", default={}).items() <= node.labels.items()
        )
        return self.site.owner(node, "driver", "operator" if any(_group_of(x).driven for x in served) else "image")

    def _group(self, node: Node) -> ConfigGroup:
        return ConfigGroup(
            AMD_VIRTUAL_GPU if AMD_VIRTUAL_GPU in node.labels else AMD_GPU, self._owner(node) == "operator"
        )

    def _names(self) -> dict[ConfigGroup, str]:
        """The name of each group's DeviceConfig.

        A group keeps the DeviceConfig that serves it, and one that has changed takes over a spare one.
        """
        names = {_group_of(item): item["metadata"]["name"] for item in self._live if _group_of(item) in self._groups}
        candidates = [*(item["metadata"]["name"] for item in self._live), "default", "accel-2", "accel-3", "accel-4"]
        spare = iter([name for name in dict.fromkeys(candidates) if name not in names.values()])
        return names | {group: next(spare) for group in self._groups if group not in names}

    def _config(self, group: ConfigGroup, name: str, release: str) -> Object:
        live = next((item for item in self._live if item["metadata"]["name"] == name), None)
        selector = {group.label: "true"}
        if self._mixed:
            selector[DRIVEN] = str(group.driven).lower()
        allocation: Object = {}
        # Releases before DRA do not know these fields.
        if self._dra or dig(live, "spec", "draDriver", "enable") is not None:
            allocation = {"draDriver": {"enable": self._dra}, "devicePlugin": {"enableDevicePlugin": not self._dra}}
        spec = layered(
            yielding(layered(self.data["spec"], self._sources(group, release)), live),
            {"selector": selector, "driver": self._driver(live) if group.driven else {"enable": False}},
            allocation,
            self._overrides,
        )
        if self._dra and spec["devicePlugin"]["enableDevicePlugin"]:
            raise FleetError(
                "AMD's device plugin and DRA cannot both run. Remove enableDevicePlugin, or amd_operator_dra."
            )
        return new_object(API, KIND, name, self.installer.namespace, spec=spec)

    def _driver(self, live: Object | None) -> Object:
        """The driver section of a DeviceConfig. Settings that the user has not given keep their live values."""
        running = live["spec"]["driver"] if live and _group_of(live).driven else {}
        image = self._image or dig(self._overrides, "driver", "image") or running.get("image")
        if not image and self.site.survey.service != "openshift":
            raise FleetError(
                "AMD's operator builds the driver into an image, and needs a repository to push it to. "
                "Set amd_operator_driver_image, or accel_driver_owner to image."
            )
        budget, no_force = self.site.budget, {"force": False}
        roll = {"enable": True, "maxParallelUpgrades": budget, "maxUnavailableNodes": budget}
        roll |= {"rebootRequired": self.site.settings.reboot == "auto"}
        secret = {"name": self._push_secret} if self._push_secret else running.get("imageRegistrySecret")
        wanted = {
            "enable": True,
            "image": image,
            "imageRegistrySecret": secret,
            "tolerations": running.get("tolerations")
            or self.site.quarantine_toleration(live if running else None, "driver", "tolerations"),
            "version": self._driver_asked or running.get("version") or self.data["driver_version"],
            "upgradePolicy": {**roll, "nodeDrainPolicy": no_force, "podDeletionPolicy": no_force},
        }
        driver = {key: value for key, value in wanted.items() if value}
        # Unless this is true, the labeller deletes the nodes' blacklist-amdgpu.conf. OpenShift's is a MachineConfig.
        if self.site.survey.service != "openshift":
            driver["blacklist"] = running.get("blacklist", True)
        return driver


def _labelled(node: Node) -> bool:
    return AMD_GPU in node.labels or AMD_VIRTUAL_GPU in node.labels


def _group_of(config: Object) -> ConfigGroup:
    virtual = AMD_VIRTUAL_GPU in dig(config, "spec", "selector", default={})
    return ConfigGroup(AMD_VIRTUAL_GPU if virtual else AMD_GPU, bool(dig(config, "spec", "driver", "enable")))


def _selects(selector: Object, node: Node, group: ConfigGroup) -> bool:
    """Whether a selector picks a node as it is labelled now, or as it is about to be."""
    future_labels = {**node.labels, DRIVEN: str(group.driven).lower()}
    return selector.items() <= node.labels.items() or selector.items() <= future_labels.items()


def _disruptive_parts(config: Object | None) -> dict[str, object]:
    """The parts of a DeviceConfig whose change disturbs running work, by their names in messages."""
    driver = dig(config, "spec", "driver", default={})
    # Only the labeller's pods read the blacklist.
    loaded = {key: value for key, value in driver.items() if key not in ("upgradePolicy", "blacklist") and value}
    return {
        "the driver": loaded if driver.get("enable") else None,
        "the allocation mode": bool(dig(config, "spec", "draDriver", "enable")),
    }
