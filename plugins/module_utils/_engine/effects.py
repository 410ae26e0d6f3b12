"""What a write leaves owed: a command, a restart or a reboot.

Debts are in the state file before the write, so they outlast an interrupted run. A restart is paid when the unit's
invocation id changes and a reboot when the boot id does, whoever caused that.

A resource with `defer` improves a host that works without it. Once such a host has been verified, the debt is only
noted, and waits for the restart or reboot that something else brings.
"""

from __future__ import annotations

from typing import Any, Final, Mapping, TypeVar

from .._errors import FleetError
from .._host import Output
from .._resources import Resource
from .._state import OwedCommand, OwedReboot, OwedRestart, Write
from . import cri, systemd
from .step import NONE, REBOOT, RESTART, Deviation, HostChange, Order, Run, Step
from .undo import writes

EFFECTS: Final = ("restart", "reboot", "run")
_COMMAND_SECONDS = 1800
_Debt = TypeVar("_Debt", OwedRestart, OwedReboot)


def effects_of(resource: Resource) -> dict[str, Any]:
    return {name: resource[name] for name in EFFECTS if resource.get(name)}


def defers(run: Run, resource: Resource) -> bool:
    """Whether this resource's restart or reboot may wait."""
    return bool(resource.get("defer") and run.state.good)


def needs_of(run: Run, effects: dict[str, Any]) -> str:
    if effects.get("defer"):
        return NONE
    if effects.get("reboot"):
        return REBOOT
    unit = effects.get("restart")
    return RESTART if unit and (not run.host.live or systemd.active(systemd.show(run.host, unit))) else NONE


def _add_debt(debts: dict[str, _Debt], name: str, component: str, defer: bool) -> _Debt:
    """Add a debt of that name unless there is one, and return it.

    It stays deferred only while every cause of it may wait.
    """
    if defer:
        return debts.setdefault(name, {"component": component, "deferred": True})
    debt = debts.setdefault(name, {"component": component})
    if debt.pop("deferred", False):
        debt["component"] = component
    return debt


def owe_reboot(run: Run, component: str, reason: str, defer: bool = False) -> None:
    if run.host.live:
        _add_debt(run.state.reboots, reason, component, defer)["boot_id"] = run.boot_id


def owe_restart(run: Run, component: str, unit: str, previous: dict[str, str | None], defer: bool = False) -> None:
    """Record that a unit needs a restart, if it is running.

    `previous` holds the files as the running unit read them, to go back to if it won't start.
    """
    properties = systemd.show(run.host, unit)
    if systemd.active(properties):
        debt = _add_debt(run.state.restarts, unit, component, defer)
        debt["invocation"] = properties.get("InvocationID")
        debt["files"] = {**previous, **debt.get("files", {})}


def owe(run: Run, component: str, effects: dict[str, Any], path: str, previous: str | None) -> None:
    """Record the command, reboot and restart that a write to `path` calls for."""
    reason = f"{path} changed" if effects.get("reboot") else None
    defer = bool(effects.get("defer"))
    if effects.get("run"):
        command: OwedCommand = {"component": component, "argv": effects["run"], "reboot": None if defer else reason}
        if command not in run.state.commands:
            run.state.commands.append(command)
    if reason:
        owe_reboot(run, component, reason, defer)
    if effects.get("restart"):
        owe_restart(run, component, effects["restart"], {path: previous}, defer)


def note_unread(run: Run, unit: str | None, write: Write) -> None:
    """Add a write to the restart that it is waiting for, if one is owed."""
    if unit in run.state.restarts:
        run.state.restarts[unit].setdefault("writes", []).append(write)


def refusal(run: Run, argv: list[str] | None) -> str | None:
    """Why a program refuses its configuration. None if it accepts it, or can't be asked."""
    if not argv or not run.host.live or not run.host.which(argv[0]):
        return None
    result = run.host.run(argv)
    # Its standard output may be the whole configuration, passwords included.
    return None if result.ok else Output(result.rc, "", result.err).reason


def awaits_reboot(run: Run, path: str) -> bool:
    return f"{path} changed" in run.state.reboots


def restart_is_due(run: Run, unit: str) -> bool:
    return unit in run.state.restarts and not run.state.restarts[unit].get("deferred")


def drop_paid(run: Run) -> None:
    """Forget the reboots and restarts that have happened since they were recorded."""
    state = run.state
    if not run.host.live:
        return
    state.reboots = {reason: debt for reason, debt in state.reboots.items() if debt["boot_id"] == run.boot_id}
    for unit, debt in list(state.restarts.items()):
        properties = systemd.show(run.host, unit)
        if debt.get("restarting") and not systemd.active(properties):
            continue
        if not systemd.active(properties) or properties.get("InvocationID") != debt["invocation"]:
            del state.restarts[unit]


