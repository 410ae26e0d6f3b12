"""NodeWright, formerly Skyhook. It judges packages and reports on nodes, but runs nothing and reboots nothing."""

from .. import operands
from ..outcome import crashing
from ..world import annotations, dig, labels

KINDS = {
    "skyhook.nvidia.com": "skyhooks.skyhook.nvidia.com",
    "nodewright.nvidia.com": "nodewrights.nodewright.nvidia.com",
}
ERROR = "lab.accel.fleet/error"
# What each package has profiles for, at the versions that are documented.
ACCELERATORS, INTENTS = ["h100", "gb200"], ["inference", "multiNodeTraining"]
PROFILES = {
    ("nvidia-setup", "0.2.1"): {"accelerator": ACCELERATORS, "service": ["eks"]},
    ("nvidia-tuned", "0.2.3"): {"accelerator": ACCELERATORS, "intent": [*INTENTS, "performance"], "service": ["eks"]},
    ("nvidia-tuning-gke", "0.1.1"): {"accelerator": ACCELERATORS, "intent": INTENTS},
}


def reconcile(world):
    if not (deployment := operands.operator(world, "(skyhook|nodewright)/operator")):
        return
    namespace = deployment["metadata"]["namespace"]
    manager = next(x for x in deployment["spec"]["template"]["spec"]["containers"] if x["name"] == "manager")
    settings = operands.environment(manager)
    taint = settings["RUNTIME_REQUIRED_TAINT"].partition("=")[0]
    required, failing = {}, set()
    for prefix, resource in KINDS.items():
        for item in world.list(resource):
            spec = item["spec"]
            nodes = [x for x in world.list("nodes") if operands.selects(spec.get("nodeSelectors", {}), labels(x))]
            states, details = {}, {}
            for node in nodes:
                name = node["metadata"]["name"]
                errors = _errors(spec, world.nodes.get(name), settings)
                states[name] = _state(world, item, node, prefix, taint, errors)
                details[name] = _details(spec, states[name], errors)
                world.label({"name": name}, {f"{prefix}/status_{item['metadata']['name']}": states[name]})
                if spec.get("runtimeRequired"):
                    required.setdefault(name, []).append(states[name] == "complete")
                    if spec.get("autoTaintNewNodes") and states[name] != "complete":
                        _taint(world, name, taint, True)
                if states[name] == "erroring":
                    failing.add(_failing_pod(world, namespace, item, name, prefix, *next(iter(errors.items()))))
            _report(world, resource, item, states, details)
    for name, done in required.items():
        if all(done):
            _taint(world, name, taint, False)
    for pod in world.list("pods", namespace):
        if ERROR in annotations(pod) and pod["metadata"]["name"] not in failing:
            world.delete("pods", pod, gracePeriodSeconds=0)


def _errors(spec, node, settings):
    """Why each package fails on a node."""
    found = {}
    for name, package in spec.get("packages", {}).items():
        profiles = PROFILES.get((package["image"].rpartition("/")[2], package["version"]), {})
        for key, known in profiles.items():
            if (value := package.get("configMap", {}).get(key, known[0]).strip()) not in known:
                found[name] = f"no profile for {key} {value}"
        if node and "package" in node["faults"]:
            found[name] = "apply.sh ended with status 1"
        if node and node["os_id"] == "cos" and not settings["COPY_DIR_ROOT"].startswith("/etc/"):
            found[name] = f"{settings['COPY_DIR_ROOT']}: permission denied (mounted noexec)"
    return found


def _state(world, item, node, prefix, own_taint, errors):
    for control, state in (("disable", "disabled"), ("pause", "paused")):
        if annotations(item).get(f"{prefix}/{control}") == "true":
            return state
    name, spec = node["metadata"]["name"], item["spec"]
    done = ("nodewright", item["metadata"]["uid"], name, str(spec.get("packages")))
    if done in world.memory:
        return "complete"
    tolerated = [each.get("key") for each in spec.get("additionalTolerations", [])]
    taints = [x["key"] for x in node["spec"].get("taints", []) if not x["key"].startswith("node.kubernetes.io/")]
    if None not in tolerated and set(taints) - {*tolerated, own_taint if spec.get("runtimeRequired") else None}:
        return "blocked"
    if not dig(world.nodes.get(name), "up"):
        return "in_progress"
    if errors:
        return "erroring"
    protected = spec.get("podNonInterruptLabels")
    if protected and any("interrupt" in package for package in spec.get("packages", {}).values()):
        pods = [
            x for x in world.list("pods") if x["spec"].get("nodeName") == name and x["status"]["phase"] == "Running"
        ]
        if any(operands.selects(protected, labels(pod)) for pod in pods):
            return "in_progress"
    world.memory[done] = True
    return "complete"


def _details(spec, state, errors):
    return {
        f"{name}|{package['version']}": {
            "name": name,
            "version": package["version"],
            "image": package["image"],
            "stage": "config" if state == "complete" else "apply",
            "state": "complete" if state == "complete" else "erroring" if name in errors else "in_progress",
        }
        for name, package in spec.get("packages", {}).items()
    }


def _report(world, resource, item, states, details):
    order = ["disabled", "paused", "erroring", "blocked", "in_progress"]
    gone = dict.fromkeys(dig(item, "status.nodeStatus", {}))
    for name, packages in details.items():
        details[name] = dict.fromkeys(dig(item, "status.nodeState", {}).get(name, {})) | packages
    status = {
        "status": next((state for state in order if state in states.values()), "complete"),
        "completeNodes": f"{list(states.values()).count('complete')}/{len(states)}",
        "nodeStatus": gone | states,
        "nodeState": gone | details,
        "observedGeneration": item["metadata"]["generation"],
    }
    world.set_status(resource, item, status)


def _taint(world, name, key, present):
    node = world.get("nodes", name)
    taints = node["spec"].get("taints", [])
    if present != any(each["key"] == key for each in taints):
        ours = [{"key": key, "value": "runtime-required", "effect": "NoSchedule"}] if present else []
        others = [each for each in taints if each["key"] != key]
        world.patch("nodes", node, {"spec": {"taints": others + ours or None}}, exclusive=True)


def _failing_pod(world, namespace, item, node, prefix, package, error):
    name, spec = f"{item['metadata']['name']}-{package}-apply-{node}", item["spec"]["packages"][package]
    marks = {f"{prefix}/name": item["metadata"]["name"], f"{prefix}/package": f"{package}-{spec['version']}"}
    if not world.get("pods", name, namespace):
        metadata = {"name": name, "namespace": namespace, "labels": marks, "annotations": {ERROR: error}}
        containers = [{"name": "apply", "image": f"{spec['image']}:{spec['version']}"}]
        world.create("pods", {"metadata": metadata, "spec": {"nodeName": node, "containers": containers}})
    return name


def run(pod, node, world):
    return crashing(annotations(pod)[ERROR]) if ERROR in annotations(pod) else None
