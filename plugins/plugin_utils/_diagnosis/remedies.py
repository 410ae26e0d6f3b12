"""Choose the least remedy that fits a node's findings, or the next after one that has failed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._health.findings import FAILED, Finding
from .._base.documents import data_file
from .history import RemedyStep

RESTART, RESET, REBOOT, POWER_CYCLE, PERSON = "restart", "reset", "reboot", "power-cycle", "person"
LADDER = (RESTART, RESET, REBOOT, POWER_CYCLE, PERSON)
NONE = "none"


class Choice(NamedTuple):
    """A remedy. For PERSON, `why` says why nothing else is left."""

    remedy: str
    why: str = ""


@cache
def _data() -> dict[str, Any]:
    return data_file(Path(__file__).with_suffix(".yml"))


def rule_of(item: Finding) -> Mapping[str, Any] | None:
    """The rule for a finding, or None if it is no fault to repair."""
    for rule in _data()["rules"]:
        fits = item["check"] in rule["checks"] and item["severity"] == rule.get("severity", FAILED)
        if fits and re.search(rule.get("summary", ""), item["summary"]):
            return dict(rule)
    return {"remedy": _data()["otherwise"]} if item["severity"] == FAILED else None


def faults_among(findings: Iterable[Finding]) -> list[Finding]:
    faults = [item for item in findings if rule_of(item)]
    return [item for item in faults if not _has(item, "symptom")] or faults


def settles(item: Finding) -> bool:
    return bool(_has(item, "settles"))


def needs_setting_up(faults: Sequence[Finding]) -> bool:
    return bool(faults) and all(_has(item, "remedy") == NONE for item in faults)


def units_for(faults: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(unit for item in faults for unit in _has(item, "units") or ()))


def choose(
    faults: Sequence[Finding], steps: Sequence[RemedyStep], means: Collection[str], attempts_left: int
) -> Choice:
    """Choose the next remedy for these faults.

    `steps` are those of this case so far, and `means` the remedies that the machine can be given.
    """
    least = max(LADDER.index(remedy if (remedy := _has(item, "remedy")) in LADDER else REBOOT) for item in faults)
    if LADDER[least] == PERSON:
        return Choice(PERSON, "no software mends it")
    above = max((LADDER.index(step.remedy) + 1 for step in steps), default=0)
    remedy = next((each for each in LADDER[max(least, above) :] if each in means), None)
    if remedy is None:
        lacks = "" if steps and steps[-1].remedy == POWER_CYCLE else ", and no accel_bmc is there for a power cycle"
        return Choice(PERSON, f"it outlasts a {steps[-1].remedy}{lacks}" if steps else "only SSH could reboot it")
    if attempts_left < 1:
        return Choice(PERSON, "it has had the remedies that accel_repair_attempts allows in three days")
    return Choice(remedy)


def in_words(faults: Iterable[Mapping[str, Any]]) -> str:
    return "; ".join(f"{item['device']} {item['summary']}".strip() for item in list(faults)[:3])


def _has(item: Finding, key: str) -> Any:
    return (rule_of(item) or {}).get(key)
