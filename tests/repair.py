"""Run the playbook repair on a lab, and see from outside what became of a node."""

import json
import stat
import tarfile

from tests.lab.errors import wait_for
from tests.lab.guest.kubernetes import SANDBOX_IMAGE
from tests.slurm import Slurm

QUARANTINE = "accel.fleet/quarantine"
HISTORY = "/var/lib/accel-fleet-repairs.json"


class Repairs:
    """`folder` is the report's."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        controllers = [node for node in lab.nodes if node.machine["slurm"] == "controller"]
        self.slurm = Slurm(controllers[0]) if controllers else None

    def arguments(self, *more, playbook="repair", **variables):
        variables = {"accel_report_dir": str(self.folder), **variables}
        return f"playbooks/{playbook}.yml", "-e", json.dumps(variables), *more

    def run(self, *more, rc=0, **variables):
        done = self.lab.playbook(*self.arguments(*more, **variables))
        assert done.rc == rc and "Unexpected" not in done.out, done.out
        return done

    def raw(self, name):
        return self.lab.cluster.api.get(f"/api/v1/nodes/{name}")

    def is_open(self, node):
        """Whether its scheduler may give it work."""
        if not node.machine["cluster"]:
            return self.slurm.node(node)[1] == "none"
        spec = self.raw(node.name)["spec"]
        return not spec.get("unschedulable") and QUARANTINE not in [taint["key"] for taint in spec.get("taints", [])]

    def reason(self, node):
        if not node.machine["cluster"]:
            return self.slurm.node(node)[1]
        return json.loads(self.raw(node.name)["metadata"]["annotations"][QUARANTINE])["reason"]

    def cases(self, node):
        if node.machine["cluster"]:
            text = self.raw(node.name)["metadata"]["annotations"].get("accel.fleet/repairs")
        else:
            text = node.run(f"cat {HISTORY}").stdout
        return json.loads(text)["cases"] if text else []

    def remedies(self, node):
        """Those of its last case."""
        return [step["remedy"] for step in self.cases(node)[-1]["steps"]]

    def forget(self, node):
        if node.machine["cluster"]:
            self.lab.cluster.kubectl("annotate", "node", node.name, "accel.fleet/repairs-")
        node.out(f"rm -f {HISTORY}")

    def events(self, name):
        found = self.lab.cluster.api.items(
            f"/api/v1/events?fieldSelector=involvedObject.name={name},source=accel.fleet"
        )
        return [event["reason"] for event in sorted(found, key=lambda event: event["metadata"]["name"])]

    def evidence(self, name):
        """The files of the node's newest archive. Nobody but the owner may read it."""
        archive = max((self.folder / "evidence" / name).glob("*.tar.gz"))
        assert [stat.S_IMODE(path.stat().st_mode) for path in (archive, archive.parent)] == [0o600, 0o700]
        with tarfile.open(archive) as files:
            return {each.name.partition("/")[2]: files.extractfile(each).read() for each in files}

    def start_pod(self, node, name, protected=False, script="sleep 86400"):
        """A pod with a GPU that only the scheduler places, and that a drain may evict."""
        api, pods = self.lab.cluster.api, "/api/v1/namespaces/default/pods"
        owner = api.post("/api/v1/namespaces/default/configmaps", {"metadata": {"generateName": "owner-"}})["metadata"]
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner["name"], "uid": owner["uid"]}
        labels = {"accel.fleet/protected": "true"} if protected else {}
        container = {"name": "job", "image": SANDBOX_IMAGE, "command": ["sh", "-c", script]}
        spec = {"containers": [{**container, "resources": {"limits": {"nvidia.com/gpu": 1}}}]}
        spec |= {"nodeSelector": {"kubernetes.io/hostname": node.name}, "terminationGracePeriodSeconds": 1}
        metadata = {"name": name, "labels": labels, "ownerReferences": [{**reference, "controller": True}]}
        api.post(pods, {"metadata": metadata, "spec": spec})
        wait_for(lambda: self.phase(name) == "Running", f"pod {name} to run", pause=0.5)

    def phase(self, name):
        pod = self.lab.cluster.api.get(f"/api/v1/namespaces/default/pods/{name}")
        return pod and pod["status"]["phase"]

    def end_pod(self, name):
        self.lab.cluster.kubectl("delete", "pod", name, "--ignore-not-found")

    def takes_work(self, node):
        """Raise unless a job with a GPU really runs there."""
        if node.machine["cluster"]:
            self.start_pod(node, "proof")
            self.end_pod("proof")
        else:
            self.slurm.head.out(f"timeout 60 srun --nodelist={node.name} --gres=gpu:2 nvidia-smi -L")
