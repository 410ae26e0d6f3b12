"""The programs that manage a machine's links, for the machines that have the key `network`."""

from __future__ import annotations

import shutil
from pathlib import Path

from .guest.files import Data
from .image import addition

# systemd-networkd is in the nodes' image.
PACKAGES = {"networkd": (), "netplan": ("netplan.io",), "networkmanager": ("network-manager",)}
FOLDERS = ("bin", "etc", "lib", "usr/bin", "usr/lib", "usr/libexec", "usr/sbin", "usr/share")


def seed(folder: Path, machine: Data) -> None:
    """Put what guest/network.py installs into a machine's seed folder."""
    if machine["network"]:
        packages = ["iputils-ping", *PACKAGES[machine["network"]]]
        shutil.copy(addition(machine["network"], packages, FOLDERS), folder / "network.tar")
