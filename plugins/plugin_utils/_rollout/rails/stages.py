"""The rails' part in a rollout: the check of the inventory before any change, and the proof after the last."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ....module_utils._engine.rails.proof import ProofRequest
from ....module_utils._errors import FleetError
from ....module_utils._facts.shapes import Facts
from ....module_utils._resources import RailNetwork
from ..._base.task import Task, Unreachable
from ..._config.rails import RailSettings
from ..entries import Entry, RolloutLedger
from .claims import read_claims
from .clashes import find_clashes
from .proof import End, RailVerdict, Wiring, claimed_ends, ends_of, judge


def check_inventory(task: Task, ledger: RolloutLedger) -> None:
    """Halt the run if the rails' addresses clash. It follows the plan, which tells the hosts that have no rails."""
    entries = {entry.host: entry for entry in ledger.entries(ledger.planned()) if entry.rails}
    if not entries or ledger.halted():
        return
    try:
        message, hosts = find_clashes(task, RailSettings(task.variable))
    except Exception as error:  # even a bug must end in the table
        message, hosts = f"The rails could not be checked across the inventory: {task.describe(error)}", []
    for host in ([host for host in hosts if host in entries] or list(entries)[:1]) if message else ():
        entries[host].state, entries[host].reason = "failed", message
        entries[host].cancel_turn()
        ledger.save(entries[host])
        ledger.halt(host, "was refused")


def provable(ledger: RolloutLedger) -> dict[str, RailNetwork]:
    """The rails of each host that is verified."""
    return {
        entry.host: entry.rails
        for entry in ledger.entries(ledger.planned())
        if entry.rails and entry.state == "verified"
    }


def probe(task: Task, ledger: RolloutLedger) -> None:
    """Try this host's rails, and keep what it saw."""
    entry = ledger.entry(task.host)
    if entry and entry.rails and entry.state == "verified":
        wiring = _wiring(task, ledger)
        try:
            ledger.write("rail_reports", task.host, _ask(task, wiring.request(task.host, entry.rails), entry.python))
        except FleetError as error:
            entry.state, entry.reason = "failed", f"Its rails could not be tried. {error}"
            ledger.save(entry)


def prove(task: Task, ledger: RolloutLedger) -> None:
    """Put each host's verdict in its row. A fault of the wire halts nothing, since no change is left to stop."""
    networks = provable(ledger)
    reports = {host: report for host in networks if (report := ledger.read("rail_reports", host))}
    verdicts = judge(_wiring(task, ledger, reuse=True), networks, reports) if reports else {}
    for entry in ledger.entries(verdicts):
        verdict = verdicts[entry.host]
        entry.remarks += verdict.notes
        entry.caveat = entry.caveat or verdict.caveat
        if verdict.faults:
            entry.state, entry.reason = "failed", _sentences(verdict.faults)
        ledger.save(entry)


def prove_turn(task: Task, ledger: RolloutLedger, entry: Entry) -> None:
    """Raise unless a drained host reaches the hosts whose rails are done, so that a bad change stops early."""
    done = {host: network for host, network in provable(ledger).items() if host != entry.host}
    if entry.rails and done:
        verdict = _alone(
            task,
            entry.rails,
            Wiring([end for host in done for end in ends_of(host, done[host])]),
            list(done),
            entry.python,
        )
        if verdict.broken_paths:
            raise FleetError(f"Verification failed: {_sentences(verdict.broken_paths)}")


def prove_alone(task: Task, settings: RailSettings, network: RailNetwork, facts: Facts) -> RailVerdict:
    """For the module: try this host against the inventory's others, of which those in the play must answer."""
    others = [end for end in claimed_ends(read_claims(task, settings, facts)) if end.host != task.host]
    playing = set(task.play_hosts)
    wiring = Wiring([end for end in others if end.host in playing], [end for end in others if end.host not in playing])
    verdict = _alone(task, network, wiring, task.play_hosts)
    if verdict.faults:
        raise FleetError(_sentences(verdict.faults))
    return verdict


def _alone(
    task: Task, network: RailNetwork, wiring: Wiring, vouched: Sequence[str], python: str | None = None
) -> RailVerdict:
    report = _ask(task, wiring.request(task.host, network), python)
    return judge(wiring, {task.host: network}, {task.host: report}, vouched)[task.host]


def _wiring(task: Task, ledger: RolloutLedger, reuse: bool = False) -> Wiring:
    """The same for every host's probe and for the verdicts."""

    def look() -> None:
        networks, planned = provable(ledger), set(ledger.planned())
        unasked = []
        if not planned.issuperset(task.group("accel_nodes")):
            unasked = claimed_ends(
                claim for claim in read_claims(task, RailSettings(task.variable)) if claim.host not in planned
            )
        ledger.write("rail_ends", "", [[end for host in networks for end in ends_of(host, networks[host])], unasked])

    if not reuse:
        ledger.once(f"rail ends {task.task_id} {task.batch[0]}", look)
    return Wiring(*([End(*end) for end in some] for some in ledger.read("rail_ends")))


def _ask(task: Task, request: ProofRequest, python: str | None) -> Mapping[str, Any]:
    if python:
        task.use_python(python)
    result = task.run_other("accel.fleet.accel_rails", {"recipe": {"probe": request}}, check_mode=False)
    if result.get("unreachable"):
        raise Unreachable.because(result.get("msg"))
    if result.get("failed"):
        raise FleetError(str(result.get("msg")))
    return {key: result[key] for key in ("sightings", "firmware")}


def _sentences(faults: Sequence[str]) -> str:
    return "\n".join(f"{fault[0].upper()}{fault[1:]}." for fault in faults)
