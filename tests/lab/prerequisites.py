"""The system packages that the lab and the tests need."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable

from .errors import LabError

# For each purpose: a program or a file, and its package on Debian and Ubuntu.
NEEDS = {
    "nodes": {
        "podman": "podman",
        "runc": "runc",
        "slirp4netns": "slirp4netns",
        "mmdebstrap": "mmdebstrap",
        "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
        "gpg": "gpg",
        "gpg-agent": "gpg-agent",
        "ssh": "openssh-client",
        "nsenter": "util-linux",
        "mount": "mount",
        "ip": "iproute2",
    },
    "rpm": {"rpmbuild": "rpm", "rpmsign": "rpm", "createrepo_c": "createrepo-c"},
    "tests": {"/usr/share/misc/pci.ids": "pci.ids", "chromium": "chromium", "git": "git"},
    "mirroring": {
        "apt-mirror": "apt-mirror",
        "wget": "wget",
        "dnf": "dnf",
        "/usr/lib/python3/dist-packages/dnf-plugins/reposync.py": "dnf-plugins-core",
    },
    "events": {"java": "default-jre-headless"},
    "vm": {
        "qemu-system-x86_64": "qemu-system-x86",
        "qemu-img": "qemu-utils",
        "grub-mkimage": "grub-common",
        "/usr/lib/grub/i386-pc/biosdisk.mod": "grub-pc-bin",
        "mmdebstrap": "mmdebstrap",
        "mke2fs": "e2fsprogs",
        "ssh": "openssh-client",
    },
}


def missing(*purposes: str) -> list[str]:
    needs = [need for purpose in purposes for need in NEEDS[purpose].items()]
    return sorted({package for need, package in needs if not shutil.which(need, os.F_OK)})


def install(*purposes: str, say: Callable[[str], None] = print) -> None:
    """Name what is missing, then install it where apt can."""
    root = os.geteuid() == 0
    if packages := missing(*purposes):
        names = " ".join(packages)
        if not root or not shutil.which("apt-get"):
            raise LabError(
                f"The lab needs these system packages (Debian's names): {names}. Install them and try again."
            )
        say(f"The lab needs these system packages, and installs them now with apt-get: {names}")
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        # One stale third-party source fails the update, and need not stop the install.
        subprocess.run(["apt-get", "-qq", "update"], stdin=subprocess.DEVNULL, check=False)
        command = ["apt-get", "-qq", "install", "--yes", "--no-install-recommends", *packages]
        if subprocess.run(command, stdin=subprocess.DEVNULL, env=environment, check=False).returncode:
            raise LabError(f"apt-get could not install the lab's system packages. Install them by hand: {names}.")
    if not root and "nodes" in purposes:
        raise LabError("A lab with nodes needs root, to map their users and mount their disks. Run it with sudo.")
