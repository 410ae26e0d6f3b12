"""`nvidia-smi --gpu-reset`, and nvidia-bug-report.sh.

The reset's rules are from the manual page of nvidia-smi 550, and its two sentences from NVIDIA/NVSentinel issue 1690.
That the script adds `.gz` to its file's name is from that repository's gpu-reset/gpu_reset.sh.
"""

from __future__ import annotations

import contextlib
import glob
import gzip
import time
from pathlib import Path

from .files import SHARED, Data, Refusal, option
from .kernel import Kernel, holders


def _clients() -> list[str]:
    """The lab's device plugin only idles, where the real one has NVML open. From Hopper on, Fabric Manager may stay."""
    found, holding = [], holders(("/dev/nvidia",))
    for file in glob.glob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            command = Path(file).read_text()
            if "nvidia-device-plugin" in command or (
                int(file.split("/")[2]) in holding and "nv-fabricm" not in command
            ):
                found.append(command)
    return found


def reset(gpus: list[Data]) -> None:
    with Kernel.change() as kernel:
        if _clients() or kernel.faults.get("reset_fails") or any(gpu["persistence_mode"] == "Enabled" for gpu in gpus):
            raise Refusal("\n".join(f"GPU {gpu['pci.bus_id']}: In use by another client" for gpu in gpus), 255)
        kernel.modules["nvidia"].pop("gpus", None)
        if "xid_persists" in kernel.faults:
            kernel.log_xid(*kernel.faults["xid_persists"])
    with open(SHARED / "unit-starts", "a") as file:
        file.write("gpu-reset\n")
    print("".join(f"GPU {gpu['pci.bus_id']} was successfully reset.\n" for gpu in gpus) + "All done.")


def bug_report(args: list[str]) -> None:
    with gzip.open(f"{option(args, '--output-file') or 'nvidia-bug-report.log'}.gz", "wt") as file:
        file.write((SHARED / "boot/dmesg").read_text())
    while Kernel().faults.get("bug_report_hangs"):
        time.sleep(1)
