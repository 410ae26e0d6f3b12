"""What to do: one entry for each fault, however many nodes and findings show it, with the command that mends it."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils._health.findings import DEGRADED, FAILED, NOTE, UNKNOWN, Finding
from ...module_utils._versions import numbers
from .._advisories.advisories import ENDED, VULNERABLE
from .._diagnosis import remedies

Row = Mapping[str, Any]
UNLIKE = "unlike"
_ORDER = (FAILED, UNKNOWN, DEGRADED, NOTE, UNLIKE)
# Each of these tells of a missing accelerator. The first that a node has says most.
_MISSING = ("xid-79", "lost", "count-bus", "count-driver")
_WITH_MISSING = ("nvlink", "fabric", "query")
# These only repeat a failure that another finding names.
_SYMPTOMS = ("allocatable", "watch", "smoke", "collective")
_REBOOTS = ("-e", "accel_reboot=auto")
_OF_TESTS = ("bandwidth", "slow-node", "smoke", "collective", "diag", "diag-setting", "soak", "nic-bandwidth")
_WHOLE_CLUSTER = " Without SSH, the command covers all such Nodes of the cluster."
_TO_MEND = {"toolkit": "accel_toolkit_version", "operator": "gpu_operator_version"}


class Command(NamedTuple):
    """The command that mends a fault.

    `names` is the variable that takes the nodes. Without one they go into --limit, where that is `limited`.
    """

    playbook: str
    options: tuple[str, ...] = ()
    names: str = ""
    limited: bool = True
    # A person mends the fault, and the command only shows whether that has helped.
    afterwards: bool = False


class TodoItem(NamedTuple):
    key: tuple[str, ...]
    severity: str
    title: str
    action: str
    command: Command | None


def entries(rows: Sequence[Row], versions: Sequence[Row], inventory: Sequence[str]) -> list[dict[str, Any]]:
    """The things to do, worst first. An entry's `nodes` are places among the rows."""
    groups: dict[tuple[Any, ...], dict[int, TodoItem]] = defaultdict(dict)
    for place, row in enumerate(rows):
        for fault in (
            *map(_of_finding, _causes(row["findings"])),
            *_of_versions(row, versions),
            *_of_peers(row, versions),
        ):
            groups[(*fault.key, fault.severity, fault.action)].setdefault(place, fault)
    found = []
    for members in groups.values():
        first = next(iter(members.values()))
        alike = "" if all(each.title == first.title for each in members.values()) else ", or the like"
        named = [rows[place] for place in members]
        wide = first.command and first.command.playbook in ("repair", "site") and not first.command.names
        wide = wide and not all(row["in_inventory"] for row in named)
        found.append(
            {
                "check": first.key[0],
                "severity": first.severity,
                "fault": first.title + alike,
                "action": first.action + (_WHOLE_CLUSTER if wide else ""),
                "nodes": list(members),
                "command": first.command and _typed(first.command, named, inventory),
                "afterwards": bool(first.command and first.command.afterwards),
            }
        )
    return sorted(found, key=lambda entry: _ORDER.index(entry["severity"]))


def _causes(findings: Sequence[Finding]) -> list[Finding]:
    faults = [each for each in findings if each["severity"] != NOTE]
    checks = {each["check"] for each in faults}
    repeated = {"not-ready"} if "unreachable" in checks else set()
    if missing := [check for check in _MISSING if check in checks]:
        repeated |= {*missing[1:], *_WITH_MISSING}
    if any(each["severity"] == FAILED and each["check"] not in _SYMPTOMS for each in faults):
        repeated |= set(_SYMPTOMS)
    return [each for each in faults if each["check"] not in repeated]


def _of_finding(item: Finding) -> TodoItem:
    title = re.sub(r"^(Xid \d+) (once|\d+ times)", r"\1", item["summary"])
    # Counts and the devices' names differ from node to node.
    shape = re.sub(r"\S*\d\S*", "#", title)
    if _is_refusal(item):
        return TodoItem((item["check"], shape), UNKNOWN, title, item["evidence"], Command("plan", afterwards=True))
    return TodoItem((item["check"], shape), item["severity"], title, item["action"], _command(item))


