"""What every stand-in operator does: find its own Deployment, keep DaemonSets, and see how their pods fare."""

import re

from .outcome import Outcome
from .world import KINDS, annotations, dig, digest, is_ready, labels

ROLE = "lab.accel.fleet/operand"
CONFIG = "lab.accel.fleet/config"
NFD = "feature.node.kubernetes.io/"


def operator(world, image):
    """The Deployment that runs an operator's image, if one of its pods is ready."""
    for deployment in world.list("deployments"):
        images = [each["image"] for each in deployment["spec"]["template"]["spec"]["containers"]]
        if dig(deployment, "status.readyReplicas") and any(re.search(f"(^|/)({image})(:|@|$)", x) for x in images):
            return deployment
    return None


def namespace_of(world, image):
    return dig(operator(world, image), "metadata.namespace")


def oldest(items):
    living = [item for item in items if "deletionTimestamp" not in item["metadata"]]
    return min(living, key=lambda item: item["metadata"]["creationTimestamp"], default=None)


def owned_by(resource, owner):
    version, kind = KINDS[resource]
    return [{"apiVersion": version, "kind": kind, "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}]


def daemonset(name, role, selector, image, config=None, on_delete=False, **pod):
    """An operand. Its pods carry `config`, so a change to that rolls them."""
    marks = {"app": name, ROLE: role}
    container = {"name": role.partition(".")[2], "image": image, "securityContext": {"privileged": True}}
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    return {
        "metadata": {"name": name, "labels": marks},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "updateStrategy": {"type": "OnDelete"} if on_delete else rolling,
            "template": {
                "metadata": {"labels": marks, "annotations": {CONFIG: digest([image, config])}},
                "spec": {"nodeSelector": selector, "containers": [container], **pod},
            },
        },
    }


def keep(world, prefix, namespace, owners, wanted):
    """Make an operator's DaemonSets exactly the wanted ones, and return those that are not ready."""
    names = {each["metadata"]["name"] for each in wanted}
    for stale in world.list("daemonsets", namespace):
        if labels(stale).get(ROLE, "").startswith(f"{prefix}.") and stale["metadata"]["name"] not in names:
            world.delete("daemonsets", stale)
    placed = {"namespace": namespace, "ownerReferences": owners}
    live = [world.ensure("daemonsets", {**each, "metadata": each["metadata"] | placed}) for each in wanted]
    return [each["metadata"]["name"] for each in live if not _settled(each)]


def _settled(item):
    """As for the real operators, a DaemonSet that wants no pods is ready."""
    status = item.get("status", {})
    wanted = status.get("desiredNumberScheduled", 0)
    current = status.get("observedGeneration") == item["metadata"]["generation"]
    return current and status.get("numberReady", 0) == status.get("updatedNumberScheduled", 0) == wanted


def role_of(pod, prefix):
    owner, _, role = labels(pod).get(ROLE, "").partition(".")
    return role if owner == prefix else None


def pod_of(world, role, node):
    for pod in world.list("pods"):
        if pod["spec"].get("nodeName") == node["name"] and labels(pod).get(ROLE) == role:
            return None if "deletionTimestamp" in pod["metadata"] else pod
    return None


def ready_pod(world, role, node):
    pod = pod_of(world, role, node)
    return pod if pod and is_ready(pod) else None


def upgrade(world, role, label, policy):
    """Replace outdated driver pods a few nodes at a time, as NVIDIA's upgrade controller does."""
    if not policy.get("autoUpgrade"):
        return
    states, outdated = {}, {}
    for name, node in world.nodes.items():
        before = world.labels_of(node).get(label)
        pod = pod_of(world, role, node)
        owner = pod and world.get("daemonsets", labels(pod)["app"], pod["metadata"]["namespace"])
        if not owner:
            states[name] = before
        elif annotations(pod)[CONFIG] != annotations(owner["spec"]["template"])[CONFIG]:
            states[name], outdated[name] = "upgrade-required", pod
        elif is_ready(pod) or before in (None, "upgrade-done"):
            states[name] = "upgrade-done"
        else:
            states[name] = "upgrade-failed" if dig(pod, "status.phase") == "Running" else "pod-restart-required"
    busy = sum(state in ("pod-restart-required", "upgrade-failed") for state in states.values())
    for name in list(outdated)[: max(0, (policy.get("maxParallelUpgrades") or len(states)) - busy)]:
        states[name] = "pod-restart-required"
        world.delete("pods", outdated[name])
    for name, state in states.items():
        world.label(world.nodes[name], {label: state})


def missing(world, pod, resource, name):
    """The outcome of mounting a Secret or ConfigMap that is not there."""
    if name and not world.api.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/{resource}s/{name}"):
        return Outcome(waiting="ContainerCreating", message=f'MountVolume.SetUp failed: {resource} "{name}" not found')
    return None


def environment(component):
    return {each["name"]: each.get("value") for each in component.get("env") or []}


def publish(world, driver, counts):
    """Offer devices through dynamic resource allocation: one ResourceSlice for each node that has any."""
    for stale in world.list("resourceslices"):
        if stale["spec"]["driver"] == driver and not counts.get(stale["spec"]["nodeName"]):
            world.delete("resourceslices", stale)
    for name, count in counts.items():
        if count:
            world.ensure("deviceclasses", {"metadata": {"name": driver}, "spec": {}})
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            devices = [{"name": f"gpu-{index}"} for index in range(count)]
            spec = {"driver": driver, "nodeName": name, "pool": pool, "devices": devices}
            world.ensure("resourceslices", {"metadata": {"name": f"{name}-{driver}"}, "spec": spec})


def selects(selector, have):
    """Whether a label selector, or one term of a node affinity, picks these labels."""

    def holds(test):
        if test["operator"] in ("In", "NotIn"):
            return (have.get(test["key"]) in test["values"]) == (test["operator"] == "In")
        return (test["key"] in have) == (test["operator"] == "Exists")

    wanted = selector.get("matchLabels") or {}
    return wanted.items() <= have.items() and all(map(holds, selector.get("matchExpressions") or []))
