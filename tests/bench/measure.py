"""What the benchmarks share: timed runs, rounds in which the contenders take turns, and ratios with their spread."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.lab import PROJECT


@dataclass(frozen=True)
class Run:
    seconds: float
    # Of the largest process.
    mebibytes: float = 0
    output: str = ""
    # Of the command and the children that it waited for.
    processor_seconds: float = 0


def timed(*command, env=None):
    """A command that must succeed."""
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=PROJECT, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        log.seek(0)
        if status:
            sys.exit(log.read())
        return Run(seconds, usage.ru_maxrss / 1024, log.read(), usage.ru_utime + usage.ru_stime)


def playbook(*arguments, env=None):
    return timed(Path(sys.executable).with_name("ansible-playbook"), *arguments, env=env)


def in_turns(rounds, *contenders):
    """Each contender's runs. They take turns, so that a slow spell of the machine falls on all."""
    return list(zip(*([contender() for contender in contenders] for _ in range(rounds)), strict=True))


def spread(values, unit, digits=1):
    low, middle, high = (f"{pick(values):.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} {unit} ({low} to {high})"


def compare(what, runs, baseline, *, per=1, field="seconds"):
    """Print the median of the rounds' ratios, divided by `per`."""
    ours, theirs = ([getattr(run, field) for run in side] for side in (runs, baseline))
    ratios = [one / other / per for one, other in zip(ours, theirs, strict=True)]
    unit = "MiB" if field == "mebibytes" else "s"
    print(f"{what}: {spread(ratios, 'x', 2)}; {spread(ours, unit)} against {spread(theirs, unit)}", flush=True)
