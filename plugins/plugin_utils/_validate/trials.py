"""One test on some nodes: what it runs and with which environment, as a Job or over SSH, and how it ended."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ...module_utils._diag.dcgm import soak_parameters
from ...module_utils._diag.run import DiagRequest
from ...module_utils._diag.verdict import Diagnosis
from ...module_utils._health.findings import NOTE
from .._saved.progress import SavedProgress
from .groups import NodeGroup, suites
from .results import Bandwidth, parse

DIAGNOSTICS = ("diag", "soak")
CHECK_IMAGE = (
    "Check the image, that it suits the driver, and accel_validate_timeout. accel_validate_images names another."
)
# The options that change what a trial measures: any, and one of some tests.
_DECISIVE = ("images", "env", "path")
_DECISIVE_FOR = {"diag": ("level", "parameters"), "soak": ("soak", "parameters")}


@dataclass(frozen=True)
class Trial:
    """One test on some nodes.

    `test` is smoke, diag, nic, soak, collective, or tcp: the collective with every faster path turned off.
    """

    test: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    """How a trial ended. `started` is false where the test never ran, which says nothing of the hardware."""

    started: bool
    passed: bool
    output: str
    # Of a diagnostic that the host has judged itself.
    diagnosis: Diagnosis | None = None


# Runs trials that share no node side by side. The first argument says in words what they are.
Run = Callable[[str, NodeGroup, Sequence[Trial]], list[Outcome]]


def bandwidth_of(outcome: Outcome) -> Bandwidth:
    """What a trial measured. The bandwidth of a run that failed or computed wrong values counts for nothing."""
    result = parse(outcome.output)
    return result if outcome.passed and not result.wrong else Bandwidth(wrong=result.wrong)


def request_of(trial: Trial, options: Mapping[str, Any]) -> DiagRequest:
    return DiagRequest(
        options["level"], options["soak"] if trial.test == "soak" else 0, parameters=options["parameters"]
    )


def seconds_for(trial: Trial, options: Mapping[str, Any]) -> int:
    """How long it may take, with pulling its image."""
    return int(options["timeout"]) + (request_of(trial, options).deadline if trial.test in DIAGNOSTICS else 0)


def program_of(trial: Trial, group: NodeGroup, options: Mapping[str, Any]) -> tuple[str, str]:
    """Its image and its script."""
    suite, scripts = group.suite(options["images"], options.get("registry")), suites()["scripts"]
    if trial.test == "smoke":
        return suite.get("smoke_image", suite["image"]), suite["smoke"]
    if trial.test in DIAGNOSTICS:
        return suite["diag_image"], scripts["dcgm"]
    return suite["image"], scripts["perftest" if trial.test == "nic" else suite["script"]]


def environment(
    trial: Trial, group: NodeGroup, options: Mapping[str, Any], defaults: Mapping[str, str]
) -> dict[str, str]:
    """What its script needs, wherever it runs. `defaults` are further variables for every rank."""
    suite, across = group.suite(options["images"]), len(trial.nodes) > 1
    rails = dict(group.kind.nccl) if across and trial.test != "tcp" and group.kind.rdma else {}
    forwarded = {**suites()["env"], **defaults, **suite.get("env", {}), **rails, **options["env"]}
    if trial.test == "tcp":
        forwarded |= suites()["tcp_env"]
    env = {
        **forwarded,
        "FORWARD": " ".join(forwarded),
        "PROGRAM": suite["program"],
        "EXTRA_PATH": suite.get("path", ""),
        "GPUS": group.kind.devices,
        "NODES": len(trial.nodes),
        "PORT": options["port"],
        # 16 GiB over TCP would take most of an hour.
        "LARGEST": "1G" if trial.test == "tcp" or (across and group.network == "TCP") else "16G",
    }
    if trial.test in DIAGNOSTICS:
        request = request_of(trial, options)
        env["LEVEL"] = "diagnostic" if request.soak else request.level
        env["PARAMETERS"] = ";".join([*(soak_parameters(request.soak) if request.soak else ()), *request.parameters])
    return {name: str(value) for name, value in env.items()}


class Journal:
    """The outcomes so far. One that passed holds for a later run, until its nodes reboot or its options change."""

    def __init__(self, folder: str | None, owner: str) -> None:
        self.progress = SavedProgress(folder, owner)

    def get(self, trial: Trial, group: NodeGroup, options: Mapping[str, Any]) -> Outcome | None:
        found = self.progress.get(trial.nodes, _key(trial, group, options))
        return Outcome(**found) if found else None

    def put(self, trial: Trial, group: NodeGroup, options: Mapping[str, Any], outcome: Outcome) -> None:
        self.progress.put(trial.nodes, _key(trial, group, options), asdict(outcome), lasts=_passed(outcome))

    def around(self, run: Run, options: Mapping[str, Any]) -> Run:
        """Wrap `run`, so that it runs only the trials that have no outcome yet."""

        def the_rest(what: str, group: NodeGroup, trials: Sequence[Trial]) -> list[Outcome]:
            if new := [trial for trial in trials if not self.get(trial, group, options)]:
                for trial, outcome in zip(new, run(what, group, new), strict=True):
                    self.put(trial, group, options, outcome)
                self.progress.save()
            return [known for trial in trials if (known := self.get(trial, group, options))]

        return the_rest


def _key(trial: Trial, group: NodeGroup, options: Mapping[str, Any]) -> list[Any]:
    decisive = (*_DECISIVE, *_DECISIVE_FOR.get(trial.test, ()))
    return [trial.test, [group.boots.get(node) for node in trial.nodes], [options[key] for key in decisive]]


def _passed(outcome: Outcome) -> bool:
    said = outcome.diagnosis
    return outcome.passed and (not said or bool(said["tests"] and all(f["severity"] == NOTE for f in said["findings"])))
