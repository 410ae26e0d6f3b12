"""The one process behind a lab: the mirror, the registry, the link between the nodes, and their power supplies.

It runs as process 1 of its own PID and mount namespaces. So whatever it starts or mounts ends with it, and the lab's
folder can be mounted at a short path that the nodes' unprivileged root may walk, wherever the clone lies.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

from . import cgroups
from .errors import LabError, must, wait_for
from .guest.bootloader import next_boot
from .guest.files import Data, load, put, remove, save
from .guest.trees import build_kernel_trees, hardware_address, interfaces
from .image import FIRST_ID, ID_COUNT, give_to_node
from .lldp import Announcer
from .mirror import Server
from .node import cable_faults
from .pods.registry import Registry
from .pods.tunnel import Tunnel
from .switch import Switch

LAB = Path("/run/lab")
IMAGE = Path("/run/image")
KUBERNETES = Path("/run/kubernetes")
POD_IMAGES = Path("/run/pod-images")
PODMAN = [
    *("podman", "--root=/run/podman/root", "--runroot=/run/podman/run", "--tmpdir=/run/podman/tmp"),
    *("--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime=runc"),
]
# They count only inside the node's user namespace. A node must have whatever its pods are given.
CAPABILITIES = "SYS_ADMIN,SYS_BOOT,SYS_PTRACE,AUDIT_WRITE,NET_ADMIN,NET_RAW,MKNOD,IPC_LOCK"
# How reboot(2) ends a PID namespace, for a power-off. A reboot or a reset ends it with another signal.
POWERED_OFF = 128 + signal.SIGINT
# Under load, podman now and then loses track of its own `runc start`, and gives up with this status.
NOT_STARTED = 126


class Power:
    """Boots one node again whenever it ends, unless it is switched off or never to return."""

    def __init__(self, name: str, group: str, address: str, switch: Switch, announcer: Announcer) -> None:
        self.name, self.group, self.address = name, f"{group}/{name}", address
        self.switch, self.announcer = switch, announcer
        self.folder = LAB / "nodes" / name
        self.shared = self.folder / "shared"
        self.disk = Path("/run/disks", name)
        # Bound but not listening: the port stays ours while the node is down, and refuses connections.
        self.reserved = socket.socket()
        self.reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reserved.bind(("127.0.0.1", 0))
        self.port = self.reserved.getsockname()[1]

    def run(self) -> None:
        try:
            wait_for((self.folder / "on").exists, "the first power-on", timeout=3600)
            self._mount_disk()
            while True:
                status = self._boot()
                was_up = load(self.shared / "state.json").get("boot_id")
                save(self.shared / "state.json", {**load(self.shared / "state.json"), "up": False, "booted": False})
                wait_for(lambda: cgroups.remove(self.group), "the node's processes to end")
                if not was_up or status not in (0, POWERED_OFF, 128 + signal.SIGHUP, 128 + signal.SIGKILL):
                    raise RuntimeError(f"podman ended with status {status}")
                if status == POWERED_OFF:
                    remove(self.folder / "on")
                while not (self.folder / "on").exists() or load(self.shared / "faults.json").get("never_returns"):
                    time.sleep(0.5)
        except Exception:
            put(self.folder / "failure", traceback.format_exc())

    def _mount_disk(self) -> None:
        for folder in (self.folder / "disk", self.folder / "work", self.disk):
            folder.mkdir(parents=True)
        give_to_node(self.folder / "disk")
        layers = f"lowerdir={IMAGE},upperdir={self.folder}/disk,workdir={self.folder}/work"
        must("mount", "-t", "overlay", "-o", layers, "overlay", self.disk)

    def _firmware(self, machine: Data) -> None:
        boot = self.shared / "boot"
        remove(boot)
        build_kernel_trees(boot, machine, *next_boot(self.disk, machine))
        give_to_node(boot)
        # A node may write a sysctl, and can't make one up.
        for folder, _, _ in os.walk(boot / "proc/sys"):
            os.chown(folder, 0, 0)
        with open(self.folder / "boots", "a") as boots:
            boots.write((boot / "proc/cmdline").read_text())

    def _boot(self) -> int:
        self._firmware(load(self.shared / "machine.json"))
        ids = f"0:{FIRST_ID}:{ID_COUNT}"
        command = [
            *(*PODMAN, "run", "--rm", f"--hostname={self.name}", "--no-hosts", "--dns=none", "--log-driver=none"),
            *(f"--uidmap={ids}", f"--gidmap={ids}", f"--cgroup-parent=/{self.group}", "--cgroups=no-conmon"),
            *("--cgroupns=private", f"--cap-add={CAPABILITIES}", "--pids-limit=-1"),
            *(
                "--security-opt=seccomp=unconfined",
                "--security-opt=apparmor=unconfined",
                "--security-opt=label=disable",
            ),
            *("--security-opt=unmask=ALL", "--systemd=false", "--tmpfs=/run:exec", "--tmpfs=/run/lock"),
            *("--env=container=podman", "--http-proxy=false", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"),
            # Packets leave from a loopback address of the node's own: they reach no network, and the mirror knows them.
            f"--network=slirp4netns:port_handler=slirp4netns,allow_host_loopback=true,enable_ipv6=false,outbound_addr={self.address}",
            *(f"--publish=127.0.0.1:{self.port}:22", f"--volume={self.shared}:/.lab", f"--volume={LAB}/opt:/opt/lab"),
            *([f"--volume={KUBERNETES}:/opt/lab/kubernetes:ro"] if KUBERNETES.exists() else []),
            *([f"--volume={LAB}/slurm:/etc/slurm"] if (LAB / "slurm").exists() else []),
            *("--rootfs", str(self.disk), "/opt/lab/bin/init"),
        ]
        if (status := self._start(command)) == NOT_STARTED:
            wait_for(lambda: cgroups.remove(self.group), "the failed start's processes to end")
            status = self._start(command)
        return status

    def _start(self, command: list[str]) -> int:
        with open(self.folder / "console.log", "ab") as console:
            podman = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        wait_for(lambda: podman.poll() is not None or cgroups.members(self.group), "the container", pause=0.1)
        self._plug(podman)
        # The node's init waits for this.
        for group in (cgroups.unified() / self.group).glob("libpod-*"):
            for path in (group, *group.glob("cgroup.*")):
                os.chown(path, FIRST_ID, FIRST_ID)
        return podman.wait()

    def _plug(self, podman: subprocess.Popen[bytes]) -> None:
        def ready() -> bool:
            return podman.poll() is not None or (self.shared / "boot/started").exists()

        wait_for(ready, "the node's init", timeout=600, pause=0.1)
        init = cgroups.init_of(self.group)
        try:
            if init:
                machine = load(self.shared / "machine.json")
                self.switch.plug(machine["address"], init)
                nics = {name: hardware_address(machine, rail) for rail, name in enumerate(interfaces(machine))}
                if nics:
                    self.switch.plug_rails(machine["address"], init, nics)
                    self._recable(machine)
        except LabError:
            # A node may be reset at any moment, and its next boot is plugged in anew.
            if cgroups.init_of(self.group):
                raise

    def _recable(self, machine: Data) -> None:
        faults = cable_faults(self.shared)
        self.switch.cable_rails(machine["address"], machine["nics"], faults)
        if "lldp" in machine["tools"]:
            self.announcer.follow(self.shared / "seed/lldp.tar", machine["nics"])
        save(self.folder / "cables.json", faults)

    def follow_faults(self) -> None:
        while True:
            time.sleep(0.3)
            if cable_faults(self.shared) != load(self.folder / "cables.json"):
                with contextlib.suppress(LabError):  # a node that is down has no cables
                    self._recable(load(self.shared / "machine.json"))


def _private_mounts(folder: Path, settings: Data) -> None:
    # Opened first, since /run is about to be covered and any may lie beneath it.
    sources = {LAB: folder, IMAGE: settings["image"], KUBERNETES: settings.get("kubernetes")}
    sources[POD_IMAGES] = settings.get("pod_images")
    handles = {target: os.open(source, os.O_PATH) for target, source in sources.items() if source}
    must("mount", "-t", "tmpfs", "-o", "mode=755", "lab", "/run")
    for target, handle in handles.items():
        target.mkdir()
        must("mount", "--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{handle}", target)
    # podman keeps its locks there.
    must("mount", "-t", "tmpfs", "lab", "/dev/shm")


def _spare_keyrings() -> None:
    """The kernel allows a user 200 keys, all nodes are one user, and runc fails where it gets none."""
    stock = Path("/usr/share/containers/containers.conf")
    settings = stock.read_text() if stock.exists() else "[containers]\n"
    put(Path("/run/containers.conf"), re.sub(r"(?m)^\[containers\]$", "[containers]\nkeyring = false", settings))
    os.environ["CONTAINERS_CONF"] = "/run/containers.conf"


def serve(folder: Path) -> None:
    settings = load(folder / "lab.json")
    _private_mounts(folder, settings)
    if len(settings["machines"]) > 16:
        _spare_keyrings()
    # Its first run sets up its database, and two of those would race.
    must(*PODMAN, "ps")
    group = cgroups.group_name(folder)
    switch = Switch()
    announcer = Announcer(switch, IMAGE)
    nodes = [Power(name, group, f"127.1.0.{at}", switch, announcer) for at, name in enumerate(settings["machines"], 1)]
    server = Server(LAB, {node.address: node.name for node in nodes})
    homes = {node.address: settings["machines"][node.name]["cluster"] for node in nodes}
    registry = Registry(POD_IMAGES, {address: LAB / f"clusters/{home}/images.json" for address, home in homes.items()})
    tunnel = Tunnel(LAB / "tunnel.sock", switch)
    ports = {"mirror": server.server_port, "registry": registry.server_port}
    save(LAB / "ports.json", {**ports, "ssh": {node.name: node.port for node in nodes}})
    for node in nodes:
        threading.Thread(target=node.run, daemon=True).start()
        if settings["machines"][node.name]["network"]:
            threading.Thread(target=node.follow_faults, daemon=True).start()
    for service in (registry, tunnel):
        threading.Thread(target=service.serve_forever, args=[60], daemon=True).start()
    server.serve_forever(poll_interval=60)


def main() -> None:
    os.umask(0o022)
    if (child := os.fork()) == 0:
        serve(Path(sys.argv[1]))
    # Process 1 inherits every orphan.
    while os.wait()[0] != child:
        pass


if __name__ == "__main__":
    main()
