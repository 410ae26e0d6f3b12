"""The variables that say how a change may disturb a fleet."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import LABEL_VALUE, QUALIFIED_NAME, flag, share, words
from .declaration import Variables, variable
from .readers import duration, matching, namespace, unchecked

# A term of a label selector, without the blanks around its punctuation.
_VALUE = f"({LABEL_VALUE})?"
_RELATION = rf"(=|==|!=){_VALUE}|[<>]\d+| (in|notin)\({_VALUE}(,{_VALUE})*\)"
_TERM = f"(!{QUALIFIED_NAME}|{QUALIFIED_NAME}({_RELATION})?)"


def _selector(name: str, value: Any) -> str:
    """Read a label selector. Operators store one unchecked, and one that matches nothing protects nothing."""
    example = "a label selector, such as tier=training or `tier in (training, serving)`"
    typed = " ".join(matching(r".{1,1000}", example)(name, value).split())
    compact = re.sub(r" ?([=!<>(),]) ?", r"\1", typed)
    if not re.fullmatch(f"{_TERM}(,{_TERM})*", compact, re.ASCII):
        raise FleetError(f"{name} is {typed!r}, which is not {example}.")
    equals: dict[str, str] = {}
    for key, wanted in re.findall(r"([\w./-]+)==?([\w.-]*)", compact):
        if equals.setdefault(key, wanted) != wanted:
            raise FleetError(
                f"{name} matches no pod, since a comma means and. Write `{key} in ({equals[key]}, {wanted})`."
            )
    return typed


def _hook(name: str, value: Any) -> str:
    typed = matching(r".+", "slurm, none or the path of a shell script")(name, "none" if value is False else value)
    return typed.lower() if typed.lower() in ("slurm", "none") else typed


class Policy(Variables):
    """How a rollout may disturb the fleet. Times are in seconds."""

    max_unavailable = variable(
        share, "Nodes that may be out at once: a count, or a percentage of the cluster's accelerator nodes.", default=1
    )
    batch_label = variable(
        matching(QUALIFIED_NAME, "a label's key, such as nvidia.com/gpu.clique"),
        "A Node label, such as `nvidia.com/gpu.clique`. Nodes that are out at one time share its value.",
    )
    node_name = variable(
        matching(r"[A-Za-z0-9.-]+", "the name of a Node"),
        "The host's Node, where neither its system UUID nor its name finds it.",
    )
    drain_timeout = variable(duration(), "How long evictions may be refused before the run halts.", default="10m")
    drain_force = variable(
        flag, "Evict pods that have no controller, and delete pods that still refuse at the time-out.", default=False
    )
    drain_ignore = variable(
        lambda name, value: tuple(words(name, value)),
        "Names of processes, such as a monitoring agent, whose hold on an accelerator does not delay a reboot.",
        default=[],
    )
    protected_selector = variable(
        _selector, "A label selector for pods that are never evicted. A comma means and.", remembered=True
    )
    protected_timeout = variable(
        duration(),
        "How long a node waits for protected pods or the drain hook before it is left pending.",
        default="1h",
    )
    drain_hook = variable(
        _hook,
        "Beside Kubernetes, who drains a host: `slurm`, `none`, or the path of a shell script on the control machine.",
        shown_default="`slurm` on a host with slurmd, else `none`",
    )
    reboot_timeout = variable(duration(1), "How long a host may take to come back.", default="30m")
    ready_timeout = variable(duration(), "How long its Node may take to be Ready and offer its devices.", default="15m")
    rollback_reboot = variable(flag, "Let the rollback of a failed node take a second reboot.", default=False)
    lease_namespace = variable(
        namespace, "Where the Leases are. All runs on a cluster must agree.", default="kube-system"
    )
    lease_seconds = variable(duration(5), "How long a dead run's Lease lasts; at least 5 s.", default="2m")
    lease_timeout = variable(duration(), "How long a node waits for other runs.", default="2h")
    fail_on_pending = variable(
        flag, "Exit with 2 on a pending host too, as a scheduled drift check wants.", default=False
    )
    sliced = variable(
        flag,
        "The job sees only a slice of the inventory, so hosts outside a cluster are never disrupted.",
        default=False,
    )


class SlurmVariables(Variables):
    """Where Slurm's files may be written."""

    slurm_controller = variable(
        matching(r"[\w.:-]+", "the name of a host in the inventory"),
        "The inventory host that runs slurmctld. Unset writes Slurm's files to `accel_report_dir` instead.",
    )


class PlanVariables(Variables):
    """The plan that binds a run."""

    plan = variable(
        unchecked, "The path of a [saved plan](plan.md), or its text. The run refuses whatever is not in it."
    )


class WriteOff(Variables):
    """The input of the playbook write_off."""

    write_off = variable(words, "The nodes that the playbook `write_off` writes off.", default=[])
    release = variable(words, "Another name of `accel_write_off`.", default=[])
