"""One lab cluster, wholly inside one folder."""

import contextlib
import json
import secrets
import shutil
import subprocess
import time
from functools import cached_property
from pathlib import Path

from .. import PROJECT
from ..guest.files import link, load, put, save
from ..node import HOST_LOOPBACK
from . import charts, control_plane, crds, shapes, tools
from .api import Api, ApiError
from .operators import kueue
from .processes import Process, free_ports
from .world import dig, is_ready

PROCESSES = ["etcd", "apiserver", "scheduler", "controller-manager", "standins"]


class LabCluster:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.kubeconfig = self.kubeconfig_of("admin")
        self.bin = self.folder / "bin"

    @property
    def settings(self):
        return json.loads((self.folder / "cluster.json").read_text())

    @cached_property
    def api(self):
        settings = self.settings
        return Api(settings["ports"]["apiserver"], settings["users"]["lab"]["token"], self.folder / "server.crt")

    def kubeconfig_of(self, user):
        return control_plane.kubeconfig(self.folder, user)

    def up(self, shape="metal", nodes=(), mutating_policies=True, users=None, helm=3, standins=True):
        """Start whatever does not run yet, and return once the nodes are registered and pods can be made."""
        self._configure(shape, mutating_policies, users or {}, helm)
        for spec in nodes:
            for name, state in shapes.expand(spec):
                self.set_node(name, **state)
        try:
            for name in PROCESSES[: None if standins else -1]:
                self.start(name)
            shapes.furnish(self)
            self.wait(lambda: self.api.get("/api/v1/namespaces/default/serviceaccounts/default"), "the controllers")
            if standins:
                self.wait(self._registered, "the nodes to register")
        except BaseException:
            self._stop_all()
            raise
        return self

    def down(self):
        self._stop_all()
        self.__dict__.pop("api", None)
        if (self.folder / "cluster.json").exists():
            shutil.rmtree(self.folder)

    def start(self, name):
        Process(self.folder, name).start(control_plane.commands(self.folder, self.settings)[name], PROJECT)
        if name == "apiserver":
            self.wait(lambda: self.api.get("/readyz"), "the API server", timeout=300)

    def stop(self, name):
        Process(self.folder, name).stop()

    def wait(self, condition, what, timeout=120):
        """The first true value of a condition. Gives up early when one of the cluster's processes has died."""
        deadline, pause = time.monotonic() + timeout, 0.1
        while True:
            with contextlib.suppress(ApiError):
                if value := condition():
                    return value
            for process in (Process(self.folder, name) for name in PROCESSES):
                if process.record.exists() and not process.pid:
                    raise RuntimeError(f"The lab's {process.name} ended:\n{process.log.read_text()[-2000:]}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"Waited {timeout} s for {what}. The logs are in {self.folder}/logs.")
            time.sleep(pause)
            pause = min(pause * 1.5, 1)

    def set_node(self, name, **state):
        path = self.folder / "nodes" / f"{name}.json"
        save(path, {**load(path), **state})

    def admit(self, node):
        """Let a container node's kubelet in, once its Node is there with the labels and taints of its lab file."""
        link(self.folder / "nodes" / f"{node.name}.json", node.shared / "state.json")
        self.wait(lambda: self.api.get(f"/api/v1/nodes/{node.name}"), f"Node {node.name}", timeout=600)
        config = load(self.kubeconfig_of("lab"))
        server = f"https://{HOST_LOOPBACK}:{self.settings['ports']['apiserver']}"
        config["clusters"][0]["cluster"] |= {"server": server, "tls-server-name": "127.0.0.1"}
        save(node.shared / "kubeconfig", config)

    def wait_ready(self, name):
        """Until a Node is Ready, and has none of the taints that say otherwise."""

        def ready():
            node = self.api.get(f"/api/v1/nodes/{name}")
            keys = {taint["key"].removeprefix("node.kubernetes.io/") for taint in dig(node, "spec.taints", [])}
            return is_ready(node) and not keys & {"not-ready", "unreachable"}

        self.wait(ready, f"Node {name} to be Ready", timeout=300)

    def admit_only(self, images):
        """From now on no other image can be pulled."""
        put(self.folder / "images.json", json.dumps(images))

    def remove_node(self, name):
        (self.folder / "nodes" / f"{name}.json").unlink()

    def kubectl(self, *arguments, stdin=None, user="admin"):
        options = [f"--kubeconfig={self.kubeconfig_of(user)}", f"--cache-dir={self.folder}/kubectl"]
        done = subprocess.run(
            [self.bin / "kubectl", *options, *arguments], input=stdin or "", capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(map(str, arguments))}: {done.stderr}")
        return done

    def chart(self, name, version=None):
        if name == "kueue" and kueue.is_real():
            return kueue.real_chart(self.folder)
        return charts.pack(name, version, self.folder / "charts")

    def variables(self):
        """Inventory variables that point the roles at this cluster and at the lab's charts."""
        paths = {variable: str(self.chart(name)) for variable, name in charts.VARIABLES.items()}
        return {"accel_kubeconfig": str(self.kubeconfig), "accel_helm": str(self.bin / "helm"), **paths}

    def install_crds(self, *components):
        for component in components:
            crds.install(self.api, crds.documents(component))
        self.wait(lambda: crds.established(self.api), "the custom resource definitions")

    def writes(self, user="admin"):
        """What a user has written so far, from the API server's audit log."""
        found = []
        for line in (self.folder / "logs" / "audit.log").read_text().splitlines():
            entry = json.loads(line)
            target = entry.get("objectRef", {})
            resource = "/".join(filter(None, [target.get("resource"), target.get("subresource")]))
            if entry["user"].get("username") != user or "dryRun" in entry["requestURI"] or resource.endswith("reviews"):
                continue
            found.append(
                {
                    "verb": entry["verb"],
                    "resource": resource,
                    "namespace": target.get("namespace"),
                    "name": target.get("name"),
                    "code": entry["responseStatus"]["code"],
                    "time": entry["stageTimestamp"],
                }
            )
        return found

    def _configure(self, shape, mutating_policies, users, helm):
        path = self.folder / "cluster.json"
        self.bin.mkdir(parents=True, exist_ok=True)
        for name, program in (("helm", tools.helm(helm)), ("kubectl", tools.kubectl())):
            (self.bin / name).unlink(missing_ok=True)
            (self.bin / name).symlink_to(program)
        before = self.settings if path.exists() else {}
        masters = {name: ["system:masters"] for name in ["admin", *control_plane.INTERNAL_USERS]}
        accounts = dict(before.get("users", {}))
        for name, groups in {**masters, **users}.items():
            accounts[name] = {"token": secrets.token_hex(16), **accounts.get(name, {}), "groups": list(groups)}
        ports = before.get("ports") or dict(zip(["etcd", "peer", "apiserver", "kubelet"], free_ports(4), strict=True))
        settings = {"shape": shape, "mutating_policies": mutating_policies, "users": accounts, "ports": ports}
        if settings != before:
            self._stop_all()
            control_plane.write_files(self.folder, settings)
            path.touch(mode=0o600)
            path.write_text(json.dumps(settings))

    def _registered(self):
        wanted = {path.stem for path in (self.folder / "nodes").glob("*.json") if path.exists()}
        for node in self.api.items("/api/v1/nodes"):
            if all(taint["key"] != "node.kubernetes.io/not-ready" for taint in node["spec"].get("taints", [])):
                wanted.discard(node["metadata"]["name"])
        return not wanted

    def _stop_all(self):
        for name in reversed(PROCESSES):
            self.stop(name)