def _is_refusal(item: Finding) -> bool:
    """Whether the playbook nodes would refuse the host. The evidence then has the remedy."""
    return (item["check"], item["severity"]) == ("drift", UNKNOWN)


def _command(item: Finding) -> Command:
    check = item["check"]
    if check == "repair":
        return Command("repair", _REBOOTS, "accel_repaired", afterwards=True)
    if remedies.needs_setting_up([item]) or check in ("version-skew", "rollout"):
        return Command("nodes", _REBOOTS)
    if check in ("drift", "left-out"):
        return Command("nodes")
    if remedies.rule_of(item):
        return Command("repair", _REBOOTS)
    if check == "allocatable":
        return Command("operators", limited=False)
    if check in _OF_TESTS:
        return Command("validate", limited=False, afterwards=True)
    return Command("report", limited=False, afterwards=True)


def _of_versions(row: Row, versions: Sequence[Row]) -> Iterator[TodoItem]:
    for each in (versions[place] for place in row["versions"]):
        flaws = [flaw for flaw in (each["security"], each["support"]) if flaw in (VULNERABLE, ENDED)]
        if not flaws:
            continue
        title = f"The {each['title']} {each['version']} is {' and '.join(flaws)}"
        action = f"{each['fixed_in']} has the fix of {' and '.join(each['bulletins'])}." if each["fixed_in"] else ""
        command = None
        fix = numbers(each["fixed_in"] or "")
        if ENDED in flaws:
            action = f"Set accel_driver_version to a supported branch. {action}".strip()
        elif each["component"] != "driver":
            action += f" Set {_TO_MEND[each['component']]}." if each["component"] in _TO_MEND else ""
        elif each["offered"] and all(numbers(offer) < fix for offer in each["offered"]):
            action += " No repository has it yet."
        elif any(map(_is_refusal, row["findings"])):
            action += " First mend why its recipe can't be planned."
        else:
            action += f" If accel_driver_version names {each['version']}, raise that instead."
            command = Command("site", ("-e", "accel_driver_update=security", *_REBOOTS))
        yield TodoItem(("version", title), NOTE, title, action, command)


def _of_peers(row: Row, versions: Sequence[Row]) -> Iterator[TodoItem]:
    """No command moves a node back, or to a flawed driver: in the middle of an upgrade, most have the old one."""
    for each in row["differences"] if row["state"] == "healthy" else ():
        title, action, command = f"Unlike its peers: {each['what']} {each['value']}", f"Most have {each['usual']}", None
        usual = [one for one in versions if (one["component"], one["version"]) == (each["what"], each["usual"])]
        if each["what"] == "driver" and numbers(each["usual"]) < numbers(each["value"]):
            action += ", which is older"
        elif usual and each["what"] == "driver" and row["in_inventory"] and not row["pending"]:
            sound = (
                usual[0]["vendor"] == "nvidia" and usual[0]["security"] != VULNERABLE and usual[0]["support"] != ENDED
            )
            command = Command("nodes", ("-e", f"accel_driver_version={each['usual']}", *_REBOOTS)) if sound else None
        yield TodoItem(("peers", title), UNLIKE, title, f"{action}.", command)


def _typed(command: Command, rows: Sequence[Row], inventory: Sequence[str]) -> str:
    """A Node that is no host of the inventory is reached through its cluster."""
    sources = [word for source in inventory or ["INVENTORY"] for word in ("-i", source)]
    words = ["ansible-playbook", *sources, f"accel.fleet.{command.playbook}", *command.options]
    if command.names:
        words += ["-e", f"{command.names}={','.join(row['name'] for row in rows)}"]
    elif command.limited:
        words += ["--limit", ",".join(dict.fromkeys(row["name" if row["in_inventory"] else "cluster"] for row in rows))]
    return shlex.join(words)
