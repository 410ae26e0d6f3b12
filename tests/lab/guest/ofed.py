"""A stand-in for openibd, after ofed_scripts/mod_load_funcs of DOCA 3.2.1 (knneth/mlnx-ofa_kernel 28502354)."""

from __future__ import annotations

import re
from pathlib import Path

from .files import Refusal
from .kernel import Kernel, find_module, release

OFED_MODULES = ("mlx5_core", "ib_core", "ib_uverbs", "mlx5_ib", "ib_umad", "rdma_ucm")


def openibd(args: list[str]) -> None:
    """Swap the RDMA modules in memory for those on disk. `stop` only unloads. A module that hangs on them stops it."""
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
