"""The steps of a rollout, as the tasks of the role and the playbooks name them."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

from ...module_utils._errors import FleetError
from .._base.phrases import abridged
from .._base.redaction import redacted
from .._base.task import Task, Unreachable
from .._config.clusters import ClusterVariables
from .._config.policy import Policy, WriteOff
from .._config.roles.node import NodeVariables
from .._config.settings import Settings
from .._disruption.leases import Leases
from .._kube.client import Cluster, Target
from .._saved.plan import is_bound
from . import cluster_rows, prepare, table
from .batches import arrange
from .disrupt import disrupt, resume
from .entries import Entry, Phase, RolloutLedger
from .job import Job
from .pace import Pace
from .queue import Place
from .rails import stages as rail_stages
from .write_off import NodesOut, write_off

Result = dict[str, Any]


class Steps:
    """One method for each step of accel_rollout.

    A host's failure is recorded and not raised, since Ansible would drop the host from the closing table.
    """

    def __init__(self, task: Task, operation: str) -> None:
        self.task = task
        self.operation = operation
        self.ledger = RolloutLedger()
        self.host = task.host
        self.hosts = task.batch

    def gate(self) -> Result:
        """Halt the run if a cluster failed its preflight. Runs on one host only.

        A misspelt variable halts it too, since that may have made a preflight skip.
        """
        for host in self.hosts:
            try:
                self.task.check_names([host])
            except FleetError as error:
                self.ledger.save(Entry(host, "failed", str(error)))
            if (self._row(host) or {}).get("state") == "failed":
                self.ledger.halt(host, "was refused")
                self.ledger.write("gate", "", True)
        return {}

    def plan(self) -> Result:
        if not self.task.runs_in_step:
            raise FleetError("A rollout needs its hosts in step. Run it with the linear strategy.")
        self._note_planned()
        self.ledger.forgive(self.host)
        entry = Entry(self.host)
        self.ledger.save(entry)
        if self.ledger.read("gate"):
            return {}
        answer: Result = {}
        result = self._attempt(entry, "was refused", lambda job: answer.update(prepare.plan(job)))
        if answer:
            result["ansible_facts"] = answer["ansible_facts"]
        if answer and self.task.check_mode:
            result.update(changed=entry.changes or entry.rolls, needs=entry.needs, plan=answer["plan"])
        if answer and (self.task.check_mode or is_bound(self.task)):
            self.ledger.write("planned_record", self.host, prepare.planned_record(entry))
        if answer.get("diff") and entry.changes:
            result["diff"] = answer["diff"]
        return result

    def plan_failed(self, reason: str) -> Result:
        """Give a row to a host on which Ansible could not start the plan. Like one that is down, it halts no other."""
        self._note_planned()
        self.ledger.save(Entry(self.host, "failed", reason))
        return {}

    def stage(self) -> Result:
        if self.operation.lower() == "rollback":
            self.ledger.once(f"spared {self.task.task_id} {self.hosts[0]}", self._spare_from_rollback)
        self.ledger.once(f"rails {self.task.task_id} {self.hosts[0]}", self._check_rails)
        entry = self.ledger.entry(self.host)
        # Read the halt once for all hosts. A refusal in the plan stops them all, but after a failure in this step
        # it must not depend on timing which of the others are staged.
        refused = self.ledger.once(f"refused {self.task.task_id} {self.hosts[0]}", self.ledger.halted)
        if entry is None or entry.phase in (Phase.UNPLANNED, Phase.SPARED) or refused or self.task.check_mode:
            return {}
        self.ledger.write("planned_record", self.host, None)
        return self._attempt(entry, "failed", prepare.stage)

    def schedule(self) -> Result:
        """Arrange the hosts that need a turn in batches. The first host that gets here does it for all."""
        return {"batches": self.ledger.once(f"schedule {self.task.task_id} {self.hosts[0]}", self._schedule)}

    def _schedule(self) -> list[list[str]]:
        entries = self.ledger.entries(self.ledger.planned())
        self._spare_aliases(entries)
        batches = [] if self.ledger.halted() else arrange(entries, int(self.task.variable("ansible_forks", 5)))
        waves = [wave for batch in batches for wave in batch]
        names = [[entry.host for entry in wave] for wave in waves]
        schedule = uuid.uuid4().hex
        for entry in chain(*waves):
            entry.schedule = schedule
            self.ledger.save(entry)
        if names and not self.task.dry_pass:
            order = abridged([" + ".join(hosts) for hosts in names], 20, ", ")
            self.task.say(f"  Order of disruption: {order}")
        for cluster in dict.fromkeys(wave[0].cluster for wave in waves):
            if down := self.ledger.read("down", str(cluster)):
                self.task.say(f"  Down already, and not counted against the budget: {abridged(down, 20, ', ')}")
        self.ledger.write("order", "", names)
        Pace(self.ledger, schedule).start(names)
        members = [[entry.host for entry in chain(*batch)] for batch in batches]
        self.ledger.write("batches", "", [] if self.task.check_mode else members)
        return names

    def disrupt(self) -> Result:
        entry = self.ledger.entry(self.host)
        if entry is None or not entry.batch or self.task.check_mode:
            return {}
        pace = Pace(self.ledger, entry.schedule)
        with Place(self.ledger, entry) as place:
            result = self._attempt(entry, "failed", lambda job: disrupt(job, place, pace))
            pace.end(self.task, entry)
        return {**result, "turn": True} if pace.has_begun else {}

    def resume(self) -> Result:
        entry = self.ledger.entry(self.host)
        if entry is None or not entry.held:
            return {}
        entry.held = False
        self.ledger.save(entry)
        result = {} if entry.state == "failed" else self._attempt(entry, "failed", resume)
        self.ledger.write("held", self.host, False)
        return result

    def probe(self) -> Result:
        rail_stages.probe(self.task, self.ledger)
        return {}

    def prove(self) -> Result:
        """Judge the rails of all hosts. The first host that gets here does it for all."""
        self.ledger.once(
            f"prove {self.task.task_id} {self.hosts[0]}", lambda: rail_stages.prove(self.task, self.ledger)
        )
        return {}

    def record(self, row: Mapping[str, str] | None, pending: Sequence[str], caveat: str = "") -> Result:
        """Record how a cluster's stage has ended."""
        if self.task.dry_pass != "plan_check":
            cluster_rows.record_outcome(self.ledger, self.host, row, pending, caveat)
        return {}

    def record_failure(self, reason: str) -> Result:
        """Record that a cluster's stage has failed."""
        cluster_rows.record_failure(self.ledger, self.host, reason)
        return {}

    def record_error(self, reason: str) -> Result:
        """Record why a survey has failed on this host, since its task may never have started."""
        self.ledger.write("survey_error", self.host, reason)
        return {}

    def verdict(self) -> Result:
        """Fail the host if its row says so."""
        row = self._row(self.host) or {}
        strict = Policy(self.task.variable).fail_on_pending
        if row.get("state") == "failed" or (strict and row.get("state") == "pending"):
            return {"failed": True, "msg": row["reason"] or row["state"].capitalize(), "in_table": True}
        return {}

    def result(self) -> Result:
        """Return the host's row, and fail the host as `verdict` does. For a play that prints no table."""
        row = self._row(self.host) or {}
        failure = {"failed": True, "msg": row["reason"]} if self.verdict() else {}
        entry = self.ledger.entry(self.host) or Entry(self.host)
        return {**row, "needs": entry.needs, "notes": entry.remarks, **failure}

    def table(self) -> Result:
        """Print the closing table. Runs on one host only."""
        hosts = list(dict.fromkeys([*self.ledger.planned(), *self.task.play_hosts]))
        rows = {host: row for host in hosts if (row := self._row(host))}
        entries = self.ledger.entries(hosts)
        drift = {entry.host: entry.plan for entry in entries} if self.task.check_mode else {}
        remarks = {entry.host: entry.remarks for entry in entries}
        if rows and not self.task.dry_pass:
            self.task.say(
                f"\n{table.grouped('To do on', drift)}{table.grouped('Notes on', remarks)}{table.render(rows)}\n"
            )
        return {
            "rows": {host: {**row, **({"plan": drift[host]} if drift.get(host) else {})} for host, row in rows.items()}
        }

    def release(self) -> Result:
        """Write off the nodes in accel_write_off, or list those that are out. Runs on one host only.

        It covers every cluster that the play's hosts name, and needs no host to answer.
        """
        self.task.check_names(self.hosts)
        clusters: dict[Target, Leases] = {}
        for host in self.hosts:
            variables = self.task.variables_of(host)
            target = Target.of(ClusterVariables(variables.get))
            if target and target not in clusters:
                policy = Policy.parse(variables)
                pin = ClusterVariables(variables.get).cluster_id
                cluster = Cluster(target, check_mode=self.task.check_mode).pinned(pin)
                clusters[target] = Leases(cluster, policy.lease_namespace, self.ledger.run, policy.lease_seconds)
        if not clusters:
            raise FleetError("No cluster is named. Set accel_kubeconfig or accel_context.")
        nodes_out = [NodesOut(leases) for leases in clusters.values()]
        asked = WriteOff(self.task.variable)
        names = [*asked.write_off, *asked.release]
        released = write_off(nodes_out, names)
        if released:
            self.task.say(f"  Written off, and cordoned until a run verifies them: {', '.join(released)}")
        else:
            lines = [line for out in nodes_out for line in out.describe()]
            hint = ["Write nodes off with -e accel_write_off=NAME,NAME."] if lines and not names else []
            self.task.say("\n".join(f"  {line}" for line in lines + hint) or "  No run has left a node out of service.")
        return {"changed": bool(released), "released": released}

    def _attempt(self, entry: Entry, how: str, work: Callable[[Job], object]) -> Result:
        job = Job(self.task, self.ledger, entry, self.operation)
        try:
            job.operation = NodeVariables.operation.read(self.operation)
            work(job)
        except Exception as error:  # even a bug must end in the table
            entry.state, entry.reason = "failed", self.task.describe(error)
            if self.task.dry_pass:
                entry.reason = redacted(entry.reason, self.task.secrets_of(Settings.names()))
            entry.cancel_turn()
            # Every large fleet has a host that is down. It halts the others only if it went down after its plan.
            if entry.phase is not Phase.UNPLANNED or not isinstance(error, Unreachable):
                self.ledger.halt(self.host, how)
        self.ledger.save(entry)
        state, reason = entry.outcome
        return {"changed": job.machine.changed or job.recorded, "state": state, "reason": reason}

    def _note_planned(self) -> None:
        key = f"planned {self.task.task_id} {self.hosts[0]}"
        self.ledger.once(key, lambda: self.ledger.write("planned", "", self.hosts))

    def _check_rails(self) -> None:
        # A rollback's rails are the host's earlier ones, and not the inventory's.
        if self.operation.lower() not in ("rollback", "slurm"):
            rail_stages.check_inventory(self.task, self.ledger)

    def _spare_from_rollback(self) -> None:
        for entry in prepare.spare_from_rollback(self.ledger.entries(self.ledger.planned())):
            self.ledger.save(entry)

    def _spare_aliases(self, entries: list[Entry]) -> None:
        """Give only one turn to a machine that the inventory lists under several names."""
        seen: dict[str, str] = {}
        for entry in entries:
            if entry.rolls and entry.boot_id:
                first = seen.setdefault(entry.boot_id, entry.host)
                if first != entry.host:
                    entry.cancel_turn()
                    entry.reason, entry.out = f"it is the same machine as {first}", ""
                    self.ledger.save(entry)

    def _row(self, host: str) -> dict[str, str] | None:
        """The host's row in the closing table, or None if this run did nothing with it."""
        entry = self.ledger.entry(host)
        if entry:
            unfinished = entry.state == "pending" and (entry.changes or entry.phase in (Phase.UNPLANNED, Phase.ROLLING))
            if unfinished and (cause := self.ledger.halted()):
                entry.reason = f"halted: {cause}"
            status = vars(entry) | dict(zip(("state", "reason"), entry.outcome, strict=True))
        else:
            status = cluster_rows.read_row(self.ledger, host)
            if not status and (cause := self.ledger.halted()):
                status = {"state": "pending", "reason": f"halted: {cause}"}
        return {field: str(status.get(field) or "") for field in table.FIELDS} if status else None
