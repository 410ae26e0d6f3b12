"""Plan, apply and verify one recipe on one machine."""

from __future__ import annotations

import shutil

from .. import _last_survey, _state
from .._errors import FleetError
from .._host import Host
from .._resources import HostRecipe
from .._users import accelerator_users
from . import effects, index, kernels, resource_types, rollback
from .rails.steps import rails_in_force
from .result import ConvergeResult, PlanRow, RunProgress
from .step import CACHE, NONE, REBOOT, RESTART, Deviation, HostChange, Order, Run, Step, strongest

_HARDWARE = ("shared", "rdma", "driver", "kernel")
_SOFTWARE = ("package", "installer", "kernel_module")


def converge(host: Host, recipe: HostRecipe, *, check_mode: bool, safe: bool, restart: bool) -> ConvergeResult:
    """Bring the host to the recipe, and return the module's result.

    With `safe`, a change that would harm running work is only downloaded. `restart` says that the node is drained, so
    that services may be restarted.
    """
    with _state.locked(host, shared=check_mode):
        run = Run(host, _state.State(host), recipe, check_mode, restart, safe)
        effects.drop_paid(run)
        if recipe.get("rollback"):
            run.recipe = rollback.recipe_for(run)
        session = _Session(run, safe)
        try:
            with index.opened(run) as packages:
                return session.work(packages)
        except OSError as error:
            raise FleetError(
                f"Could not use {error.filename or 'a file'}: {error.strerror}.", **session.progress()
            ) from error
        except FleetError as error:
            error.details = {**session.progress(), **error.details}
            raise


