"""Steps that enable and start systemd services, and set the limits of their processes."""

from __future__ import annotations

import re

from .._errors import FleetError
from .._facts.daemons import is_enabled
from .._resources import Resource
from .._users import accelerator_users
from . import effects, systemd
from .files import own_file
from .step import RESTART, Deviation, HostChange, Order, Run, Step

_LIMIT_ROWS = {"MEMLOCK": "Max locked memory", "STACK": "Max stack size", "NOFILE": "Max open files"}


def _properties(step: Step) -> dict[str, str]:
    units = {service["name"] for service in step.run.resources("service")}
    units |= {str(limit["unit"]) for limit in step.run.resources("limit")}
    return systemd.show_among(step.host, step.name, sorted(units))


class _Unit(Step):
    kind = "service"

    def enablement(self) -> str:
        by_links = "enabled" if is_enabled(self.host, self.name) else "disabled"
        if not self.host.live:
            return by_links
        cached = _properties(self).get("UnitFileState", "")
        # Until its next reload, systemd shows the state that it last read.
        if {cached, by_links} == {"enabled", "disabled"}:
            return self.host.ask("systemctl", "is-enabled", "--", self.name).out.strip() or cached
        return cached

    def systemctl(self, verb: str) -> None:
        # A reload can cut running containers off from their GPUs.
        where = "--no-reload" if self.host.live else f"--root={self.host.root}"
        self.host.must(f"{verb} {self.name}", ["systemctl", where, verb, "--", self.name], systemd.JOB_SECONDS)

    def programs(self) -> list[tuple[str, ...]]:
        return [("systemctl",)]

    def running(self) -> bool:
        return systemd.active(_properties(self))


class Service(_Unit):
    """Enables a unit and starts it, unless `start` is false: some units must only ever start with the machine."""

    order = Order.SERVICES

    def _todo(self) -> list[str]:
        enablement = self.enablement()
        if enablement == "masked":
            raise FleetError(f"{self.name} is masked, and this host needs it. Run `systemctl unmask {self.name}`.")
        start = self.resource.get("start", True) and self.host.live and self.run.settled and not self.running()
        todo = []
        if enablement in ("", "disabled"):
            todo.append("enable")
        if start:
            todo.append("start")
        elif self._is_outdated() and not accelerator_users(self.host):
            todo.append("reload")
        return todo

    def _is_outdated(self) -> bool:
        """Whether it runs with an earlier text of its unit. A reload waits while it could harm running containers."""
        wanted = self.resource.get("description")
        return (
            bool(wanted)
            and self.running()
            and systemd.show(self.host, self.name, "Description")["Description"] != wanted
        )

    def _needs_reload(self) -> bool:
        """Whether systemd has loaded the unit without our drop-in as the recipe has it."""
        drop_ins = [
            r for r in self.run.resources("file") if r["path"].startswith(f"/etc/systemd/system/{self.name}.d/")
        ]
        if not drop_ins or _properties(self).get("LoadState") != "loaded":
            return False
        unwritten = any(self.host.read(file["path"]) != file.get("content") for file in drop_ins)
        return unwritten or _properties(self).get("NeedDaemonReload") == "yes"

    def plan(self) -> list[HostChange]:
        todo = self._todo()
        if "start" in todo and self._needs_reload() and accelerator_users(self.host):
            # A reload can cut running containers off from their GPUs.
            return [self.change(f"reload systemd, {' and '.join(todo)}", RESTART, disruptive=True)]
        return [self.change(" and ".join(todo))] if todo else []

    def apply(self) -> None:
        todo = self._todo()
        self.remember(
            {
                "enabled": "enable" not in todo,
                "running": self.running(),
                "boot_only": not self.resource.get("start", True),
            }
        )["harmless"] = self.resource.get("harmless", False)
        self.run.state.save()
        if "enable" in todo:
            self.systemctl("enable")
        if "start" not in todo and "reload" not in todo:
            return
        if self._needs_reload() or "reload" in todo:
            self.host.must("reload systemd", ["systemctl", "daemon-reload"])
        failure = systemd.bring_up(self.host, "restart" if "reload" in todo else "start", self.name)
        if failure:
            raise FleetError(f"{self.name} does not start: {failure}")

    def verify(self) -> list[Deviation]:
        if self._is_outdated():
            self.run.note(f"{self.name} changes when a run finds the accelerators idle, or at the next boot.")
        if "start" not in self._todo():
            return []
        return [self.deviation(f"{self.name} is not running: {systemd.last_words(self.host, self.name)}")]


class ServiceUndo(_Unit):
    order = Order.STOPS

    def _stops(self) -> bool:
        """Whether the undo stops the unit.

        One that only a boot starts keeps running until the next boot: openibd unloads the NIC's driver as it stops.
        """
        verified = self.run.state.good_resources()
        boot_only = self.record.get("boot_only") or any(
            resource.get("name") == self.name and resource.get("start") is False for resource in verified
        )
        return not boot_only and not self.record["running"] and self.running()

    def plan(self) -> list[HostChange]:
        if not self.record:
            return []
        if self._stops():
            return [
                self.change("stop") if self.record.get("harmless") else self.change("stop", RESTART, disruptive=True)
            ]
        return [self.change("forget" if self.record["enabled"] else "disable")]

    def apply(self) -> None:
        if self._stops():
            self.systemctl("stop")
        if not self.record["enabled"] and self.enablement() == "enabled":
            self.systemctl("disable")
        self.forget()


class _Limit(Step):
    """Checks a limit in the unit's running process, which is what its containers inherit."""

    kind = "limit"
    order = Order.SERVICES

    def _wrong(self) -> str | None:
        pid = _properties(self).get("MainPID", "0")
        row = re.search(
            rf"^{_LIMIT_ROWS[self.resource['limit']]}\s+(\S+)", self.host.value(f"/proc/{pid}/limits"), re.M
        )
        wanted = str(self.resource["value"]).replace("infinity", "unlimited")
        if pid == "0" or not row or row.group(1) == wanted or self.name in self.run.state.restarts:
            return None
        return f"{self.name} runs with Limit{self.resource['limit']} {row.group(1)}, not {wanted}"

    def _configured(self) -> bool:
        name = f"Limit{self.resource['limit']}"
        return systemd.show(self.host, self.name, name).get(name) == str(self.resource["value"])

    def plan(self) -> list[HostChange]:
        if effects.defers(self.run, self.resource) or not self._wrong() or not self._configured():
            return []
        return [self.change(f"restart for Limit{self.resource['limit']}", RESTART)]

    def apply(self) -> None:
        effects.owe_restart(self.run, self.component, self.name, {})
        self.run.state.save()

    def verify(self) -> list[Deviation]:
        wrong = self._wrong()
        if not wrong or not self.host.exists(self.resource["path"]):
            return []
        unread = _properties(self).get("NeedDaemonReload") == "yes"
        if effects.defers(self.run, self.resource) and (unread or self._configured()):
            self.run.note(f"{wrong}, until the next boot.")
            return []
        return [self.deviation(f"{wrong}. See which file overrides ours in `systemctl cat {self.name}`")]


def limit_steps(run: Run, resource: Resource) -> list[Step]:
    unit, limit = str(resource["unit"]), resource["limit"]
    path = f"/etc/systemd/system/{unit}.d/zz-accel-fleet-{limit.lower()}.conf"
    content = f"[Service]\nLimit{limit}={resource['value']}\n"
    return [
        own_file(run, resource, path, content, more={"restart": unit, "defer": resource.get("defer", False)}),
        _Limit(run, {**resource, "path": path}, unit),
    ]
