"""Process 1 of a node until systemd takes over: it mounts the simulated kernel and does the initramfs's work."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from .bootloader import initramfs
from .files import SHARED, Refusal, link, load
from .kernel import Kernel, modprobe_config, release
from .mounts import BIND, READ_ONLY_AGAIN, RECURSIVE, make_device, mount

# A node's disk is an overlay, which can't hold containerd's overlays. And device plugins are served from outside.
ON_THE_HOST = (Path("/var/lib/containerd"), Path("/var/lib/kubelet"))
# Node Feature Discovery's worker mounts this, and its stand-in runs outside too.
FEATURES = Path("/etc/kubernetes/node-feature-discovery/features.d")


def _load_drivers(kernel: Kernel) -> None:
    """First what the initramfs holds, under its own copy of the blacklist; then udev's pass over the bus."""
    words = [word.partition("=") for word in Path("/proc/cmdline").read_text().split()]
    banned = ",".join(value for key, _, value in words if key.endswith("blacklist")).split(",")
    image = load(initramfs(release()))
    wanted = dict.fromkeys(name for device in kernel.devices for name in kernel.candidates(device))
    early = [(name, module) for name, module in image.get("modules", {}).items() if name not in image["blacklist"]]
    late = [(name, None) for name in wanted if name not in modprobe_config()["blacklist"]]
    for name, module in early + late:
        if name in wanted and name not in banned:
            with contextlib.suppress(Refusal):
                kernel.insert(name, module=module)


def init(_args: list[str]) -> None:
    os.environ["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    (SHARED / "boot/started").touch()
    mount(SHARED / "boot/sys", "/sys", flags=BIND)
    mount("cgroup2", "/sys/fs/cgroup", "cgroup2")
    machine = load(SHARED / "machine.json")
    if machine["network"]:
        # The settings of the node's own interfaces are the real ones of its network namespace.
        mount("/proc/sys/net/ipv4/conf", str(SHARED / "boot/proc/sys/net/ipv4/conf"), flags=BIND)
    for name in ("sys", "cmdline", "cpuinfo", "meminfo", "driver"):
        mount(SHARED / "boot/proc" / name, f"/proc/{name}", flags=BIND | RECURSIVE)
    for place in (*ON_THE_HOST, FEATURES) if machine["cluster"] else ON_THE_HOST * ("images" in machine["tools"]):
        for folder in (SHARED / place.name, place):
            os.makedirs(folder, exist_ok=True)
        mount(SHARED / place.name, str(place), flags=BIND)
    # Every simulated device is /dev/null under another name, and udev links each device by its numbers.
    make_device("/dev/kmsg")
    link(Path("/dev/char/1:3"), Path("/dev/null"))
    if not (SHARED / "provisioned").exists():
        from .provision import provision

        provision(machine)
        (SHARED / "provisioned").touch()
    with Kernel.change() as kernel:
        kernel.memory["started"] = time.time()
        kernel.log(f"Linux version {release()}")
        _load_drivers(kernel)
        if "xid_persists" in kernel.faults:
            kernel.log_xid(*kernel.faults["xid_persists"])
    if kernel.machine["os"]["manager"] is None:
        mount("/usr", "/usr", flags=BIND)
        mount("", "/usr", flags=READ_ONLY_AGAIN)
    # The supervisor plugs the node in, and then hands its cgroup over.
    while not os.access("/sys/fs/cgroup/cgroup.procs", os.W_OK):
        time.sleep(0.1)
    os.execv("/lib/systemd/systemd", ["/sbin/init"])