class _Session:
    def __init__(self, run: Run, safe: bool) -> None:
        self.run, self.safe = run, safe
        self.steps: list[Step] = []
        self.planned: dict[Step, list[HostChange]] = {}
        self.done: list[HostChange] = []
        self.withheld: list[HostChange] = []
        self.started = False

    def progress(self) -> RunProgress:
        state = self.run.state
        return {
            "changed": self.started,
            "can_roll_back": bool(state.rollback),
            "mid_change": not state.verified,
            "on_trial": self.run.on_trial,
        }

    def work(self, packages: index.Index) -> ConvergeResult:
        run = self.run
        run.kernels = kernels.choose(packages)
        self.steps = resource_types.build(packages)
        self._plan()
        changes = [change for planned in self.planned.values() for change in planned]
        for step, planned in self.planned.items():
            if not planned or run.recipe.get("offline"):
                continue
            if run.check_mode:
                step.dry_run()
            else:
                step.stage()
        # Package scripts reload systemd, which can cut running containers off from their GPUs.
        installs = [change for change in changes if change.type in ("package", "installer") and not change.disruptive]
        if installs and self._users():
            for change in installs:
                change.needs, change.disruptive = strongest([change.needs, RESTART]), True
        if run.check_mode:
            self.withheld = changes
        else:
            self._apply(changes)
        deviations = self._verify()
        result = self._result(changes if run.check_mode else self.done, deviations)
        if changes or result["needs"] != NONE:
            result["busy"] = list({user["pid"]: user for user in self._users() + run.rail_users}.values())
        if run.check_mode and run.recipe.get("in_rollout"):
            result["digests"] = [step.digest(change) for step, planned in self.planned.items() for change in planned]
            result["overrides"], result["follow_ups"] = list(dict.fromkeys(run.overrides)), not run.settled
        self._record_outcome(packages, result)
        result["mid_change"] = not run.state.verified
        if result["problems"] and not run.check_mode:
            raise FleetError(f"Verification failed: {'. '.join(result['problems'])}.", **result)
        return result

    def _users(self) -> list[dict[str, object]]:
        return accelerator_users(self.run.host) if self.run.host.live else []

    def _plan(self) -> None:
        """Plan every step. Every refusal comes from here, before the first change."""
        self.planned = {step: step.plan() for step in self.steps if step.order < Order.LOADS}
        self._settle([change for changes in self.planned.values() for change in changes])
        self.planned.update({step: step.plan() for step in self.steps if step.order >= Order.LOADS})
        self._require_programs()

    def _require_programs(self) -> None:
        """Refuse a host that lacks a program which a step will call.

        Until the driver has settled, the steps that need it plan nothing, and may still act in this run.
        """
        if not self.run.host.live:
            return
        later = any(self.planned.values()) and not self.run.settled
        lacking: dict[str, str] = {}
        for step, planned in self.planned.items():
            may_act = planned or (later and step.order >= Order.LOADS)
            if not may_act:
                continue
            for programs in step.programs():
                if not any(map(self.run.host.which, programs)):
                    lacking.setdefault(" or ".join(programs), step.name)
        if lacking:
            needs = [f"{name} needs the program {program}, which this host lacks." for program, name in lacking.items()]
            raise FleetError(f"{' '.join(needs)} Nothing was changed; install what is missing and run again.")

    def _settle(self, outstanding: list[HostChange]) -> None:
        """Set `run.settled`: whether the drivers are in place, with no install or reboot still to come."""
        early = [step for step in self.steps if step.order < Order.LOADS and step.component in _HARDWARE]
        rebooting = any(deviation.needs == REBOOT for step in early for deviation in step.verify())
        self.run.settled = not rebooting and not any(
            (change.needs == REBOOT and change.component in _HARDWARE)
            or (change.type in _SOFTWARE and change.component != "tuning" and change.change != "forget")
            for change in outstanding
        )

    def _withheld_components(self, changes: list[HostChange]) -> set[str]:
        """The components whose changes must wait for a drain.

        A component changes whole or not at all. Those that share a package transaction, or build with its headers, wait
        together. So does all of an uninstall, since the host goes on taking work until it is drained.
        """
        if (
            self.safe
            and self.run.recipe.get("absent")
            and any(each.disruptive or each.needs != NONE for each in changes)
        ):
            return {change.component for change in changes}
        held = {change.component for change in changes if change.disruptive} if self.safe else set()
        sharing = {change.component for change in changes if change.type in ("package", "installer")}
        sharing |= {step.component for step, planned in self.planned.items() if planned and step.order == Order.BUILDS}
        return held | sharing if held & sharing else held

    def _apply(self, changes: list[HostChange]) -> None:
        held = self._withheld_components(changes)
        self.withheld = [change for change in changes if change.component in held]
        if self.withheld and rollback.wanted(self.run) and self.run.state.verified:
            # The change has reached this host, so a rollback of it ends here, and not one change further back.
            rollback.open_point(self.run)
            if not self.run.state.verified:
                self.run.state.save()
        if not changes:
            return
        settled = False
        for step in self.steps:
            if step.order >= Order.LOADS and not settled:
                self._settle(self.withheld)
                settled = True
            planned = self.planned[step]
            if step.component in held or any(change.component in held for change in planned):
                continue
            if step.order == Order.RAILS and self.run.on_trial:
                continue
            # Plan again: earlier steps may have done this step's work, or added to it.
            now = step.plan() if self.started else planned
            if now:
                if not self.started:
                    rollback.open_point(self.run)
                self.started = True
                step.apply()
            if step.order >= Order.COMMANDS:
                self.done += now or planned
            else:
                self.done += planned or now

    def _verify(self) -> list[Deviation]:
        waiting = {id(change) for change in self.withheld}
        ready = [step for step in self.steps if not any(id(change) in waiting for change in self.planned[step])]
        if self.run.on_trial:
            ready = [step for step in ready if step.component != "rails"]
        deviations = [deviation for step in ready for deviation in step.verify()]
        # A withheld step may well fix the problems that its component's other steps find.
        unfinished = {change.component for change in self.withheld}
        return [
            deviation for deviation in deviations if deviation.needs != NONE or deviation.component not in unfinished
        ]

    def _result(self, plan: list[HostChange], deviations: list[Deviation]) -> ConvergeResult:
        run = self.run
        outstanding = self.withheld if run.host.live else plan
        pending = [
            f"{deviation.text} (needs a {deviation.needs})" for deviation in deviations if deviation.needs != NONE
        ]
        if not run.check_mode:
            pending += _waiting(self.withheld)
        if run.on_trial:
            pending.append("a change of the rails has not been confirmed")
        problems = [deviation.text for deviation in deviations if deviation.needs == NONE]
        diff = [change.diff for change in plan if change.diff]
        if plan:
            diff.append({"prepared": _listing(plan)})
        return {
            **self.progress(),
            "changed": bool(plan),
            "needs": strongest([item.needs for item in outstanding] + [item.needs for item in deviations]),
            "plan": [_row(change) for change in plan],
            "pending": pending,
            "problems": problems,
            "verified": not (self.withheld or deviations or run.on_trial),
            "notes": run.notes,
            "leftovers": run.leftovers,
            "versions": {**run.versions, **_release_versions(run)},
            "rails": rails_in_force(run),
            "awaits_slurm": run.awaits_slurm,
            "diff": diff,
            "busy": [],
        }

    def _record_outcome(self, packages: index.Index, result: ConvergeResult) -> None:
        """Record a verified state as the one to go back to or, when nothing of ours is left, remove the state file."""
        run, state = self.run, self.run.state
        if not result["verified"] or not state.stored:
            return
        if rollback.is_beside(run.recipe["scopes"]):
            return
        empty = not (state.records or state.commands or state.restarts or state.reboots) and run.recipe.get("absent")
        good = None if empty else rollback.as_good(run)
        same_settings = good and good.get("settings") == (state.good.get("settings") if state.good else None)
        if same_settings and state.verified and not self.started:
            return
        if not self.started:
            text = "remove" if empty else "record this verified state"
            result["plan"].append(_row(HostChange("state", "file", _state.PATH, text)))
            result["changed"] = True
            result["verified"] = not run.check_mode
        if run.check_mode:
            return
        if empty:
            shutil.rmtree(run.host.path(CACHE), ignore_errors=True)
            run.host.remove(_last_survey.PATH)
            state.delete()
            return
        state.good, state.verified = good, True
        state.save()
        rollback.prune(packages)


def _waiting(withheld: list[HostChange]) -> list[str]:
    """A line for each component that waits for a drain, which names its most disruptive change."""
    lines = []
    for component in dict.fromkeys(change.component for change in withheld):
        changes = [change for change in withheld if change.component == component]
        first = max(changes, key=lambda change: (change.disruptive, change.type == "package"))
        more = f" and {len(changes) - 1} more" if len(changes) > 1 else ""
        lines.append(f"{first}{more} (needs a drain)")
    return lines


def _release_versions(run: Run) -> dict[str, str]:
    """The vendor's release number of each resource that has one beside its packages' versions, by id."""
    versions = {}
    for resource in run.recipe["resources"]:
        if resource["type"] == "packages" and "edition" in resource:
            versions[resource["id"]] = resource["edition"]
        elif resource["type"] == "installer" and "version" in resource:
            versions[resource["id"]] = resource["version"]
    return versions


def _row(change: HostChange) -> PlanRow:
    return PlanRow(
        component=change.component, type=change.type, name=change.name, change=change.change, needs=change.needs
    )


def _listing(plan: list[HostChange]) -> str:
    suffix = {NONE: "", RESTART: "  [needs a restart]", REBOOT: "  [needs a reboot]"}
    return "".join(f"{change.component}: {change.type} {change}{suffix[change.needs]}\n" for change in plan)
