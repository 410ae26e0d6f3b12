"""The cases of the fault campaign: which fault strikes at which step of a driver upgrade."""

import random
from dataclasses import dataclass, field

# Each step, the output that announces it, and for how many seconds after that a fault may strike.
STEPS = {
    "start": ("PLAY [", 0),
    "plan": ("accel_node : Find what differs", 1.5),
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
    """`cause` must be in the reason of a run that fails. At the steps in `fatal`, the run must.

    `prepare` names a method of Strikes that is called before the run. `variables` hold for that run alone.
    """

    steps: tuple[str, ...]
    cause: str = ""
    fatal: tuple[str, ...] = ()
    prepare: str = ""
    variables: dict[str, int] = field(default_factory=dict)


SSH_LOST = "Unreachable|did not come back|connection"
API_LOST = "API server .* cannot be reached"
FAULTS = {
    "controller_killed": Fault(EVERY_STEP),
    "controller_killed_over_a_pod": Fault(("drain",), prepare="hold_the_drain"),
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
    "api_down": Fault(("start", "claim", "drain", "ready"), API_LOST, ("start", "claim")),
    "api_down_from_the_cordon": Fault(("start",), API_LOST, ("start",)),
    "api_down_from_the_uncordon": Fault(("start",), API_LOST, ("start",)),
    "api_500": Fault(("apply",), "API server .* answered 500", ("apply",)),
    "api_429_briefly": Fault(("claim", "drain")),
    "api_503_briefly": Fault(("start", "ready")),
    "build_fails": Fault(("start",), "build|dkms", ("start",)),
    "load_fails": Fault(("start",), "load", ("start",)),
    "never_returns": Fault(("start",), "did not come back", ("start",), variables={"accel_reboot_timeout": 5}),
    "kubelet_stays_down": Fault(("start",), "kubelet has not", ("start",), variables={"accel_ready_timeout": 2}),
}


@dataclass(frozen=True)
class Phase:
    """A phase of a rollout, with the case that can strike nowhere else, however fast the machine is.

    Before any rollback, the run must get to the step `after` and not to the step `before`.
    It must leave the Node `schedulable` or not.
    """

    name: str
    after: str
    before: str | None
    schedulable: bool


PHASES = {
    ("api_down", "start"): Phase("plan", "plan", "stage", schedulable=True),
    ("disk_full", "start"): Phase("stage", "stage", "drain", schedulable=True),
    ("api_down_from_the_cordon", "start"): Phase("cordon", "claim", "drain", schedulable=True),
    ("controller_killed_over_a_pod", "drain"): Phase("drain", "drain", "apply", schedulable=False),
    ("build_fails", "start"): Phase("change", "apply", "reboot", schedulable=True),
    ("never_returns", "start"): Phase("reboot", "reboot", "verify", schedulable=False),
    ("load_fails", "start"): Phase("verify", "verify", "ready", schedulable=True),
    ("kubelet_stays_down", "start"): Phase("wait", "ready", None, schedulable=False),
    ("api_down_from_the_uncordon", "start"): Phase("uncordon", "ready", None, schedulable=False),
}


@dataclass(frozen=True)
class Case:
    fault: str
    step: str
    delay: float

    @property
    def phase(self):
        return PHASES.get((self.fault, self.step))

    def __str__(self):
        return f"{self.fault}-in-{self.phase.name}" if self.phase else f"{self.fault}-at-{self.step}"


def cases(seed, sample=None):
    """The seed fixes the order, the sample, and the moment within each step."""
    chance = random.Random(seed)
    found = [
        Case(name, step, chance.uniform(0, STEPS[step][1])) for name, fault in FAULTS.items() for step in fault.steps
    ]
    chance.shuffle(found)
    return found[:sample]
