"""Carry a campaign out over SSH, sweep by sweep.

A task reaches one host, and only a few run at once, so no task can lead the campaign or wait for a test. In a sweep
each host gets its order and gives its news. Before it, the campaign is played again from the outcomes so far, up to
the first round that lacks some. That round's trials are the next orders.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from ...module_utils._errors import FleetError
from .._base.ledger import Ledger
from .._base.phrases import abridged
from .campaign import Campaign
from .groups import NodeGroup
from .hosts import TestHost, order, sort_hosts
from .trials import Journal, Outcome, Trial

OWNER = "hosts"
_REPORT_EVERY = 60


class SweepState(TypedDict):
    hosts: list[str]
    # Where the journal outlasts the run, if it does.
    folder: str | None
    sweeps: int
    done: bool
    # The trials under way, each with its id, its test, its nodes and its group's number.
    running: list[dict[str, Any]]
    # By group's number: how many rounds it has begun.
    turns: dict[str, int]
    began: float
    told: float


class _Unfinished(Exception):
    def __init__(self, what: str, trials: Sequence[Trial]) -> None:
        self.what, self.trials = what, trials


def begin(ledger: Ledger, hosts: list[str], folder: str | None) -> None:
    now = time.time()
    state = SweepState(hosts=hosts, folder=folder, sweeps=0, done=not hosts, running=[], turns={}, began=now, told=now)
    ledger.write("campaign", "state", state)


def read_state(ledger: Ledger) -> SweepState | None:
    state: SweepState | None = ledger.read("campaign", "state")
    return state


def advance(ledger: Ledger, say: Callable[[str], None]) -> bool:
    """Take the news of the last sweep in, and write the orders for the next. True if some are new."""
    state: SweepState = ledger.read("campaign", "state")
    state["sweeps"] += 1
    turns = dict(state["turns"])
    ended = {each["id"]: outcome for each in state["running"] if (outcome := _outcome(ledger, each))}
    if ended or not state["running"]:
        try:
            _play(ledger, state, ended, say)
        except FleetError as error:
            # The hosts must still be released.
            ledger.write("campaign", "error", str(error))
            state["running"], state["done"] = [], True
    if state["running"] and time.time() - state["told"] >= _REPORT_EVERY:
        state["told"] = time.time()
        waiting = abridged([f"{each['test']} on {each['nodes'][0]}" for each in state["running"]], 3, ", ")
        say(f"after {(time.time() - state['began']) / 60:.0f} min, still running: {waiting}")
    ledger.write("campaign", "state", state)
    return turns != state["turns"]


def _play(ledger: Ledger, state: SweepState, ended: dict[str, Outcome], say: Callable[[str], None]) -> None:
    hosts: dict[str, TestHost] = {name: ledger.read("test_hosts", name) for name in state["hosts"]}
    groups, journal = sort_hosts(hosts), Journal(state["folder"], OWNER)
    if state["sweeps"] == 1 and any(hosts.keys() >= set(each["nodes"]) for each in journal.progress.entries.values()):
        say("going on from an earlier run: the tests that passed then are not repeated")
    for each in (each for each in state["running"] if each["id"] in ended):
        group, options = groups[each["group"]]
        journal.put(Trial(each["test"], tuple(each["nodes"])), group, options, ended[each["id"]])
        for name in each["nodes"]:
            ledger.write("orders", name, None)
    journal.progress.save()
    state["running"] = [each for each in state["running"] if each["id"] not in ended]
    busy = {each["group"] for each in state["running"]}
    finished = []
    for number, (group, options) in enumerate(groups):
        if number in busy:
            continue
        campaign = Campaign(group, journal.around(_stop, options), options)
        try:
            campaign.carry_out()
            finished.append(campaign)
        except _Unfinished as round_:
            turn = state["turns"][str(number)] = state["turns"].get(str(number), 0) + 1
            say(f"{group.name}: {round_.what} ({abridged([n for t in round_.trials for n in t.nodes], 4, ', ')})")
            for at, trial in enumerate(round_.trials):
                name = f"{number}-{turn}-{at}"
                state["running"].append({"id": name, "test": trial.test, "nodes": trial.nodes, "group": number})
                for index, node in enumerate(trial.nodes):
                    ledger.write("orders", node, {**order(trial, index, group, hosts, turn), "id": name})
    if not state["running"]:
        state["done"] = True
        nodes = {name: {**node, "uid": hosts[name]["uid"]} for each in finished for name, node in each.nodes.items()}
        ledger.write("campaign", "result", {"groups": [each.result for each in finished], "nodes": nodes})


def _stop(what: str, _group: NodeGroup, trials: Sequence[Trial]) -> list[Outcome]:
    raise _Unfinished(what, trials)


def _outcome(ledger: Ledger, trial: dict[str, Any]) -> Outcome | None:
    """A trial's outcome, once it has one.

    The first node has the result. The others serve it, and matter only when they fail.
    """
    for index, name in enumerate(trial["nodes"]):
        news = ledger.read("news", name) or {}
        if "lost" in news:
            return Outcome(False, False, f"{name}: {news['lost']}")
        outcome = news.get("outcome") or {}
        if outcome.get("id") == trial["id"] and (index == 0 or not outcome["passed"]):
            return Outcome(outcome["started"], outcome["passed"], outcome["output"], outcome.get("diagnosis"))
    return None
