"""NVIDIA's Network Operator, and the SR-IOV operator that its chart can bring."""

import json

from .. import crds, operands
from ..operands import NFD
from ..outcome import RUNNING, cannot_pull, crashing
from ..shapes import devices
from ..world import dig

POLICIES = "nicclusterpolicies.mellanox.com"
NODE_POLICIES = "nicnodepolicies.mellanox.com"
ATTACHMENTS = "network-attachment-definitions.k8s.cni.cncf.io"
SRIOV = "sriovnetwork.openshift.io"
WAIT = "network.nvidia.com/operator.mofed.wait"
NIC = {f"{NFD}pci-15b3.present": "true"}
USABLE = {**NIC, WAIT: "false"}
# Key of the spec: role, DaemonSet, the name in appliedStates, and the nodes that it runs on.
OPERANDS = {
    "ofedDriver": ("ofed", "mofed-lab-ds", "state-OFED", NIC),
    "rdmaSharedDevicePlugin": ("shared", "rdma-shared-dp-ds", "state-RDMA-device-plugin", USABLE),
    "sriovDevicePlugin": ("sriov", "network-operator-sriov-device-plugin", "state-SRIOV-device-plugin", USABLE),
    "secondaryNetwork.multus": ("multus", "kube-multus-ds", "state-multus-cni", {}),
    "secondaryNetwork.cniPlugins": ("cni", "cni-plugins-ds", "state-container-networking-plugins", {}),
    "secondaryNetwork.ipoib": ("ipoib", "kube-ipoib-cni-ds", "state-ipoib-cni", NIC),
    "nvIpam": ("ipam", "nv-ipam-node", "state-nv-ipam-cni", {}),
}
NETWORKS = {"macvlannetworks": "macvlan", "ipoibnetworks": "ipoib", "hostdevicenetworks": "host-device"}


def _spec(world):
    return dig(world.get(POLICIES, "nic-cluster-policy"), "spec", {})


def reconcile(world):
    _sriov(world)
    if not (namespace := operands.namespace_of(world, "network-operator")):
        return
    for plural, plugin in NETWORKS.items():
        for network in world.list(f"{plural}.mellanox.com"):
            _attach(world, f"{plural}.mellanox.com", network, plugin, "nvidia.com")
            world.set_status(f"{plural}.mellanox.com", network, {"state": "ready"})
    spec, policy = _spec(world), world.get(POLICIES, "nic-cluster-policy")
    for other in world.list(POLICIES):
        if other["metadata"]["name"] != "nic-cluster-policy":
            world.set_status(POLICIES, other, {"state": "ignore", "reason": "Unsupported NicClusterPolicy name"})
    if not policy:
        operands.keep(world, "network", namespace, [], [])
        return
    if "nvIpam" in spec and not world.serves("ippools.nv-ipam.nvidia.com"):
        crds.install(world.api, crds.documents("nv-ipam"))
    policies = [(POLICIES, policy), *((NODE_POLICIES, each) for each in world.list(NODE_POLICIES))]
    for node in world.nodes.values():
        if NIC.items() <= world.labels_of(node).items():
            waits = any("ofedDriver" in x["spec"] and _selected(world, node, x["spec"]) for _, x in policies)
            world.label(node, {WAIT: str(waits and not operands.ready_pod(world, "network.ofed", node)).lower()})
    wanted = [_daemonsets(resource, each) for resource, each in policies]
    everything = [daemonset for found in wanted for daemonset in found.values()]
    waiting = operands.keep(world, "network", namespace, operands.owned_by(POLICIES, policy), everything)
    for (resource, each), found in zip(policies, wanted, strict=True):
        upgrades = dig(each, "spec.ofedDriver.upgradePolicy", {})
        operands.upgrade(world, "network.ofed", "nvidia.com/ofed-driver-upgrade-state", upgrades)
        states = {name: "notReady" if x["metadata"]["name"] in waiting else "ready" for name, x in found.items()}
        applied = [{"name": name, "state": state} for name, state in states.items()]
        state = "notReady" if "notReady" in states.values() else "ready"
        world.set_status(resource, each, {"state": state, "appliedStates": applied or None})


def _daemonsets(resource, policy):
    """A policy's DaemonSets, by their names in appliedStates."""
    spec, found = policy["spec"], {}
    suffix = "" if resource == POLICIES else f"-{policy['metadata']['name']}"
    pod = {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}, *spec.get("tolerations", [])]}
    if "nodeAffinity" in spec:
        pod["affinity"] = {"nodeAffinity": spec["nodeAffinity"]}
    for key, (role, name, state, selector) in OPERANDS.items():
        if part := dig(spec, key):
            image = f"{part.get('repository')}/{part.get('image')}:{part.get('version')}"
            nodes = selector | spec.get("nodeSelector", {})
            # A change of a plugin's config alone does not restart its pods.
            found[state] = operands.daemonset(
                name + suffix, f"network.{role}", nodes, image, None, role == "ofed", **pod
            )
    return found


def _selected(world, node, spec):
    """Whether a policy's selector and affinity let the driver onto a node."""
    have = world.labels_of(node)
    terms = dig(spec, "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms", [{}])
    return spec.get("nodeSelector", {}).items() <= have.items() and any(operands.selects(x, have) for x in terms)


def _attach(world, resource, network, plugin, prefix):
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
    cards = devices(node, "15b3", "02")
    return [card for card in cards if "15b3" in vendors and (not ids or card["id"][5:] in ids)]


def resources(node, world):
    found = {}
    for key, entries in (("rdmaSharedDevicePlugin", "configList"), ("sriovDevicePlugin", "resourceList")):
        if not (pod := operands.ready_pod(world, f"network.{OPERANDS[key][0]}", node)):
            continue
        text = world.memory.setdefault(("config", pod["metadata"]["uid"]), dig(_spec(world), f"{key}.config", "{}"))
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
            _attach(world, f"{plural}.{SRIOV}", network, plugin, _sriov_prefix(world))
    resource = f"sriovnetworknodestates.{SRIOV}"
    for name, node in world.nodes.items():
        if devices(node, "15b3", "02"):
            state = world.ensure(resource, {"metadata": {"name": name, "namespace": namespace}, "spec": {}})
            failed = "sriov" in node["faults"] and _sriov_policies(world, node)
            error = "cannot allocate memory for the virtual functions" if failed else None
            world.set_status(
                resource, state, {"syncStatus": "Failed" if failed else "Succeeded", "lastSyncError": error}
            )
