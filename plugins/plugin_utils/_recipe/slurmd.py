"""The component `slurm`: slurmd starts only once the device files exist, and may lock any amount of memory."""

from __future__ import annotations

from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.shapes import Facts
from ...module_utils._host import HEADER
from ...module_utils._resources import Resource

DROP_IN_PATH = "/etc/systemd/system/slurmd.service.d/zz-accel-fleet.conf"
_SCRIPT_PATH = "/usr/local/sbin/accel-fleet-await-gpus"
_DROP_IN = f"""{HEADER}[Unit]
After=systemd-modules-load.service nvidia-persistenced.service nvidia-fabricmanager.service accel-fleet-gpu.service

[Service]
LimitMEMLOCK=infinity
ExecStartPre={_SCRIPT_PATH}
TimeoutStartSec=300
"""
_SCRIPT = """#!/bin/sh
{header}# slurmd ends if a file of its gres.conf is missing.
end=$(($(date +%s) + 180))
while :; do
    {prepare}
    set -- {pattern}
    [ -e "$1" ] || set --
    [ $# -ge {count} ] && exit 0
    [ "$(date +%s)" -lt $end ] || break
    sleep 2
done
echo "Only $# of {count} accelerators have a device file. To start slurmd without them, remove {drop_in}." >&2
exit 1
"""
_FILES = {"nvidia": "/dev/nvidia[0-9]*", "amd": "/dev/dri/renderD*", "intel": "/dev/accel/accel[0-9]*"}
# NVIDIA's driver makes no device files. Its programs do, also those of MIG instances.
_PREPARE = {"nvidia": "timeout -s KILL 60 nvidia-smi -L >/dev/null 2>&1"}


def slurmd_resources(facts: Facts, expected: int) -> list[Resource]:
    """Both files take effect at the next boot, since a reload of systemd can cut containers off from their GPUs.

    `expected` counts the accelerators that the bus should have, so that one that has fallen off is still waited for.
    """
    gpus = own_devices(facts)["accelerators"]
    vendor, count = gpus[0]["vendor"], len(gpus) + max(0, expected - len(facts["accelerators"]))
    words = {"prepare": _PREPARE.get(vendor, ":"), "pattern": _FILES[vendor], "count": count}
    script = _SCRIPT.format(header=HEADER, drop_in=DROP_IN_PATH, **words)
    file: Resource = {"type": "file", "component": "slurm"}
    return [
        {**file, "id": "await_gpus", "path": _SCRIPT_PATH, "content": script, "mode": "0755"},
        {**file, "id": "slurmd", "path": DROP_IN_PATH, "content": _DROP_IN},
    ]
