"""A cluster and hosts in memory. The real ones are in molecule/upgrade and tests/faults."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._ansible.action import message_for
from ansible_collections.accel.fleet.plugins.plugin_utils._base import scratch
from ansible_collections.accel.fleet.plugins.plugin_utils._config.variables import refuse_misspelt
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import ApiError, Cluster, Target
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.guard import Guard
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout import entries, machine
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.steps import Steps

GPU = "nvidia.com/gpu"
# Any text will do for a script that is never run.
HOOK = {"accel_drain_hook": __file__}


PLACED = "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="


def merge(target, patch):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


def selects(selector, labels):
    if not selector:
        return True
    if " in (" in selector:
        key, values = selector.rstrip(")").split(" in (")
        return labels.get(key) in values.split(",")
    key, _, value = selector.partition("=")
    return labels.get(key) == value if value else key in labels


class Api:
    """What the rollout uses of Cluster, with the API server's conflicts."""

    def __init__(self, events):
        self.objects, self.events, self.budgeted = {}, events, set()
        self.version, self.writes = 0, 0
        self.lock = threading.RLock()
        self.after_eviction = lambda: None

    def _store(self, obj):
        self.version += 1
        self.writes += 1
        obj["metadata"]["resourceVersion"] = str(self.version)
        self.objects[obj["kind"], obj["metadata"]["name"]] = copy.deepcopy(obj)
        return obj

    def _current(self, kind, name, version=None):
        found = self.get("", kind, name)
        if found is None:
            raise ApiError("not found", 404)
        if version not in (None, found["metadata"]["resourceVersion"]):
            raise ApiError("conflict", 409)
        return found

    def get(self, api_version, kind, name, namespace=None):
        return copy.deepcopy(self.objects.get((kind, name)))

    def list(self, api_version, kind, namespace=None, labels=None, fields=None, metadata_only=False):
        with self.lock:
            found = [copy.deepcopy(obj) for (its_kind, _), obj in self.objects.items() if its_kind == kind]
        found = [obj for obj in found if selects(labels, obj["metadata"].get("labels", {}))]
        return [obj for obj in found if not fields or fields in (f"spec.nodeName={obj['spec']['nodeName']}", PLACED)]

    each = list

    def create(self, obj):
        with self.lock:
            if (obj["kind"], obj["metadata"]["name"]) in self.objects:
                raise ApiError("exists", 409)
            return self._store(obj)

    def replace(self, obj):
        with self.lock:
            self._current(obj["kind"], obj["metadata"]["name"], obj["metadata"]["resourceVersion"])
            return self._store(obj)

    def patch(self, api_version, kind, name, body, namespace=None, style="merge"):
        with self.lock:
            if style == "json":
                obj = self._current(kind, name)
                for step in body:
                    key = step["path"].rpartition("/")[2]
                    if step["op"] == "test" and obj["spec"][key] != step["value"]:
                        raise ApiError("test failed", 422)
                    obj["spec"][key] = step["value"]
                return self._store(obj)
            obj = self._current(kind, name, body.get("metadata", {}).get("resourceVersion"))
            before = obj["spec"].get("unschedulable")
            merge(obj, body)
            if obj["spec"].get("unschedulable") != before:
                self.events.append(("uncordon" if before else "cordon", name))
            return self._store(obj)

    def delete(self, api_version, kind, name, namespace=None, options=None):
        with self.lock:
            self._current(kind, name, options["preconditions"].get("resourceVersion"))
            del self.objects[kind, name]

    def post(self, api_version, kind, name, namespace, subresource, body):
        if name in self.budgeted:
            raise ApiError("429", 429, {"details": {"causes": [{"message": "The disruption budget web needs 1"}]}})
        self.events.append(("evict", self.objects.pop((kind, name))["spec"]["nodeName"]))
        self.after_eviction()


class Client:
    """The product's view of the server. Like a Cluster, it has a guard before its writes."""

    check_mode = False
    target = Target("/kubeconfig")

    def __init__(self, api):
        self.api, self.guard = api, Guard()

    def __getattr__(self, name):
        return getattr(self.api, name)

    def pinned(self, cluster_id):
        return self

    def patch(self, api_version, kind, name, body, *arguments, **options):
        self.guard.check("patch", api_version, kind, body)
        return self.api.patch(api_version, kind, name, body, *arguments, **options)

    def delete(self, api_version, kind, *arguments, **options):
        self.guard.check("delete", api_version, kind)
        return self.api.delete(api_version, kind, *arguments, **options)

    def post(self, api_version, kind, *arguments, **options):
        self.guard.check("eviction", api_version, kind)
        return self.api.post(api_version, kind, *arguments, **options)


