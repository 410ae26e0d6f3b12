"""Judge a step from outside: by the API server's audit log, the pods and jobs, and the nodes' files."""

import re
import time
from dataclasses import dataclass

from tests.explore.fleet import PODS
from tests.lab.cluster.world import dig, is_ready
from tests.repair import Repairs

ATTACHMENTS = "/apis/k8s.cni.cncf.io/v1/network-attachment-definitions"
OPERATORS_OWN = ("nvidia-driver-daemonset", "nvidia-gpu-driver", "nvidia-container-toolkit", "mofed")
# What a user says to give devices up, or to offer them in another form. That is consent for idle nodes.
GIVES_UP = {"gpu_operator_state", "accel_driver_owner", "gpu_operator_mig", "gpu_operator_time_slices", "accel_pools"}
# What a user says to move a component to another owner.
MOVES = {"gpu_operator_state", "accel_driver_owner"}
QUIET_SECONDS = 3


class Violation(AssertionError):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


@dataclass(frozen=True)
class Sight:
    """A fleet at one moment."""

    pods: dict  # each job's UID
    slurm_jobs: set
    offers: dict
    boots: dict
    cordoned: set
    down: set
    networks: set
    # The operators' driver and toolkit pods, by node.
    supplied: dict

    @classmethod
    def of(cls, fleet):
        items = fleet.cluster.api.items if fleet.cluster else lambda path: []
        nodes = {node["metadata"]["name"]: node for node in items("/api/v1/nodes")}
        running = (pod["metadata"] for pod in items(PODS) if "deletionTimestamp" not in pod["metadata"])
        supplied = {}
        for pod in items("/api/v1/pods"):
            if kind := next((kind for kind in OPERATORS_OWN if pod["metadata"]["name"].startswith(kind)), None):
                part = "driver" if "driver" in kind else kind
                supplied[pod["spec"].get("nodeName"), part] = pod["metadata"]["uid"]
        boots = {name: dig(node, "status.nodeInfo.bootID") for name, node in nodes.items()}
        return cls(
            pods={pod["name"]: pod["uid"] for pod in running},
            slurm_jobs={job for node in fleet.slurm_nodes for job in fleet.slurm_jobs(node)},
            offers={name: fleet.offers(name) for name in nodes},
            boots=boots | {node.name: node.boots for node in fleet.lab.nodes},
            cordoned={name for name, node in nodes.items() if node["spec"].get("unschedulable")},
            down={name for name, node in nodes.items() if not is_ready(node)},
            networks={each["metadata"]["name"] for each in items(ATTACHMENTS)},
            supplied=supplied,
        )

    @classmethod
    def settled(cls, fleet):
        """The fleet once its hosts are up and its controllers have stopped acting on what a run wrote."""
        for node in fleet.lab.nodes:
            node.wait_up()
        seen, since, deadline = None, 0, time.monotonic() + 180
        while True:
            assert time.monotonic() < deadline, "The fleet does not come to rest."
            # A real kubelet reports all the time, so a Node's version tells nothing.
            labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in list(fleet.node_versions)}
            now = (cls.of(fleet), labels)
            if now != seen:
                seen, since = now, time.monotonic()
            if not fleet.cluster or time.monotonic() - since > QUIET_SECONDS:
                return now[0]
            time.sleep(0.5)


