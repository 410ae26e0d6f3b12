"""The Network Operator's controller: DaemonSets, the OFED driver's upgrades, node labels and status.

From controllers/, pkg/state and pkg/nodeinfo of Mellanox/network-operator 85afd6d9 (v26.4.1).
"""

from .. import crds, operands, upgrades
from ..operands import GPU_TOLERATION, NFD
from ..world import dig, digest, is_ready, labels
from . import real
from .network import NIC, NODE_POLICIES, OPERANDS, POLICIES, WAIT, attach

NETWORKS = {"macvlannetworks": "macvlan", "ipoibnetworks": "ipoib", "hostdevicenetworks": "host-device"}
POOL = [NFD + key for key in ("system-os_release.ID", "system-os_release.VERSION_ID", "kernel-version.full")]
# What Kubernetes adds to every DaemonSet's pods, and the operator reckons with.
BUILT_IN_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
    for effect, keys in {
        "NoExecute": ["not-ready", "unreachable"],
        "NoSchedule": ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable"],
    }.items()
    for key in keys
]


def reconcile(world):
    if real.replaces(world, "network") or not (namespace := operands.namespace_of(world, "network-operator")):
        return
    for plural, plugin in NETWORKS.items():
        for network in world.list(f"{plural}.mellanox.com"):
            attach(world, f"{plural}.mellanox.com", network, plugin, "nvidia.com")
            world.set_status(f"{plural}.mellanox.com", network, {"state": "ready"})
    policies = [(NODE_POLICIES, each) for each in world.list(NODE_POLICIES)]
    for each in world.list(POLICIES):
        if each["metadata"]["name"] == "nic-cluster-policy":
            policies.append((POLICIES, each))
        else:
            world.set_status(POLICIES, each, {"state": "ignore", "reason": "Unsupported NicClusterPolicy name"})
    if any("nvIpam" in each["spec"] for _, each in policies) and not world.serves("ippools.nv-ipam.nvidia.com"):
        crds.install(world.api, crds.documents("nv-ipam"))
    wanted = [_daemonsets(world, resource, each) for resource, each in policies]
    everything = [daemonset for states in wanted for found in states.values() for daemonset in found]
    waiting = operands.keep(world, "network", namespace, [], everything)
    _label_waiting_nodes(world, namespace, policies)
    _upgrade(world, namespace, policies)
    for (resource, each), states in zip(policies, wanted, strict=True):
        ready = {name: _ready(world, namespace, found, waiting) for name, found in states.items()}
        applied = [{"name": name, "state": "ready" if done else "notReady"} for name, done in ready.items()]
        state = "ready" if all(ready.values()) else "notReady"
        world.set_status(resource, each, {"state": state, "appliedStates": applied or None})


def _ready(world, namespace, daemonsets, waiting):
    """A state with no DaemonSet is not ready, and neither is one with a DaemonSet that wants no pods."""
    names = [each["metadata"]["name"] for each in daemonsets]
    wanted = [dig(world.get("daemonsets", name, namespace), "status.desiredNumberScheduled") for name in names]
    return bool(names) and all(wanted) and not set(names) & set(waiting)


def _owner(resource, policy):
    return {"ds-owner": "NicClusterPolicy" if resource == POLICIES else f"nnp-{policy['metadata']['name']}"}


def _daemonsets(world, resource, policy):
    """A policy's DaemonSets, by their names in appliedStates."""
    spec, found = policy["spec"], {}
    suffix = "" if resource == POLICIES else f"-{policy['metadata']['name']}"
    for key, (role, name, state, selector) in OPERANDS.items():
        if not (part := dig(spec, key)):
            continue
        version = str(part.get("version"))
        pinned = version.startswith("sha256:")
        image = f"{part.get('repository')}/{part.get('image')}{'@' if pinned else ':'}{version}"
        selector = selector | spec.get("nodeSelector", {})
        config = {field: value for field, value in part.items() if field != "upgradePolicy"}
        options = {
            "marks": _owner(resource, policy),
            "tolerations": [*spec.get("tolerations", []), GPU_TOLERATION],
            "affinity": {"nodeAffinity": spec["nodeAffinity"]} if "nodeAffinity" in spec else {},
        }
        variants = [(name + suffix, selector, image)]
        if role == "ofed":
            options |= {"on_delete": True, "affinity": options["affinity"] | operands.alone("network.ofed")}
            variants = [
                (
                    f"{name}-{system}{release}-{digest(kernel)}{suffix}-ds",
                    selector | dict(zip(POOL, (system, release, kernel), strict=True)),
                    image if pinned else f"{image}-{system}{release}-{arch}",
                )
                for (system, release, kernel), arch in _pools(world, selector, options["tolerations"]).items()
            ]
        found[state] = [operands.daemonset(x, f"network.{role}", *rest, config, **options) for x, *rest in variants]
        for daemonset in found[state]:
            daemonset["metadata"]["ownerReferences"] = operands.owned_by(resource, policy)
    return found


def _pools(world, selector, tolerations):
    """The processor for each system and kernel among the nodes with a card. The policy's affinity plays no part."""
    found = {}
    for node in world.list("nodes"):
        have = labels(node)
        tolerated = operands.tolerates(tolerations + BUILT_IN_TOLERATIONS, node["spec"].get("taints", []))
        if tolerated and selector.items() <= have.items() and all(key in have for key in POOL):
            found.setdefault(tuple(have[key] for key in POOL), have["kubernetes.io/arch"])
    return found


def _node_policies_nodes(world, policies):
    """The nodes whose driver is a NicNodePolicy's."""
    specs = [each["spec"] for resource, each in policies if resource == NODE_POLICIES and "ofedDriver" in each["spec"]]
    return {
        node["metadata"]["name"]
        for node in world.list("nodes")
        if any(spec.get("nodeSelector", {}).items() <= labels(node).items() for spec in specs)
    }


def _label_waiting_nodes(world, namespace, policies):
    """The label follows a node's driver pod. Beside a cluster-wide driver, a node without a pod is left as it is."""
    pods = [pod for pod in world.list("pods", namespace) if operands.role_of(pod, "network") == "ofed"]
    drivers = {pod["spec"].get("nodeName"): pod for pod in pods}
    cluster = next((each["spec"] for resource, each in policies if resource == POLICIES), None)
    apart = _node_policies_nodes(world, policies)
    for node in world.list("nodes"):
        name, have = node["metadata"]["name"], labels(node)
        if name in apart or "ofedDriver" in (cluster or {}):
            if name in drivers:
                operands.mark(world, name, {WAIT: "false" if is_ready(drivers[name]) else "true"})
        elif cluster is not None or WAIT in have:
            idle = "false" if NIC.items() <= have.items() else None
            operands.mark(world, name, {WAIT: "true" if name in drivers else idle})


def _upgrade(world, namespace, policies):
    """Each policy has a budget of its own."""
    manual = {node["metadata"]["name"] for node in world.list("nodes")} - _node_policies_nodes(world, policies)
    for resource, each in policies:
        policy = dig(each, "spec.ofedDriver.upgradePolicy", {})
        targets = upgrades.targets(world, namespace, "network.ofed", _owner(resource, each))
        if policy.get("autoUpgrade"):
            upgrades.Upgrade(world, "ofed", policy).step(targets)
            if resource == POLICIES:
                manual.clear()
        else:
            manual.update(target.name for target in targets)
    upgrades.Upgrade(world, "ofed", {}).forget(manual)
