"""The stand-ins' watched copy of the cluster, and writes that are sent only when something differs."""

import datetime
import hashlib
import json
import threading
import time

from . import crds, shapes
from .api import ApiError

BUILT_IN = {
    "nodes": ("v1", "Node"),
    "pods": ("v1", "Pod"),
    "configmaps": ("v1", "ConfigMap"),
    "deployments": ("apps/v1", "Deployment"),
    "daemonsets": ("apps/v1", "DaemonSet"),
    "rolebindings": ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    "runtimeclasses": ("node.k8s.io/v1", "RuntimeClass"),
    "deviceclasses": ("resource.k8s.io/v1", "DeviceClass"),
    "resourceslices": ("resource.k8s.io/v1", "ResourceSlice"),
}
# Custom resources go by their definition's name, such as clusterpolicies.nvidia.com.
KINDS = BUILT_IN | {kind.name: (f"{kind.group}/{kind.version}", kind.kind) for kind in crds.KINDS}


def now():
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def dig(value, path, default=None):
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return default if value is None else value


def labels(item):
    return item["metadata"].get("labels", {})


def annotations(item):
    return item["metadata"].get("annotations", {})


def is_ready(item):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in dig(item, "status.conditions", []))


def path_of(resource, name=None, namespace=None):
    version = KINDS[resource][0]
    parts = ["api" if version == "v1" else "apis", version, namespace and f"namespaces/{namespace}"]
    return "/" + "/".join(filter(None, [*parts, resource.partition(".")[0], name]))


def _key(item):
    return item["metadata"].get("namespace"), item["metadata"]["name"]


def _differs(current, patch):
    if isinstance(patch, dict):
        return any(_differs(current.get(key) if isinstance(current, dict) else None, patch[key]) for key in patch)
    return current != patch


