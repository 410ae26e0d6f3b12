"""The pods of NodeWright, formerly Skyhook. Its agent judges a package and reboots a synthetic node, but runs nothing.

The pods' form is that of operator/internal/controller in NVIDIA/nodewright 71ca22b8.
"""

import base64
import json
import uuid

from ...guest.files import load, save
from .. import operands
from ..outcome import crashing
from ..shapes import is_real
from ..world import annotations, dig, labels

IMAGE = "(skyhook|nodewright)/operator"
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


def settings_of(deployment):
    manager = next(x for x in deployment["spec"]["template"]["spec"]["containers"] if x["name"] == "manager")
    return operands.environment(manager)


def error_of(package, node, settings):
    """Why a package fails on a node, if it does."""
    if node["os_id"] == "cos" and not settings["COPY_DIR_ROOT"].startswith("/etc/"):
        return f"{settings['COPY_DIR_ROOT']}: permission denied (mounted noexec)"
    if "package" in node["faults"]:
        return "apply.sh ended with status 1"
    profiles = PROFILES.get((package["image"].rpartition("/")[2], package["version"]), {})
    for key, known in profiles.items():
        if (value := package.get("configMap", {}).get(key, known[0]).strip()) not in known:
            return f"no profile for {key} {value}"
    return None


def reboot(world, node):
    """Give a synthetic node a new boot, and return the boot that its Node is to report. A container keeps its own."""
    if is_real(node):
        return node["boot_id"]
    path, boot = world.folder / "nodes" / f"{node['name']}.json", str(uuid.uuid4())
    save(path, load(path) | {"boot_id": boot})
    return boot


def reconcile(world):
    """End the init containers of the real controller's pods, which is where it looks for a stage's result."""
    if not (deployment := operands.operator(world, IMAGE)):
        return
    for pod in world.list("pods", deployment["metadata"]["namespace"]):
        node = world.nodes.get(pod["spec"].get("nodeName"))
        if pod["spec"].get("initContainers") and "skyhook.nvidia.com/name" in labels(pod) and node and node["up"]:
            _run_agent(world, pod, node, settings_of(deployment))


def _run_agent(world, pod, node, settings):
    containers = pod["spec"]["initContainers"]
    if "skyhook.nvidia.com/interrupt" in labels(pod):
        key, error = ("nodewright's reboot", pod["metadata"]["uid"]), None
        if json.loads(base64.b64decode(containers[0]["args"][-1]))["type"] == "node_restart":
            if key not in world.memory:
                world.memory[key] = reboot(world, node)
            if dig(world.get("nodes", node["name"]), "status.nodeInfo.bootID") != world.memory[key]:
                return
    else:
        asked = json.loads(annotations(pod)["skyhook.nvidia.com/package"])
        packages = dig(world.get(KINDS["skyhook.nvidia.com"], asked["skyhook"]), "spec.packages", {})
        error = error_of(packages.get(asked["name"], asked), node, settings)
    if dig(next(iter(dig(pod, "status.initContainerStatuses", [])), None), "ready") != (not error):
        state = {"waiting": {"reason": "CrashLoopBackOff"}} if error else {"terminated": {"exitCode": 0}}
        common = {"state": state, "ready": not error, "restartCount": 0, "imageID": ""}
        statuses = [{"name": each["name"], "image": each["image"], **common} for each in containers]
        world.set_status("pods", pod, {"initContainerStatuses": statuses})


def run(pod, node, world):
    return crashing(annotations(pod)[ERROR]) if ERROR in annotations(pod) else None
