"""The steps by which hosts outside Kubernetes are validated: enrol, begin, sweep, release and conclude."""

from __future__ import annotations

import json
import re
import time
from contextlib import suppress
from typing import Any

from ...module_utils._cabling.judge import group_of_hosts
from ...module_utils._errors import FleetError
from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.shapes import Facts
from .._base.inputs import suggestion
from .._base.ledger import Ledger
from .._base.phrases import abridged
from .._base.task import Task, TaskError, Unreachable
from .._config.health import Reporting
from .._config.policy import Policy
from .._config.settings import Settings
from .._disruption.schedulers.base import TaskShell, named
from .._disruption.schedulers.choice import cannot_resume, scheduler_of
from .._disruption.schedulers.hook import load_hook
from .._disruption.schedulers.marked import DrainMark, Marked
from .._saved import files
from . import options as validation_options
from . import sweeps
from .hosts import host_of, sort_hosts
from .keys import key_files
from .validation import peers_of, problems, summary, with_earlier

Result = dict[str, Any]
_MODULE = "accel.fleet.accel_trial"
_LONGEST_SWEEP = 30


class HostSteps:
    """A host's trouble is recorded and not raised, so that the others go on and it is still released."""

    def __init__(self, task: Task) -> None:
        self.task, self.ledger, self.host = task, Ledger(), task.host
        self.accepting = bool(self.ledger.read("acceptance", "begun"))
        self.policy = Policy(task.variable)

    def enrol(self) -> Result:
        """Claim the host if it is idle, and have its scheduler keep work away."""
        self.task.check_names()
        options = validation_options.of_variables(self.task.variable, self.accepting)
        options |= {"registry": Settings(self.task.variable).registry or "", "ignore": list(self.policy.drain_ignore)}
        folder = Reporting(self.task.variable).report_dir
        load_hook(self.policy)
        chosen = options.pop("nodes")
        if options["selector"] or (chosen and (self.host not in chosen or misnamed(self.task))):
            return {}
        if not self.task.check_mode:
            files.check_writable(files.validation_path(folder, None))
            self._earlier()
        try:
            self._enrol(options, is_named=bool(chosen))
        except (FleetError, TaskError) as error:
            self._skip(str(error).rstrip("."), answered=not isinstance(error, Unreachable))
        return {}

    def begin(self) -> Result:
        """Start the campaign, or in check mode say what it would test. Runs on one host only."""
        hosts = {name: host for name in self.task.play_hosts if (host := self.ledger.read("test_hosts", name))}
        if self.task.check_mode:
            for group, _options in sort_hosts(hosts):
                self._say(f"would test {group.name}: {abridged(group.nodes, 8, ', ')}")
        folder = Reporting(self.task.variable).report_dir if self.accepting else None
        self.ledger.write("campaign", "asked", self.task.play_hosts)
        self.ledger.write("campaign", "error", misnamed(self.task))
        if hosts and not self.task.check_mode:
            self._say(f"Hosts taken: {len(hosts)}. If this run is stopped, their tests end within {self._lease()} s.")
            if any(host["drained"] for host in hosts.values()):
                self._say("They then stay drained until you run it again.")
        sweeps.begin(self.ledger, [] if self.task.check_mode else list(hosts), folder)
        return {}

    def sweep(self) -> Result:
        """Give the host its order, and wait for its news until the time that all hosts share."""

        def first() -> float:
            has_new_orders = sweeps.advance(self.ledger, self._say)
            # Hosts that wait would keep the forks from those that have yet to get their orders.
            hurry = has_new_orders and len(self.task.play_hosts) > int(self.task.variable("ansible_forks", 1))
            return time.time() + (0 if hurry else min(_LONGEST_SWEEP, self.policy.lease_seconds / 4))

        until = self.ledger.once(f"sweep {self.task.task_id}", first)
        news = self.ledger.read("news", self.host) or {}
        if "lost" in news:
            return {}
        order = self.ledger.read("orders", self.host)
        # A host that only serves another has no news while all goes well.
        patience = max(0, round(until - time.time())) if order and order["leads"] else 0
        try:
            answer = self._call("exchange", order=json.dumps(order), seconds=patience)
            news = {"outcome": answer["outcome"]}
        except (Unreachable, TaskError) as error:
            time.sleep(max(0, until - time.time()))
            since = news.get("silent_since", time.time())
            news = {"silent_since": since} if time.time() - since < self._lease() else {"lost": str(error)}
        except FleetError as error:
            news = {"lost": str(error)}
        self.ledger.write("news", self.host, news)
        return {}

    def release(self) -> Result:
        """End the host's tests, and return it to its scheduler."""
        host = self.ledger.read("test_hosts", self.host)
        try:
            self._call("end")
            if scheduler := self._scheduler(host["facts"]):
                scheduler.give_back()
        except (FleetError, TaskError) as error:
            stays = " It may still be drained: run this again." if host["drained"] else ""
            self.ledger.write("unreleased", self.host, f"{self.host} could not be released ({error}).{stays}")
        return {}

    def conclude(self) -> Result:
        """Save what the hosts' tests found, and keep it for the exit status. Runs on one host only."""
        ledger, asked = self.ledger, self.ledger.read("campaign", "asked") or []
        result = ledger.read("campaign", "result") or {"groups": [], "nodes": {}}
        skipped = {name: each for name in asked if (each := ledger.read("untested", name))}
        errors = [f"{name}: {error}" for name in asked if (error := ledger.read("survey_error", name))]
        # A host that did not answer may be a Node, which is its cluster's to test.
        counted = {name: each for name, each in skipped.items() if each["answered"]}
        result["nodes"] |= {name: {"skipped": each["reason"], "findings": []} for name, each in counted.items()}
        for line in summary(result):
            self._say(line)
        if self.task.check_mode:
            return {}
        found = [
            *errors,
            *filter(None, [ledger.read("campaign", "error"), *(ledger.read("unreleased", n) for n in asked)]),
        ]
        ledger.write("campaign", "troubles", found)
        ledger.write("validated", "", result)
        if result["groups"]:
            path = files.validation_path(Reporting(self.task.variable).report_dir, None)
            earlier = files.load_if_there(path, "validation") or {"nodes": {}}
            files.save(path, files.stamped("validation", with_earlier(result, earlier)))
        return {}

    def verdict(self) -> Result:
        """Fail if the hosts' tests found anything, or if the whole run tested nothing. Runs on one host only."""
        if self.task.check_mode:
            return {}
        result = self.ledger.read("validated", "") or {"groups": [], "nodes": {}}
        in_clusters = any(self.ledger.read("validated", name) for name in self.task.group("accel_clusters"))
        found = self.ledger.read("campaign", "troubles") or []
        if result["groups"] or not (in_clusters or found):
            found += problems(result, self._why_nothing())
        return {"failed": True, "msg": abridged(found, 10, "\n")} if found else {}

    def _why_nothing(self) -> str:
        asked = self.ledger.read("campaign", "asked") or []
        silent = [name for name in asked if self.ledger.read("untested", name)]
        if silent:
            return f"{abridged(silent, 3, ', ')} did not answer"
        return "no host outside Kubernetes has an accelerator, and no cluster was tested"

    def _enrol(self, options: dict[str, Any], is_named: bool) -> None:
        interface = re.fullmatch(r"=?([\w.-]+)", options["env"].get("NCCL_SOCKET_IFNAME", ""))
        seen = self._call("look", path=options["path"], interface=interface and interface[1])
        facts, outfit = seen["facts"], seen["outfit"]
        own = own_devices(facts)["accelerators"]
        if not own or facts["kubelet"]["running"]:
            return
        self.ledger.write("plain_hosts", self.host, True)
        scheduler = self._scheduler(facts)
        users = named(outfit["busy"], options["ignore"]) if not facts["stack"]["testing"] else ""
        by_rollout = scheduler is not None and scheduler.is_out() and not scheduler.is_borrowed()
        blockers = {
            "no driver has its accelerators": not outfit["devices"],
            "nvidia-smi does not answer": not outfit["answers"],
            "divided by MIG": outfit["mig"],
            f"accelerators are in use, by {users}": bool(users),
            "a rollout has it out of service; name it in accel_validate_nodes to test it": by_rollout and not is_named,
        }
        reason = next((reason for reason, holds in blockers.items() if holds), None)
        if not self.task.check_mode:
            if facts["stack"]["testing"]:
                self.task.progress(f"another run has it; waiting up to {self._lease()} s, in case that one has died")
            reason = self._claim(scheduler, reason)
        elif scheduler and not reason:
            scheduler.refuse_if_working()
        if reason:
            self._skip(reason)
            return
        cabling = self.ledger.read("leaves", self.host) or {}
        host = host_of(facts, outfit, options)
        host["leaves"], host["held"] = cabling.get("name") or self._saved_leaves(), cabling.get("held")
        host["earlier"] = peers_of(self._earlier(), self.host, host["uid"])
        kept = {key: facts[key] for key in ("hostname", "slurm")} | {"stack": {"drained": True}}
        drained = scheduler is not None and scheduler.is_borrowed()
        facts_of_release = kept if drained else {"stack": {}}
        self.ledger.write("test_hosts", self.host, {**host, "facts": facts_of_release, "drained": drained})

    def _claim(self, scheduler: Marked | None, reason: str | None) -> str | None:
        """Take the host, and return why it can't be had. One that a killed run left drained is then returned."""
        left_drained = scheduler is not None and scheduler.is_borrowed()
        if reason and not left_drained:
            return reason
        keys = self.ledger.once("the tests' key", key_files)
        if not self._call("start", keys=keys, seconds=self._lease())["claimed"]:
            return "another run is testing it"
        try:
            if reason:
                raise FleetError(reason)
            if scheduler:
                scheduler.borrow()
        except (FleetError, TaskError):
            with suppress(FleetError, TaskError):
                self._call("end")
                if scheduler:
                    scheduler.give_back()
            raise
        return None

    def _scheduler(self, facts: Facts) -> Marked | None:
        shell, plan = TaskShell(self.task), {"ansible_facts": {"accel": facts}, "busy": []}
        # Idle means now: no job is waited for.
        policy = self.policy.replace(protected_timeout=0)
        mark = DrainMark.read(shell, plan)
        kind = scheduler_of(facts, policy, mark, in_cluster=False)
        if reason := cannot_resume(kind, mark):
            raise FleetError(reason)
        return kind(shell, policy, lambda _message: None, lambda: plan, facts, mark) if kind else None

    def _earlier(self) -> dict[str, Any]:
        """The hosts that the last saved validation found slow."""
        path = files.validation_path(Reporting(self.task.variable).report_dir, None)

        def read() -> dict[str, Any]:
            nodes = (files.load_if_there(path, "validation") or {}).get("nodes", {})
            return {"nodes": {name: node for name, node in nodes.items() if node.get("peers")}}

        return dict(self.ledger.once(f"earlier {path}", read))

    def _saved_leaves(self) -> str | None:
        path = files.cabling_path(Reporting(self.task.variable).report_dir)

        def read() -> dict[str, str]:
            return group_of_hosts((files.load_if_there(path, "cabling") or {}).get("groups", []))

        return dict(self.ledger.once(f"leaves {path}", read)).get(self.host)

    def _lease(self) -> int:
        """How long a host goes on without a call. A sweep over many hosts takes a while."""
        return self.policy.lease_seconds + len(self.task.play_hosts)

    def _skip(self, reason: str, answered: bool = True) -> None:
        self.ledger.write("untested", self.host, {"reason": reason, "answered": answered})

    def _call(self, step: str, **arguments: Any) -> Result:
        return self.task.call_module(_MODULE, {"step": step, "run": self.ledger.run, **arguments})

    def _say(self, text: str) -> None:
        self.task.say(f"  {text}")


def misnamed(task: Task) -> str | None:
    """The error for a name in accel_validate_nodes that is no host, or None.

    Only with no cluster, whose Nodes they could be, must the names be hosts.
    """
    hosts = task.group("accel_nodes")
    with suppress(FleetError):
        for name in validation_options.of_variables(task.variable, False)["nodes"]:
            if name not in hosts and not task.group("accel_clusters"):
                return f"accel_validate_nodes names {name}, which is no host of accel_nodes.{suggestion(name, hosts)}"
    return None