class World:
    def __init__(self, api, folder, shape):
        self.api = api
        self.folder = folder
        self.shape = shape
        self.nodes = {}
        self.changed = threading.Event()
        self.memory = {}  # What running programs hold in memory, by a key of the stand-in's choice.
        self._objects = {}
        self._lock = threading.Lock()
        self._stamps = None
        self._served = set()
        self._watched = set()

    def watch(self):
        for resource in BUILT_IN:
            threading.Thread(target=self._follow, args=[resource], daemon=True).start()
        threading.Thread(target=self._follow_definitions, daemon=True).start()
        while not set(BUILT_IN) <= set(self._objects):
            time.sleep(0.1)

    def read_nodes(self):
        """Read the nodes' state files again if one has changed."""
        paths = sorted((self.folder / "nodes").glob("*.json"))
        try:
            stamps = [(path, (stat := path.stat()).st_mtime_ns, stat.st_ino) for path in paths if path.exists()]
            folders = [path.resolve().parent / "features.d" for path, _, _ in stamps]
            features = [folder.stat().st_mtime_ns for folder in folders if folder.exists()]
            if (stamps, features) != self._stamps:
                states = {path.stem: json.loads(path.read_text()) for path, _, _ in stamps}
                self.nodes = {name: shapes.complete(name, state, self.shape) for name, state in states.items()}
                self._stamps = stamps, features
                self.changed.set()
        except (OSError, ValueError):
            pass  # Caught in the middle of a write: the next round reads it.

    def serves(self, resource):
        return resource in self._served

    def list(self, resource, namespace=None):
        with self._lock:
            items = list(self._objects.get(resource, {}).values())
        return [item for item in items if namespace in (None, item["metadata"].get("namespace"))]

    def get(self, resource, name, namespace=None):
        return self._objects.get(resource, {}).get((namespace, name))

    def labels_of(self, node):
        item = self.get("nodes", node["name"])
        return labels(item) if item else {}

    def create(self, resource, item):
        version, kind = KINDS[resource]
        path = path_of(resource, namespace=item["metadata"].get("namespace"))
        return self._keep(resource, self.api.post(path, {"apiVersion": version, "kind": kind, **item}))

    def ensure(self, resource, item):
        """Create an object, or apply it anew when what is wanted has changed."""
        namespace, name = _key(item)
        current, mark = self.get(resource, name, namespace), digest(item)
        if current and annotations(current).get("lab.accel.fleet/digest") == mark:
            return current
        version, kind = KINDS[resource]
        metadata = {**item["metadata"], "annotations": {**annotations(item), "lab.accel.fleet/digest": mark}}
        body = {"apiVersion": version, "kind": kind, **item, "metadata": metadata}
        return self._keep(resource, self.api.apply(path_of(resource, name, namespace), body))

    def patch(self, resource, item, patch, subresource="", exclusive=False):
        """Merge a patch. An exclusive one fails, to be tried again, if the object has changed meanwhile."""
        namespace, name = _key(item)
        if not _differs(item if exclusive else self.get(resource, name, namespace) or item, patch):
            return item
        guard = "resourceVersion" if exclusive else "uid"
        patch = {**patch, "metadata": {**patch.get("metadata", {}), guard: item["metadata"][guard]}}
        return self._keep(resource, self.api.patch(path_of(resource, name, namespace) + subresource, patch))

    def set_status(self, resource, item, status):
        """Merge a status. A condition keeps its transition time for as long as nothing else in it changes."""
        if "conditions" in status:
            before = dig(item, "status.conditions", [])
            stamped = [
                next((old for old in before if new.items() <= old.items()), {**new, "lastTransitionTime": now()})
                for new in status["conditions"]
            ]
            status = {**status, "conditions": stamped}
        return self.patch(resource, item, {"status": status}, "/status")

    def label(self, node, wanted):
        """Set a Node's labels; None removes one."""
        if item := self.get("nodes", node["name"]):
            self.patch("nodes", item, {"metadata": {"labels": wanted}})

    def delete(self, resource, item, **options):
        namespace, name = _key(item)
        self.api.delete(path_of(resource, name, namespace), preconditions={"uid": item["metadata"]["uid"]}, **options)

    def event(self, pod, reason, message):
        target = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        event = {
            "metadata": {"generateName": f"{target['name']}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **target},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]},
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }
        self.api.post(f"/api/v1/namespaces/{target['namespace']}/events", event)

    def _keep(self, resource, item):
        item["metadata"].pop("managedFields", None)
        with self._lock:
            known = self._objects.setdefault(resource, {})
            before = known.get(_key(item))
            if not before or int(before["metadata"]["resourceVersion"]) <= int(item["metadata"]["resourceVersion"]):
                known[_key(item)] = item
        return item

    def _follow(self, resource):
        while True:
            try:
                listing = self.api.get(path_of(resource)) if resource in BUILT_IN or self.serves(resource) else None
                with self._lock:
                    self._objects[resource] = {_key(item): item for item in (listing or {}).get("items", [])}
                self.changed.set()
                for event in (
                    self.api.watch(path_of(resource), dig(listing, "metadata.resourceVersion")) if listing else []
                ):
                    if event["type"] == "ERROR":
                        break
                    if event["type"] == "DELETED":
                        with self._lock:
                            self._objects[resource].pop(_key(event["object"]), None)
                    else:
                        self._keep(resource, event["object"])
                    self.changed.set()
            except ApiError:
                pass
            time.sleep(1)

    def _follow_definitions(self):
        """Watch each custom kind from the moment that the cluster defines it."""
        while True:
            try:
                for event in self.api.watch(crds.PATH, 0):
                    name = event["object"]["metadata"].get("name")
                    if event["type"] == "DELETED":
                        self._served.discard(name)
                    elif crds.is_established(event["object"]):
                        self._served.add(name)
                        if name in KINDS and name not in self._watched:
                            self._watched.add(name)
                            threading.Thread(target=self._follow, args=[name], daemon=True).start()
                    self.changed.set()
            except ApiError:
                pass
            time.sleep(1)
