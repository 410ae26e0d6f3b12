"""What a host has to be tested with, and what stands in the way."""

from __future__ import annotations

import fcntl
import os
import socket
import struct
from typing import Any

from .._diag.run import nvidia_devices
from .._facts import ownership
from .._facts.ports import read_port
from .._facts.rails import rails_of
from .._facts.shapes import Facts
from .._hardware.vendors import VENDORS
from .._host import Host
from .._users import accelerator_users
from .containers import client_of

_SIOCGIFADDR = 0x8915
_PROGRAMS = ("all_reduce_perf", "mpirun", "ib_write_bw")


def outfit(host: Host, facts: Facts, path: list[str], interface: str | None) -> dict[str, Any]:
    os.environ["PATH"] = ":".join([*path, os.environ.get("PATH", "")])
    own = ownership.own_devices(facts)["accelerators"]
    main = [gpu for gpu in own if gpu["model"] == own[0]["model"] and gpu["driver"] == VENDORS[gpu["vendor"]].module]
    nvidia = bool(main) and main[0]["vendor"] == "nvidia" and not facts["kubelet"]["running"]
    devices = nvidia_devices(host) if nvidia else []
    interface = interface or facts["default_interface"]
    rails = [rail for rail in rails_of(facts) if rail["device"]]
    return {
        "devices": len(main),
        "answers": bool(devices) or not nvidia,
        "product": devices[0]["name"] if devices else "",
        "mig": any(device["mig"] for device in devices),
        "busy": accelerator_users(host, claims=False),
        "programs": {name: host.which(name) for name in _PROGRAMS},
        "engine": client_of(host, facts),
        "interface": interface,
        "address": _address(interface) if interface else None,
        "rails": [{**rail, **read_port(host, str(rail["device"]), rail["port"])} for rail in rails],
    }


def _address(interface: str) -> str | None:
    with socket.socket() as handle:
        try:
            return socket.inet_ntoa(fcntl.ioctl(handle, _SIOCGIFADDR, struct.pack("256s", interface.encode()))[20:24])
        except OSError:
            return None