class Host:
    """A host under the node engine's contract. It runs driver `loaded`, and the recipe wants `wanted`."""

    def __init__(self, fleet, name, in_cluster):
        self.fleet, self.name, self.in_cluster = fleet, name, in_cluster
        self.good = self.installed = self.loaded = "570"
        self.wanted, self.boots, self.drained, self.busy = "580", 0, False, []
        self.faults, self.variables, self.calls = {}, {}, []
        self.gpus, self.port, self.changed_at = 8, "active", 1_000_000

    def facts(self):
        return {
            "hostname": self.name,
            "system_uuid": f"uuid-{self.name}",
            "boot_id": f"{self.name}-{self.boots}",
            "accelerators": [{"vendor": "nvidia", "model": "h100"}] * self.gpus,
            "nvswitches": 4,
            "nics": [{"model": "connectx-7"}] * 8,
            "rdma_ports": [{"link_layer": "infiniband", "state": self.port}],
            "kubelet": {"present": self.in_cluster},
            "stack": {"drained": bool(self.drained), "rollback": self.changed_at and {"time": self.changed_at}},
        }

    def step(self, name):
        self.calls.append(name)
        if name != "plan":
            self.fleet.events.append((name, self.name))
        fault = self.faults.get(name)
        if isinstance(fault, BaseException):
            raise fault
        if fault:
            fault()

    def reboot(self):
        self.step("reboot")
        self.boots, self.loaded = self.boots + 1, self.installed
        if self.in_cluster:
            offered = "0" if self.faults.get("devices") == self.loaded else "8"
            status = {"nodeInfo": {"bootID": self.facts()["boot_id"]}, "allocatable": {GPU: offered}}
            self.fleet.api.patch("v1", "Node", self.name, {"status": status})

    def run(self, module, options, check_mode):
        wanted = self.good if options.get("rollback") else self.wanted
        differs = self.installed != wanted
        step = "stage" if options.get("safe") else "apply" if differs or self.loaded != wanted else "verify"
        self.step("plan" if check_mode else "undo" if options.get("rollback") else step)
        if options.get("restart"):
            self.installed = wanted
        if not check_mode and self.loaded == wanted == self.faults.get("broken"):
            raise FleetError("Fabric Manager does not start.")
        done = self.loaded == self.installed == wanted
        change = {"component": "driver", "type": "packages", "name": "nvidia", "change": wanted, "needs": "reboot"}
        return {
            "changed": differs and not options.get("safe"),
            "needs": "none" if done else "reboot",
            "plan": [change] if differs else [],
            "digests": [wanted] if differs else [],
            "pending": [] if done else [f"{self.loaded} is loaded"],
            "verified": done,
            "problems": [],
            "notes": [],
            "versions": {"driver": self.loaded},
            "owners": {"driver": "host", "rdma": "host", "toolkit": "host"},
            "choices": {"delivery": "ssh"},
            "busy": self.busy,
            "can_roll_back": True,
            "mid_change": self.installed != self.loaded,
            "ansible_facts": {"accel": self.facts()},
        }

    def shell(self, script, *arguments):
        if script == machine.REBOOT:
            self.reboot()
            return {"rc": 0}
        if script == machine.AWAIT_BOOT:
            return {"rc": int(arguments[0] == self.facts()["boot_id"])}
        if script.startswith("cat"):
            return {"rc": 0, "stdout": self.drained, "stderr": ""}
        if arguments[0].startswith("/"):
            self.drained = not script.startswith("rm") and arguments[1]
        return {"rc": 0, "stdout": "", "stderr": ""}

    def hook(self, verb, *arguments):
        self.step(verb)
        return {"rc": self.faults.get(f"{verb} status", 0), "stdout": "", "stderr": "job 7"}


