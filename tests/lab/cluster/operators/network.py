"""The pods of NVIDIA's Network Operator, whichever controller made them, and the SR-IOV operator of its chart.

The DaemonSets and the safe load are as in manifests/ and docs/ of Mellanox/network-operator 85afd6d9.
"""

import json

from .. import operands
from ..operands import NFD
from ..outcome import RUNNING, cannot_pull, crashing, initializing
from ..shapes import devices
from ..world import annotations, dig

POLICIES = "nicclusterpolicies.mellanox.com"
NODE_POLICIES = "nicnodepolicies.mellanox.com"
ATTACHMENTS = "network-attachment-definitions.k8s.cni.cncf.io"
SRIOV = "sriovnetwork.openshift.io"
WAIT = "network.nvidia.com/operator.mofed.wait"
SAFE_LOAD = "nvidia.com/ofed-driver-upgrade.driver-wait-for-safe-load"
NIC = {f"{NFD}pci-15b3.present": "true"}
USABLE = {**NIC, WAIT: "false"}
# Key of the spec: role, DaemonSet, the name in appliedStates, and the nodes that it runs on.
OPERANDS = {
    "ofedDriver": ("ofed", "mofed", "state-OFED", NIC),
    "rdmaSharedDevicePlugin": ("shared", "rdma-shared-dp-ds", "state-RDMA-device-plugin", USABLE),
    "sriovDevicePlugin": ("sriov", "network-operator-sriov-device-plugin", "state-SRIOV-device-plugin", USABLE),
    "secondaryNetwork.multus": ("multus", "kube-multus-ds", "state-multus-cni", {}),
    "secondaryNetwork.cniPlugins": ("cni", "cni-plugins-ds", "state-container-networking-plugins", {}),
    "secondaryNetwork.ipoib": ("ipoib", "kube-ipoib-cni-ds", "state-ipoib-cni", {}),
    "nvIpam": ("ipam", "nv-ipam-node", "state-nv-ipam-cni", {}),
}


def _policy_of(world, pod):
    """The spec of the policy that a pod's DaemonSet belongs to."""
    daemonset = world.get("daemonsets", dig(pod, "metadata.ownerReferences")[0]["name"], pod["metadata"]["namespace"])
    for owner in dig(daemonset, "metadata.ownerReferences", []):
        resource = POLICIES if owner["kind"] == "NicClusterPolicy" else NODE_POLICIES
        return dig(world.get(resource, owner["name"]), "spec", {})
    return {}


def reconcile(world):
    _sriov(world)
    for node in world.nodes.values():
        if node["up"] and (pod := operands.pod_of(world, "network.ofed", node)):
            _wait_for_safe_load(world, pod, node)


def _wait_for_safe_load(world, pod, node):
    """The driver's init container. With safeLoad it annotates its node, and ends once that annotation is removed."""
    key = ("ofed init", pod["metadata"]["uid"])
    before = world.memory.get(key)
    policy = dig(_policy_of(world, pod), "ofedDriver.upgradePolicy", {})
    if before is None and policy.get("autoUpgrade") and policy.get("safeLoad"):
        operands.mark(world, node["name"], annotations={SAFE_LOAD: "true"})
        world.memory[key] = "waiting"
    elif before is None or (before == "waiting" and SAFE_LOAD not in annotations(world.get("nodes", node["name"]))):
        world.memory[key] = "ended"
        world.changed.set()


def attach(world, resource, network, plugin, prefix):
    spec, name = network["spec"], network["metadata"]["name"]
    namespace = spec.get("networkNamespace") or network["metadata"].get("namespace", "default")
    metadata = {"name": name, "namespace": namespace}
    if "namespace" not in network["metadata"]:
        metadata["ownerReferences"] = operands.owned_by(resource, network)
    if "resourceName" in spec:
        metadata["annotations"] = {"k8s.v1.cni.cncf.io/resourceName": f"{prefix}/{spec['resourceName']}"}
    config = {"cniVersion": "0.3.1", "name": name, "type": plugin, "ipam": json.loads(spec.get("ipam") or "{}")}
    config |= {key: spec[key] for key in ("master", "mode", "mtu") if key in spec}
    world.ensure(ATTACHMENTS, {"metadata": metadata, "spec": {"config": json.dumps(config)}})


