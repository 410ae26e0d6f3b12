"""Join the hosts' and the clusters' proposals into one plan."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._rollout.binding import slurm_changes
from .._rollout.cluster_rows import read_row
from .._rollout.entries import Entry, Phase, RolloutLedger
from .._saved.plan import LISTS, sealed

# Hosts are of one kind where they agree in these.
_KIND = ("hardware", "system", "driver", "needs", "turn", "held_back", "follow_ups", "budget", "way_back", "converged")


def assemble(ledger: RolloutLedger, clusters: Iterable[str]) -> dict[str, Any]:
    """The content of plan.json, from what the dry runs of this run have left in the ledger."""
    hosts, failed = {}, {}
    for entry in ledger.entries(ledger.planned()):
        state, reason = entry.outcome
        proposal = ledger.read("proposals", entry.host)
        if state == "failed":
            failed[entry.host] = reason
        if proposal:
            hosts[entry.host] = _share(entry, proposal, ledger.read("slurm_plans", entry.host) or {})
    planned = {}
    joining = {share["cluster"] for share in hosts.values() if share["joins"]}
    for name in clusters:
        if (row := read_row(ledger, name)).get("state") == "failed":
            failed[name] = row["reason"]
        elif proposal := ledger.read("proposals", f"cluster {name}"):
            # The pools can't see a node's GPUs before its first record.
            target = proposal.pop("target")
            planned[name] = {**proposal, "first": proposal["first"] or target in joining}
    return build(hosts, planned, ledger.read("order") or [], failed, ledger.halted())


def build(
    hosts: Mapping[str, Mapping[str, Any]],
    clusters: Mapping[str, Any],
    order: Sequence[Sequence[str]],
    failed: Mapping[str, str],
    halted: str | None,
) -> dict[str, Any]:
    kinds: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for name, share in hosts.items():
        kinds[tuple(share[key] for key in _KIND)].append(name)
    listed = [_kind({name: hosts[name] for name in names}) for names in kinds.values()]
    listed.sort(key=lambda kind: (not kind["turn"], kind["needs"] != "reboot", kind["converged"], -len(kind["hosts"])))
    return sealed(
        {
            "halted": halted,
            "failed": dict(failed),
            "kinds": listed,
            "order": list(order),
            "work": [{**each, "host": name} for name, share in hosts.items() for each in share["work"]],
            "obstacles": _folded(
                {name: [{"text": text} for text in each["obstacles"]] for name, each in hosts.items()}
            ),
            "slurm": sorted({each["controller"] for each in hosts.values() if each["controller"] and each["changes"]}),
            "clusters": dict(clusters),
        }
    )


def _share(entry: Entry, proposal: Mapping[str, Any], slurm: Mapping[str, Any]) -> dict[str, Any]:
    """A host's proposal, with what the later steps of the run have added."""
    spared = entry.phase is Phase.SPARED
    changes = [] if spared else [*proposal["changes"], *slurm_changes(slurm.get("steps", []))]
    turn = proposal["turn"] and entry.rolls
    notes = [*proposal["notes"], *entry.remarks[proposal["remarks"] :], entry.reason if spared else ""]
    if newest := {version.split(".")[0]: version for version in proposal["branches"]}:
        notes.append(f"The newest drivers on offer are {', '.join(newest.values())}.")
    notes = list(filter(None, dict.fromkeys(notes)))
    return {
        **proposal,
        "hardware": entry.hardware,
        "cluster": entry.cluster,
        "turn": turn,
        "held_back": entry.blocker if proposal["needs"] != "none" else None,
        "converged": not changes and not turn and proposal["needs"] == "none",
        "changes": changes,
        "work": proposal["work"] if turn else [],
        "overrides": [{"text": text} for text in proposal["overrides"]],
        "notes": [{"text": note} for note in notes if note not in proposal["overrides"]],
    }


def _kind(members: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    first = next(iter(members.values()))
    return {
        **{key: first[key] for key in _KIND},
        "hosts": {name: share["machine"] for name, share in members.items()},
        **{key: _folded({name: share[key] for name, share in members.items()}) for key in LISTS},
    }


def _folded(items: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[dict[str, Any]]:
    """Each item once. One that not all hosts have names those that do."""
    holders: dict[str, dict[str, None]] = defaultdict(dict)
    for host, own in items.items():
        for item in own:
            holders[json.dumps(item)][host] = None
    return [
        json.loads(item) | ({} if len(hosts) == len(items) else {"hosts": list(hosts)})
        for item, hosts in holders.items()
    ]
