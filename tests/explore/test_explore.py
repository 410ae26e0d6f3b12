"""Random sequences of runs on fleets with a history. docs/lab.md describes the settings."""

import os
import random

import pytest

from tests.explore import steps
from tests.explore.fleet import Fleet
from tests.explore.histories import HISTORIES
from tests.explore.judge import Judge, Violation

FIRST = int(os.environ.get("EXPLORE_SEED", 0))
COUNT = int(os.environ.get("EXPLORE_COUNT", 40))
SHRINK_TRIES = int(os.environ.get("EXPLORE_SHRINK", 12))
REPLAY = os.environ.get("EXPLORE_REPLAY")
QUICK_SEED, QUICK_STEPS = 0, 3


def sequence(seed):
    """The histories take turns, so that any five seeds in a row cover them all."""
    chance, history = random.Random(seed), list(HISTORIES)[seed % len(HISTORIES)]
    return history, steps.draw(chance, HISTORIES[history].repertoire, chance.randint(5, 7))


def attempt(history, sequence):
    """Run the steps on a fresh fleet. Returns the first violation, the steps up to it and that run's output."""
    fleet = Fleet(f"explore-{os.getpid()}", HISTORIES[history].layout)
    try:
        HISTORIES[history].build(fleet)
        judge = Judge(fleet)
        for at, step in enumerate(sequence):
            try:
                judge.step(step)
            except Violation as violation:
                return violation, sequence[: at + 1], judge.output
        return None, sequence, ""
    finally:
        fleet.lab.down()


def explore(history, sequence, tries=SHRINK_TRIES):
    violation, sequence, output = attempt(history, sequence)
    if violation:

        def still_fails(shorter):
            return getattr(attempt(history, shorter)[0], "invariant", None) == violation.invariant

        shortest = steps.to_text(history, steps.shrink(sequence, still_fails, tries))
        pytest.fail(f"{output[-4000:]}\n{violation}\nEXPLORE_REPLAY='{shortest}'", pytrace=False)


@pytest.mark.parametrize("seed", [] if REPLAY else range(FIRST, FIRST + COUNT))
def test_a_sequence_does_no_harm(seed):
    explore(*sequence(seed))


@pytest.mark.quick
def test_a_short_sequence_does_no_harm():
    history, drawn = steps.from_text(REPLAY) if REPLAY else sequence(QUICK_SEED)
    explore(history, drawn if REPLAY else drawn[:QUICK_STEPS], tries=0)
