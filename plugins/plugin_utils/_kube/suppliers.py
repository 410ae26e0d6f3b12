"""Which of a node's components an operator supplies now, as the operators' own resources tell.

The nodes' stage and the operators' stage both ask here, so they see the same owner whichever runs first.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from .._base.nested import dig
from .client import Cluster
from .nodes import platforms
from .objects import Object
from .selectors import selects
from .vendor_names import GATES, MELLANOX, NIC_POLICY

Labels = Mapping[str, str]
# The section of the policy that brings each component.
GAUDI_SECTIONS = {"driver": "driver", "toolkit": "runtime"}


def in_force(policies: Iterable[Object]) -> Object | None:
    """The one policy that the operator obeys: the oldest, and of equals the first by name."""
    return min(
        policies,
        key=lambda policy: (dig(policy, "metadata", "creationTimestamp", default=""), policy["metadata"]["name"]),
        default=None,
    )


class Suppliers:
    """One look at the operators' resources. Each is read on first use."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def of(self, vendor: str | None, labels: Labels) -> set[str]:
        """The components that operators put on a node with this vendor's accelerators and these labels."""
        readers = {"nvidia": self._nvidia, "amd": self._amd, "intel": self._gaudi}
        found = readers[vendor](labels) if vendor in readers else set()
        return found | ({"rdma"} if self._runs_ofed(labels) else set())

    @cached_property
    def gpu_policy(self) -> Object | None:
        return in_force(self.cluster.each("nvidia.com/v1", "ClusterPolicy"))

    @cached_property
    def nic_policy(self) -> Object | None:
        return self.cluster.get(*NIC_POLICY)

    @cached_property
    def runs_nvidia_driver(self) -> bool:
        """Whether the GPU Operator has a driver for any node. Under DRA there is no ClusterPolicy to say so."""
        if self.gpu_policy:
            return bool(dig(self.gpu_policy, "spec", "driver", "enabled", default=True))
        return bool(self.cluster.list("nvidia.com/v1alpha1", "NVIDIADriver"))

    def _nvidia(self, labels: Labels) -> set[str]:
        toolkit = self.gpu_policy and dig(self.gpu_policy, "spec", "toolkit", "enabled", default=True)
        runs = {"driver": self.runs_nvidia_driver, "toolkit": toolkit}
        # The operator pauses a gate for the length of an upgrade or of a MIG change.
        return {
            part for part, gate in GATES.items() if runs[part] and labels.get(gate, "").startswith(("true", "paused"))
        }

    def _amd(self, labels: Labels) -> set[str]:
        driven = (spec for spec in self._amd_specs if dig(spec, "driver", "enable"))
        return {"driver"} if any(_matches(spec.get("selector"), labels) for spec in driven) else set()

    def _gaudi(self, labels: Labels) -> set[str]:
        spec = self._gaudi_spec
        if spec is None or not _matches(spec.get("node_selector"), labels):
            return set()
        return {part for part, section in GAUDI_SECTIONS.items() if dig(spec, section, "enabled", default=True)}

    def _runs_ofed(self, labels: Labels) -> bool:
        if not any(labels.get(label) == "true" for label in platforms()["mellanox_labels"]):
            return False
        spec = dig(self.nic_policy, "spec", default={})
        terms = dig(spec, "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
        if spec.get("ofedDriver") and (not terms or any(selects(term, labels) for term in terms)):
            return True
        return any(each.get("ofedDriver") and _matches(each.get("nodeSelector"), labels) for each in self._node_specs)

    @cached_property
    def _node_specs(self) -> list[Object]:
        return [dig(policy, "spec", default={}) for policy in self.cluster.each(MELLANOX, "NicNodePolicy")]

    @cached_property
    def _amd_specs(self) -> list[Object]:
        return [dig(config, "spec", default={}) for config in self.cluster.each("amd.com/v1alpha1", "DeviceConfig")]

    @cached_property
    def _gaudi_spec(self) -> Object | None:
        policy = in_force(self.cluster.each("habanalabs.habana.ai/v1", "ClusterPolicy"))
        return dig(policy, "spec", default={}) if policy else None


def _matches(selector: Labels | None, labels: Labels) -> bool:
    return (selector or {}).items() <= labels.items()
