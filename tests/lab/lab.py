"""A named lab: its nodes, mirror, clusters and inventory, all under .lab/<name>."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from . import PROJECT, cgroups, infiniband, prerequisites, rails, slurm, tools
from .errors import LabError, must, wait_for
from .guest.files import link, load, put, remove, save
from .guest.programs import launcher
from .image import base_image, give_to_node
from .inventory import write_inventory
from .machines import DEFAULT_LAB, HERE, Layout, check_name
from .mirror import Mirror
from .node import HOST_LOOPBACK, Node
from .pods.images import build_images
from .repos.publish import seed

if TYPE_CHECKING:
    from .cluster import LabCluster

LABS = PROJECT / ".lab"
STATES = "verified|pending|failed|repaired|just handed over|handed over|left alone|unreachable"
HOOKS = {
    "init": "boot.init",
    "load-listed-modules": "kmod.load_listed_modules",
    "apply-sysctls": "kmod.apply_sysctls",
    "dkms-register": "dkms.register",
    "kernel-install": "bootloader.kernel_install",
    "unit-started": "system.unit_started",
    "unit-stopped": "system.unit_stopped",
    "follow-addresses": "network.follow_addresses",
    "refresh": "system.refresh",
    "xid": "system.xid",
    "fill-disk": "system.fill_disk",
    "free-disk": "system.free_disk",
    "nvidia-runtime": "toolkit.runtime",
    "nvidia-device-plugin": "toolkit.device_plugin",
}
# A process that does nothing, under the name and arguments that it is given.
IDLE = """#!/usr/bin/perl
$0 = join "\\0", @ARGV;
open my $name, ">", "/proc/self/comm"; print $name $ARGV[0] =~ s{.*/}{}r; close $name;
sleep;
"""


@dataclass(frozen=True)
class Run:
    """A finished ansible-playbook."""

    rc: int
    out: str

    @property
    def changed(self) -> dict[str, int]:
        rows = re.findall(r"^(\S+)\s+: ok=.*\bchanged=(\d+)", self.out, re.MULTILINE)
        return {host: int(count) for host, count in rows}

    @property
    def states(self) -> dict[str, str]:
        """The closing table's state for each host and cluster."""
        return dict(re.findall(rf"^\s*(\S+)  .*  ({STATES})(?:  |$)", self.out, re.MULTILINE))


