"""Stop whatever keeps NVIDIA's GPUs from a reset, and start it again."""

from __future__ import annotations

import json
import re
from typing import Sequence

from .._engine import systemd
from .._engine.gpu.steps import MONITORS
from .._errors import FleetError
from .._host import Host
from .._users import DAEMONS, accelerator_users

# What has been stopped, so that a later call can start it should this one be killed. A reboot does that too.
_STOPPED = "/run/accel-fleet-stopped.json"
# In the order of stopping: what would start a holder again, then the holders, each before what it needs.
_UNITS = (
    "accel-fleet-gpu.timer", "nvidia-cdi-refresh.path", "nvidia-cdi-refresh.service", "nvsm.service", *MONITORS,
    "nvidia-gridd.service", "nvidia-imex.service", "nvidia-persistenced.service", "nvidia-fabricmanager.service",
)  # fmt: skip
# Stopping these would end more than the process that holds the GPU.
_SHARED = re.compile(r"(ssh|cron|containerd|docker|crio|kubelet|k3s|rke2|user@)")
_FILES = re.compile(r"/dev/nvidia")


def stop(host: Host, smi: Sequence[str], ignored: Sequence[str]) -> None:
    """Stop what holds the GPUs, and record it for `restore`.

    `ignored` are the names of the site's own daemons that may be stopped.
    """
    candidates = dict.fromkeys([*_own_units(host, ignored), *_UNITS])
    units = [unit for unit in candidates if systemd.active(systemd.show_among(host, unit, list(candidates)))]
    listing = host.run([*smi, "--query-gpu=uuid,persistence_mode", "--format=csv,noheader"], 60)
    persistent = re.findall(r"^(GPU-\S+), Enabled$", listing.out, re.MULTILINE)
    modules = ["nvidia_drm"] if host.exists("/sys/module/nvidia_drm") else []
    host.write(_STOPPED, json.dumps({"units": units, "persistent": persistent, "modules": modules}).encode())
    for unit in units:
        host.must(f"stop {unit}", ["systemctl", "stop", "--", unit], systemd.JOB_SECONDS)
    # Where these fail, the reset says what still holds the GPU.
    for uuid in persistent:
        host.run([*smi, "-pm", "0", "-i", uuid], 60)
    for module in modules:
        host.run(["modprobe", "-r", module], 60)


def restore(host: Host, smi: Sequence[str]) -> None:
    """Undo `stop`, if it has left anything stopped. One failure keeps nothing else from starting."""
    if not (text := host.read(_STOPPED)):
        return
    stopped = json.loads(text)
    for module in stopped["modules"]:
        host.run(["modprobe", module], 60)
    failures = [
        f"{unit}: {why}" for unit in reversed(stopped["units"]) if (why := systemd.bring_up(host, "start", unit))
    ]
    for uuid in stopped["persistent"]:
        host.run([*smi, "-pm", "1", "-i", uuid], 60)
    host.remove(_STOPPED)
    if failures:
        raise FleetError(f"Could not start {'; '.join(failures)}")


def _own_units(host: Host, ignored: Sequence[str]) -> list[str]:
    """The site's units in which a daemon holds a GPU."""
    names = {*DAEMONS, *(name[:15] for name in ignored)} - {"nvidia-smi"}
    daemons = [each for each in accelerator_users(host, _FILES, ()) if each["name"] in names and not each["pod"]]
    groups = "\n".join(host.value(f"/proc/{each['pid']}/cgroup") for each in daemons)
    units = re.findall(r"/system\.slice/(?:\S+\.slice/)*([^/\n]+\.service)$", groups, re.MULTILINE)
    return [unit for unit in units if unit not in _UNITS and not _SHARED.match(unit)]
