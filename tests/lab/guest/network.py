"""netplan, systemd-networkd or NetworkManager on a node: Debian's programs, set up as a site would have them."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from .files import SHARED, Data, link, put, remove
from .kernel import Kernel

ARCHIVE = SHARED / "seed/network.tar"
UNITS = Path("/usr/lib/systemd/system")
WANTS = Path("/etc/systemd/system/multi-user.target.wants")
# A node has no udev. Both daemons go without where /sys is read-only.
WITHOUT_UDEV = "[Service]\nReadOnlyPaths=/sys\n"
# The site's own files, for the management link. NetworkManager finds that link set up, and leaves it so.
SITE = {
    "networkd": (
        "/etc/systemd/network/10-uplink.network",
        "[Match]\nName=tap0\n\n[Network]\nAddress=10.0.2.100/24\nGateway=10.0.2.2\n",
    ),
    "netplan": (
        "/etc/netplan/50-cloud-init.yaml",
        "network:\n  version: 2\n  ethernets:\n    tap0:\n      addresses: [10.0.2.100/24]\n"
        "      routes: [{to: default, via: 10.0.2.2}]\n",
    ),
    "networkmanager": ("/etc/NetworkManager/conf.d/site.conf", "[main]\ndns=none\nhostname-mode=none\n"),
}
FOLLOWER = "[Service]\nExecStart=/opt/lab/bin/follow-addresses\n"


def install(machine: Data) -> None:
    kind = machine["network"]
    subprocess.run(["tar", "-C", "/", "--keep-directory-symlink", "-xf", ARCHIVE], check=True)
    subprocess.run(["ldconfig"], check=True)
    # NetworkManager brings udev along, which can't run here.
    for path in UNITS.glob("sysinit.target.wants/*udev*"):
        remove(path)
    for path in UNITS.glob("sockets.target.wants/*udev*"):
        remove(path)
    put(*SITE[kind], 0o600 if kind == "netplan" else 0o644)
    daemon = "NetworkManager.service" if kind == "networkmanager" else "systemd-networkd.service"
    put(UNITS / f"{daemon}.d/lab.conf", WITHOUT_UDEV)
    put(UNITS / "lab-addresses.service", FOLLOWER)
    # netplan's generator starts networkd itself.
    for unit in ["lab-addresses.service"] + ([] if kind == "netplan" else [daemon]):
        link(WANTS / unit, UNITS / unit)
    os.symlink("/dev/null", "/etc/systemd/system/systemd-networkd-wait-online.service")


def follow_addresses(_args: list[str]) -> None:
    """Keep the GID tables in step with the interfaces' addresses, as the RDMA core does."""
    events = subprocess.Popen(["ip", "monitor", "address", "link"], stdout=subprocess.PIPE)
    while True:
        with Kernel.change() as kernel:
            shown = json.loads(subprocess.check_output(["ip", "-4", "-j", "address", "show", "up"]))
            kernel.memory["addresses"] = {
                each["ifname"]: [address["local"] for address in each["addr_info"]] for each in shown if each
            }
            kernel.memory["mtus"] = {each["ifname"]: each["mtu"] for each in shown if each}
        if not os.read(events.stdout.fileno(), 1 << 20):
            return
