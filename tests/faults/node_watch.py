"""Every version of every Node, in the API server's own order, so that no moment goes unseen."""

import json
import threading

GPU = "nvidia.com/gpu"


class NodeWatch:
    """`most_out` is the most Nodes that were cordoned or down at once. `exposed` names those that were schedulable
    while they were down or short of devices."""

    def __init__(self, api):
        self.api = api
        self.most_out, self.exposed = 0, set()
        listed = api.get("/api/v1/nodes")
        self._devices = {node["metadata"]["name"]: node["status"]["allocatable"].get(GPU) for node in listed["items"]}
        self._out = set()
        for node in listed["items"]:
            self._see(node)
        self._start = listed["metadata"]["resourceVersion"]

    def __enter__(self):
        self._connection = self.api.connect(timeout=None)
        path = f"/api/v1/nodes?watch=1&timeoutSeconds=7200&resourceVersion={self._start}"
        self._connection.request("GET", path, headers={"Authorization": f"Bearer {self.api.token}"})
        self._events = self._connection.getresponse()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._finished = False
        self._thread.start()
        return self

    def __exit__(self, *exception):
        """A last write of our own proves that the watch has seen all before it."""
        path = f"/api/v1/nodes/{next(iter(self._devices))}"
        self.api.patch(path, {"metadata": {"annotations": {"lab.accel.fleet/watched": self._start}}})
        self._thread.join(120)
        self._connection.close()
        assert self._finished, "The watch on Nodes ended early."

    def _follow(self):
        for line in self._events:
            node = json.loads(line)["object"]
            self._see(node)
            if node["metadata"].get("annotations", {}).get("lab.accel.fleet/watched") == self._start:
                self._finished = True
                return

    def _see(self, node):
        name = node["metadata"]["name"]
        ready = any((item["type"], item["status"]) == ("Ready", "True") for item in node["status"]["conditions"])
        sound = ready and self._devices[name] in (None, node["status"]["allocatable"].get(GPU))
        cordoned = node["spec"].get("unschedulable")
        (self._out.add if cordoned or not sound else self._out.discard)(name)
        self.most_out = max(self.most_out, len(self._out))
        if not sound and not cordoned:
            self.exposed.add(name)
