"""Read what nccl-tests, rccl-tests, hccl_demo and perftest print."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?"
_TRIAL = rf"\s+[0-9.e+]+\s+{_NUMBER}\s+({_NUMBER})\s+(N/A|[0-9.e+-]+)"
# Releases differ in the columns between the type and the times, and end with out-of-place, then in-place.
_ROW = re.compile(rf"\s*([0-9]{{1,15}})\s+[0-9]+\s+[a-z]\w*(?:\s+[a-z]+)?(?:\s+-?[0-9]+)??{_TRIAL}{_TRIAL}\s*")
_AVERAGE = re.compile(rf"^# Avg bus bandwidth\s*: {_NUMBER}\s*\n", re.MULTILINE)
_BOUNDS = re.compile(r"Out of bounds values : ([0-9]+) ")
_HCCL = re.compile(rf"\[BENCHMARK\]\s+NW Bandwidth\s*: ({_NUMBER}) GB/s")
_HCCL_SIZE = re.compile(r"data_size=([0-9]{1,15})")
_PERFTEST_UNIT = re.compile(r"BW average\[(Gb|MB|MiB)/sec\]")
# Size, iterations, peak, average and message rate, with the rule that ends the table.
_PERFTEST_ROW = re.compile(rf"^ ?[0-9]+\s+[0-9]+\s+{_NUMBER}\s+({_NUMBER})\s+{_NUMBER}[ \t]*\n-+$", re.MULTILINE)
_SIMULATED = re.compile(r"^#.*\bsimulated\b", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Bandwidth:
    """What a collective's output says.

    `busbw` is in GB/s at the largest size, out of place. None where the output is not whole.
    """

    busbw: float | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    wrong: bool = False


def is_simulated(output: str) -> bool:
    """Whether output comes from a stand-in. A program that measures nothing says so in a comment line."""
    return bool(_SIMULATED.search(output))


def parse(output: str) -> Bandwidth:
    if match := _HCCL.search(output):
        size = _HCCL_SIZE.search(output)
        return Bandwidth(float(match[1]), curve=[(int(size[1]), float(match[1]))] if size else [])
    bounds, average = _BOUNDS.search(output), _AVERAGE.search(output)
    wrong = bool(bounds and bounds[1].strip("0"))
    lines = [line for line in output.splitlines() if re.match(r"\s*[0-9]+\s+[0-9]", line)]
    rows = [_ROW.fullmatch(line) for line in lines]
    # Without its last row, a smaller size would pass for the largest.
    if not (bounds and average and rows and rows[-1]):
        return Bandwidth(wrong=wrong)
    curve = sorted({int(row[1]): float(row[2]) for row in rows if row}.items())
    return Bandwidth(curve[-1][1], curve, wrong)


def perftest_gbps(output: str) -> float | None:
    """The average at the last size, in Gb/s. None where the table is not whole. Its "MB" are 2^20 bytes."""
    unit, averages = _PERFTEST_UNIT.search(output), _PERFTEST_ROW.findall(output)
    if not unit or not averages:
        return None
    return float(averages[-1]) * (1 if unit[1] == "Gb" else 8 * 2**20 / 1e9)
