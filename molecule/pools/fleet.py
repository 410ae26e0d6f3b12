"""The scenario's cluster, as its administrator and its teams' members use it."""

import copy
from pathlib import Path

import yaml
from ansible_collections.accel.fleet.plugins.plugin_utils._config.policy import Policy
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.gate import Gate
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import Cluster, Target
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec import spec
from ansible_collections.accel.fleet.plugins.plugin_utils._pools import converge

from tests.lab.cluster.api import Api

DECLARED = yaml.safe_load(Path(__file__).with_name("lab.yml").read_text())["vars"]
MEMBERS = {"vision": "alice", "speech": "bob", "carol": "carol"}
POOL = "accel.fleet/pool"
PATHS = {"Pod": "/api/v1", "Deployment": "/apis/apps/v1", "Job": "/apis/batch/v1"}


def path_of(namespace, obj, name=None):
    prefix = PATHS.get(obj["kind"]) or f"/apis/{obj['apiVersion']}"
    return f"{prefix}/namespaces/{namespace}/{obj['kind'].lower()}s" + (f"/{name}" if name else "")


def container(name="main", limits=None, **more):
    return {
        "name": name,
        "image": "example.invalid/work",
        "args": ["sleep"],
        "resources": {"limits": limits},
        **more,
    }


def pod(name="work", gpus=1, resource="accel.fleet/gpu", pool=None, labels=None, **spec):
    labels = {**(labels or {}), **({POOL: pool} if pool else {})}
    containers = [container(limits={resource: gpus} if gpus is not None else None)]
    metadata = {"name": name, **({"labels": labels} if labels else {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def deployment(name, replicas, **options):
    template = pod(name, labels={"app": name}, **options)
    body = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]},
    }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": body}


def job(name, parallelism=1, **options):
    template = pod(name, restartPolicy="Never", **options)
    metadata = {"labels": {"app": name, **template["metadata"].get("labels", {})}}
    body = {"parallelism": parallelism, "template": {"metadata": metadata, "spec": template["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": body}


def declared(**changes):
    """The scenario's pools and teams, with some entries changed, added or (None) left out."""
    pools, teams = (copy.deepcopy(DECLARED[variable]) for variable in ("accel_pools", "accel_teams"))
    for name, change in changes.items():
        entries = teams if name in MEMBERS else pools
        entries[:] = [entry for entry in entries if entry["name"] != name]
        entries += [{"name": name, **change}] if change else []
    return pools, teams


class Fleet:
    def __init__(self, lab_cluster):
        self.lab = lab_cluster
        self.api = lab_cluster.api
        self.wait = lab_cluster.wait
        self.altered = False

    def client(self, check_mode=False):
        return Cluster(Target.parse(str(self.lab.kubeconfig), None), check_mode)

    def converge(self, pools, teams, check_mode=False, **options):
        """The role's one task, without Ansible's start-up."""
        self.altered = True
        options = converge.PoolOptions(**{"timeout": 180, **options})
        return converge.converge(
            Gate(self.client(check_mode), Policy(), progress=print), spec.parse(pools, teams), options
        )

    def member(self, team):
        settings = self.lab.settings
        token = settings["users"][MEMBERS[team]]["token"]
        return Api(settings["ports"]["apiserver"], token, self.lab.folder / "server.crt")

    def create(self, namespace, obj, dry_run=False):
        """With a member's own credentials, in a team's namespace."""
        api = self.member(namespace) if namespace in MEMBERS else self.api
        return api.post(path_of(namespace, obj) + ("?dryRun=All" if dry_run else ""), obj)

    def pods(self, namespace, app=None):
        found = self.api.items(f"/api/v1/namespaces/{namespace}/pods" + (f"?labelSelector=app%3D{app}" if app else ""))
        return [one for one in found if "deletionTimestamp" not in one["metadata"]]

    def running(self, namespace, count, app=None):
        """The running pods, once there are exactly that many."""

        def enough():
            found = [one for one in self.pods(namespace, app) if one["status"]["phase"] == "Running"]
            return len(found) == count and [found]

        return self.wait(enough, f"{count} running pods in {namespace}")[0]

    def node(self, name):
        return self.api.get(f"/api/v1/nodes/{name}")

    def labels(self, name):
        return self.node(name)["metadata"]["labels"]

    def offers(self, name):
        allocatable = self.node(name)["status"]["allocatable"]
        return {key: int(count) for key, count in allocatable.items() if key.startswith("nvidia.com/") and count != "0"}

    def clear(self):
        """No work in any team's namespace, quotas that know it, and the scenario's own pools."""
        for namespace in (*MEMBERS, "default"):
            for kind, prefix in reversed(PATHS.items()):
                self.api.delete(f"{prefix}/namespaces/{namespace}/{kind.lower()}s", gracePeriodSeconds=0)

        def empty():
            for namespace in (*MEMBERS, "default"):
                if self.api.items(f"/api/v1/namespaces/{namespace}/pods"):
                    self.api.delete(f"/api/v1/namespaces/{namespace}/pods", gracePeriodSeconds=0)
                    return False
            quotas = self.api.items("/api/v1/resourcequotas?labelSelector=accel.fleet/part")
            return all(used == "0" for quota in quotas for used in quota["status"].get("used", {}).values())

        self.wait(empty, "the teams' work to go")
        if self.altered:
            self.converge(*declared())
            self.altered = False
