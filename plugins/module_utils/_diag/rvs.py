"""Judge the closing table of `rvs -r LEVEL`, AMD's ROCm Validation Suite. It exits with 0 also when a test fails."""

from __future__ import annotations

import re

from .._health import findings as health
from .._health.findings import finding, unreadable
from .._host import Output
from .verdict import FAILED, PASSED, Diagnosis, DiagTest, diagnosis, unknown, untested

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TABLE = re.compile(r"\| Action Name +\| Module +\| Result +\|\n\+=+\+\n((?:\|.*\n)+)\+-{69}\+")
_ROW = re.compile(r"\| (\S.*?) *\| (\S+) *\| (PASS|FAIL) *\|")


def read_rvs(output: Output) -> Diagnosis:
    text = _COLOUR.sub("", output.out)
    if "No test levels support" in text + output.err:
        return untested("rvs has no levels for this model, or sees no GPU.", "Run it by hand, with a file of tests.")
    table = _TABLE.search(text)
    lines = table[1].splitlines() if table else []
    rows = [row for row in map(_ROW.fullmatch, lines) if row]
    if not rows or len(rows) < len(lines):
        return unknown(unreadable("rvs", f"No whole summary. It ends: {(text or output.err)[-300:]}"))
    tests: list[DiagTest] = [
        {"name": row[1], "device": "", "status": PASSED if row[3] == "PASS" else FAILED, "info": row[2]} for row in rows
    ]
    action = "Run rvs by hand: its log names the GPU. Then reset that GPU, or have it serviced."
    failed = [row for row in rows if row[3] == "FAIL"]
    return diagnosis(tests, [finding("diag", health.FAILED, f"The test {r[1]} failed", r[0], action) for r in failed])
