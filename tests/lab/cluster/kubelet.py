"""The kubelet of every synthetic node: it registers Nodes, reports pods' states and serves their logs.

For all nodes it is also the node lifecycle controller, one that notices at once when a node is down.
"""

import http.server
import json
import re
import ssl
import threading

from .outcome import RUNNING, Outcome, cannot_pull, crashing
from .shapes import devices, is_real
from .world import annotations, dig, is_ready, labels, now

CAPACITY = {"cpu": "192", "memory": "2000Gi", "pods": "250", "ephemeral-storage": "1000Gi"}
CAPACITY |= {"hugepages-1Gi": "0", "hugepages-2Mi": "64Gi"}
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
NOT_READY, UNREACHABLE, CORDONED = (f"node.kubernetes.io/{x}" for x in ("not-ready", "unreachable", "unschedulable"))
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
EVENT_REASONS = {"CrashLoopBackOff": "BackOff", "ImagePullBackOff": "Failed", "PodInitializing": "BackOff"}


class Kubelet:
    def __init__(self, world, port, runners, device_plugins, guard):
        self.world = world
        self.port = port
        self.runners = runners
        self.device_plugins = device_plugins
        self.guard = guard
        self.logs = {}
        self.registered = set()
        self.serve_logs()

    def reconcile(self):
        for pod in self.world.list("pods"):
            if node := self.world.nodes.get(pod["spec"].get("nodeName")):
                with self.guard():
                    self.sync_pod(pod, node)
        for node in self.world.nodes.values():
            with self.guard():
                self.sync_node(node)
        for name in self.registered - set(self.world.nodes):
            with self.guard():
                self.world.api.delete(f"/api/v1/nodes/{name}")
                self.registered.discard(name)

    def sync_node(self, node):
        world, name = self.world, node["name"]
        item = world.get("nodes", name)
        if not item:
            spec = {"taints": node["taints"], "providerID": node.get("provider_id")}
            item = world.create("nodes", {"metadata": {"name": name, "labels": own_labels(node)}, "spec": spec})
        self.registered.add(name)
        if world.memory.get(("labels", name)) != node["labels"]:
            gone = dict.fromkeys(world.memory.get(("labels", name), {}))
            item = world.patch("nodes", item, {"metadata": {"labels": gone | node["labels"]}})
            world.memory["labels", name] = node["labels"]
        if not (is_real(node) and node["up"]):
            item = world.set_status("nodes", item, self.node_status(node, item))
        before = item["spec"].get("taints", [])
        due = {
            UNREACHABLE: not node["up"],
            NOT_READY: node["up"] and not is_ready(item),
            CORDONED: item["spec"].get("unschedulable"),
        }
        wanted = [key for key in due if due[key]]
        taints = [each for each in before if each["key"] not in (NOT_READY, UNREACHABLE, CORDONED)]
        taints += [{"key": key, "effect": "NoSchedule"} for key in wanted]
        if sorted(map(str, taints)) != sorted(map(str, before)):
            world.patch("nodes", item, {"spec": {"taints": taints or None}}, exclusive=True)

    def offered(self, node):
        """How many devices of each resource the operators' device plugins find on a node."""
        return {name: count for plugin in self.device_plugins for name, count in plugin(node, self.world).items()}

    def node_status(self, node, item):
        foreign = [each for each in dig(item, "status.conditions", []) if each["type"] != "Ready"]
        ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
        if not node["up"]:
            ready = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
            if dig(item, "status.capacity") or is_real(node):
                return {"conditions": [*foreign, ready]}
        # A resource whose plugin has gone stays listed, at zero.
        offered = {name: 0 for name in dig(item, "status.capacity", {}) if "/" in name}
        offered |= self.offered(node)
        resources = CAPACITY | {name: _quantity(count) for name, count in (offered | node["allocatable"]).items()}
        # An unhealthy device stays in the capacity.
        whole = {"nvidia.com/gpu": str(len(devices(node, "10de")))}
        ailing = "healthy_gpus" in node and offered.get("nvidia.com/gpu") == node["healthy_gpus"]
        return {
            "conditions": [*foreign, ready],
            "capacity": resources | (whole if ailing else {}),
            "allocatable": resources,
            "addresses": [
                {"type": "InternalIP", "address": "127.0.0.1"},
                {"type": "Hostname", "address": node["name"]},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
            "nodeInfo": {
                "architecture": ARCHITECTURES[node["arch"]],
                "bootID": node["boot_id"],
                "containerRuntimeVersion": node["engine"],
                "kernelVersion": node["kernel"],
                "kubeletVersion": node["kubelet"],
                "machineID": node["system_uuid"].replace("-", ""),
                "operatingSystem": "linux",
                "osImage": node["os_image"],
                "systemUUID": node["system_uuid"],
            },
        }

    def sync_pod(self, pod, node):
        world, metadata = self.world, pod["metadata"]
        ended = dig(pod, "status.phase") in ("Succeeded", "Failed")
        if not node["up"]:
            if is_ready(pod):
                world.set_status("pods", pod, {"conditions": _conditions(pod, False)})
        elif is_real(node):
            return
        elif "deletionTimestamp" in metadata:
            if annotations(pod).get("lab.accel.fleet/run") != "stuck" and metadata.get("deletionGracePeriodSeconds"):
                if not ended:
                    world.set_status("pods", pod, pod_status(pod, Outcome(exit_code=143)))
                world.delete("pods", pod, gracePeriodSeconds=0)
        elif not ended:
            outcome = self.outcome(pod, node)
            self.logs[metadata["namespace"], metadata["name"]] = outcome.log
            if outcome.waiting and world.memory.get(metadata["uid"]) != outcome:
                world.event(pod, EVENT_REASONS.get(outcome.waiting, "Failed"), outcome.message)
            world.memory[metadata["uid"]] = outcome
            world.set_status("pods", pod, pod_status(pod, outcome))

    def _absent_image(self, pod):
        """The first of a pod's images that the cluster's list of admitted ones lacks."""
        listing = self.world.folder / "images.json"
        if not listing.exists():
            return None
        containers = [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]
        images = (re.sub(r":[^/:@]+@", "@", each["image"]) for each in containers)
        return next((image for image in images if image not in json.loads(listing.read_text())), None)

    def outcome(self, pod, node):
        container = pod["spec"]["containers"][0]
        owners = [owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])]
        if "image-pull" in node["faults"] and "DaemonSet" in owners and "lab.accel.fleet/operand" in labels(pod):
            return cannot_pull(container["image"])
        if absent := self._absent_image(pod):
            return cannot_pull(absent, "not found")
        asked = annotations(pod).get("lab.accel.fleet/run")
        lasting = pod["spec"]["restartPolicy"] == "Always"
        if asked == "fail":
            return crashing("failed as annotated") if lasting else Outcome(exit_code=1, log="failed as annotated\n")
        if asked:
            return RUNNING
        for run in self.runners:
            if outcome := run(pod, node, self.world):
                return outcome
        sleeps = [*container.get("command", []), *container.get("args", [])][:1] == ["sleep"]
        return RUNNING if lasting or sleeps else Outcome(exit_code=0)

    def serve_logs(self):
        logs = self.logs

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                log = logs.get(tuple(self.path.split("/")[2:4])) if self.path.startswith("/containerLogs/") else None
                body = (log or "").encode()
                self.send_response(404 if log is None else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.world.folder / "server.crt", self.world.folder / "server.key")
        server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()


