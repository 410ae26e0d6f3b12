"""NVIDIA's GPU Operator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.ownership import vendor_of_version
from ...module_utils._versions import matches, numbers
from .._base.nested import dig
from .._base.phrases import abridged
from .._config.clusters import SharingVariables
from .._config.readers import a_map_with
from .._config.roles.gpu_operator import GpuOperatorVariables
from .._disruption.gate import Disruption
from .._disruption.outages import MIG_MANAGER
from .._helm.images import Use
from .._helm.values import layered
from .._kube.client import Change, wrote_label
from .._kube.devices import mig_tables
from .._kube.names import DIVISION
from .._kube.nodes import Node
from .._kube.objects import Object, describe
from .._kube.record import owner_label, read_record
from .._kube.vendor_names import GATES, MIG_CONFIG, MIG_STATE, RUNNING_DRIVER, WITH_REBOOT, mig_manager_reboots
from .._pool_spec.chart import chart_values
from .base import Operator
from .draining import eviction, wait_for_protected
from .driver_access import NEEDS_HEADERS, DriverAccess
from .gpu_driver import driver_images, driver_version, gpudirect, validator_notes
from .gpu_injection import broken_now, for_mixed_toolkits, for_old_engines, kept_without_cdi
from .gpu_options import GpuOptions, running_vgpu
from .gpu_sharing import kept_configuration, kept_strategy, slices_in_use, takes_shares_away
from .gpu_state import GpuState, workload
from .installer import InstallPlan, Setup
from .site import DRA_API
from .versions import predates

PLUGIN_GATE = "nvidia.com/gpu.deploy.device-plugin"
PLUGIN_OWNER = owner_label("device-plugin")
SHARING = "the device plugin's sharing"
WORKLOADS = "the kind of workload"


class GpuOperator(Operator):
    name = "gpu_operator"
    declaration = GpuOperatorVariables
    options: GpuOperatorVariables
    bundles_nfd = True
    components = tuple(GATES)
    paced_labels = (MIG_CONFIG, MIG_STATE)

    def check(self) -> None:
        a_map_with(GATES)("gpu_operator_values", self.values)
        self.asked = GpuOptions.parse(self.options)
        self._state = GpuState(self.site, self.asked)

    def needed(self) -> bool:
        return bool(self.nodes())

    def nodes(self) -> list[Node]:
        nodes = self.site.survey.of("nvidia")
        return [node for node in nodes if node.labels.get("nvidia.com/gpu.deploy.operands") != "false"]

    def setup(self) -> Setup:
        self._refuse_two_owners()
        setup = Setup()
        for layer in self._platforms:
            setup.defaults = layered(setup.defaults, layer.get("values", {}))
            setup.objects += layer.get("objects", [])
        setup.defaults = layered(setup.defaults, self._mig_reboot())
        if quarantine := self.site.quarantine_toleration(self.site.gpu_policy, "daemonsets", "tolerations"):
            setup.defaults["daemonsets"] = {"tolerations": [*self.data["tolerations"], *quarantine]}
        if self._runs("driver"):
            access = DriverAccess(self.site, self.name)
            setup.objects += access.objects()
            proxy = {"secretEnv": access.secret} if access.environment else {}
            setup.defaults = layered(setup.defaults, {"driver": proxy | access.certificates})
        setup.values = layered(
            {"nfd": {"enabled": self.carries_nfd}},
            {component: {"enabled": self._runs(component)} for component in GATES},
            self._driver_values(setup),
            self._upgrade_policy(),
            self._dra_values(),
            self.asked.values(),
        )
        running = self._running
        own_configuration = dig(self.values, "devicePlugin", "config") is not None
        kept = {} if own_configuration else kept_configuration(running, self.asked, self.nodes())
        # The pools' values are only defaults: a hand-made release keeps its configuration, and the pools write there.
        needs = chart_values(SharingVariables(self.site.variables.get).pools, layered(kept, setup.values))
        setup.defaults = layered(setup.defaults, kept_strategy(running), needs)
        self._add_injection(setup, running)
        # The pools' stage comes later, and without its key a node's plugin would keep this one from ending.
        if name := dig(layered(setup.defaults, running, self.values), "devicePlugin", "config", "name"):
            setup.config_keys = {name: keys} if (keys := slices_in_use(self.nodes())) else {}
        setup.labels = {node.name: self._labels(node) for node in self.nodes() if node.name}
        return setup

    def resources(self, plan: InstallPlan) -> list[Object]:
        if self.asked.dra and predates(plan.version, self.data["dra"]["chart"]):
            raise FleetError(
                f"gpu_operator_dra needs the GPU Operator {self.data['dra']['chart']}, not {plan.version}."
            )
        too_old = predates(plan.version, self.data["secret_env_from"])
        if too_old and self._runs("driver") and DriverAccess(self.site, self.name).environment:
            raise FleetError(
                f"accel_proxy reaches the driver from the GPU Operator {self.data['secret_env_from']} on, not in "
                f"{plan.version}. Upgrade, or unset it for this cluster and set driver.env in gpu_operator_values."
            )
        self.notes += validator_notes(self.data["validator_fails"], plan.version, self.nodes(), self.values)
        return []

    def pulled(self, use: Use) -> list[str]:
        per_system = use.path == ("NVIDIADriver", "spec") or use.path[-1] in self.data["built_per_system"]
        return driver_images(use, self._owned("driver")) if per_system else [use.reference]

    def other_downloads(self) -> list[str]:
        return [NEEDS_HEADERS.format(self.title)] if self._owned("driver") else []

    def disruptions(self, before: Object | None, after: Object | None) -> list[Disruption]:
        kind = (after or before or {})["kind"]
        old, new = (dig(side, "spec", default={}) for side in (before, after))
        if kind == "NVIDIADriver":
            old, new = ({"driver": {**spec, "enabled": bool(spec)}} for spec in (old, new))
        elif kind != "ClusterPolicy":
            return []
        found = []
        for component, sections in self.data["disruptive"].items():
            was, now = ([self._essential(spec.get(section)) for section in sections] for spec in (old, new))
            if was != now and component == "mig":
                nodes = [node for node in self.nodes() if node.partitioned]
                found.append(Disruption("the MIG strategy", nodes, self.name, abrupt=True))
            elif was != now:
                ran = bool(dig(old, component, "enabled"))
                nodes = [node for node in self.nodes() if self._touches(node, component, ran)]
                # Either deletes the component's DaemonSet.
                moves = dig(new, component, "useNvidiaDriverCRD") and not dig(old, component, "useNvidiaDriverCRD")
                abrupt = ran and bool(moves or not dig(new, component, "enabled"))
                found.append(Disruption(f"the {component}", nodes, self.name, abrupt))
        if takes_shares_away(old, new):
            found.append(Disruption(SHARING, self.nodes(), self.name, abrupt=True))
        moved = [node for node in self.nodes() if old and new and workload(node, old) != workload(node, new)]
        found.append(Disruption(WORKLOADS, moved, self.name, abrupt=True))
        return [each for each in found if each.nodes]

    def keeps(self, obj: Object) -> bool:
        kept = self._kept_vgpu
        secrets = (dig(kept, "licensingConfig", "secretName"), *kept.get("imagePullSecrets", ()))
        return obj["kind"] == "Secret" and obj["metadata"]["name"] in secrets

    def held_values(self, changes: Sequence[Change]) -> Sequence[str]:
        parts = {each.what for change in changes for each in self.disruptions(change.before, change.after)}
        apart = {SHARING: "devicePlugin", WORKLOADS: "sandboxWorkloads"}
        sections = [key for keys in self.data["disruptive"].values() for key in keys] if parts - apart.keys() else []
        return [*dict.fromkeys(sections), *(section for part, section in apart.items() if part in parts)]

    def paced_disruption(self, node: Node, labels: Mapping[str, str | None]) -> Disruption | None:
        if MIG_CONFIG not in labels:
            return None
        reboots = self._mig_reboots or mig_manager_reboots(dig(self.site.gpu_policy, "spec"))
        disruption = Disruption("the MIG layout", [node], MIG_MANAGER, abrupt=True, interrupts=reboots)
        return disruption if self.site.gate.at_stake(disruption) else None

    def blockers(self) -> list[str]:
        return self._state.blockers(self._dra, any(node.name for node in self.nodes()))

    def node_blocker(self, node: Node) -> str | None:
        own = self._owners(node)["driver"] == "operator" and not (self.asked.vgpu or self._kept_vgpu)
        return self._state.node_blocker(node, self._dra, self._version if own else None)

    def hints(self) -> list[str]:
        presumed = (node for node in self.nodes() if not node.record and self._owners(node)["driver"] == "image")
        return sorted({hint for node in presumed if (hint := self.site.rule(node, "driver").get("hint"))})

    def removal(self) -> Setup:
        for claim in self.site.cluster.each(DRA_API, "ResourceClaim"):
            results = dig(claim, "status", "allocation", "devices", "results", default=[])
            # The operator's own monitors have claims with admin access, which keep no GPU from anyone.
            if any(result["driver"].endswith(".nvidia.com") and not result.get("adminAccess") for result in results):
                raise FleetError(
                    f"{describe(claim)} holds a GPU, and only the operator can release it. Delete its pods first."
                )
        labels: dict[str, dict[str, str | None]] = {}
        for raw in self.site.cluster.each("v1", "Node", metadata_only=True):
            gates = [key for key in (*GATES.values(), PLUGIN_GATE) if wrote_label(raw, key)]
            owners = [] if read_record(raw) else map(owner_label, GATES)
            labels[raw["metadata"]["name"]] = dict.fromkeys([*gates, *owners, PLUGIN_OWNER])
        return Setup(labels={node.name: labels.get(node.name, {}) for node in self.nodes()})

    def dependents(self) -> list[Object]:
        return self.site.cluster.list("nvidia.com/v1alpha1", "NVIDIADriver") if self.installer.installed else []

    def driver(self) -> str | None:
        found = set()
        for node in self.nodes():
            # A move away from the operator may have been withheld.
            supplied = "driver" in self.site.suppliers.of(node.vendor, node.labels) and self.pending
            owner = "operator" if supplied else self._owners(node)["driver"]
            version = node.record.get("driver") or node.labels.get(RUNNING_DRIVER)
            found.add(f"{version or (self._version if owner == 'operator' else '')} ({owner})".strip())
        return ", ".join(sorted(found)) or None

    @property
    def _running(self) -> Object:
        return self.installer.installed_values or dig(self.site.gpu_policy, "spec", default={})

    @property
    def _kept_vgpu(self) -> Object:
        """The driver of a vGPU guest, which stays while the variables for it are unset."""
        return {} if self.asked.vgpu or running_vgpu(self.values) else running_vgpu(self._running)

    def _owners(self, node: Node) -> dict[str, str]:
        implied = {True: "operator", False: "image", None: None}
        return {part: self.site.owner(node, part, implied[self._forced(part)]) for part in GATES}

    def _forced(self, component: str) -> bool | None:
        """The component's `enabled` in the user's chart values, or None if it is not set."""
        value = dig(self.values, component, "enabled")
        return value if isinstance(value, bool) else None

    def _owned(self, component: str) -> list[Node]:
        return [node for node in self.nodes() if self._owners(node)[component] == "operator"]

    def _runs(self, component: str) -> bool:
        """Whether the operator runs this component.

        With no GPU node in the cluster, what runs now stays: a node group may be scaled to zero for a while.
        """
        if self.nodes():
            return bool(self._owned(component))
        setting = getattr(self.site.settings, f"{component}_owner")
        if setting != "auto":
            return bool(setting == "operator")
        return bool(dig(self.site.gpu_policy, "spec", component, "enabled", default=True))

    def _touches(self, node: Node, component: str, ran: bool) -> bool:
        gate = node.labels.get(GATES[component])
        return self._owners(node)[component] == "operator" or (ran and gate not in ("false", "pre-installed"))

    def _essential(self, section: Any) -> Any:
        """A spec section without its empty and harmless fields, or None if it is switched off."""
        if not section or section.get("enabled") is False:
            return None
        return {key: value for key, value in section.items() if value and key not in self.data["harmless"]}

    def _refuse_two_owners(self) -> None:
        for component in GATES:
            forced, nodes, owned = self._forced(component), self.nodes(), self._owned(component)
            if nodes and forced is not None and forced != bool(owned):
                node = (owned or nodes)[0]
                raise FleetError(
                    f"gpu_operator_values sets {component}.enabled to {str(forced).lower()}, but the {component} of "
                    f"{node.name or 'the nodes'} is the {self._owners(node)[component]}'s, and it can have only one "
                    f"owner. Remove that value, and use accel_{component}_owner to move it."
                )

    def _upgrade_policy(self) -> Object:
        """How the operator upgrades its driver, whatever a hand-made release says. While it has none, that stays."""
        roll = dig(self.installer.installed_values, "driver", "upgradePolicy")
        if self._runs("driver"):
            roll = {"maxParallelUpgrades": self.site.budget, "maxUnavailable": self.site.budget}
            running = dig(self._running, "driver", "upgradePolicy", "waitForCompletion", default={})
            wait, notes = wait_for_protected(self.site.policy, running)
            roll |= {"waitForCompletion": wait, "gpuPodDeletion": eviction(self.site.policy)}
            self.notes += notes
        return {"driver": {"upgradePolicy": roll}} if roll else {}

    @property
    def _mig_reboots(self) -> bool:
        """Whether the platform's nodes have to reboot to turn MIG on or off."""
        return any(layer.get("mig_reboots") for layer in self._platforms)

    def _mig_reboot(self) -> Object:
        """Let the MIG manager reboot nodes where it has to, from the first run that has the user's consent."""
        allowed = self.site.gate.consent or mig_manager_reboots(dig(self.site.gpu_policy, "spec"))
        return {"migManager": {"env": [WITH_REBOOT]}} if self._mig_reboots and allowed else {}

    def _add_injection(self, setup: Setup, running: Object) -> None:
        others = [node for node in self.nodes() if self._owners(node)["toolkit"] != "operator"]
        if self._runs("toolkit") and not self._dra:
            served = [node for node in others if node.name and node.name not in self._other_plugins]
            by_hand = self.installer.hand_made_values if self.installer.release else running
            if off := for_mixed_toolkits(served, by_hand, layered(setup.defaults, self.values)):
                setup.values = layered(setup.values, off)
                self.notes += broken_now(served, dig(self.site.gpu_policy, "spec"))
        setup.defaults = layered(kept_without_cdi(running), setup.defaults)
        chosen = layered(setup.defaults, setup.values, self.values)
        setup.defaults = layered(setup.defaults, for_old_engines(others, chosen))

    @cached_property
    def _platforms(self) -> list[Mapping[str, Any]]:
        # With no GPU node in the cluster, another node tells the platform.
        nodes = [(node, self._owners(node)) for node in self.nodes() or self.site.survey.nodes[:1]]
        layers = []
        for layer in self.data["platforms"]:
            if any(self.site.meets(node, layer["when"], owners) for node, owners in nodes):
                layers.append(layer)
                if "conflicts" not in layer:
                    continue
                for node, owners in nodes:
                    if self.site.meets(node, layer["conflicts"], owners):
                        raise FleetError(
                            f"{node.name} needs the operator's driver while other nodes have the cloud's, and on "
                            f"{self.site.survey.service} one policy cannot serve both. Give all GPU pools one kind."
                        )
        return layers

    @cached_property
    def _version(self) -> str:
        owned = self._owned("driver")
        if given := dig(self.values, "driver", "version"):
            return str(given)
        if self.asked.vgpu:
            return self.asked.vgpu.version
        if kept := self._kept_vgpu.get("version"):
            if self.site.settings.driver_version:
                self.notes.append(f"The vGPU driver {kept} stays. gpu_operator_vgpu_version moves it")
            return str(kept)
        running = self._state.driver_version() if self._state.runs_driver() or not owned else None
        if not running and self._state.runs_driver():
            # OpenShift's stock policy names no version.
            running = min(filter(None, (node.labels.get(RUNNING_DRIVER) for node in owned)), key=numbers, default=None)
        asked = self.site.settings.driver_version if owned or not self.nodes() else None
        if owned and not asked and not running:
            # A driver that moves here from the hosts stays on its branch.
            seen = (node.record.get("driver") or node.labels.get(RUNNING_DRIVER, "") for node in self.nodes())
            branches = {version.split(".")[0] for version in seen} & set(self.data["driver"]["versions"])
            asked = min(branches, default=None)
        version = driver_version(self.data["driver"], asked, running, owned)
        if owned:
            advisories, known = self.site.advisories, self.data["driver"]["versions"].values()
            if "." not in (asked or ""):
                version = advisories.update(self.site.settings.driver_update, version, known) or version
            self.notes += [note.rstrip(".") for note in advisories.notes("driver", version)]
        self._note_images_driver()
        return version

    def _note_images_driver(self) -> None:
        """Say where accel_driver_version has no effect. A host of the inventory says so itself."""
        asked = self.site.settings.driver_version
        others = [
            node.name
            for node in self.nodes()
            if node.name and not node.record and self._owners(node)["driver"] == "image"
            if not matches(node.labels.get(RUNNING_DRIVER, ""), asked)
        ]
        if asked and others and vendor_of_version(asked) == "nvidia":
            self.notes.append(
                f"Driver {asked} was asked for and is not installed on {abridged(others, 5, ', ')}, since the driver "
                "there is the image's. See accel_driver_owner"
            )

    def _driver_values(self, setup: Setup) -> Object:
        owned = self._owned("driver")
        driver: Object = {"version": self._version}
        # A ClusterPolicy takes its driver's system from any GPU node, also from one that the driver is kept off.
        systems = {(node.os["id"], node.os["version"]) for node in self.site.survey.of("nvidia") if node.name}
        if (owned and len(systems) > 1) or (self._dra and self._runs("driver")):
            driver["nvidiaDriverCRD"] = {"enabled": True}
        elif dig(self.site.gpu_policy, "spec", "driver", "useNvidiaDriverCRD"):
            # Going back would restart every driver for nothing.
            driver["nvidiaDriverCRD"] = {"enabled": True}
        with_cards = [node for node in owned if node.mellanox]
        host_ofed = any(self.site.owner(node, "rdma") != "operator" for node in with_cards)
        if owned:
            driver |= gpudirect(self.data, self.site.settings.gpudirect, self._version, with_cards, host_ofed)
        if not self.asked.vgpu:
            return {"driver": driver | self._kept_vgpu}
        if not self._runs("driver"):
            raise FleetError("The vGPU settings configure the operator's driver. Set accel_driver_owner to operator.")
        objects, values = self.asked.vgpu.objects_and_values(self.data["vgpu"], self.site.registry)
        setup.objects += objects
        return layered({"driver": driver}, values)

    @cached_property
    def _dra(self) -> bool:
        if self.asked.dra is not None:
            return self.asked.dra
        return bool(dig(self.values, "gpuCluster", "deployCR") or self._state.gpu_cluster())

    def _dra_values(self) -> Object:
        other = self.site.gpu_policy if self._dra else self._state.gpu_cluster()
        if other:
            raise FleetError(
                f"{describe(other)} exists, and NVIDIA has no migration between the device plugin and DRA. "
                "Run once with gpu_operator_state: absent, or change gpu_operator_dra back."
            )
        if not self._dra:
            return {}
        minimum = self.data["dra"]
        if (
            numbers(self.site.survey.version) < numbers(minimum["kubernetes"])
            or numbers(self._version)[0] < minimum["branch"]
        ):
            raise FleetError(
                f"gpu_operator_dra needs Kubernetes {minimum['kubernetes']} and driver {minimum['branch']} or later. "
                f"This cluster has {self.site.survey.version} and {self._version}."
            )
        return {"clusterPolicy": {"deployCR": False}, "gpuCluster": {"deployCR": True}}

    def _labels(self, node: Node) -> dict[str, str | None]:
        labels: dict[str, str | None] = {}
        for component, owner in self._owners(node).items():
            gate = node.labels.get(GATES[component])
            if not self.site.over_ssh(node):
                labels[owner_label(component)] = owner
            left_over = gate == "pre-installed" and not self.installer.installed
            if owner == "operator" and (gate == "false" or left_over):
                labels[GATES[component]] = "true"
            elif owner != "operator" and component in self._gated and gate != "pre-installed":
                labels[GATES[component]] = "false"
        if node.name in self._other_plugins:
            labels |= {PLUGIN_GATE: "false", PLUGIN_OWNER: "image"}
        elif PLUGIN_OWNER in node.labels:
            labels |= {PLUGIN_GATE: "true", PLUGIN_OWNER: None}
        if self.asked.mig and DIVISION not in node.labels and self._takes_mig(node):
            labels[MIG_CONFIG] = f"all-{self.asked.mig}"
            if node.labels.get(MIG_CONFIG) != labels[MIG_CONFIG]:
                # Or the last layout's success would be taken for this one's.
                labels[MIG_STATE] = None
        return labels

    @cached_property
    def _gated(self) -> set[str]:
        """The components that the operator runs, or ran until now, and must keep off other owners' nodes."""
        return {part for part in GATES if self._runs(part) or dig(self.site.gpu_policy, "spec", part, "enabled")}

    def _takes_mig(self, node: Node) -> bool:
        tables = mig_tables(node.model, None)
        if not self.asked.partitioned:
            return MIG_CONFIG in node.labels
        profiles = sorted({profile for table in tables for profile in table["profiles"]})
        if tables and self.asked.mig not in ("balanced", *profiles):
            raise FleetError(
                f"The {node.model} of {node.name} has no MIG profile {self.asked.mig}. It has: {', '.join(profiles)}."
            )
        if node.model == "unknown":
            self.pending.append(f"the model of {node.name} is not known yet, so it has no MIG layout")
        return bool(tables)

    @cached_property
    def _other_plugins(self) -> set[str]:
        """The nodes that already run the cloud's or the user's own device plugin. Two would fight over the GPUs."""
        names = {node.name for node in self.nodes() if node.os["id"] == "bottlerocket" and node.accelerators_offered}
        for item in self.site.survey.daemon_sets:
            namespace = item["metadata"]["namespace"]
            if re.search("nvidia.*device-plugin", item["metadata"]["name"]) and namespace != self.installer.namespace:
                selector = ",".join(f"{key}={value}" for key, value in (item["selector"] or {}).items())
                names |= {
                    dig(pod, "spec", "nodeName")
                    for pod in self.site.cluster.each("v1", "Pod", namespace, labels=selector)
                }
        names &= {node.name for node in self.nodes()}
        if names:
            remedy = next(
                (layer["plugin_remedy"] for layer in self._platforms if "plugin_remedy" in layer), "remove it"
            )
            message = f"Another device plugin serves {len(names)} of the GPU nodes. To use the operator's, {remedy}"
            if self._dra or self.asked.replicas > 1 or self.asked.partitioned:
                raise FleetError(f"{message}. Sharing and DRA need that.")
            self.notes.append(message)
        return names
