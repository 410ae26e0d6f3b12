"""The remedies that need no reboot: restart a daemon, and reset NVIDIA's GPUs."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
from typing import Iterator, Sequence

from .. import _repair_files, _watch_files
from .._engine import systemd
from .._engine.gpu.boot import SCRIPT
from .._errors import FleetError
from .._health.logs import last_xid
from .._host import Host
from .._nvidia_smi import find_program
from . import holders

_RESET_SECONDS = 600


def restart(host: Host, units: Sequence[str]) -> None:
    """Restart those of the units that the host is meant to run."""
    states = {unit: systemd.show(host, unit) for unit in units}
    wanted = [unit for unit in units if states[unit].get("UnitFileState") == "enabled" or systemd.active(states[unit])]
    if not wanted:
        raise FleetError(f"The host has not enabled {' or '.join(units)}.")
    for unit in wanted:
        if why := systemd.bring_up(host, "restart", unit):
            raise FleetError(f"Could not restart {unit}: {why}")


def reset(host: Host, ignored: Sequence[str]) -> None:
    """Reset all GPUs at once, which is the one way that every generation of NVLink allows."""
    if not (smi := find_program(host)):
        raise FleetError("nvidia-smi was not found.")
    with _undisturbed():
        holders.restore(host, smi)
        try:
            holders.stop(host, smi, ignored)
            before = last_xid(host.run(["dmesg"]).out)
            host.must("reset the GPUs", [*smi, "--gpu-reset"], _RESET_SECONDS)
            host.write(_repair_files.LAST_RESET, json.dumps(before).encode())
            if host.exists(SCRIPT):
                host.must("put the GPUs' settings back", [SCRIPT], _RESET_SECONDS)
        finally:
            holders.restore(host, smi)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Go on if the controller dies, and keep the watch and any other reset waiting."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with open(os.open(_watch_files.LOCK, os.O_RDWR | os.O_CREAT, 0o600), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
