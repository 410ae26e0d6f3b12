"""NVIDIA's Network Operator and its NicClusterPolicy."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable
from functools import cached_property

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._config.roles.network_operator import NetworkOperatorVariables
from .._disruption.gate import Disruption
from .._disruption.outages import upgrade_state
from .._helm.images import Use
from .._helm.values import layered
from .._kube.nodes import Node, platforms, short_arch
from .._kube.objects import Object, describe
from .._kube.rails import LABEL as RAILS
from .._kube.record import owner_label
from .._kube.survey import SELF_DESCRIBING
from .._kube.vendor_names import MELLANOX, NIC_POLICY
from . import cni_folders
from .base import LABEL, Operator
from .draining import eviction, wait_for_protected
from .driver_access import NEEDS_HEADERS, DriverAccess
from .installer import InstallPlan, Setup
from .network_removals import NETWORK_KINDS, NETWORK_SECTIONS, plugin_entries, removals
from .olm_installer import OlmInstaller, openshift
from .rail_networks import RailNetworks, is_for_rails, range_disruptions
from .secondary_networks import SRIOV, parse_networks, resource
from .shared_devices import offered_everywhere, with_rails
from .versions import predates

OWNER = owner_label("rdma")
DRIVER_WAIT = "network.nvidia.com/operator.mofed.wait"
NODE_POLICY = "accel-ofed"


class NetworkOperator(Operator):
    name = "network_operator"
    declaration = NetworkOperatorVariables
    options: NetworkOperatorVariables
    bundles_nfd = True
    components = ("rdma",)

    def check(self) -> None:
        options = self.options
        self._networks = parse_networks(options.networks or ())
        # Unset leaves the cluster's networks, and what serves them, as they are.
        self._declared = options.networks is not None
        self._types = {network.type for network in self._networks}
        self._shared = options.shared_devices
        self._resource = options.shared_resource
        self._multus = options.multus
        self._ofed_version = options.ofed_version
        self._unload_storage = options.unload_storage_modules
        self._overrides = options.policy
        self._resources: list[Object] = []

    def needed(self) -> bool:
        survey = self.site.survey
        cards = survey.service not in SELF_DESCRIBING and any(node.mellanox for node in survey.of())
        return cards or bool(self._networks)

    def nodes(self) -> list[Node]:
        return [node for node in self.site.survey.of() if node.mellanox]

    def namespace_of(self, api_version: str) -> str:
        if api_version == SRIOV and (namespace := self._red_hat_sriov.get("namespace")):
            return str(namespace)
        return self.installer.namespace

    def setup(self) -> Setup:
        if "ofedDriver" in self._overrides and self.nodes() and not self._owned_nodes():
            node = self.nodes()[0]
            raise FleetError(
                f"network_operator_policy has an ofedDriver, but the RDMA stack of {node.name} is the "
                f"{self.site.owner(node, 'rdma')}'s, and it has one owner. Remove it, or set accel_rdma_owner."
            )
        values: Object = {"nfd": {"enabled": self.carries_nfd, "deployNodeFeatureRules": self.takes_nfd_rules}}
        # The SR-IOV operator stays once it runs: only it can take the virtual functions down, at its own pace.
        running = dig(self.installer.installed_values, "sriovNetworkOperator", "enabled")
        policies = self.site.cluster.list(SRIOV, "SriovNetworkNodePolicy", self.namespace_of(SRIOV))
        if "sriov" in self._types or running or policies:
            values["sriovNetworkOperator"] = {"enabled": True}
        unrecorded = (node for node in self.nodes() if node.name and not self.site.over_ssh(node))
        labels = self._rails.labels()
        for node in unrecorded:
            labels.setdefault(node.name, {})[OWNER] = self.site.owner(node, "rdma")
        self._rails.refuse_clashes(self._networks)
        self.pending += [text for text in self._rails.undone() if text not in self.pending]
        access = DriverAccess(self.site, self.name).objects() if self._owned_nodes() else []
        return Setup(defaults=self._folders(), values=values, objects=access, labels=labels)

    def resources(self, plan: InstallPlan) -> list[Object]:
        release = plan.version.removeprefix("v")
        spec = self._components(release) | self._tolerations(self.site.nic_policy)
        found = []
        if self._owned_nodes():
            driver = layered(self._driver(release), self._overrides.get("ofedDriver") or {})
            if self._mixed():
                selected = {"nodeSelector": {OWNER: "operator"}, "ofedDriver": driver}
                selected |= self._tolerations(self.site.cluster.get(MELLANOX, "NicNodePolicy", NODE_POLICY))
                found.append(resource(MELLANOX, "NicNodePolicy", NODE_POLICY, selected))
            else:
                spec |= {"ofedDriver": driver, "nodeAffinity": self._affinity()}
        elif not self.nodes() and dig(self.site.nic_policy, "spec", "ofedDriver"):
            live = dig(self.site.nic_policy, "spec")
            spec |= {key: live[key] for key in ("ofedDriver", "nodeAffinity") if key in live}
        spec = layered(spec, {key: value for key, value in self._overrides.items() if key != "ofedDriver"})
        if (config := dig(spec, "rdmaSharedDevicePlugin", "config")) and not self._rails.are_kept:
            entries = self._rails.plugin_entries(self.data["shared_devices"]["pods"])
            spec = layered(spec, {"rdmaSharedDevicePlugin": {"config": with_rails(config, entries)}})
        found.insert(0, resource(*NIC_POLICY, spec))
        namespace = self.installer.namespace
        sriov = self.namespace_of(SRIOV)
        if "sriov" in self._types:
            # The chart makes this one itself, and Red Hat's operator does nothing without it.
            config = self.site.cluster.get(SRIOV, "SriovOperatorConfig", "default", sriov)
            if self._red_hat_sriov and (config is None or dig(config, "metadata", "labels", LABEL)):
                found.append(resource(SRIOV, "SriovOperatorConfig", "default", self._red_hat_sriov["config"], sriov))
            found.append(resource(SRIOV, "SriovNetworkPoolConfig", "accel-fleet", self._sriov_pool(), sriov))
        ipam = cni_folders.ipam_options(layered(self._folders(), self._given_values))
        for network in self._networks:
            found += network.resources(namespace, sriov, self.data["pci_vendor"], _mellanox_selector(), ipam)
        found += self._rails.resources(namespace, ipam)
        self._resources = found
        return found

    def disruptions(self, before: Object | None, after: Object | None) -> list[Disruption]:
        kind = (after or before or {})["kind"]
        if kind == "SriovNetworkNodePolicy" and dig(before, "spec") != dig(after, "spec"):
            return [Disruption("the virtual functions", self.nodes(), self.name)]
        found = removals(self.site.gate, self.nodes(), self.name, before, after)
        found += range_disruptions(self.site, self.name, before, after)
        old, new = (_driver_pod(side) for side in (before, after))
        if kind not in ("NicClusterPolicy", "NicNodePolicy") or old == new:
            return found
        nodes = self._owned_nodes()
        if kind == "NicClusterPolicy" and old:
            nodes = [node for node in self.nodes() if not node.record or node in nodes]
        # Without a safe load, a first driver loads on all nodes at once.
        abrupt = not new or not (old or new["safeLoad"])
        return [Disruption("the OFED driver", nodes, self.name, abrupt), *found]

    def keeps(self, obj: Object) -> bool:
        if is_for_rails(obj):
            return self._rails.are_kept
        if obj["kind"] in NETWORK_KINDS:
            return not self._declared
        return not self.nodes() and obj["kind"] in ("NicNodePolicy", "Secret", "ConfigMap")

    def admission_blockers(self) -> list[str]:
        """The operator's own Deployments that are not ready. The others wait for the policy that is to be written."""
        return [text for text in super().admission_blockers() if "network-operator" in text]

    def blockers(self) -> list[str]:
        found = []
        for wanted in self._resources:
            # The operator counts a driver that has no node to run on as not ready.
            if wanted["apiVersion"] == MELLANOX and (self.nodes() or not dig(wanted, "spec", "ofedDriver")):
                status = dig(self.site.cluster.live(wanted), "status", default={})
                if status.get("state") != "ready":
                    unready = [
                        item["name"]
                        for item in status.get("appliedStates") or []
                        if item["state"] not in ("ready", "ignore")
                    ]
                    why = status.get("reason") or ", ".join(unready)
                    found.append(f"{describe(wanted)} is {status.get('state', 'without a status')} {why}".strip())
        if "sriov" in self._types:
            for state in self.site.cluster.each(SRIOV, "SriovNetworkNodeState", self.namespace_of(SRIOV)):
                if (sync := dig(state, "status", "syncStatus")) != "Succeeded":
                    found.append(
                        f"{describe(state)} is {sync} {dig(state, 'status', 'lastSyncError', default='')}".strip()
                    )
        return found

    def node_blocker(self, node: Node) -> str | None:
        if not any(node.labels.get(label) == "true" for label in platforms()["mellanox_labels"]):
            return "has a Mellanox card, but no label pci-15b3.present from Node Feature Discovery"
        if upgrade := upgrade_state(self.name, node.labels):
            return f"is in the OFED upgrade state {upgrade}"
        if node.labels.get(DRIVER_WAIT) != "false":
            return "has no usable RDMA driver yet"
        missing = [name for name in self._offered() if not node.offers.get(name)] + self._rails.unannounced(node)
        return f"does not offer {', '.join(missing)}" if missing else None

    def hints(self) -> list[str]:
        if not self._owned_nodes() or self._unload_storage:
            return []
        return ["If the driver pod's log names storage modules, see network_operator_unload_storage_modules."]

    def removal(self) -> Setup:
        return Setup(
            labels={node.name: {RAILS: None, **({} if node.record else {OWNER: None})} for node in self.nodes()}
        )

    def pulled(self, use: Use) -> list[str]:
        """The images that nodes pull for an image reference.

        The operator adds each node's system and processor to the driver's tag.
        """
        if use.path[-1] != "ofedDriver" or "@" in use.reference:
            return [use.reference]
        return [f"{use.reference}-{x.os['id']}{x.os['version']}-{short_arch(x.arch)}" for x in self._owned_nodes()]

    def other_downloads(self) -> list[str]:
        return [NEEDS_HEADERS.format(self.title)] if self._owned_nodes() else []

    @cached_property
    def _rails(self) -> RailNetworks:
        release = (self.version_asked or self.installer.installed or self.data["version"]).removeprefix("v")
        if predates(release, self.data["rails_from"]):
            return RailNetworks(
                self.site, self.nodes(), f"they need the release {self.data['rails_from']}, and this is {release}"
            )
        rails = RailNetworks(self.site, self.nodes())
        if self._shares_devices(rails.types):
            return rails
        return RailNetworks(self.site, self.nodes(), "network_operator_shared_devices is false")

    def _shares_devices(self, rail_types: set[str]) -> bool:
        """Whether the shared device plugin runs. It does not where every network gives pods devices of their own."""
        if self._shared is not None or rail_types:
            return self._shared is not False
        if self._declared:
            return not {"sriov", "host-device"} & self._types or bool({"macvlan", "ipoib"} & self._types)
        live = dig(self.site.nic_policy, "spec", default={})
        return bool(live.get("rdmaSharedDevicePlugin")) or not any(map(live.get, NETWORK_SECTIONS))

    @property
    def _attaches(self) -> bool:
        """Whether pods get any secondary network of ours."""
        return bool(self._networks or self._rails.types)

    @property
    def _red_hat_sriov(self) -> Object:
        """The data of Red Hat's SR-IOV operator, which under OLM is installed separately. Empty under Helm."""
        return openshift()["sriov"] if isinstance(self.installer, OlmInstaller) else {}

    @property
    def _given_values(self) -> Object:
        return layered(self.installer.installed_values, self.values)

    def _folders(self) -> Object:
        """The platform's CNI folders, from the first network on."""
        if not (self._attaches or self._multus or dig(self.installer.installed_values, "operator", "cniBinDirectory")):
            return {}
        return cni_folders.chart_values(self.site.survey, self.data["k3s_cni"], self._given_values)

    def _owned_nodes(self) -> list[Node]:
        """The nodes whose RDMA stack is the operator's."""
        return [node for node in self.nodes() if self.site.owner(node, "rdma") == "operator"]

    def _mixed(self) -> bool:
        """Whether the OFED driver goes into a NicNodePolicy instead of the cluster policy.

        The cluster policy's affinity binds its device plugins too, so other owners' nodes need a NicNodePolicy.

        Once there is one it stays, since going back would reload every driver.
        """
        split = self.site.cluster.get(MELLANOX, "NicNodePolicy", NODE_POLICY)
        # The cluster policy also makes a DaemonSet for each kernel among all nodes with a card, whatever its affinity,
        # and an empty one is never ready.
        cards = [node for node in self.site.survey.nodes if node.mellanox_function]
        everywhere = dig(self.site.nic_policy, "spec", "ofedDriver") and not _narrowed(self.site.nic_policy)
        kernels = [{(node.os["name"], node.kernel) for node in nodes} for nodes in (cards, self._owned_nodes())]
        unserved = not everywhere and bool(kernels[0] - kernels[1])
        return bool(split) or unserved or len(self._owned_nodes()) < len(self.nodes())

    def _tolerations(self, live: Object | None) -> Object:
        running = dig(live, "spec", "tolerations", default=[])
        quarantine = self.site.quarantine_toleration(live, "tolerations")
        return {"tolerations": running + [item for item in quarantine if item not in running]} if quarantine else {}

    def _affinity(self) -> Object:
        """The node affinity that keeps the OFED driver off other owners' nodes.

        A node can leave the driver by its owner label. One without an accelerator or an RDMA card is not ours to
        disturb.
        """
        live = dig(self.site.nic_policy, "spec", default={})
        if live.get("ofedDriver") and live.get("nodeAffinity"):
            return dict(live["nodeAffinity"])
        bystanders = not live.get("ofedDriver") and any(
            node.mellanox_function and not (node.vendor and node.mellanox) for node in self.site.survey.nodes
        )
        operator, values = ("In", ["operator"]) if bystanders else ("NotIn", ["host", "image"])
        terms = [{"matchExpressions": [{"key": OWNER, "operator": operator, "values": values}]}]
        return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}

    def _image(self, component: str, version: str) -> Object:
        return {
            "image": self.data["images"][component],
            "repository": self.data["image_repository"],
            "version": version,
        }

    def _component(self, release: str, *path: str) -> Object:
        """The image, repository and version of the component at `path` in the policy.

        Earlier releases had a repository and a version for each component, which only a running policy tells.
        """
        if not predates(release, self.data["one_tag_from"]):
            return self._image(path[-1], f"network-operator-v{release}")
        known = layered(dig(self.site.nic_policy, "spec", *path, default={}), dig(self._overrides, *path, default={}))
        if not known.get("version"):
            raise FleetError(
                f"The image of {path[-1]} for the Network Operator {release} is not known here. Upgrade to "
                f"{self.data['one_tag_from']}, or give its repository, image and version in "
                f"network_operator_policy.{'.'.join(path)}."
            )
        return {key: known[key] for key in ("image", "repository", "version") if key in known}

    def _driver(self, release: str) -> Object:
        """The policy's ofedDriver section. With no version asked for, the running one stays."""
        policies = (self.site.nic_policy, self.site.cluster.get(MELLANOX, "NicNodePolicy", NODE_POLICY))
        running: Object = next((driver for policy in policies if (driver := dig(policy, "spec", "ofedDriver"))), {})
        version = self._ofed_version or running.get("version") or self.data["ofed_versions"].get(release)
        if not version:
            raise FleetError(
                f"The OFED driver of the Network Operator {release} is not known here. "
                "Set network_operator_ofed_version to the doca-driver tag in that release's notes."
            )
        automatic = dig(running, "upgradePolicy", "autoUpgrade") is not False
        driver = self._image("ofedDriver", version)
        wait, notes = wait_for_protected(
            self.site.policy, dig(running, "upgradePolicy", "waitForCompletion", default={})
        )
        self.notes += notes
        driver["upgradePolicy"] = {
            "autoUpgrade": automatic,
            "maxParallelUpgrades": self.site.budget,
            "waitForCompletion": wait,
            "drain": {"enable": True, **eviction(self.site.policy)},
        }
        # A safe load drains each node, within the budget, before the driver first loads. It is part of the driver's
        # pod, so a running driver keeps what it has.
        in_service = not running and any(map(self.site.gate.has_something_to_lose, self._owned_nodes()))
        if in_service or dig(running, "upgradePolicy", "safeLoad"):
            driver["upgradePolicy"]["safeLoad"] = True
        if running and not self.site.registry:
            driver |= {key: running[key] for key in ("image", "repository") if key in running}
        access = DriverAccess(self.site, self.name)
        env = [item for item in running.get("env") or () if not access.made(item)] + access.variables()
        if not running or self._unload_storage is not None:
            env.append({"name": "UNLOAD_STORAGE_MODULES", "value": str(bool(self._unload_storage)).lower()})
        by_name = {item["name"]: item for item in env}
        driver |= access.certificates
        if env:
            driver["env"] = [by_name[name] for name in _in_order(by_name, running)]
        return driver

    def _components(self, release: str) -> Object:
        cards = {"vendors": [self.data["pci_vendor"]]}
        if any(node.on_azure for node in self.site.survey.nodes):
            # Or the function of Accelerated Networking would be offered too.
            cards["linkTypes"] = ["infiniband"]
        spec: Object = {}
        live = dig(self.site.nic_policy, "spec", default={})
        if not self._declared:
            spec = copy.deepcopy({key: live[key] for key in NETWORK_SECTIONS if live.get(key)})
            if self._multus is False:
                dig(spec, "secondaryNetwork", default={}).pop("multus", None)
        if self._shares_devices(self._rails.types):
            shared = self.data["shared_devices"]
            entry = {
                "resourceName": self._resource or shared["resource"],
                "rdmaHcaMax": shared["pods"],
                "selectors": cards,
            }
            running = None if self._resource else dig(self.site.nic_policy, "spec", "rdmaSharedDevicePlugin", "config")
            config = running or json.dumps({"configList": [entry]})
            spec["rdmaSharedDevicePlugin"] = {**self._component(release, "rdmaSharedDevicePlugin"), "config": config}
        if self._declared:
            spec |= self._host_devices(release, cards)
        plugins = []
        if self._attaches:
            plugins.append("cniPlugins")
        if self._multus or (self._multus is None and self._attaches and not self._has_multus()):
            plugins.append("multus")
        if "ipoib" in self._types | self._rails.types:
            plugins.append("ipoib")
        if not self._declared:
            # The rails bring only what is missing, since the rest may be the site's own.
            plugins = [
                name
                for name in plugins
                if not dig(spec, "secondaryNetwork", name) or (name == "multus" and self._multus)
            ]
        for name in plugins:
            spec.setdefault("secondaryNetwork", {})[name] = self._component(release, "secondaryNetwork", name)
        if (self._rails.types and "nvIpam" not in spec) or any(network.subnet for network in self._networks):
            spec["nvIpam"] = {**self._component(release, "nvIpam"), "enableWebhook": False}
        return spec

    def _host_devices(self, release: str, cards: Object) -> Object:
        """The SR-IOV device plugin, with a resource for each host-device network, beside the site's own."""
        live = plugin_entries(self.site.nic_policy, "sriovDevicePlugin")
        networks = self.site.cluster.each(MELLANOX, "HostDeviceNetwork", labels=f"{LABEL}={self.name}")
        ours = {dig(network, "spec", "resourceName") for network in networks} if live else set()
        entries = {entry.get("resourceName"): entry for entry in live if entry.get("resourceName") not in ours}
        for network in (network for network in self._networks if network.type == "host-device"):
            selectors = {**cards, "isRdma": True, **({"pfNames": [network.interface]} if network.interface else {})}
            entry = {"resourcePrefix": "nvidia.com", "resourceName": network.resource, "selectors": selectors}
            entries[network.resource] = entry
        wanted = list(entries.values())
        if not wanted:
            return {}
        if "host-device" not in self._types and len(wanted) == len(live):
            return {"sriovDevicePlugin": copy.deepcopy(dig(self.site.nic_policy, "spec", "sriovDevicePlugin"))}
        same = len(wanted) == len(live) and all(entry in live for entry in wanted)
        running = dig(self.site.nic_policy, "spec", "sriovDevicePlugin", "config")
        config = running if same else json.dumps({"resourceList": wanted})
        return {"sriovDevicePlugin": {**self._component(release, "sriovDevicePlugin"), "config": config}}

    def _has_multus(self) -> bool:
        others = (item["metadata"] for item in self.site.survey.daemon_sets)
        found = any("multus" in meta["name"] and meta["namespace"] != self.installer.namespace for meta in others)
        return found or self.site.survey.service == "openshift"

    def _sriov_pool(self) -> Object:
        return {"maxUnavailable": self.site.budget, "nodeSelector": {"matchLabels": _mellanox_selector()}}

    def _offered(self) -> list[str]:
        """The resources that every node with a card should offer."""
        config = dig(self._resources[0], "spec", "rdmaSharedDevicePlugin", "config", default="")
        names = offered_everywhere(config)
        prefixes = {"sriov": self._red_hat_sriov.get("prefix", "nvidia.com"), "host-device": "nvidia.com"}
        return names + [f"{prefixes[net.type]}/{net.resource}" for net in self._networks if net.type in prefixes]


def _driver_pod(policy: Object | None) -> Object | None:
    """What of a policy goes into the OFED driver's pod, or None if it has no driver."""
    spec = dig(policy, "spec", default={})
    if not spec.get("ofedDriver"):
        return None
    pod = {key: spec.get(key) for key in ("tolerations", "nodeAffinity")}
    safe = bool(dig(spec, "ofedDriver", "upgradePolicy", "safeLoad"))
    return {**spec["ofedDriver"], **pod, "upgradePolicy": None, "safeLoad": safe}


def _narrowed(policy: Object | None) -> bool:
    """Whether the policy's affinity takes only the nodes that we have labelled as the operator's."""
    terms = dig(policy, "spec", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    return terms == [{"matchExpressions": [{"key": OWNER, "operator": "In", "values": ["operator"]}]}]


def _in_order(names: Iterable[str], running: Object) -> list[str]:
    """Sort environment variables into their running order, since another order would restart the driver."""
    places = {item["name"]: at for at, item in enumerate(running.get("env") or ())}
    return sorted(names, key=lambda name: places.get(name, len(places)))


def _mellanox_selector() -> dict[str, str]:
    return {platforms()["mellanox_labels"][0]: "true"}
