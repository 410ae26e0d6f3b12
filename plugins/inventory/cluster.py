# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: cluster
short_description: A Kubernetes cluster and its nodes as an accel.fleet inventory
description:
  - Adds the cluster to C(accel_clusters) and its nodes to C(accel_nodes).
  - Groups the nodes as C(vendor_nvidia), C(model_h100) and so on, as far as their Node objects tell.
  - The cluster's entry and its nodes share the group C(cluster_NAME), which carries the kubeconfig and the context.
  - Nodes that cannot be managed over SSH (an immutable system, Windows) are left out.
  - The file's name must end in C(cluster.yml) or C(cluster.yaml).
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment:
  - ansible.builtin.constructed
options:
  plugin:
    description: Marks the file as this plugin's.
    type: str
    required: true
    choices: [accel.fleet.cluster]
  name:
    description: The cluster's name in the inventory.
    type: str
    required: true
  kubeconfig:
    description:
      - The kubeconfig's path. A relative one starts at this file's folder. It may be vault-encrypted.
      - This, O(context), E(K8S_AUTH_KUBECONFIG) or E(K8S_AUTH_HOST) is required.
      - The current context of kubectl is never assumed.
    type: str
  context:
    description: The kubeconfig's context.
    type: str
  selector:
    description: A Kubernetes label selector that the nodes must match.
    type: str
  accelerators_only:
    description:
      - Leave out nodes that show no accelerator.
      - Bare metal shows none before feature discovery or a first run, so this is off by default.
    type: bool
    default: false
  address:
    description: Which of a Node's addresses becomes C(ansible_host). With V(name), the Node's name does.
    type: str
    default: InternalIP
    choices: [InternalIP, ExternalIP, InternalDNS, ExternalDNS, Hostname, name]
  prefix:
    description: Put before each host's name, for clusters whose nodes have the same names.
    type: str
    default: ""
"""

EXAMPLES = r"""
# inventory/training.cluster.yml
plugin: accel.fleet.cluster
name: training
kubeconfig: ~/.kube/training
selector: "!node-role.kubernetes.io/control-plane"
compose:
  ansible_user: "'ubuntu'"
keyed_groups:
  - key: kube_node.labels['topology.kubernetes.io/zone']
    prefix: zone
"""

import os
import re
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.vault import open_kubeconfigs_with
from ..plugin_utils._base.inputs import is_unset, suggestion, trimmed
from ..plugin_utils._base.nested import dig, plain
from ..plugin_utils._kube.client import Cluster, Target
from ..plugin_utils._kube.nodes import Node, read_node
from ..plugin_utils._kube.objects import Object

SHOWN = ("name", "vendor", "model", "count", "os", "arch", "kernel", "engine", "service", "instance_type", "ready")


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "accel.fleet.cluster"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith(("cluster.yml", "cluster.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        open_kubeconfigs_with(loader)
        try:
            self._refuse_unknown(list(self._read_config_data(path)))
            target = self._target(os.path.dirname(os.path.abspath(path)))
            # Everything is read and checked first, so that a failure leaves no half of a cluster behind.
            found = [(raw, read_node(raw)) for raw in Cluster(target).each("v1", "Node", labels=self._text("selector"))]
            hosts = {self._host_name(node): (self._address(raw), node) for raw, node in found if self._wanted(node)}
        except FleetError as error:
            raise AnsibleParserError(str(error)) from None
        group = self._add_cluster(target)
        for host, (address, node) in hosts.items():
            self._add_node(host, address, node, group)

    def _text(self, option: str) -> str | None:
        value = self.get_option(option)
        return None if is_unset(value) else trimmed(value)

    def _cluster_name(self) -> str:
        return self._text("name") or "cluster"

    def _refuse_unknown(self, keys: list[str]) -> None:
        known = self.get_options()
        for key in keys:
            if key not in known:
                raise FleetError(f"{key} is not an option of {self.NAME}.{suggestion(key, known)}")

    def _target(self, folder: str) -> Target:
        kubeconfig = self._text("kubeconfig")
        path = kubeconfig and os.path.join(folder, os.path.expanduser(kubeconfig))
        target = Target.parse(path, self._text("context"))
        if target is None:
            raise FleetError(
                "No cluster is named, and kubectl's current context is never assumed. Set kubeconfig or context."
            )
        return target

    def _wanted(self, node: Node) -> bool:
        manageable = not node.os["immutable"] and node.labels.get("kubernetes.io/os", "linux") == "linux"
        return manageable and bool(node.vendor or not self.get_option("accelerators_only"))

    def _host_name(self, node: Node) -> str:
        host, name = f"{self.get_option('prefix')}{node.name}", self._cluster_name()
        groups = self.inventory.hosts[host].get_groups() if host in self.inventory.hosts else []
        owners = {group.vars.get("accel_cluster", name) for group in groups} - {name}
        if owners or host == name:
            raise FleetError(f"Cluster {', '.join(owners) or name} already uses the name {host}. Set prefix or name.")
        return host

    def _address(self, raw: Object) -> str:
        kind, name = self.get_option("address"), raw["metadata"]["name"]
        found = [item["address"] for item in dig(raw, "status", "addresses", default=[]) if item["type"] == kind]
        address = next(iter(found), name) if kind in ("name", "InternalIP") else next(iter(found), None)
        # A kubelet reports its own address, which ends up on ssh's command line.
        if address is None or not re.fullmatch(r"[\w:][\w.:%-]*", address):
            raise FleetError(f"Node {name} has no usable {kind}. Choose another address, or leave it out by selector.")
        return str(address)

    def _join(self, host: str, group: str) -> str:
        group = self.inventory.add_group(re.sub(r"\W", "_", group))
        self.inventory.add_host(host, group)
        return group

    def _add_cluster(self, target: Target) -> str:
        name = self._cluster_name()
        self.inventory.add_group("accel_nodes")
        self._join(name, "accel_clusters")
        self.inventory.set_variable(name, "ansible_connection", "local")
        group = self._join(name, f"cluster_{name}")
        shared = {"accel_cluster": name, "accel_kubeconfig": target.kubeconfig, "accel_context": target.context}
        for key, value in shared.items():
            if value:
                self.inventory.set_variable(group, key, value)
        return group

    def _add_node(self, host: str, address: str, node: Node, cluster_group: str) -> None:
        hardware = [f"vendor_{node.vendor}", f"model_{node.model}"] if node.vendor else []
        for group in ["accel_nodes", cluster_group, *hardware]:
            self._join(host, group)
        described = plain({key: getattr(node, key) for key in (*SHOWN, "labels", "taints")})
        variables = wrap_var({"ansible_host": address, "accel_node_name": node.name, "kube_node": described})
        for key, value in variables.items():
            self.inventory.set_variable(host, key, value)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, host, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, host, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, host, strict)
