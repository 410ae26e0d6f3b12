"""Stand-ins for the programs of Intel Gaudi, AMD and DOCA-OFED."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .files import Refusal, option
from .kernel import Kernel, find_module, release
from .live import gaudi_interfaces
from .toolkit import write_cdi

OFED_MODULES = ("mlx5_core", "ib_core", "ib_uverbs", "mlx5_ib", "ib_umad", "rdma_ucm")


def hl_smi(args: list[str]) -> None:
    kernel = Kernel()
    cards = kernel.bound("habanalabs")
    if not cards:
        raise Refusal("habanalabs driver is not loaded or no AIPs available, aborting...")
    names = (option(args, "-Q", "--query-aip") or "index,name,bus_id,driver_version").split(",")
    if "noheader" not in (option(args, "-f", "--format") or ""):
        print(", ".join(names))
    for card in cards:
        fields = {
            "index": card["index"],
            "module_id": card["index"],
            "bus_id": card["address"],
            "name": card["product"],
            "driver_version": kernel.version("habanalabs"),
            "memory.used": "768 MiB",
            "memory.total": f"{card['memory_mib']} MiB",
            "temperature.aip": "31 C",
        }
        if unknown := set(names) - fields.keys():
            raise Refusal(f"Invalid query field: {min(unknown)}")
        print(", ".join(str(fields[name]) for name in names))


def ip(args: list[str]) -> None:
    """`ip link set` for Gaudi's ports, which exist only in the simulated sysfs. All else goes to the real program."""
    names = set(args) & gaudi_interfaces(Kernel()).keys()
    if not names or args[:2] != ["link", "set"]:
        os.execv("/bin/ip", ["ip", *args])
    with Kernel.change() as kernel:
        up = set(kernel.memory["links_up"])
        kernel.memory["links_up"] = sorted(up | names if "up" in args else up - names if "down" in args else up)


def amd_ctk(args: list[str]) -> None:
    if args[:2] != ["cdi", "generate"]:
        raise Refusal(f"The lab's amd-ctk knows only `cdi generate`, not `{' '.join(args)}`.", 3)
    cards = [f"/dev/dri/renderD{128 + card['index']}" for card in Kernel().bound("amdgpu")]
    if not cards:
        raise Refusal("amdgpu driver unavailable")
    write_cdi(option(args, "--output") or "/etc/cdi/amd.json", "amd.com/gpu", cards, [])


def openibd(args: list[str]) -> None:
    """Swap the RDMA modules in memory for those on disk. A module that hangs on them stops it."""
    with Kernel.change() as kernel:
        on_disk = (find_module("mlx5_core", release()) or {}).get("version")
        if args[0] != "start" or kernel.version("mlx5_core") != on_disk:
            for name in OFED_MODULES:
                if users := set(kernel.users(name)) - set(OFED_MODULES):
                    raise Refusal(f"rmmod: ERROR: Module {name} is in use by: {' '.join(sorted(users))}")
            for name in reversed(OFED_MODULES):
                kernel.unload(name)
        if args[0] != "stop":
            if on_disk is None:
                raise Refusal("Module mlx5_core belongs to the kernel, which is not a part of MLNX_OFED [FAILED]")
            skip_umad = re.search(r"(?m)^UMAD_LOAD=no", Path("/etc/infiniband/openib.conf").read_text())
            for name in OFED_MODULES:
                if name != "ib_umad" or not skip_umad:
                    kernel.insert(name)
