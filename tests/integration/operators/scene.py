"""Drive a controller without the product: install its chart, put work on nodes, and record what happens to them."""

import contextlib
import threading
import time

from tests.lab.cluster.api import ApiError
from tests.lab.cluster.world import dig, is_ready, labels

PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


class Scene:
    """Its cluster needs a node called cpu."""

    def __init__(self, bench):
        self.bench = bench
        self.cluster, self.api = bench.cluster, bench.cluster.api
        self.history = []  # Every version of every Node, in order.
        owner = self.api.post("/api/v1/namespaces/default/configmaps", {"metadata": {"name": "owner"}})["metadata"]
        self.owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"], "controller": True}
        threading.Thread(target=self._record, args=[owner["resourceVersion"]], daemon=True).start()

    def install(self, role, *options):
        self.bench.helm(
            "install", "it", self.bench.charts()[f"{role}_chart"], "-n", "it", "--create-namespace", *options
        )

    def until(self, condition, what):
        return self.cluster.wait(condition, what, timeout=300)

    def stays(self, condition):
        """Whether something holds while the controller has several chances to change it."""
        for _ in range(6):
            time.sleep(0.4)
            if not condition():
                return False
        return True

    def node(self, name):
        return self.api.get(f"/api/v1/nodes/{name}")

    def label(self, name, key):
        return dig(self.node(name), "metadata.labels", {}).get(key)

    def set_labels(self, name, wanted):
        self.api.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": wanted}})

    def cordoned(self, name):
        return bool(self.node(name)["spec"].get("unschedulable"))

    def set_spec(self, name, **spec):
        self.api.patch(f"/api/v1/nodes/{name}", {"spec": spec})

    def values(self, name, key):
        """The values that a node's label has had in this test, in order."""
        found = []
        for node in self.versions():
            if node["metadata"]["name"] == name and [labels(node).get(key)] != found[-1:]:
                found.append(labels(node).get(key))
        return found

    def most_cordoned(self):
        """The most nodes that were cordoned at one time in this test."""
        cordons, most = {}, 0
        for node in self.versions():
            cordons[node["metadata"]["name"]] = bool(node["spec"].get("unschedulable"))
            most = max(most, sum(cordons.values()))
        return most

    def pods(self, node, prefix):
        pods = self.api.items(f"/api/v1/namespaces/it/pods?fieldSelector=spec.nodeName={node}")
        return [pod for pod in pods if pod["metadata"]["name"].startswith(prefix)]

    def image(self, node, prefix):
        """The image of a node's ready pod."""
        return next((pod["spec"]["containers"][0]["image"] for pod in self.pods(node, prefix) if is_ready(pod)), "")

    def daemonsets(self, prefix):
        found = self.api.items("/apis/apps/v1/namespaces/it/daemonsets")
        return [each for each in found if each["metadata"]["name"].startswith(prefix)]

    def work(self, name, node, gpu=True, empty_dir=False, owned=True, **spec):
        """A running pod, labelled job=NAME. Nothing replaces it."""
        limits = {"nvidia.com/gpu": 1} if gpu else {}
        container = {"name": "job", "image": "job", "command": ["sleep"], "resources": {"limits": limits}}
        volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}] if empty_dir else []
        metadata = {"name": name, "labels": {"job": name}, "ownerReferences": [self.owner] if owned else []}
        spec = {"nodeName": node, "containers": [container], "volumes": volumes, **spec}
        self.api.post(PODS, {"metadata": metadata, "spec": spec})
        self.until(lambda: is_ready(self.api.get(f"{PODS}/{name}")), f"the pod {name}")

    def protect(self, name):
        """A disruption budget that allows no eviction of a pod."""
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"job": name}}}
        self.api.post(BUDGETS, {"metadata": {"name": name}, "spec": spec})

    def unprotect(self, name):
        self.api.delete(f"{BUDGETS}/{name}")

    def finish(self, name):
        self.api.delete(f"{PODS}/{name}")

    def running(self):
        return {x["metadata"]["name"] for x in self.api.items(PODS) if "deletionTimestamp" not in x["metadata"]}

    def clear(self):
        self.api.delete(BUDGETS)
        self.api.delete(PODS, gracePeriodSeconds=0)

    def begin(self):
        """Forget what happened before."""
        self.versions()
        self.history.clear()

    def versions(self):
        """The history, once it has caught up with the API server."""
        mark = str(time.monotonic_ns())
        self.set_labels("cpu", {"mark": mark})
        self.cluster.wait(lambda: any(labels(node).get("mark") == mark for node in self.history), "the watch")
        return list(self.history)

    def _record(self, version):
        with contextlib.suppress(ApiError):  # The cluster has gone.
            while True:
                for event in self.api.watch("/api/v1/nodes", version):
                    version = dig(event, "object.metadata.resourceVersion")
                    self.history.append(event["object"])
