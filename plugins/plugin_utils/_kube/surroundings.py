"""What the operators have set up, as far as it bears on pools."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base.nested import dig
from . import rails
from .client import Cluster
from .nodes import Node
from .objects import Object
from .suppliers import in_force
from .vendor_names import MELLANOX

ADMISSION, MUTATING_POLICY = "admissionregistration.k8s.io", "MutatingAdmissionPolicy"
RESOURCE_NAME = "k8s.v1.cni.cncf.io/resourceName"
SHARED_RDMA_NETWORKS = ("MacvlanNetwork", "IPoIBNetwork")


@dataclass(frozen=True)
class Surroundings:
    mutating: str | None = None  # the version in which mutating policies are served
    gpu_operator: Object | None = None  # its ClusterPolicy's spec
    gpu_namespace: str | None = None
    networks: Mapping[str, str | None] = field(default_factory=dict)  # namespace/name: the resource that it needs
    shared_networks: tuple[str, ...] = ()  # those that go with the shared RDMA device plugin, but for the rails'
    rails_in_force: Mapping[str, rails.PodRails] = field(default_factory=dict)  # by node

    @classmethod
    def read(cls, cluster: Cluster) -> Surroundings:
        versions = (
            one for one in ("v1", "v1beta1", "v1alpha1") if cluster.serves(f"{ADMISSION}/{one}", MUTATING_POLICY)
        )
        policy = in_force(cluster.each("nvidia.com/v1", "ClusterPolicy"))
        networks = {}
        for network in cluster.each("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", metadata_only=True):
            metadata = network["metadata"]
            networks[f"{metadata['namespace']}/{metadata['name']}"] = dig(metadata, "annotations", RESOURCE_NAME)
        shared = [
            f"{dig(network, 'spec', 'networkNamespace') or 'default'}/{network['metadata']['name']}"
            for kind in (SHARED_RDMA_NETWORKS if networks else ())
            for network in cluster.each(MELLANOX, kind)
            if rails.LABEL not in dig(network, "metadata", "labels", default={})
        ]
        return cls(
            next(versions, None),
            dig(policy, "spec"),
            dig(policy, "status", "namespace"),
            networks,
            tuple(name for name in shared if name in networks),
            rails.Store.read(cluster).nodes,
        )

    def rails_of(self, node: Node) -> rails.PodRails | None:
        """What the node's pods can have of its rails now. Until the operator serves them, that is NCCL's settings."""
        recorded = rails.PodRails.of(node.record.get("rails"))
        if node.record and not recorded:
            return None
        return self.rails_in_force.get(node.name) or (
            recorded and rails.PodRails((), (), recorded.nccl, bool(recorded.resources))
        )

    @property
    def mig_strategy(self) -> str:
        return dig(self.gpu_operator, "mig", "strategy", default="single")

    @property
    def plugin_config(self) -> str | None:
        """The name of the device plugin's ConfigMap."""
        return dig(self.gpu_operator, "devicePlugin", "config", "name") or None

    @property
    def ignores_device_variable(self) -> bool:
        """Whether NVIDIA's runtime is known to ignore NVIDIA_VISIBLE_DEVICES in an unprivileged container."""
        toolkit = dig(self.gpu_operator, "toolkit", default={})
        return toolkit.get("enabled", True) and any(
            entry["name"] == "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED"
            and str(entry.get("value")).lower() == "false"
            for entry in toolkit.get("env") or []
        )
