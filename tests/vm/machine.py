"""One emulated machine with SSH on loopback. Its disk outlives it, so that a run can be resumed."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import yaml

from tests.lab import PROJECT, prerequisites
from tests.lab.errors import LabError, must, wait_for
from tests.vm.image import disk_image

SSH_OPTIONS = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"]


class Machine:
    def __init__(self, folder=PROJECT / ".lab-vm", name="vm-1", devices=()):
        """`devices` are further options of QEMU."""
        self.folder, self.name, self.devices = Path(folder), name, devices
        self.key, self.disk, self.inventory = (self.folder / name for name in ("key", "disk.qcow2", "inventory.yml"))

    @property
    def pid(self):
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.folder / "pid").read_text())
            if str(self.disk) in Path(f"/proc/{pid}/cmdline").read_text():
                return pid
        return None

    @property
    def port(self):
        return yaml.safe_load(self.inventory.read_text())["accel_nodes"]["hosts"][self.name]["ansible_port"]

    def up(self):
        self.start()
        wait_for(self._answers, "SSH on the virtual machine", timeout=1800, pause=5)

    def _answers(self):
        if not self.pid:
            raise LabError(f"QEMU has ended. The machine's last words are in {self.folder}/console.log.")
        return self.run("true").returncode == 0

    def start(self):
        """Switch it on, and do not wait."""
        if self.pid:
            return
        prerequisites.install("vm")
        image = disk_image()
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.key.exists():
            must("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key)
        if not self.disk.exists():
            must("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", image / "disk.raw", self.disk)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        host = {
            "ansible_host": "127.0.0.1",
            "ansible_port": port,
            "ansible_user": "root",
            "ansible_ssh_private_key_file": str(self.key),
            "ansible_ssh_common_args": " ".join(SSH_OPTIONS),
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_ssh_timeout": 300,
        }
        self.inventory.write_text(yaml.safe_dump({"accel_nodes": {"hosts": {self.name: host}}}))
        must(
            "qemu-system-x86_64", "-accel", "tcg,tb-size=1024", "-machine", "q35", "-cpu", "Nehalem", "-m", "4096",
            "-smp", os.environ.get("ACCEL_VM_CPUS", "2"), "-nodefaults", "-display", "none", "-daemonize",
            "-pidfile", self.folder / "pid", "-serial", f"file:{self.folder}/console.log",
            "-kernel", image / "grub.img", "-fw_cfg", f"name=opt/accel/key,file={self.key}.pub",
            "-drive", f"file={self.disk},if=virtio,cache=unsafe",
            "-netdev", f"user,id=net,ipv6=off,hostfwd=tcp:127.0.0.1:{port}-:22",
            "-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci",
            "-device", "pcie-root-port,id=gpu-bay,addr=0x10", "-device", "pci-testdev,bus=gpu-bay",
            "-qmp", f"unix:{self.folder}/qmp,server,nowait", *self.devices,
        )  # fmt: skip

    def run(self, command):
        login = ["-i", self.key, "-p", str(self.port), "-oBatchMode=yes", "-oConnectTimeout=120", "root@127.0.0.1"]
        argv = ["ssh", *SSH_OPTIONS, *login, command]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    def out(self, command):
        done = self.run(command)
        if done.returncode:
            raise LabError(f"`{command}` ended with status {done.returncode}: {done.stderr or done.stdout}")
        return done.stdout.strip()

    def ansible(self, program, *arguments):
        """Run one of Ansible's programs on the machine. What it prints is also kept in ansible.log as it comes."""
        argv = [Path(sys.executable).with_name(program), "-i", self.inventory, *arguments]
        with (self.folder / "ansible.log").open("a+") as log:
            start = log.tell()
            done = subprocess.run(argv, cwd=PROJECT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False)
            log.seek(start)
            return subprocess.CompletedProcess(argv, done.returncode, log.read())

    def monitor(self, command):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.folder / "qmp"))
            stream = connection.makefile("rw")
            request = {"execute": "human-monitor-command", "arguments": {"command-line": command}}
            for message in ({"execute": "qmp_capabilities"}, request):
                print(json.dumps(message), file=stream, flush=True)
                answer = next(line for line in map(json.loads, stream) if "return" in line or "error" in line)
        if "error" in answer or answer["return"].startswith("Error"):
            raise LabError(f"QEMU refused `{command}`: {answer}")
        return answer["return"]

    def checkpoint(self, name, reach):
        """Bring memory and disk to a state: by `reach`, or from the snapshot that an earlier run took after it."""
        if name in self.monitor("info snapshots").split():
            self.monitor(f"loadvm {name}")
            self.up()
        else:
            reach()
            self.monitor(f"savevm {name}")

    def down(self):
        if pid := self.pid:
            self.run("sync")
            os.kill(pid, signal.SIGTERM)
            wait_for(lambda: not self.pid, "QEMU to end")
