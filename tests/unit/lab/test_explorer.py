"""How the explorer draws, shrinks and writes down its sequences."""

from tests.explore.steps import Step, from_text, shrink, to_text
from tests.explore.test_explore import sequence


def test_a_seed_always_gives_the_same_steps_and_they_can_be_replayed():
    for seed in range(10):
        assert from_text(to_text(*sequence(seed))) == sequence(seed) != sequence(seed + 5)


def test_a_failure_shrinks_to_the_steps_and_details_that_cause_it():
    def fails(steps):
        return any(step.command == "a" for step in steps[:-1]) and steps[-1].consent

    drawn = [Step("x"), Step("a", limit="lab"), Step("y", twice=True), Step("b", consent=True, drops=("v",))]
    assert shrink(drawn, fails, 50) == [Step("a"), Step("b", consent=True)]
    assert shrink(drawn, fails, 0) == drawn
