"""NodeWright's controller: it picks nodes in batches, cordons and drains them, applies packages and interrupts.

From operator/internal/{controller,wrapper} of NVIDIA/nodewright 71ca22b8. A stage takes one round and, unless it
fails, no pod. Deployment policies and the uninstall stages are left out.
"""

import fnmatch
import json

from .. import eviction, operands
from ..world import annotations, dig, labels, now
from . import real
from .nodewright import ERROR, IMAGE, KINDS, error_of, reboot, settings_of

FINALIZER = "skyhook.nvidia.com/skyhook"
CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}


def reconcile(world):
    if real.replaces(world, "nodewright") or not (deployment := operands.operator(world, IMAGE)):
        return
    everything = [Rollout(world, deployment, prefix, x) for prefix, kind in KINDS.items() for x in world.list(kind)]
    rollouts = sorted((x for x in everything if x.lives()), key=lambda x: (x.spec.get("priority", 200), x.name))
    for at, rollout in enumerate(rollouts):
        rollout.step([earlier for earlier in rollouts[:at] if earlier.control != "disabled"])
    required = [rollout for rollout in rollouts if rollout.spec.get("runtimeRequired")]
    for name in {name for rollout in required for name in rollout.nodes}:
        if all(rollout.is_complete(name) for rollout in required if name in rollout.nodes):
            _set_taint(world, name, required[0].taint, False)
    failing = {pod for rollout in rollouts for pod in rollout.failing_pods()}
    for pod in world.list("pods", deployment["metadata"]["namespace"]):
        if ERROR in annotations(pod) and pod["metadata"]["name"] not in failing:
            world.delete("pods", pod, gracePeriodSeconds=0)


