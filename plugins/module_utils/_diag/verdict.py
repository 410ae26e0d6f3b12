"""What a diagnostic says: a status for each test on each device, findings, and the status of the whole."""

from __future__ import annotations

from typing import Iterable, TypedDict

from .._health.findings import NOTE, Finding, finding, worst_first

PASSED, FAILED, MISCONFIGURED, UNTESTED, UNKNOWN = "passed", "failed", "misconfigured", "untested", "unknown"
_WORST_FIRST = (FAILED, UNKNOWN, MISCONFIGURED, UNTESTED, PASSED)


class DiagTest(TypedDict):
    """One test's result. `device` is empty where the test does not tell devices apart."""

    name: str
    device: str
    status: str
    info: str


class Diagnosis(TypedDict):
    status: str
    findings: list[Finding]
    tests: list[DiagTest]


def worst(statuses: Iterable[str]) -> str:
    return min(statuses, key=_WORST_FIRST.index, default=UNTESTED)


def diagnosis(tests: list[DiagTest], findings: list[Finding], *more: str) -> Diagnosis:
    """Sum tests and findings up under their worst status. `more` are statuses that no one test has."""
    status = worst([*(test["status"] for test in tests), *more])
    return {"status": status, "findings": worst_first(findings), "tests": tests}


def untested(why: str, action: str) -> Diagnosis:
    return diagnosis([], [finding("diag-skipped", NOTE, "The accelerators are untested", why, action)])


def unknown(item: Finding) -> Diagnosis:
    return diagnosis([], [{**item, "check": "diag"}], UNKNOWN)
