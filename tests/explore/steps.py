"""The runs that a seed draws for a fleet, and how a failing sequence is cut down."""

import json
import random
from dataclasses import asdict, dataclass, field, replace

# They ask for a reset, a reboot and a person.
XIDS = (119, 119, 74, 54)


@dataclass(frozen=True)
class Step:
    """One ansible-playbook.

    `asks` are variables on top of the fleet's inventory, and `drops` those of it that the user has forgotten.
    `killed_at` is the number of the task or progress line at which the run is killed. `twice` runs it again.
    With `idle`, the users' work has ended before it. With `fault`, a GPU of the first host logs that Xid before it.
    """

    command: str
    consent: bool = False
    limit: str | None = None
    asks: dict = field(default_factory=dict)
    drops: tuple = ()
    killed_at: int | None = None
    twice: bool = False
    idle: bool = False
    fault: int | None = None

    def simpler(self):
        """This step with one detail less, in every way."""
        plain = Step(self.command)
        details = [key for key, value in vars(self).items() if value != getattr(plain, key)]
        return [replace(self, **{key: getattr(plain, key)}) for key in details]


@dataclass(frozen=True)
class Repertoire:
    """What users do to a kind of fleet."""

    commands: tuple
    asks: tuple
    droppable: tuple = ()
    limits: tuple = ()


def draw(chance: random.Random, repertoire, count):
    def maybe(share, options):
        return chance.choice(options) if options and chance.random() < share else None

    steps = []
    for _ in range(count):
        killed_at, command = maybe(0.15, range(3, 25)), chance.choice(repertoire.commands)
        steps.append(
            Step(
                command=command,
                consent=chance.random() < 0.5,
                limit=maybe(0.15, repertoire.limits),
                asks=maybe(0.6, repertoire.asks) or {},
                drops=tuple(name for name in repertoire.droppable if chance.random() < 0.3),
                killed_at=killed_at,
                twice=killed_at is None and chance.random() < 0.25,
                idle=chance.random() < 0.2,
                fault=maybe(0.8, XIDS) if "repair" in command else None,
            )
        )
    return steps


def shrink(steps, still_fails, tries):
    """A shorter sequence that fails in the same way, found within so many tries. Its last step is where it fails."""

    def candidates(steps):
        if len(steps) > 1:
            yield steps[-1:]
        for at in range(len(steps) - 1):
            yield steps[:at] + steps[at + 1 :]
        for at, step in enumerate(steps):
            for simpler in step.simpler():
                yield [*steps[:at], simpler, *steps[at + 1 :]]

    tried = []
    while True:
        for candidate in candidates(steps):
            if candidate in tried:
                continue
            if len(tried) == tries:
                return steps
            tried.append(candidate)
            if still_fails(candidate):
                steps = candidate
                break
        else:
            return steps


def to_text(history, steps):
    """A sequence in the form that EXPLORE_REPLAY takes."""
    plain = asdict(Step(""))
    written = [{key: value for key, value in asdict(step).items() if value != plain[key]} for step in steps]
    return json.dumps([history, *written])


def from_text(text):
    history, *steps = json.loads(text)
    return history, [Step(**{**step, "drops": tuple(step.get("drops", ()))}) for step in steps]
