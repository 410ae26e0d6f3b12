"""The settings that make a RoCE rail lossless: trust, PFC, ECN and the traffic class.

A card forgets them at each boot. So each is a line of shell, which is run now and is also in the script of a unit.
The commands and files are those of Mellanox/mlnx-tools 8fbfd9c, NVIDIA/doroce-linux 6dc37a7 and iproute2's dcb.
"""

from __future__ import annotations

import re
import shlex
from typing import Callable, Iterator, NamedTuple, cast

from ..._errors import FleetError
from ..._facts.ports import INFINIBAND
from ..._host import HEADER, Host
from ..._resources import Lossless, Rail, Resource
from ..files import File, own_file
from ..services import Service
from ..step import NONE, RESTART, Deviation, HostChange, Order, Run, Step
from . import live

_UNIT = "accel-fleet-lossless.service"
_SCRIPT = "/etc/accel-fleet/lossless.sh"
_UNIT_TEXT = f"""[Unit]
Description=Make the RoCE rails lossless
After=openibd.service systemd-modules-load.service
Before=kubelet.service slurmd.service
ConditionPathExists={_SCRIPT}

[Service]
Type=oneshot
TimeoutStartSec=600
ExecStart=/bin/sh {_SCRIPT}

[Install]
WantedBy=multi-user.target
"""
# A driver that is loaded anew, as the Network Operator's is after each boot, has forgotten them too.
_RULE = f'ACTION=="add", SUBSYSTEM=="infiniband", TAG+="systemd", ENV{{SYSTEMD_WANTS}}+="{_UNIT}"\n'
_CM = "/sys/kernel/config/rdma_cm"
_ECN_CAPABLE = 0b10


def traffic_class(dscp: int) -> int:
    return dscp << 2 | _ECN_CAPABLE


class _Control(NamedTuple):
    """One setting of one rail. `read` gives None where the card or its driver has no such setting."""

    name: str
    wanted: str
    read: Callable[[], str | None]
    # The command that sets a value. None where there is nothing to do for it.
    write: Callable[[str], str | None]
    required: bool = False


def _nvidia_qos(host: Host, interface: str, dscp: int, flags: str) -> Iterator[_Control]:
    program = ["mlnx_qos", "-i", interface]

    def read(pattern: str) -> str | None:
        shown = host.ask(*program)
        return ",".join(" ".join(re.findall(pattern, shown.out)).split()) if shown.ok else None

    def setter(option: str, prefix: str = "") -> Callable[[str], str | None]:
        return lambda value: shlex.join([*program, option, prefix + value]) + " >/dev/null" if value else None

    yield _Control("trust", "dscp", lambda: read(r"Priority trust state: (dscp|pcp)"), setter("--trust"), True)
    mapped = rf"prio:(\d) dscp:(?:\d\d,)*{dscp:02d},"
    yield _Control(
        f"priority of DSCP {dscp}", str(dscp >> 3), lambda: read(mapped), setter("--dscp2prio", f"set,{dscp},"), True
    )
    yield _Control("PFC", flags, lambda: read(r"\tenabled +([01 ]+)"), setter("--pfc"), True)


def _dcb(host: Host, interface: str, dscp: int, flags: str) -> Iterator[_Control]:
    def priority() -> str | None:
        shown = host.ask("dcb", "-N", "app", "show", "dev", interface, "dscp-prio")
        return "".join(re.findall(rf"\b{dscp}:(\d)", shown.out)[-1:]) if shown.ok else None

    def set_priority(value: str) -> str:
        verb, mapping = ("replace", f"{dscp}:{value}") if value else ("del", f"{dscp}:{dscp >> 3}")
        return shlex.join(["dcb", "app", verb, "dev", interface, "dscp-prio", mapping])

    def pfc() -> str | None:
        shown = host.ask("dcb", "pfc", "show", "dev", interface, "prio-pfc")
        return ",".join(str(int(word == "on")) for word in re.findall(r"\d:(on|off)", shown.out)) if shown.ok else None

    def set_pfc(value: str) -> str:
        paused = [f"{at}:on" for at, flag in enumerate(value.split(",")) if flag == "1"]
        return shlex.join(["dcb", "pfc", "set", "dev", interface, "prio-pfc", "all:off", *paused])

    yield _Control(f"priority of DSCP {dscp}", str(dscp >> 3), priority, set_priority, True)
    yield _Control("PFC", flags, pfc, set_pfc, True)


def _attribute(host: Host, name: str, path: str, wanted: int) -> _Control:
    def read() -> str | None:
        if not host.exists(path):
            return None
        # The traffic class reads "Global tclass=106", or nothing while it is -1.
        found = re.match(r"(?:Global tclass=)?(\d+)", host.value(path))
        return found[1] if found else "-1"

    quoted = shlex.quote(path)
    return _Control(name, str(wanted), read, lambda value: f"[ ! -e {quoted} ] || echo {value} >{quoted}")


def _connection_manager(host: Host, rail: Rail, name: str, attribute: str, wanted: str) -> _Control:
    """A default of RDMA-CM. It shows only in a folder made for it, which would pin the module if it stayed."""
    folder = shlex.quote(f"{_CM}/{rail['device']}")
    path = f"{folder}/ports/{rail['port']}/{attribute}"

    def within(command: str) -> str:
        return (
            f"[ ! -d {_CM} ] || (mkdir {folder} 2>/dev/null && trap {shlex.quote(f'rmdir {folder}')} EXIT; {command})"
        )

    def read() -> str | None:
        return (host.ask("sh", "-c", within(f"cat {path}")).out.strip() or None) if host.exists(_CM) else None

    return _Control(name, wanted, read, lambda value: within(f"echo {shlex.quote(value)} >{path}"))


