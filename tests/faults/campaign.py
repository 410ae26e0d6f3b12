"""The cases of the fault campaign: which fault strikes at which step of a driver upgrade."""

import random
from dataclasses import dataclass

# Each step, the output that announces it, and for how many seconds after that a fault may strike.
STEPS = {
    "start": ("PLAY [", 0),
    "plan": ("accel_node : Plan]", 1.5),
    "stage": ("accel_node : Apply what disturbs nothing", 2),
    "claim": ("accel_node : Drain, change", 2),
    "drain": ("cordoned; draining", 0.1),
    "apply": ("drained; applying", 3),
    "reboot": ("rebooting, and waiting", 2),
    "verify": (": verifying", 1),
    "ready": ("verified; waiting for its Node", 0.1),
}
EVERY_STEP = tuple(STEPS)[1:]


@dataclass(frozen=True)
class Fault:
    """`cause` must be in the reason of a run that fails. At the steps in `fatal`, the run must."""

    steps: tuple[str, ...]
    cause: str = ""
    fatal: tuple[str, ...] = ()


SSH_LOST = "Unreachable|did not come back|connection"
FAULTS = {
    "controller_killed": Fault(EVERY_STEP),
    "only_its_main_process_killed": Fault(("apply",)),
    "ssh_cut": Fault(("plan", "stage", "apply", "reboot", "verify"), SSH_LOST),
    "node_reset": Fault(("plan", "stage", "drain", "apply", "verify"), SSH_LOST),
    "install_killed": Fault(("start",), "killed|signal|interrupted", ("start",)),
    "package_lock": Fault(("start", "drain"), "lock", ("start",)),
    "disk_full": Fault(("start",), "space|full", ("start",)),
    "disk_full_in_etc": Fault(("drain",), "space|full"),
    "repository_down": Fault(("start", "stage", "apply"), "repository|mirror|fetch", ("start",)),
    "repository_429": Fault(("start",), "429", ("start",)),
    "repository_503": Fault(("stage",), "503"),
    "api_down": Fault(("start", "claim", "drain", "ready"), "API server .* cannot be reached", ("start", "claim")),
    "api_500": Fault(("apply",), "API server .* answered 500", ("apply",)),
    "api_429_briefly": Fault(("claim", "drain")),
    "api_503_briefly": Fault(("start", "ready")),
    "build_fails": Fault(("start",), "build|dkms", ("start",)),
    "load_fails": Fault(("start",), "load", ("start",)),
    "never_returns": Fault(("start",), "did not come back", ("start",)),
}


@dataclass(frozen=True)
class Case:
    fault: str
    step: str
    delay: float

    def __str__(self):
        return f"{self.fault}-at-{self.step}"


def cases(seed, sample=None):
    """The seed fixes the order, the sample, and the moment within each step."""
    chance = random.Random(seed)
    found = [
        Case(name, step, chance.uniform(0, STEPS[step][1])) for name, fault in FAULTS.items() for step in fault.steps
    ]
    chance.shuffle(found)
    return found[:sample]
