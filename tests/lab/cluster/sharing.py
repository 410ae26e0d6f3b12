"""NVIDIA's MIG manager, and what the device plugin offers from a partitioned or shared GPU."""

import functools
import json
from collections import Counter, namedtuple

import yaml

from . import operands
from .shapes import devices, model_of, usable
from .world import dig

Offer = namedtuple("Offer", "resources strategy replicas suffix instances", defaults=["none", 1, "", 0])
# A GPU's profiles by its memory in GiB, and how many of each fit.
PROFILES = {
    80: "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
    140: "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb",
    179: "1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb",
    185: "1g.23gb 1g.47gb 2g.47gb 3g.93gb 4g.93gb 7g.186gb",
}
FIT = [7, 4, 3, 2, 1, 1]
CONFIG, STATE = "nvidia.com/mig.config", "nvidia.com/mig.config.state"
parse = functools.cache(yaml.safe_load)


def partition(world, node, spec, namespace):
    """Apply the layout that the node's label names."""
    if not (manager := operands.ready_pod(world, "gpu.mig-manager", node)):
        return
    fit = dict(zip(PROFILES[round(model_of(node, "10de").memory / 1024)].split(), FIT, strict=True))
    layouts = _generated(fit)
    text = json.dumps({"version": "v1", "mig-configs": layouts})
    metadata = {"name": f"{node['name']}-mig-config", "namespace": namespace}
    world.ensure("configmaps", {"metadata": metadata, "data": {"config.yaml": text}})
    if custom := world.get("configmaps", dig(spec, "migManager.config.name"), namespace):
        layouts = parse(custom["data"]["config.yaml"])["mig-configs"]
    have = world.labels_of(node)
    wanted = have.get(CONFIG) or dig(spec, "migManager.config.default", "all-disabled")
    asked = [wanted, manager["metadata"]["uid"]]  # It applies the label when that changes, and when it starts.
    if world.memory.get(("mig asked", node["name"])) != asked or STATE not in have:
        world.label(node, {CONFIG: wanted, STATE: "pending"})
        world.memory["mig asked", node["name"]] = asked
        world.changed.set()
    elif have[STATE] == "pending":
        layout = _per_gpu(layouts.get(wanted, []), len(devices(node, "10de")))
        fits = all(count <= fit.get(profile, 0) for gpu in layout.values() for profile, count in gpu.items())
        differs = layout != world.memory.get(("mig", node["name"]), {})
        failed = wanted not in layouts or not fits or (differs and ("mig" in node["faults"] or _busy(world, node)))
        if not failed:
            world.memory["mig", node["name"]] = layout
        world.label(node, {STATE: "failed" if failed else "success"})


def _generated(fit):
    names = list(fit)
    layouts = {f"all-{profile}": {profile: count} for profile, count in fit.items()}
    layouts |= {"all-enabled": {}, "all-balanced": {names[0]: 2, names[2]: 1, names[3]: 1}}
    found = {name: [{"devices": "all", "mig-enabled": True, "mig-devices": x}] for name, x in layouts.items()}
    return found | {"all-disabled": [{"devices": "all", "mig-enabled": False}]}


def _per_gpu(entries, count):
    return {
        index: entry.get("mig-devices") or {}
        for entry in entries
        if entry.get("mig-enabled")
        for index in (range(count) if entry["devices"] == "all" else entry["devices"])
    }


def _busy(world, node):
    return any(
        name.startswith("nvidia.com/")
        for pod in world.list("pods")
        if pod["spec"].get("nodeName") == node["name"] and dig(pod, "status.phase") == "Running"
        for container in pod["spec"]["containers"]
        for name in dig(container, "resources.limits", {})
    )


def offer(world, pod, node, spec):
    """What a device plugin pod offers. Raises ValueError where the real one would not start."""
    config = _plugin_config(world, pod, node, spec)
    strategy = dig(config, "flags.migStrategy") or dig(spec, "mig.strategy", "single")
    layout = world.memory.get(("mig", node["name"]), {})
    gpus = usable(node, "10de")
    instances = sum((Counter(gpu) for index, gpu in layout.items() if index < gpus), Counter())
    found = Offer({"nvidia.com/gpu": gpus})
    if layout and strategy == "single":
        if len(instances) > 1 or len(layout) < gpus:
            raise ValueError("invalid MIG configuration: with migStrategy=single all devices must be of one type")
        suffix = "".join(f"-MIG-{profile}" for profile in instances)
        found = Offer({"nvidia.com/gpu": instances.total()}, suffix=suffix, instances=instances.total())
    elif layout and strategy == "mixed":
        named = {f"nvidia.com/mig-{profile}": count for profile, count in instances.items()}
        found = Offer({"nvidia.com/gpu": max(0, gpus - len(layout)), **named})
    for key, name in (("timeSlicing", "time-slicing"), ("mps", "mps")):
        renamed = dig(config, f"sharing.{key}.renameByDefault")
        for each in dig(config, f"sharing.{key}.resources", []):
            if each["replicas"] < 2 or (layout and key == "mps"):
                raise ValueError(f"invalid {name} configuration for {each['name']}")
            count = found.resources.pop(each["name"], 0) * each["replicas"]
            found.resources[each["name"] + (".shared" if renamed else "")] = count
            suffix = found.suffix + ("" if renamed else "-SHARED")
            found = found._replace(strategy=name, replicas=each["replicas"], suffix=suffix)
    return found


def _plugin_config(world, pod, node, spec):
    """The plugin reads its file when it starts and when the node's label changes, never when the ConfigMap does."""
    name = dig(spec, "devicePlugin.config.name")
    key = world.labels_of(node).get("nvidia.com/device-plugin.config") or dig(spec, "devicePlugin.config.default")
    if not name:
        return {}
    slot = ("plugin config", pod["metadata"]["uid"])
    if world.memory.get(slot, [0])[0] != key:
        item = world.get("configmaps", name, pod["metadata"]["namespace"])
        if not item or (key and key not in item.get("data", {})):
            raise ValueError(f"specified config {key} does not exist in ConfigMap {name}")
        files = item.get("data", {})
        chosen = key or ("default" if "default" in files else next(iter(files)) if len(files) == 1 else None)
        world.memory[slot] = key, parse(files[chosen]) if chosen else {}
    return world.memory[slot][1]