class Fleet:
    def __init__(self, folder):
        self.folder, self.runs = folder, 0
        self.events, self.hosts, self.said, self.turns = [], {}, [], []
        self.api = Api(self.events)

    def add(self, *names, in_cluster=True, labels=None):
        for name in names:
            host = self.hosts[name] = Host(self, name, in_cluster)
            if in_cluster:
                status = {
                    "nodeInfo": {"systemUUID": f"UUID-{name}", "bootID": f"{name}-0"},
                    "allocatable": {GPU: "8", "cpu": "224"},
                    "conditions": [{"type": "Ready", "status": "True"}],
                }
                metadata = {"name": name, "labels": dict(labels or {}), "annotations": {}}
                self.api.create({"kind": "Node", "metadata": metadata, "spec": {}, "status": status})
        return host

    def pod(self, name, node, owner="ReplicaSet", gpus=0, **metadata):
        """Pods whose names start with the same word have the same controller."""
        spec = {"nodeName": node, "containers": [{"resources": {"limits": {GPU: gpus}}}]}
        owners = (
            [{"kind": owner, "controller": True, "name": name.partition("-")[0], "uid": name.partition("-")[0]}]
            if owner
            else []
        )
        metadata = {"name": name, "namespace": "team", "uid": name, "ownerReferences": owners, **metadata}
        self.api.create({"kind": "Pod", "metadata": metadata, "spec": spec, "status": {}})

    def node(self, name):
        return self.api.get("v1", "Node", name)

    def set_ready(self, name, ready):
        conditions = [{"type": "Ready", "status": str(ready)}]
        self.api.patch("v1", "Node", name, {"status": {"conditions": conditions}})

    def client(self):
        return Client(self.api)

    def cordoned(self):
        return [node["metadata"]["name"] for node in self.api.list("v1", "Node") if node["spec"].get("unschedulable")]

    def steps_on(self, name):
        return [step for step, host in self.events if host == name]

    def steps(self, name, hosts, operation="converge", check=False, dry_pass="", **variables):
        quick = dict.fromkeys(("accel_drain_timeout", "accel_protected_timeout", "accel_ready_timeout"), 0)
        task_vars = {
            "accel_reboot": "auto",
            "accel_kubeconfig": "/kubeconfig",
            "accel_lease_timeout": 0,
            "accel_reboot_timeout": 1,
            **quick,
            **variables,
            **self.hosts[name].variables,
        }
        task = SimpleNamespace(
            host=name,
            batch=hosts,
            play_hosts=hosts,
            task_id="task",
            check_mode=check,
            runs_in_step=True,
            is_local=task_vars.get("ansible_connection") == "local",
            variables_of=lambda host: task_vars,
            variable=task_vars.get,
            variables=lambda prefix: {key: value for key, value in task_vars.items() if key.startswith(prefix)},
            check_names=lambda hosts=None: refuse_misspelt(task_vars),
            progress=lambda text: None,
            turn=self.turns.append,
            dry_pass=dry_pass,
            secrets_of=lambda names: [],
            group=lambda name: list(self.hosts),
            say=self.said.append,
            reconnect=lambda: None,
            describe=message_for,
        )
        return Steps(task, operation)

    def run(self, limit=None, forks=1, **arguments):
        """The steps in the playbook's order. Returns the table's rows. Threads stand in for the forks of a batch."""
        self.runs += 1
        scratch.constants.DEFAULT_LOCAL_TMP = str(self.folder / f"run-{self.runs}")
        hosts = limit or list(self.hosts)
        steps = {name: self.steps(name, hosts, **arguments) for name in hosts}
        self.plans = {name: steps[name].plan() for name in hosts}
        for name in entries.RolloutLedger().unfinished():
            steps[name].stage()
        self.batches = steps[hosts[0]].schedule()["batches"]
        for batch in entries.RolloutLedger().read("batches"):
            with ThreadPoolExecutor(forks) as pool:
                list((pool.map if forks > 1 else map)(lambda name: steps[name].disrupt(), batch))
        self.failed = [name for name in entries.RolloutLedger().notable() if steps[name].verdict()]
        return steps[hosts[0]].table()["rows"]


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    fleet = Fleet(tmp_path)

    def host_of(self):
        return fleet.hosts[self.task.host]

    def run(self, name, options, check_mode):
        try:
            answer = host_of(self).run(name, options, check_mode)
        except FleetError as error:
            if type(error) is not FleetError:
                raise
            answer = {"failed": True, "msg": str(error), **error.details}
        return answer

    monkeypatch.delenv("K8S_AUTH_KUBECONFIG", raising=False)
    monkeypatch.setattr(scratch, "constants", SimpleNamespace(DEFAULT_LOCAL_TMP=str(tmp_path)))
    monkeypatch.setattr(machine.Machine, "_execute", run)
    monkeypatch.setattr(machine.Machine, "shell", lambda self, *arguments: host_of(self).shell(*arguments))
    monkeypatch.setattr(machine.Machine, "private_shell", lambda self, _text, *given: host_of(self).hook(*given))
    monkeypatch.setattr(machine, "BOOT_ID", Path(tmp_path / "boot_id"))
    monkeypatch.setattr(Cluster, "named", lambda task: Client(fleet.api))
    monkeypatch.setattr(f"{Steps.__module__}.Cluster", lambda target, check_mode: Client(fleet.api))
    return fleet