def _debts(debts: Mapping[str, OwedRestart | OwedReboot], component: str, deferred: bool = False) -> list[str]:
    """The names of a component's debts that are due, or of those that are deferred."""
    ours = {name: debt for name, debt in debts.items() if debt["component"] == component}
    return [name for name, debt in ours.items() if debt.get("deferred", False) == deferred]


class Commands(Step):
    """Runs the commands that are owed, such as update-grub and the initramfs tool, once each."""

    kind = "command"
    order = Order.COMMANDS

    def _owed(self) -> list[OwedCommand]:
        return [command for command in self.run.state.commands if command["component"] == self.component]

    def plan(self) -> list[HostChange]:
        lines = {" ".join(command["argv"]): command["reboot"] for command in self._owed()}
        if not self.host.live:
            for line in lines:
                self.run.note(f"Run `{line}` inside the image; otherwise the first run on the booted machine does.")
            return []
        return [
            HostChange(self.component, self.kind, line, "run", REBOOT if why else NONE) for line, why in lines.items()
        ]

    def apply(self) -> None:
        done = []
        for command in self._owed():
            argv = command["argv"]
            if not self.host.which(argv[0]):
                self.run.note(f"{argv[0]} is not installed, so it is not run.")
            elif argv not in done:
                self.host.must(f"run {' '.join(argv)}", argv, _COMMAND_SECONDS)
                done.append(argv)
            if command["reboot"]:
                owe_reboot(self.run, self.component, command["reboot"])
            self.run.state.commands.remove(command)
            self.run.state.save()

    def verify(self) -> list[Deviation]:
        for reason in _debts(self.run.state.reboots, self.component, deferred=True):
            self.run.note(f"{reason}, and takes effect at the next boot.")
        return [self.deviation(reason, REBOOT) for reason in _debts(self.run.state.reboots, self.component)]


class Restarts(Step):
    """Restarts the units whose files changed, when the caller says that the node is drained."""

    kind = "service"
    order = Order.RESTARTS

    def claims(self) -> list[str]:
        return []

    def _owed(self) -> list[str]:
        return _debts(self.run.state.restarts, self.component)

    def plan(self) -> list[HostChange]:
        # The driver's daemons can't start between its new libraries and its old module. The reboot restarts them.
        awaits_driver = self.component == "driver" and not self.run.settled
        units = self._owed() if self.run.restart and not awaits_driver else []
        return [HostChange(self.component, self.kind, unit, "restart", RESTART, disruptive=True) for unit in units]

    def programs(self) -> list[tuple[str, ...]]:
        return [("systemctl",)] if self._owed() else []

    def apply(self) -> None:
        for unit in self._owed():
            self._validate(unit)
            debt = self.run.state.restarts[unit]
            debt["restarting"] = True
            self.run.state.save()
            failure = self._restart(unit)
            if failure:
                self._restore(unit, debt, failure)
            del self.run.state.restarts[unit]
            self.run.state.save()

    def _validate(self, unit: str) -> None:
        """Refuse to stop a unit whose program would not start again. Its files may have been edited since our write."""
        checks = [r.get("validate") or [] for r in self.run.recipe["resources"] if r.get("restart") == unit]
        # An undo and a rollback have no resource that names the check. It may fail on a file that they removed.
        unread = self.run.state.restarts[unit].get("writes", [])
        checks += [write["validate"] or [] for write in unread if self.host.exists(write["path"])]
        for argv in dict.fromkeys(map(tuple, checks)):
            if reason := refusal(self.run, list(argv)):
                raise FleetError(
                    f"{unit} was not restarted, since {argv[0]} refuses its present configuration: {reason} Mend that "
                    f"until `{' '.join(argv)}` passes, then run again."
                )

    def _restart(self, unit: str) -> str | None:
        self.host.must("reload systemd", ["systemctl", "daemon-reload"])
        served = self._serves_cri(unit)
        failure = systemd.bring_up(self.host, "restart", unit)
        if not failure and served and not self._serves_cri(unit):
            return f"its CRI plugin did not load. {systemd.last_words(self.host, unit)}"
        return failure

    def _serves_cri(self, unit: str) -> bool:
        states = cri.plugin_states(self.host) if unit == "containerd.service" else []
        return bool(states) and "error" not in states

    def _restore(self, unit: str, debt: OwedRestart, failure: str) -> None:
        files = writes.take_back_unread(self.run, debt)
        again = self._restart(unit)
        del self.run.state.restarts[unit]
        self.run.state.save()
        outcome = f"and it still does not start: {again}" if again else "and it runs again."
        raise FleetError(f"{unit} did not start with its new configuration: {failure} {files}, {outcome}")

    def verify(self) -> list[Deviation]:
        for unit in _debts(self.run.state.restarts, self.component, deferred=True):
            self.run.note(f"{unit} has new configuration, which takes effect at the next boot.")
        return [self.deviation(f"{unit} has not read its new configuration", RESTART) for unit in self._owed()]
