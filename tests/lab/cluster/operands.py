"""What every stand-in operator does: find its own Deployment, keep DaemonSets, and see how their pods fare."""

import re
import threading

from .outcome import Outcome
from .world import KINDS, dig, digest, is_ready, labels

ROLE = "lab.accel.fleet/operand"
CONFIG = "lab.accel.fleet/config"
NFD = "feature.node.kubernetes.io/"
GPU_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}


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


def daemonset(name, role, selector, image, config=None, on_delete=False, marks=None, env=None, command=None, **pod):
    """An operand. Its pods carry a digest of `config` and of their spec, which tells an outdated one."""
    marks = {"app": name, ROLE: role, **(marks or {})}
    container = {"name": role.partition(".")[2], "image": image, "securityContext": {"privileged": True}}
    if command:
        container["command"] = [command]
    if env:
        container["env"] = [{"name": key, "value": value} for key, value in env.items()]
    # Under a real kubelet this holds the pod back for as long as its operator's `run` does.
    uid = {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
    gate = {"name": "validation", "image": image, "command": ["await-verdict"], "env": [uid]}
    spec = {"nodeSelector": selector, "initContainers": [gate], "containers": [container], **pod}
    spec["terminationGracePeriodSeconds"] = 1
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    return {
        "metadata": {"name": name, "labels": marks},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "updateStrategy": {"type": "OnDelete"} if on_delete else rolling,
            "template": {"metadata": {"labels": marks, "annotations": {CONFIG: digest([spec, config])}}, "spec": spec},
        },
    }


def alone(role):
    """The affinity that keeps a second driver pod off a node until the first has gone."""
    term = {"labelSelector": {"matchLabels": {ROLE: role}}, "topologyKey": "kubernetes.io/hostname"}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def keep(world, prefix, namespace, owners, wanted):
    """Make an operator's DaemonSets exactly the wanted ones, and return those that are not ready.

    `owners` is for those that name none themselves.
    """
    names = {each["metadata"]["name"] for each in wanted}
    for stale in world.list("daemonsets", namespace):
        leaving = "deletionTimestamp" in stale["metadata"]
        if role_of(stale, prefix) and stale["metadata"]["name"] not in names and not leaving:
            world.delete("daemonsets", stale)
    placed = {"namespace": namespace, "ownerReferences": owners}
    live = [world.ensure("daemonsets", {**each, "metadata": placed | each["metadata"]}) for each in wanted]
    return [each["metadata"]["name"] for each in live if not _settled(each)]


def _settled(item):
    """Whether all the pods that a DaemonSet wants, which may be none, are current and ready."""
    status = item.get("status", {})
    wanted = status.get("desiredNumberScheduled", 0)
    current = status.get("observedGeneration") == item["metadata"]["generation"]
    return current and status.get("numberReady", 0) == status.get("updatedNumberScheduled", 0) == wanted


def role_of(pod, prefix):
    owner, _, role = labels(pod).get(ROLE, "").partition(".")
    return role if owner == prefix else None


def pods_on(world, name):
    return [pod for pod in world.list("pods") if pod["spec"].get("nodeName") == name]


def is_active(pod):
    return dig(pod, "status.phase") in ("Running", "Pending")


def pod_of(world, role, node):
    for pod in pods_on(world, node["name"]):
        if labels(pod).get(ROLE) == role:
            return None if "deletionTimestamp" in pod["metadata"] else pod
    return None


def ready_pod(world, role, node):
    pod = pod_of(world, role, node)
    return pod if pod and is_ready(pod) else None


def mark(world, name, labels=None, annotations=None, unschedulable=None):
    """Change a Node's labels, annotations and cordon in one write. A value of None removes its key."""
    patch = {"metadata": {"labels": labels or {}, "annotations": annotations or {}}}
    if unschedulable is not None:
        patch["spec"] = {"unschedulable": unschedulable or None}
    if item := world.get("nodes", name):
        world.patch("nodes", item, patch)


def look_again(world):
    """Ask for another round in a second: a time-out or a refused eviction changes nothing that is watched."""
    timer = world.memory.get("timer")
    if not (timer and timer.is_alive()):
        timer = world.memory["timer"] = threading.Timer(1, world.changed.set)
        timer.daemon = True
        timer.start()


def advance(world, key, start):
    """Take one step of a job that spans rounds, a generator. Returns what it yields, or None at its end."""
    job = world.memory.pop(key, None) or start()
    if (waiting := next(job, None)) is not None:
        world.memory[key] = job
    return waiting


def missing(world, pod, resource, name):
    """The outcome of mounting a Secret or ConfigMap that is not there."""
    if name and not world.api.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/{resource}s/{name}"):
        return Outcome(waiting="ContainerCreating", message=f'MountVolume.SetUp failed: {resource} "{name}" not found')
    return None


def environment(component):
    return {each["name"]: each.get("value") for each in component.get("env") or []}


def plugin_environment(policy_spec):
    """What the GPU Operator tells NVIDIA's device plugin about handing GPUs to containers."""
    found = {"DEVICE_LIST_STRATEGY": "envvar"}
    if dig(policy_spec, "cdi.enabled", True):
        found["DEVICE_LIST_STRATEGY"] = "cdi-annotations,cdi-cri"
        if dig(policy_spec, "toolkit.enabled", True):
            folder = dig(policy_spec, "toolkit.installDir", "/usr/local/nvidia")
            found["NVIDIA_CDI_HOOK_PATH"] = f"{folder}/toolkit/nvidia-cdi-hook"
    return found | environment(policy_spec.get("devicePlugin") or {})


def publish(world, driver, counts):
    """Offer devices through dynamic resource allocation: one ResourceSlice for each node that has any."""
    for stale in world.list("resourceslices"):
        if stale["spec"]["driver"] == driver and not counts.get(stale["spec"]["nodeName"]):
            world.delete("resourceslices", stale)
    for name, count in counts.items():
        if count:
            world.ensure("deviceclasses", {"metadata": {"name": driver}, "spec": {}})
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            # The GPU Operator's device classes select by this attribute.
            devices = [{"name": f"gpu-{index}", "attributes": {"type": {"string": "gpu"}}} for index in range(count)]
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


def tolerates(tolerations, taints):
    def covers(toleration, taint):
        value = toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")
        return value and all(toleration.get(field) in (None, "", taint[field]) for field in ("key", "effect"))

    return all(any(covers(toleration, taint) for toleration in tolerations) for taint in taints)