class Judge:
    """Runs steps on a fleet, and raises Violation at the first that breaks a promise."""

    def __init__(self, fleet):
        self.fleet = fleet
        # A killed run's consent goes on: an operator may still be rolling, or a host rebooting.
        self.unfinished = []
        self.output = ""

    def step(self, step):
        """Returns the run's exit status."""
        (self.fleet.end_work if step.idle else self.fleet.start_work)()
        before, first_version = Sight.settled(self.fleet), len(self.fleet.node_versions)
        if step.fault:
            self.fleet.lab.nodes[0].fault("xid", [0, step.fault])
        status, output = self.fleet.run(step)
        after = Sight.settled(self.fleet)
        print(f"{step}\n  exit {status}: {' '.join(output.partition('NAME ')[2].partition('TASK [')[0].split())}")
        self.output = output
        steps = [step, *self.unfinished]
        self.unfinished = steps if status else []

        self._no_bug(output)
        self._work_keeps_its_devices(before, after, any(each.consent for each in steps))
        self._nodes_offer_no_fewer(before, after, steps)
        self._budget_holds(before, self.fleet.node_versions[first_version:], steps)
        self._sites_lines_survive()
        self._verified_is_true(after, output, step)
        self._only_a_tested_node_returns()
        # What was withheld for a pod may go ahead once the same run has drained that pod for another change.
        unblocked = "withheld" in output and before.pods != after.pods
        if step.twice and status == 0 and not unblocked:
            self._second_run_is_silent(step)
        return status

    def _no_bug(self, output):
        if found := re.search(r"Unexpected .*|Traceback .*|without the gate's permit", output):
            raise Violation("no run crashes", found[0])

    def _work_keeps_its_devices(self, before, after, consent):
        if lost := before.slurm_jobs - after.slurm_jobs:
            raise Violation("a Slurm job is never killed", f"{len(lost)} gone")
        for name, uid in before.pods.items():
            job = self.fleet.jobs[name]
            if after.pods.get(name) != uid:
                if job.protected:
                    raise Violation("protected work is never evicted", name)
                if not consent:
                    raise Violation("without consent nothing is evicted", name)
                continue
            # Consent allows a drain. It does not allow taking a device from under a pod that stays.
            drivers = [sight.supplied.get((job.node, "driver")) for sight in (before, after)]
            losses = {
                "its node rebooted": before.boots[job.node] != after.boots[job.node],
                "its driver was unloaded": drivers[0] and drivers[0] != drivers[1],
                f"{job.resource} is no longer offered": job.resource
                in before.offers[job.node].keys() - after.offers[job.node].keys(),
                f"the network {job.network} is gone": job.network in before.networks - after.networks,
            }
            for loss in (text for text, happened in losses.items() if happened):
                raise Violation("no work loses a device", f"{name} still runs, and {loss}")

    def _nodes_offer_no_fewer(self, before, after, steps):
        asked, consent = {key for step in steps for key in step.asks}, any(step.consent for step in steps)
        if not consent and (rebooted := [name for name in before.boots if before.boots[name] != after.boots[name]]):
            raise Violation("without consent nothing reboots", rebooted[0])
        # A run that was killed or failed may leave nodes half way. They are judged once a run has ended well.
        if self.unfinished and (consent or "accel_driver_version" in asked):
            return
        if not asked & MOVES and (moved := before.supplied.keys() - after.supplied.keys()):
            raise Violation("no owner changes unasked", f"the operator has left {min(moved)}")
        if "network_operator_networks" not in asked and (gone := before.networks - after.networks):
            raise Violation("no node offers fewer unasked", f"the network {min(gone)} is gone")
        for name, offered in before.offers.items():
            fewer = [resource for resource, count in offered.items() if after.offers[name].get(resource, 0) < count]
            if fewer and not asked & GIVES_UP:
                raise Violation("no node offers fewer unasked", f"{name}: {offered} became {after.offers[name]}")

    def _budget_holds(self, before, versions, steps):
        budget = max(len(before.cordoned), *(step.asks.get("accel_max_unavailable", 1) for step in steps))
        out = set(before.cordoned)
        for node in versions:
            (out.add if node["spec"].get("unschedulable") else out.discard)(node["metadata"]["name"])
            if len(out) > budget:
                raise Violation("the budget holds", f"{sorted(out)} were cordoned at once")

    def _sites_lines_survive(self):
        for (name, path), line in self.fleet.sites_lines.items():
            if line not in self.fleet.lab.node(name).run(f"cat {path}").stdout.splitlines():
                raise Violation("the site's own bytes survive", f"{path} on {name} has lost: {line}")

    def _verified_is_true(self, after, output, step):
        rows = dict(re.findall(r"(?m)^(\S+)  .*  verified(?:  +(.*))?$", output))
        for node in (node for node in self.fleet.lab.nodes if node.name in rows and "uninstall" not in step.command):
            if len(node.run("PATH=$PATH:/run/nvidia/driver/usr/bin nvidia-smi -L").stdout.splitlines()) != len(
                node.machine["gpu_slots"]
            ):
                raise Violation("a row that says verified is true", f"the driver of {node.name} lacks GPUs")
            drained = node in self.fleet.slurm_nodes and "drain" in node.run("sinfo --noheader --format=%T").stdout
            if (drained or node.name in after.cordoned) and not rows[node.name]:
                raise Violation("a row that says verified is true", f"{node.name} is out of service")
        checked = "operators" in step.command or step.command == "site.yml"
        if "lab" in rows and checked and "gpu_operator_state" not in step.asks:
            for name in self.fleet.gpu_nodes - after.down:
                if not any(resource.startswith("nvidia.com/") for resource in after.offers[name]):
                    raise Violation("a row that says verified is true", f"{name} offers no GPU")

    def _only_a_tested_node_returns(self):
        repairs = Repairs(self.fleet.lab, None)
        for node in self.fleet.lab.nodes:
            last = next(iter(repairs.cases(node)[-1:]), {})
            if last.get("collected") and not last["passed"] and repairs.is_open(node):
                raise Violation("a node that a repair has taken out returns only after its retest", node.name)

    def _second_run_is_silent(self, step):
        # A pending host is locked while its downloads are checked. With consent it gets another turn, and if that is
        # given up for a protected pod or a job, its cordon is lifted again.
        pending = re.search(r"\d+ pending", self.output)
        passing = () if not pending else ("leases", "nodes") if step.consent else ("leases",)

        def look():
            writes = self.fleet.cluster.writes() if self.fleet.cluster else []
            kept = [write for write in writes if write["resource"] not in passing]
            return kept, [(node.boots, node.snapshot(), node.packages()) for node in self.fleet.lab.nodes]

        before = look()
        _status, output = self.fleet.run(step)
        after = look()
        if not step.consent and re.search(r"changed=[1-9]", output):
            raise Violation("a second run is silent", "it reports a change")
        if after != before:
            raise Violation("a second run is silent", str(after[0][len(before[0]) :] or "a host's files changed"))
