"""Debian's programs that a machine gets by its key `tools`."""

from __future__ import annotations

import shutil
from pathlib import Path

from .guest.files import Data
from .image import addition

# `images` installs nothing: it lets the machine's containerd pull from the lab's registry.
PACKAGES = {
    "mpi": ("openmpi-bin", "python3-mpi4py"),
    "ibsim": ("ibsim-utils", "infiniband-diags"),
    "lldp": ("lldpd",),
    "images": (),
}
FOLDERS = ("etc/openmpi", "lib", "usr/bin", "usr/lib", "usr/sbin", "usr/share/openmpi")


def seed(folder: Path, machine: Data) -> None:
    """Put what guest/tools.py installs into a machine's seed folder."""
    for name in (each for each in machine["tools"] if PACKAGES[each]):
        (folder / f"{name}.tar").unlink(missing_ok=True)
        shutil.copy(addition(name, PACKAGES[name], FOLDERS), folder)