class Lab:
    """Holds no state of its own: any process may make one for a lab that is already up."""

    def __init__(self, name: str = "default", say: Callable[[str], None] = print) -> None:
        self.name, self.say = check_name("lab", name), say
        self.folder = LABS / name
        self.inventory = self.folder / "inventory.yml"
        self.mirror = Mirror(self.folder)

    @classmethod
    def all(cls) -> list[Lab]:
        return [cls(file.parent.name) for file in sorted(LABS.glob("*/lab.json"))]

    @property
    def inventory_argument(self) -> str:
        """What follows `-i`, typed in the clone's root."""
        return "inventories/lab" if self.name == "default" else str(self.inventory.relative_to(PROJECT))

    @property
    def nodes(self) -> list[Node]:
        return [Node(self.folder, name) for name in load(self.folder / "lab.json").get("machines", {})]

    def node(self, name: str) -> Node:
        nodes = {node.name: node for node in self.nodes}
        if name not in nodes:
            raise LabError(f"Lab {self.name} has no node {name!r}. It has: {', '.join(nodes) or 'none; is it up?'}")
        return nodes[name]

    @property
    def clusters(self) -> dict[str, LabCluster]:
        from .cluster import LabCluster

        names = load(self.folder / "lab.json").get("clusters", {})
        return {name: LabCluster(self.folder / "clusters" / name) for name in names}

    @property
    def cluster(self) -> LabCluster:
        """The lab's only cluster."""
        (only,) = self.clusters.values()
        return only

    @property
    def is_up(self) -> bool:
        return self.inventory.exists() and (not self.nodes or self._supervisor() is not None)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        LABS.mkdir(exist_ok=True)
        with open(LABS / f".{self.name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def up(self, source: str | Path | Mapping[str, Any] = DEFAULT_LAB) -> Lab:
        """Start the lab and wait for it. One that already runs with this layout is left as it is."""
        layout = Layout.read(source)
        with self._locked():
            if self.is_up:
                if not asdict(layout).items() <= load(self.folder / "lab.json").items():
                    raise LabError(f"Lab {self.name} is up with another layout. Take it down, or use another --name.")
                return self
            self._down()
            try:
                self._up(layout)
            except BaseException:
                self._down()
                raise
        return self

    def _up(self, layout: Layout) -> None:
        settings = asdict(layout)
        if layout.machines:
            managers = {machine["os"]["manager"] for machine in layout.machines.values()}
            prerequisites.install("nodes", *(["rpm"] if managers & {"dnf", "zypper"} else []), say=self.say)
            settings["image"] = str(base_image(self.say))
        if any(machine["cluster"] for machine in layout.machines.values()):
            from .cluster.tools import programs

            settings["kubernetes"] = str(programs("node-1.34").parent)
        if any(machine["cluster"] or "images" in machine["tools"] for machine in layout.machines.values()):
            settings["pod_images"] = str(build_images(self.say))
        # The nodes' root walks through the lab's folder, but comes in by a mount: other users stay outside.
        LABS.chmod(0o700)
        mask = os.umask(0o022)
        try:
            save(self.folder / "lab.json", settings)
            if layout.machines:
                self._start_nodes(layout)
        finally:
            os.umask(mask)
        for name, cluster in self.clusters.items():
            self.say(f"Starting cluster {name}")
            members = [node for node in self.nodes if node.machine["cluster"] == name]
            if members:
                link(cluster.folder / "tunnel.sock", self.folder / "tunnel.sock")
            cluster.up(**layout.clusters[name])
            for node in members:
                cluster.admit(node)
        for node in self.nodes:
            node.wait_up()
            cgroups.weigh(cgroups.group_name(self.folder), len(self.nodes))
            if home := node.machine["cluster"]:
                self.clusters[home].wait_ready(node.name)
        slurm.wait_idle(self.nodes)
        write_inventory(self.folder, layout, {name: cluster.variables() for name, cluster in self.clusters.items()})

    def _start_nodes(self, layout: Layout) -> None:
        self.say(f"Starting {', '.join(layout.machines)} and their package mirror")
        self.mirror.publish(layout.withdrawn)
        for name in ("host_key", "user_key"):
            must("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", self.folder / name)
        put(self.folder / "known_hosts", f"[127.0.0.1]:* {(self.folder / 'host_key.pub').read_text()}")
        opt = self.folder / "opt"
        for file in (HERE / "guest").glob("*.py"):
            put(opt / "guest" / file.name, file.read_bytes())
        for name, text in {"idle": IDLE, **{name: launcher(function) for name, function in HOOKS.items()}}.items():
            put(opt / "bin" / name, text, 0o755)
        for file in (HERE / "pods/gpu_programs.py", HERE / "cluster/workloads/figures.py"):
            put(opt / file.name, file.read_bytes())
        # For the CDI specifications. Without its compiled half, PyYAML works under any Python.
        for file in Path(yaml.__file__).parent.glob("*.py"):
            put(opt / "yaml" / file.name, file.read_bytes())
        (opt / "kubernetes").mkdir()
        give_to_node(opt)
        self._start_supervisor()
        hosts = "".join(f"{machine['address']} {name}\n" for name, machine in layout.machines.items())
        for name, machine in layout.machines.items():
            node = Node(self.folder, name)
            save(node.shared / "machine.json", machine)
            seed(node.shared / "seed", machine["os"], self.mirror.url)
            slurm.seed(node, layout.machines)
            rails.seed(node.shared / "seed", machine)
            tools.seed(node.shared / "seed", machine)
            put(node.shared / "seed/root/etc/hosts", f"127.0.0.1 localhost\n{hosts}")
            put(node.shared / "seed/registry", f"http://{HOST_LOOPBACK}:{load(self.folder / 'ports.json')['registry']}")
            for key in ("host_key", "user_key.pub"):
                shutil.copy(self.folder / key, node.shared / "seed")
            give_to_node(node.shared)
            put(node.folder / "on", "")
        infiniband.publish(self.folder / "nodes")

    def _start_supervisor(self) -> None:
        command = ["unshare", "--mount", "--propagation=private", "--pid", "--fork", "--kill-child", "--mount-proc"]
        command += [sys.executable, "-m", "tests.lab.supervisor", str(self.folder)]
        log = self.folder / "supervisor.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                command, cwd=PROJECT, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        put(self.folder / "supervisor.pid", str(process.pid))
        wait_for(lambda: (self.folder / "ports.json").exists() or process.poll() is not None, "the lab's supervisor")
        if process.poll() is not None:
            raise LabError(f"The lab's supervisor did not start. It needs mount and PID namespaces.\n{log.read_text()}")

    def _supervisor(self) -> int | None:
        """Its process id, unless that has since gone to another program."""
        with contextlib.suppress(OSError):
            pid = int((self.folder / "supervisor.pid").read_text())
            if os.fsencode(self.folder) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
        return None

    def down(self) -> None:
        """End every process of the lab, and remove its mounts, cgroups and folder."""
        with self._locked():
            self._down()

    def _down(self) -> None:
        for cluster in self.clusters.values():
            cluster.down()
        if pid := self._supervisor():
            os.killpg(pid, signal.SIGKILL)
            wait_for(lambda: self._supervisor() is None, "the lab's supervisor to end")
        wait_for(lambda: cgroups.remove(cgroups.group_name(self.folder)), "the nodes' processes to end")
        remove(self.folder)

    def environment(self) -> dict[str, str]:
        """For ansible-playbook: the project's own settings, this Python's programs and the lab's Helm."""
        paths = [str(Path(sys.executable).parent), *(str(cluster.bin) for cluster in self.clusters.values())]
        kept = {key: value for key, value in os.environ.items() if not key.startswith("ANSIBLE_")}
        return {
            **kept,
            "PATH": os.pathsep.join([*paths, os.environ["PATH"]]),
            "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg"),
            # As in most shells. Where it is set, it would hide output that is held back.
            "PYTHONUNBUFFERED": "",
        }

    def start_playbook(
        self, *args: str | Path, env: Mapping[str, str] | None = None, first: Path | None = None
    ) -> subprocess.Popen[str]:
        """ansible-playbook on this lab, in a process group of its own, with all its output on `stdout`.

        `first` is an inventory whose hosts come before the lab's.
        """
        return subprocess.Popen(
            ["ansible-playbook", *(["-i", first] if first else []), "-i", self.inventory, *args],
            cwd=PROJECT,
            env={**self.environment(), "ANSIBLE_NOCOLOR": "1", "ANSIBLE_STDOUT_CALLBACK": "default", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def playbook(self, *args: str | Path, env: Mapping[str, str] | None = None) -> Run:
        process = self.start_playbook(*args, env=env)
        try:
            out, _ = process.communicate()
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        return Run(process.returncode, out)