def run(pod, node, world):
    if not (role := operands.role_of(pod, "network")):
        return None
    if role == "ofed" and world.memory.get(("ofed init", pod["metadata"]["uid"])) != "ended":
        return initializing("network-operator-init-container: waiting until the driver may load")
    if role == "ofed" and "ofed" in node["faults"]:
        return crashing("rmmod: ERROR: Module rdma_cm is in use by: rpcrdma")
    if role == "ofed" and node["os_id"] == "cos":
        return cannot_pull(pod["spec"]["containers"][0]["image"])
    return RUNNING


def _matching(world, node, selectors):
    """The node's RDMA cards that a plugin's selectors pick."""
    if not (node["rdma"] or operands.ready_pod(world, "network.ofed", node)):
        return []
    vendors = selectors.get("vendors") or ["15b3"]
    ids = selectors.get("deviceIDs") or selectors.get("devices")
    cards = devices(node, "15b3", "0207" if selectors.get("linkTypes") == ["infiniband"] else "02")
    if names := selectors.get("ifNames"):
        # A synthetic node's interfaces are named by their slots.
        known = [
            node.get("interfaces", {}).get(card["address"]) if "address" in card else f"ens{slot}np0"
            for slot, card in enumerate(cards, 1)
        ]
        cards = [card for card, name in zip(cards, known, strict=True) if name in names]
    return [card for card in cards if "15b3" in vendors and (not ids or card["id"][5:] in ids)]


def resources(node, world):
    found = {}
    for key, entries in (("rdmaSharedDevicePlugin", "configList"), ("sriovDevicePlugin", "resourceList")):
        if not (pod := operands.ready_pod(world, f"network.{OPERANDS[key][0]}", node)):
            continue
        config = dig(_policy_of(world, pod), f"{key}.config", "{}")
        text = world.memory.setdefault(("config", pod["metadata"]["uid"]), config)
        for entry in json.loads(text).get(entries, []):
            cards = len(_matching(world, node, entry.get("selectors", {})))
            name = f"{entry.get('resourcePrefix', 'rdma')}/{entry['resourceName']}"
            found[name] = entry["rdmaHcaMax"] if cards and "rdmaHcaMax" in entry else cards
    if operands.operator(world, "sriov-network-operator"):
        for policy in _sriov_policies(world, node):
            count = policy["spec"]["numVfs"] * len(_matching(world, node, {}))
            found[f"{_sriov_prefix(world)}/{policy['spec']['resourceName']}"] = count
    return found


def _sriov_prefix(world):
    return "openshift.io" if world.shape == "openshift" else "nvidia.com"


def _sriov_policies(world, node):
    have = world.labels_of(node).items()
    return [x for x in world.list(f"sriovnetworknodepolicies.{SRIOV}") if x["spec"]["nodeSelector"].items() <= have]


def _sriov(world):
    if not (namespace := operands.namespace_of(world, "sriov-network-operator")):
        return
    for plural, plugin in (("sriovnetworks", "sriov"), ("sriovibnetworks", "ib-sriov")):
        for network in world.list(f"{plural}.{SRIOV}", namespace):
            attach(world, f"{plural}.{SRIOV}", network, plugin, _sriov_prefix(world))
    resource = f"sriovnetworknodestates.{SRIOV}"
    for name, node in world.nodes.items():
        if devices(node, "15b3", "02"):
            state = world.ensure(resource, {"metadata": {"name": name, "namespace": namespace}, "spec": {}})
            failed = "sriov" in node["faults"] and _sriov_policies(world, node)
            error = "cannot allocate memory for the virtual functions" if failed else None
            world.set_status(
                resource, state, {"syncStatus": "Failed" if failed else "Succeeded", "lastSyncError": error}
            )