def own_labels(node):
    found = {"kubernetes.io/hostname": node["name"], **node["labels"]}
    for prefix in ("kubernetes.io", "beta.kubernetes.io"):
        found |= {f"{prefix}/os": "linux", f"{prefix}/arch": ARCHITECTURES[node["arch"]]}
    if node.get("instance_type"):
        found["node.kubernetes.io/instance-type"] = node["instance_type"]
    if node["control_plane"]:
        found[CONTROL_PLANE] = ""
    return found


def pod_status(pod, outcome):
    started = dig(pod, "status.startTime") or now()
    running = not outcome.waiting and outcome.exit_code is None
    if outcome.waiting:
        phase = (
            "Running" if outcome.waiting == "CrashLoopBackOff" or dig(pod, "status.phase") == "Running" else "Pending"
        )
        state = {"waiting": {"reason": outcome.waiting, "message": outcome.message}}
    elif running:
        phase, state = "Running", {"running": {"startedAt": started}}
    else:
        phase, reason = ("Failed", "Error") if outcome.exit_code else ("Succeeded", "Completed")
        ending = {"exitCode": outcome.exit_code, "reason": reason, "startedAt": started, "finishedAt": now()}
        message = (outcome.message or outcome.log)[-4096:]
        state = {"terminated": ending | ({"message": message} if message else {})}
    wanted = [{"name": each["name"], "image": each["image"], "state": state} for each in pod["spec"]["containers"]]
    before = dig(pod, "status.containerStatuses", [])
    status = {"phase": phase, "startTime": started, "conditions": _conditions(pod, running)}
    if [each["state"] for each in before] != [each["state"] for each in wanted]:
        restarts = int(outcome.waiting == "CrashLoopBackOff")
        common = {"ready": running, "started": running, "restartCount": restarts, "imageID": ""}
        status["containerStatuses"] = [each | common for each in wanted]
    return status


def _conditions(pod, ready):
    ours = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
    foreign = [each for each in dig(pod, "status.conditions", []) if each["type"] not in ours]
    return foreign + [{"type": kind, "status": str(value)} for kind, value in ours.items()]


def _quantity(count):
    """A count as the API server spells it."""
    return f"{count // 1000}k" if isinstance(count, int) and count and count % 1000 == 0 else str(count)