def _controls(host: Host, rail: Rail, lossless: Lossless) -> list[_Control]:
    interface, dscp = str(rail["interface"]), lossless["dscp"]
    flags = ",".join(str(int(priority in lossless["pfc"])) for priority in range(8))
    tool = _nvidia_qos if rail["vendor"] == "mellanox" and host.which("mlnx_qos") else _dcb
    ecn, tos = f"/sys/class/net/{interface}/ecn", traffic_class(dscp)
    controls = [
        *tool(host, interface, dscp, flags),
        _attribute(host, f"ECN marks on priority {dscp >> 3}", f"{ecn}/roce_np/enable/{dscp >> 3}", 1),
        _attribute(host, f"ECN reaction on priority {dscp >> 3}", f"{ecn}/roce_rp/enable/{dscp >> 3}", 1),
        _attribute(host, "traffic class", f"{INFINIBAND}/{rail['device']}/tc/{rail['port']}/traffic_class", tos),
        _connection_manager(host, rail, "RDMA-CM's class", "default_roce_tos", str(tos)),
        _connection_manager(host, rail, "RDMA-CM's version", "default_roce_mode", "RoCE v2"),
    ]
    if lossless["cnp_dscp"] is not None:
        controls.append(_attribute(host, "DSCP of congestion notices", f"{ecn}/roce_np/cnp_dscp", lossless["cnp_dscp"]))
    return controls


class _Setting(Step):
    kind = "lossless"
    order = Order.RAILS

    def __init__(self, run: Run, resource: Resource, rail: Rail, control: _Control) -> None:
        super().__init__(run, resource, f"{rail['interface']} {control.name}")
        self.rail, self.what = rail, control.name

    def _control(self) -> _Control:
        """Looked up anew, since this run may have installed NVIDIA's tools."""
        return next(
            each for each in _controls(self.host, self.rail, _lossless(self.resource)) if each.name == self.what
        )

    def plan(self) -> list[HostChange]:
        if not self.host.live or self.rail["interface"] not in live.links(self.host):
            return []
        control = self._control()
        now = control.read()
        if now is None and self.run.settled and control.required:
            raise FleetError(
                f"{live.name_of(self.rail)} can't be made lossless: neither mlnx_qos nor dcb can read its "
                f"{control.name}. "
                "Check that its driver has DCB and that the host has iproute2's dcb, or leave accel_rails.lossless out."
            )
        if now is None and self.run.settled:
            self.run.note(f"Not set, since the rails' driver has no such setting: {control.name}.")
        if now in (None, control.wanted):
            return []
        text = f"set from {now or 'none'} to {control.wanted}"
        return [_gated(self, text, self.rail)]

    def apply(self) -> None:
        control = self._control()
        self.remember({"undo": control.write(control.read() or "")})
        self.run.state.save()
        self.host.must(
            f"set the {control.name} of {live.name_of(self.rail)}", ["sh", "-c", str(control.write(control.wanted))]
        )

    def verify(self) -> list[Deviation]:
        hint = "See whether lldpad or the card's firmware sets it"
        return (
            [self.deviation(f"The {self.what} of {live.name_of(self.rail)} does not hold. {hint}")]
            if self.plan()
            else []
        )


class SettingUndo(Step):
    kind = "lossless"
    order = Order.RAILS

    def plan(self) -> list[HostChange]:
        interface = self.name.partition(" ")[0]
        rail = live.verified_rails(self.run).get(interface, Rail(interface=interface))
        return [_gated(self, "set back", rail)] if self.record else []

    def apply(self) -> None:
        command = self.record["undo"]
        if (
            command
            and self.name.partition(" ")[0] in live.links(self.host)
            and not self.host.run(["sh", "-c", command]).ok
        ):
            self.run.leave(f"{self.name} keeps our value until the next boot")
        self.forget()


def _gated(step: Step, text: str, rail: Rail) -> HostChange:
    busy = live.in_use(step.run, [rail])
    return HostChange(step.component, step.kind, step.name, text, RESTART if busy else NONE, disruptive=busy)


def _lossless(resource: Resource) -> Lossless:
    return cast(Lossless, resource["network"]["lossless"])


def lossless_steps(run: Run, resource: Resource) -> list[Step]:
    rails = [rail for rail in resource["network"]["rails"] if rail["link_layer"] == "ethernet" and rail["interface"]]
    controls = [(rail, control) for rail in rails for control in _controls(run.host, rail, _lossless(resource))]
    awaited = " && ".join(
        f"[ -e {shlex.quote(INFINIBAND + '/' + str(rail['device']))} ]" for rail in rails if rail["device"]
    )
    lines = [
        HEADER + "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        f"for _ in $(seq 60); do {awaited or 'true'} && break; sleep 1; done",
        "modprobe -q rdma_cm",
        *(f"{control.write(control.wanted)} || status=1" for _rail, control in controls),
        'exit "${status:-0}"\n',
    ]
    script: Resource = {
        "type": "file",
        "component": resource["component"],
        "path": _SCRIPT,
        "content": "\n".join(lines),
    }
    return [
        own_file(run, resource, f"/etc/systemd/system/{_UNIT}", _UNIT_TEXT),
        own_file(run, resource, "/etc/udev/rules.d/90-accel-fleet-lossless.rules", _RULE),
        Service(run, {"type": "service", "component": resource["component"], "start": False}, _UNIT),
        File(run, script, Order.RAILS),
        *(_Setting(run, resource, rail, control) for rail, control in controls),
    ]
