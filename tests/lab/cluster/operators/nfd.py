"""Node Feature Discovery: labels on the nodes where a worker runs, from its configuration and from rules."""

import functools
from datetime import UTC, datetime

import yaml

from .. import operands
from ..operands import NFD
from ..world import annotations, dig, is_ready

OURS = "nfd.node.kubernetes.io/feature-labels"
parse = functools.cache(yaml.safe_load)


def reconcile(world):
    _openshift(world)
    workers = {pod["spec"].get("nodeName"): pod for pod in world.list("pods") if _is_worker(pod) and is_ready(pod)}
    installed = any(_is_worker(each["spec"]["template"]) for each in world.list("daemonsets"))
    rules = [rule for each in world.list("nodefeaturerules.nfd.k8s-sigs.io") for rule in dig(each, "spec.rules", [])]
    for name, node in world.nodes.items():
        item = world.get("nodes", name)
        if not item or (installed and name not in workers):
            continue
        found = _labels(node, _config(world, workers[name]), rules) if installed else {}
        found |= _local(world.folder / "nodes" / f"{name}.json") if installed else {}
        before = [_qualified(key) for key in annotations(item).get(OURS, "").split(",") if key]
        listed = ",".join(sorted(key.removeprefix(NFD) for key in found)) or None
        metadata = {"labels": dict.fromkeys(before) | found, "annotations": {OURS: listed}}
        world.patch("nodes", item, {"metadata": metadata})


def _is_worker(pod):
    container = pod["spec"]["containers"][0]
    return "node-feature-discovery" in container["image"] and "worker" in container["name"]


def _config(world, pod):
    for volume in pod["spec"].get("volumes", []):
        item = world.get("configmaps", dig(volume, "configMap.name"), pod["metadata"]["namespace"])
        if text := dig(item, "data", {}).get("nfd-worker.conf"):
            return parse(text) or {}
    return {}


def _qualified(key):
    return key if "/" in key else NFD + key


def _labels(node, config, rules):
    devices = [{"vendor": x["id"][:4], "device": x["id"][5:], "class": x["class"][:4]} for x in node["pci"]]
    classes = tuple(dig(config, "sources.pci.deviceClassWhitelist", ["03", "0b40", "12"]))
    asked = dig(config, "sources.pci.deviceLabelFields", ["class", "vendor"])
    fields = [field for field in ("class", "vendor", "device") if field in asked]
    major, _, minor = node["os_version"].partition(".")
    found = {
        "kernel-version.full": node["kernel"].replace("+", "_").strip("_"),
        "system-os_release.ID": node["os_id"],
        "system-os_release.VERSION_ID": node["os_version"],
        "system-os_release.VERSION_ID.major": major,
        "system-os_release.VERSION_ID.minor": minor,
    }
    for device in devices:
        if device["class"].startswith(classes):
            found[f"pci-{'_'.join(device[field] for field in fields)}.present"] = "true"
        if device["vendor"] == "15b3":
            found |= {"rdma.capable": "true"} | ({"rdma.available": "true"} if node["rdma"] else {})
    for rule in [*dig(config, "sources.custom", []), *rules]:
        choices = [each.get("matchFeatures", []) for each in rule.get("matchAny", [{}])]
        if _matches(rule.get("matchFeatures", []), devices) and any(_matches(each, devices) for each in choices):
            found |= rule.get("labels", {})
    return {_qualified(key): value for key, value in found.items()}


def _local(state_file):
    """The local source, from docs/usage/customization-guide.md of kubernetes-sigs/node-feature-discovery 76e6cc8."""
    found = {}
    for file in sorted((state_file.resolve().parent / "features.d").glob("[!.]*")):
        expired = False
        for line in map(str.strip, file.read_text().splitlines()):
            if line.startswith("# +expiry-time="):
                expired = datetime.fromisoformat(line.partition("=")[2]) < datetime.now(UTC)
            elif line and not line.startswith("#") and not expired:
                key, _, value = line.partition("=")
                found[_qualified(key)] = value or "true"
    return found


def _matches(terms, devices):
    def holds(value, test):
        return (value in test["value"]) == (test["op"] == "In")

    return all(
        term["feature"] == "pci.device"
        and any(all(holds(x.get(key), test) for key, test in term["matchExpressions"].items()) for x in devices)
        for term in terms
    )


def _openshift(world):
    """Red Hat's operator runs the workers from a NodeFeatureDiscovery in its own namespace."""
    resource = "nodefeaturediscoveries.nfd.openshift.io"
    if not (namespace := operands.namespace_of(world, "cluster-nfd-operator")):
        return
    if not (instance := operands.oldest(world.list(resource, namespace))):
        operands.keep(world, "nfd", namespace, [], [])
        return
    data = {"nfd-worker.conf": dig(instance, "spec.workerConfig.configData", "")}
    world.ensure("configmaps", {"metadata": {"name": "nfd-worker", "namespace": namespace}, "data": data})
    pod = {
        "volumes": [{"name": "conf", "configMap": {"name": "nfd-worker"}}],
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
    }
    worker = operands.daemonset("nfd-worker", "nfd.worker", {}, "openshift/node-feature-discovery", **pod)
    waiting = operands.keep(world, "nfd", namespace, operands.owned_by(resource, instance), [worker])
    condition = {"type": "Available", "status": str(not waiting), "reason": "AllInstanceComponents", "message": ""}
    world.set_status(resource, instance, {"conditions": [condition]})
