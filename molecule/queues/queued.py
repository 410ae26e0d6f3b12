"""The scenario's cluster, with what its tests ask of Kueue."""

import json
import time
from functools import partial

from molecule.pools.fleet import Fleet, path_of
from molecule.pools.workloads import KINDS
from tests.lab.cluster.processes import Process

API, KUEUE = "/apis/kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/"
TEAMS = ("vision", "speech")
CONTROLLER = "/apis/apps/v1/namespaces/kueue-system/deployments/kueue-controller-manager"


def pools(lab, *arguments, rc=0, **variables):
    run = lab.playbook("playbooks/pools.yml", "-e", json.dumps(variables), *arguments)
    assert (run.rc != 0) == (rc != 0), run.out
    return run


def uids(pods):
    return {one["metadata"]["uid"] for one in pods}


class Queued(Fleet):
    def __init__(self, lab_cluster):
        super().__init__(lab_cluster)
        self.wait = partial(lab_cluster.wait, timeout=60)

    def workload(self, namespace, owner):
        def find():
            found = self.api.items(f"{API}/namespaces/{namespace}/workloads")
            return next((one for one in found if one["metadata"]["ownerReferences"][0]["name"] == owner), None)

        return self.wait(find, f"the Workload of {owner}")

    def condition(self, namespace, owner, kind, status):
        """A Workload's condition, once it has that status."""

        def find():
            conditions = self.workload(namespace, owner).get("status", {}).get("conditions", [])
            return next((one for one in conditions if (one["type"], one["status"]) == (kind, status)), None)

        return self.wait(find, f"{kind} of {owner} to be {status}")

    def waits(self, namespace, owner):
        """Why it waits, once Kueue has decided so."""
        return self.condition(namespace, owner, "QuotaReserved", "False")["message"]

    def stays(self, check, seconds=6):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            assert check()
            time.sleep(0.5)

    def remove(self, namespace, obj):
        self.member(namespace).delete(path_of(namespace, obj, obj["metadata"]["name"]), propagationPolicy="Background")

    def restart_kueue(self):
        Process(self.lab.folder, "kueue-controller").stop()
        self.api.patch(CONTROLLER, {"metadata": {"annotations": {"restarted": str(time.time())}}})
        self.await_kueue()

    def await_kueue(self):
        probe = {"apiVersion": API.removeprefix("/apis/"), "kind": "ResourceFlavor", "metadata": {"name": "probe"}}
        self.wait(lambda: self.api.post(f"{API}/resourceflavors?dryRun=All", probe), "Kueue's webhook")

    def clear(self):
        collections = ["/apis/batch/v1/{}/jobs", "/apis/apps/v1/{}/deployments", "/api/v1/{}/pods"]
        collections += [f"/apis/{kind.group}/{kind.version}/{{}}/{kind.plural}" for kind in KINDS.values()]

        def empty():
            for path in (one.format(f"namespaces/{team}") for team in TEAMS for one in collections):
                self.api.delete(path, gracePeriodSeconds=0, propagationPolicy="Background")
            left = (self.api.optional("GET", f"{API}/workloads") or {}).get("items")
            return not left and not any(self.api.items(f"/api/v1/namespaces/{team}/pods") for team in TEAMS)

        self.wait(empty, "the teams' work to go")