class Rollout:
    """One Skyhook or NodeWright, for one round. As for the real one, a node's progress is in its annotations."""

    def __init__(self, world, deployment, prefix, item):
        self.world = world
        self.prefix = prefix
        self.item = item
        self.name, self.spec = item["metadata"]["name"], item["spec"]
        self.packages = self.spec.get("packages", {})
        self.namespace, self.settings = deployment["metadata"]["namespace"], settings_of(deployment)
        key, _, rest = self.settings["RUNTIME_REQUIRED_TAINT"].partition("=")
        self.taint = {"key": key, "value": rest.partition(":")[0], "effect": rest.partition(":")[2]}
        nodes = [x["metadata"] for x in world.list("nodes") if x["metadata"]["name"] in world.nodes]
        nodes = [x for x in nodes if operands.selects(self.spec.get("nodeSelectors", {}), x["labels"])]
        self.nodes = [x["name"] for x in sorted(nodes, key=lambda x: (x["creationTimestamp"], x["name"]))]
        controls = {"disable": "disabled", "pause": "paused"}
        self.control = next((controls[x] for x in controls if annotations(item).get(f"{prefix}/{x}") == "true"), None)

    def lives(self):
        """Hold the finalizer, and let go of the nodes of a deleted one. What was applied to them stays on record."""
        finalizers = self.item["metadata"].get("finalizers", [])
        wanted = [each for each in finalizers if each != FINALIZER]
        if deleted := "deletionTimestamp" in self.item["metadata"]:
            for name in self.nodes:
                self._uncordon(name)
                self._set_status(name, None)
        if deleted == (FINALIZER in finalizers):
            patch = {"metadata": {"finalizers": wanted if deleted else [*wanted, FINALIZER]}}
            self.world.patch(KINDS[self.prefix], self.item, patch, exclusive=True)
        return not deleted

    def step(self, earlier):
        """`earlier` are those of a higher priority."""
        for name in self.nodes:
            self._inspect(name)
        batch = [name for name in dig(self.item, "status.nodePriority", {}) if name in self.nodes]
        batch = [name for name in batch if not self.is_complete(name)]
        for name in [] if self.control else self._next(batch):
            if self._is_ignored(name) or not self._is_tolerated(name):
                self._set_status(name, "blocked")
                continue
            batch.append(name)
            if all(other.lets_pass(name) for other in earlier):
                self._work(name)
        self._report(batch)

    def is_complete(self, name):
        return all(self._is_applied(name, package) for package in self.packages)

    def lets_pass(self, name):
        """Whether one of a lower priority may work on a node."""
        awaited = self.nodes if self.spec.get("sequencing") == "all" else {name} & set(self.nodes)
        return all(map(self.is_complete, awaited))

    def failing_pods(self):
        return [
            self._pod_name(name, entry["name"])
            for name in self.nodes
            for entry in self._state(name).values()
            if entry["state"] == "erroring"
        ]

    def _inspect(self, name):
        node = self._node(name)
        new = not any(key.startswith(f"{self.prefix}/") for key in annotations(node))
        if new and self.spec.get("runtimeRequired") and self.spec.get("autoTaintNewNodes"):
            _set_taint(self.world, name, self.taint, True)
        before = dig(self.item, "status.nodeBootIds", {}).get(name)
        if self.settings.get("REAPPLY_ON_REBOOT") == "true" and before not in (None, self._boot(name)):
            operands.mark(self.world, name, annotations={self._key("nodeState"): None})
        if self.control:
            self._set_status(name, self.control)
        elif self.is_complete(name):
            self._uncordon(name)
            self._set_status(name, "complete")
        elif self._status(name) in (None, "complete", "paused", "disabled"):
            self._set_status(name, "waiting")

    def _next(self, batch):
        """A new batch starts only when the last one is complete, so one node that fails or waits holds up the rest."""
        if going := [name for name in self.nodes if self._status(name) == "in_progress"] or batch:
            return list(going)
        budget = self.spec.get("interruptionBudget", {})
        size = budget.get("count", len(self.nodes) * budget.get("percent", 100) // 100)
        order = ("waiting", "blocked", "erroring")
        return [name for status in order for name in self.nodes if self._status(name) == status][: max(1, size)]

    def _work(self, name):
        """Take each package whose dependencies are complete a stage further. Those of one round share a reboot."""
        boot = ("nodewright's next boot", name)
        rebooting = self.world.memory.get(boot) not in (None, self._boot(name))
        if not rebooting:
            self.world.memory.pop(boot, None)
        due = [key for key in self.packages if not self._is_applied(name, key)]
        due = [key for key in due if not set(self.packages[key].get("dependsOn", {})) & set(due)]
        for key in due:
            entry = self._entry(name, key)
            if entry.get("stage") == "interrupt":
                if not rebooting:
                    self._record(name, key, "post-interrupt", "complete")
                continue
            interrupts = self._interrupts(name, key)
            if interrupts and not self._make_way(name):
                continue
            if error := error_of(self.packages[key], self.world.nodes[name], self.settings):
                self._record(name, key, "apply", "erroring")
                self._fail(name, key, error)
                continue
            if "reboot" in interrupts and boot not in self.world.memory:
                self.world.memory[boot] = reboot(self.world, self.world.nodes[name])
            self.world.memory[self._config_key(name, key)] = self.packages[key].get("configMap", {})
            self._record(name, key, *(("interrupt", "in_progress") if interrupts else ("config", "complete")))

    def _interrupts(self, name, key):
        """The types of interrupt that a package calls for. A change of its files has only those named for them."""
        package = self.packages[key]
        if changed := self._changed_files(name, key):
            asked = package.get("configInterrupts", {}).items()
            return [interrupt["type"] for pattern, interrupt in asked if fnmatch.filter(changed, pattern)]
        return [package["interrupt"]["type"]] if "interrupt" in package else []

    def _make_way(self, name):
        """Cordon, wait for the pods that may not be interrupted, and evict. It does not wait for those pods to end.

        The cordon is saved at the end of a round, and a refused eviction ends the round before that.
        """
        pods = [pod for pod in operands.pods_on(self.world, name) if operands.is_active(pod)]
        protected = self.spec.get("podNonInterruptLabels", {})
        waits = any(protected.values()) and any(operands.selects(protected, labels(pod)) for pod in pods)
        accepted = [] if waits else [eviction.evict(self.world, pod) for pod in pods if _is_evictable(pod)]
        if not all(accepted):
            operands.look_again(self.world)
            return False
        operands.mark(self.world, name, annotations={self._key("cordon"): "true"}, unschedulable=True)
        return not waits

    def _uncordon(self, name):
        """Also where somebody else had cordoned the node first."""
        if self._key("cordon") in annotations(self._node(name)):
            operands.mark(self.world, name, annotations={self._key("cordon"): None}, unschedulable=False)

    def _fail(self, name, key, error):
        package, pod = self.packages[key], self._pod_name(name, key)
        if not self.world.get("pods", pod, self.namespace):
            marks = {f"{self.prefix}/name": self.name, f"{self.prefix}/package": f"{key}-{package['version']}"}
            metadata = {"name": pod, "namespace": self.namespace, "labels": marks, "annotations": {ERROR: error}}
            containers = [{"name": "apply", "image": f"{package['image']}:{package['version']}"}]
            spec = {"nodeName": name, "containers": containers, "tolerations": [CORDON]}
            self.world.create("pods", {"metadata": metadata, "spec": spec})

    def _report(self, batch):
        statuses = {name: self._status(name) for name in self.nodes}
        left = {status for name, status in statuses.items() if not self.is_complete(name)}
        if not left:
            overall = "complete"
        elif "in_progress" in left:
            overall = "in_progress"
        else:
            overall = left.pop() if len(left) == 1 else "unknown"
        before = self.item.get("status", {})
        states = {name: _replacing(dig(before, "nodeState", {}).get(name), self._state(name)) for name in self.nodes}
        picked = {name: dig(before, "nodePriority", {}).get(name, now()) for name in batch}
        untolerated = [name for name in self.nodes if not self._is_tolerated(name)]
        ignored = [name for name in self.nodes if self._is_ignored(name)]
        status = {
            "status": overall,
            "completeNodes": f"{sum(map(self.is_complete, self.nodes))}/{len(self.nodes)}",
            "nodeStatus": _replacing(before.get("nodeStatus"), statuses),
            "nodeState": _replacing(before.get("nodeState"), states),
            "nodePriority": _replacing(before.get("nodePriority"), picked),
            "nodeBootIds": {name: self._boot(name) for name in self.nodes},
            "observedGeneration": self.item["metadata"]["generation"],
            "conditions": [
                _condition("TaintNotTolerable", untolerated, "has taints that are not tolerable"),
                _condition("NodesIgnored", ignored, "has ignore label set"),
            ],
        }
        self.world.set_status(KINDS[self.prefix], self.item, status)

    def _is_tolerated(self, name):
        tolerations = [CORDON, *self.spec.get("additionalTolerations", [])]
        if self.spec.get("runtimeRequired"):
            tolerations.append(self.taint)
        return operands.tolerates(tolerations, self._node(name)["spec"].get("taints", []))

    def _is_ignored(self, name):
        return labels(self._node(name)).get(f"{self.prefix}/ignore") == "true"

    def _is_applied(self, name, key):
        return self._entry(name, key).get("state") == "complete" and not self._changed_files(name, key)

    def _changed_files(self, name, key):
        wanted = self.packages[key].get("configMap", {})
        applied = self.world.memory.get(self._config_key(name, key), wanted) if self._entry(name, key) else wanted
        return [file for file in {*wanted, *applied} if wanted.get(file) != applied.get(file)]

    def _config_key(self, name, key):
        return "nodewright's files", self.item["metadata"]["uid"], name, key, self.packages[key]["version"]

    def _state(self, name):
        """A node's record of each package that is still wanted, by name and version."""
        state = json.loads(annotations(self._node(name)).get(self._key("nodeState"), "{}"))
        wanted = {f"{key}|{package['version']}" for key, package in self.packages.items()}
        return {key: entry for key, entry in state.items() if key in wanted}

    def _entry(self, name, key):
        return self._state(name).get(f"{key}|{self.packages[key]['version']}", {})

    def _record(self, name, key, stage, state):
        package = self.packages[key]
        entry = {"name": key, "version": package["version"], "image": package["image"], "stage": stage, "state": state}
        entries = self._state(name) | {f"{key}|{package['version']}": entry}
        operands.mark(self.world, name, annotations={self._key("nodeState"): json.dumps(entries, sort_keys=True)})
        failing = any(each["state"] == "erroring" for each in entries.values())
        self._set_status(name, "erroring" if failing else "in_progress")

    def _status(self, name):
        return labels(self._node(name)).get(self._key("status"))

    def _set_status(self, name, status):
        operands.mark(self.world, name, {self._key("status"): status}, {self._key("status"): status})

    def _key(self, what):
        return f"{self.prefix}/{what}_{self.name}"

    def _pod_name(self, name, key):
        return f"{self.name}-{key}-apply-{name}"

    def _node(self, name):
        return self.world.get("nodes", name)

    def _boot(self, name):
        return dig(self._node(name), "status.nodeInfo.bootID")


def _is_evictable(pod):
    """A DaemonSet's pods stay because they tolerate the cordon. An emptyDir protects no pod."""
    tolerates_cordon = any(each.get("key") == CORDON["key"] for each in pod["spec"].get("tolerations", []))
    return not tolerates_cordon and pod["metadata"]["namespace"] != "kube-system"


def _replacing(before, after):
    """The merge patch that turns one mapping into another."""
    return dict.fromkeys(before or {}) | after


def _condition(kind, nodes, why):
    message = f"Node [{', '.join(sorted(nodes))}] {why}. Skipping." if nodes else ""
    return {"type": kind, "status": str(bool(nodes)), "reason": kind, "message": message}


def _set_taint(world, name, taint, present):
    node = world.get("nodes", name)
    others = [each for each in node["spec"].get("taints", []) if each["key"] != taint["key"]]
    taints = [*others, taint] if present else others
    if len(taints) != len(node["spec"].get("taints", [])):
        world.patch("nodes", node, {"spec": {"taints": taints or None}}, exclusive=True)
