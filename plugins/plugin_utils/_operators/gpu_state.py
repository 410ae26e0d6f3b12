"""Read the GPU Operator's live state: its driver version, and what is not ready yet."""

from __future__ import annotations

from .._base.nested import dig
from .._disruption.outages import upgrade_state
from .._kube.names import DIVISION
from .._kube.nodes import Node
from .._kube.objects import Object, condition, describe
from .._kube.vendor_names import (
    GATES,
    GPU_PRESENT,
    GPU_PRODUCT,
    MIG_CONFIG,
    MIG_STATE,
    PLUGIN_CONFIG_LABEL,
    RUNNING_DRIVER,
    WORKLOAD_CONFIG,
)
from .gpu_options import GpuOptions
from .site import Site

ALPHA = "nvidia.com/v1alpha1"


def workload(node: Node, spec: Object | None) -> str:
    """What a policy sets a node up for. The operator takes the operands of every other kind of workload away."""
    sandbox = dig(spec, "sandboxWorkloads", default={})
    chosen = node.labels.get(WORKLOAD_CONFIG) or sandbox.get("defaultWorkload") if sandbox.get("enabled") else None
    return str(chosen or "container")


class GpuState:
    def __init__(self, site: Site, asked: GpuOptions) -> None:
        self._site = site
        self._asked = asked

    def gpu_cluster(self) -> Object | None:
        return next(self._site.cluster.each(ALPHA, "GPUCluster"), None)

    def runs_driver(self) -> bool:
        return bool(self._default_driver() or dig(self._site.gpu_policy, "spec", "driver", "enabled"))

    def driver_version(self) -> str | None:
        """The driver version in the live objects. NVIDIA documents editing them as the way to upgrade."""
        return dig(self._default_driver(), "spec", "version") or dig(self._site.gpu_policy, "spec", "driver", "version")

    def blockers(self, dra: bool, has_nodes: bool) -> list[str]:
        policy = self.gpu_cluster() if dra else self._site.gpu_policy
        if policy is None:
            return [f"there is no {'GPUCluster' if dra else 'ClusterPolicy'}"]
        found = []
        for obj in [policy, *self._site.cluster.each(ALPHA, "NVIDIADriver")]:
            if (state := dig(obj, "status", "state", default="without a status")) != "ready":
                found.append(f"{describe(obj)} is {state} {condition(obj, 'Error').get('message', '')}".strip())
        # The policy also says ready when it has found no GPU node.
        reason = condition(policy, "Ready").get("reason", "Reconciled")
        if not found and has_nodes and reason in ("NoGPUNodes", "NFDLabelsMissing"):
            found.append(f"{describe(policy)} says ready, but with the reason {reason}")
        return found

    def node_blocker(self, node: Node, dra: bool, driver: str | None) -> str | None:
        """What a node still lacks, as words that follow its name.

        `driver` is the version that the node should run, if the operator owns its driver.
        """
        if upgrade := upgrade_state("gpu_operator", node.labels):
            return f"is in the driver upgrade state {upgrade}"
        if node.labels.get(GPU_PRESENT) != "true":
            seen = "by the operator" if node.discovered else "by Node Feature Discovery (no label pci-10de.present)"
            return f"is not recognised as a GPU node {seen}"
        # Under DRA nothing renews that label.
        running = None if dra else node.labels.get(RUNNING_DRIVER)
        if driver and running and self._upgrades(node) and not f"{running}.".startswith(f"{driver}."):
            return f"runs the driver {running}, not {driver}"
        state = node.labels.get(MIG_STATE)
        if self._asked.mig and DIVISION not in node.labels and MIG_CONFIG in node.labels and state != "success":
            return f"is in the MIG state {state or 'pending'}"
        return self._device_blocker(node, dra)

    def _device_blocker(self, node: Node, dra: bool) -> str | None:
        plugin = (
            self._asked.switches.get("devicePlugin"),
            dig(self._site.gpu_policy, "spec", "devicePlugin", "enabled"),
        )
        if (False in plugin and not dra) or self._serves_guests(node):
            return None
        offered = self._site.offered(node, "gpu.nvidia.com" if dra else None)
        if DIVISION in node.labels or PLUGIN_CONFIG_LABEL in node.labels or not node.count:
            return None if offered else "offers no GPU"
        if node.partitioned:
            mixed = any(count for name, count in node.offers.items() if "/mig-" in name)
            single = "-MIG-" in node.labels.get(GPU_PRODUCT, "-MIG-")
            return None if offered and (mixed or single) else "offers no MIG device"
        wanted = node.count * self._asked.replicas
        # Sharing that was set up by hand multiplies the count.
        by_hand = not (self._asked.time_slices or self._asked.mps_clients) and offered > wanted
        return None if offered == wanted or by_hand else f"offers {offered} of {wanted} GPUs"

    def _serves_guests(self, node: Node) -> bool:
        """Whether its GPUs go to virtual machines, under names that the sandbox plugin chooses."""
        in_force = workload(node, dig(self._site.gpu_policy, "spec"))
        return node.labels.get(WORKLOAD_CONFIG, in_force).startswith("vm-")

    def _upgrades(self, node: Node) -> bool:
        automatic = dig(self._site.gpu_policy, "spec", "driver", "upgradePolicy", "autoUpgrade", default=True)
        skipped = node.labels.get("nvidia.com/gpu-driver-upgrade.skip") == "true"
        return bool(automatic) and not skipped and node.labels.get(GATES["driver"]) != "pre-installed"

    def _default_driver(self) -> Object | None:
        return self._site.cluster.get(ALPHA, "NVIDIADriver", "default")
