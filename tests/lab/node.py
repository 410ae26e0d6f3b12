"""A test's handle on one node. Nothing here goes over SSH, so it works when SSH does not, and is never counted."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path

from . import cgroups, infiniband
from .errors import LabError, wait_for
from .guest.files import Data, load, put, remove, save
from .guest.trees import devices
from .machines import MAX_SLOTS

# Where slirp4netns shows a node the host's loopback.
HOST_LOOPBACK = "10.0.2.2"
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "LC_ALL": "C"}
CABLE_FAULTS = ("rail_mtu", "rail_dead", "rails_crossed")
FAULTS = (
    *("build_fails", "load_fails", "never_returns", "gpu_off_bus", "port_half_rate", "port_down", "smi_hangs"),
    *("fabric_stuck", "remap_failed", "xid", "install_hangs", "package_lock", "disk_full", *CABLE_FAULTS),
    *("pcie_narrow", "memory_fails", "diag_hangs", "nic_slow", "port_errors"),
    *("gpu_falls", "xid_persists", "reset_fails", "bug_report_hangs"),
)
OF_ONE_GPU = ("gpu_off_bus", "gpu_falls", "remap_failed", "pcie_narrow", "memory_fails")
PACKAGE_MANAGERS = ("apt-get", "dpkg", "dnf", "zypper", "Zypp-main", "rpm")
LOCKS = {
    "apt": "import fcntl; lock = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(lock, fcntl.LOCK_EX)",
    "dnf": "import os; os.makedirs('/var/lib/dnf', exist_ok=True); "
    "print(os.getpid(), end='', file=open('/var/lib/dnf/rpmdb_lock.pid', 'w'))",
    "zypper": "import os; print(os.getpid(), file=open('/run/zypp.pid', 'w'))",
}


def cable_faults(shared: Path) -> Data:
    return {name: value for name, value in load(shared / "faults.json").items() if name in CABLE_FAULTS}


class Node:
    def __init__(self, lab_folder: Path, name: str) -> None:
        self.name = name
        self.folder = lab_folder / "nodes" / name
        self.shared = self.folder / "shared"
        self._group = f"{cgroups.group_name(lab_folder)}/{name}"

    def __repr__(self) -> str:
        return self.name

    @property
    def machine(self) -> Data:
        return load(self.shared / "machine.json")

    @property
    def state(self) -> Data:
        """What the node last published: boot id, kernel, devices, modules, driver, runtimes."""
        return load(self.shared / "state.json")

    @property
    def boots(self) -> int:
        return len(self._lines(self.folder / "boots"))

    def module_runs(self) -> list[str]:
        """The Ansible modules that ran here, oldest first."""
        return self._lines(self.shared / "module-runs")

    def unit_starts(self, unit: str) -> int:
        """Over all boots, for containerd, the kubelet and the vendors' services."""
        return self._lines(self.shared / "unit-starts").count(unit)

    @staticmethod
    def _lines(file: Path) -> list[str]:
        return file.read_text().splitlines() if file.exists() else []

    def _processes(self) -> dict[int, dict[str, str]]:
        found = {}
        for pid in cgroups.members(self._group):
            with contextlib.suppress(OSError):
                lines = Path(f"/proc/{pid}/status").read_text().splitlines()
                found[pid] = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
        return found

    def _init(self) -> int | None:
        return cgroups.init_of(self._group)

    def run(self, command: str, stdin: str = "", timeout: float = 600) -> subprocess.CompletedProcess[str]:
        """Run a shell command as the node's root."""
        if (init := self._init()) is None:
            raise LabError(f"Node {self.name} is not running.")
        enter = [
            "nsenter",
            f"--target={init}",
            "--user",
            "--mount",
            "--pid",
            "--net",
            "--uts",
            "--ipc",
            "--root",
            "--wd",
        ]
        argv = [*enter, "sh", "-c", command]
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, env=ENVIRONMENT, timeout=timeout)

    def out(self, command: str, stdin: str = "") -> str:
        """The output of a command that has to succeed, stripped."""
        return self._succeed(command, stdin).strip()

    def _succeed(self, command: str, stdin: str = "") -> str:
        done = self.run(command, stdin)
        if done.returncode:
            raise LabError(f"On {self.name}, `{command}` ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def read(self, path: str) -> str:
        return self._succeed(f"cat {shlex.quote(path)}")

    def write(self, path: str, text: str) -> None:
        self._succeed(f"mkdir -p {shlex.quote(os.path.dirname(path))} && cat > {shlex.quote(path)}", text)

    def packages(self) -> dict[str, str]:
        if self.machine["os"]["manager"] == "apt":
            listed = self.out("dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\\n'")
        else:
            listed = self.out("rpm -qa --qf 'installed %{NAME} %{VERSION}-%{RELEASE}\\n'")
        return {words[1]: words[2] for words in map(str.split, listed.splitlines()) if words[0] == "installed"}

    def snapshot(self) -> dict[str, str]:
        """The hash of every file, and the target of every link, where a change to the system would land."""
        tops = "/etc /boot /opt /usr/local /usr/src /usr/lib/modules /usr/lib/systemd/system /usr/share/keyrings"
        tops += (
            " /var/lib/accel-fleet /var/lib/dkms /var/lib/dpkg/status /var/lib/apt /var/cache/apt/archives /proc/sys"
        )
        find = f"find {tops} -path /opt/lab -prune -o -path /proc/sys/kernel/random -prune -o"
        listed = self.run(f"{find} -type f -exec md5sum {{}} + -o -type l -printf '%l  %p\\n'").stdout
        return {path: content for content, _, path in (line.partition("  ") for line in listed.splitlines())}

    def wait_up(self, boots: int = 1) -> None:
        """Until the node has finished its boot of that number, or a later one."""

        def booted() -> bool:
            if (self.folder / "failure").exists():
                console = "\n".join(self._lines(self.folder / "console.log")[-20:])
                raise LabError(f"Node {self.name} did not boot.\n{(self.folder / 'failure').read_text()}{console}")
            return self.boots >= boots and self.state.get("booted", False)

        wait_for(booted, f"node {self.name} to boot (see {self.folder}/console.log)", timeout=600)

    def reboot(self, wait: bool = True) -> None:
        boots = self.boots
        self.run("systemctl --no-block reboot")
        if wait:
            self.wait_up(boots + 1)

    def reset(self, wait: bool = True) -> None:
        """Cut the power and switch it on again."""
        boots = self.boots
        if init := self._init():
            os.kill(init, signal.SIGKILL)
        if wait:
            self.wait_up(boots + 1)

    def power_off(self) -> None:
        remove(self.folder / "on")
        self.reset(wait=False)
        wait_for(lambda: not self.state.get("booted"), f"node {self.name} to go down")

    def power_on(self) -> None:
        put(self.folder / "on", "")
        self.wait_up()

    def _kill(self, *names: str) -> None:
        """End this node's processes of these names."""
        for pid, status in self._processes().items():
            if status["Name"] in names:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def cut_ssh(self) -> None:
        """Drop every SSH connection. systemd starts the listener again."""
        self._kill("sshd")

    def kill_installer(self) -> None:
        """Wait until the fault install_hangs holds the package manager still, then kill it there."""
        wait_for((self.shared / "hanging").exists, "the package manager to reach the package", timeout=600)
        self._kill(*PACKAGE_MANAGERS)
        remove(self.shared / "hang")
        remove(self.shared / "hanging")

    def _background(self, unit: str, code: str) -> None:
        """Run Python code as a service that then idles, and return once the code has run."""
        ready = f"/run/{unit}.ready"
        code += f"; open('{ready}', 'w'); import signal; signal.pause()"
        self.out(f"rm -f {ready}; systemd-run --collect --unit={unit} python3 -c {shlex.quote(code)}")
        self.out(f"until [ -e {ready} ]; do systemctl -q is-active {unit} || exit 1; sleep 0.2; done")

    def hold_gpu(self) -> None:
        """Start a job that holds the first accelerator open, until release_gpu or a reboot."""
        device = self.out("ls /dev/nvidia0 /dev/accel/accel0 /dev/kfd 2>/dev/null | grep .")
        self._background("lab-job", f"gpu = open('{device}')")

    def release_gpu(self) -> None:
        self.out("systemctl stop lab-job")

    def _refresh(self) -> None:
        if self.state.get("booted"):
            self.out("/opt/lab/bin/refresh")

    def _gpu_addresses(self) -> dict[int, str]:
        return {device["index"]: device["address"] for device in devices(self.machine) if device["kind"] == "gpu"}

    def _set_slots(self, slots: set[int]) -> None:
        save(self.shared / "machine.json", {**self.machine, "gpu_slots": sorted(slots)})
        self._refresh()

    def attach_gpu(self, uuid: str | None = None) -> str:
        """Hot-plug one more GPU of the machine's model, and return its address."""
        taken = set(self._gpu_addresses())
        slot = min(set(range(MAX_SLOTS)) - taken)
        uuids = {**self.machine.get("gpu_uuids", {}), str(slot): uuid}
        save(self.shared / "machine.json", {**self.machine, "gpu_uuids": uuids})
        self._set_slots(taken | {slot})
        return self._gpu_addresses()[slot]

    def detach_gpu(self, address: str) -> None:
        self._set_slots({slot for slot, at in self._gpu_addresses().items() if at != address})

    def swap_gpu(self, slot: int) -> None:
        """As a technician does: power off, another GPU in that slot, and power on with no fault left."""
        self.power_off()
        remove(self.shared / "faults.json")
        swaps = self.machine.get("swaps", {})
        save(self.shared / "machine.json", {**self.machine, "swaps": {**swaps, str(slot): swaps.get(str(slot), 0) + 1}})
        self.power_on()

    def fault(self, name: str, value: object = True) -> None:
        """Switch on one of FAULTS; docs/lab.md says what each value means."""
        if name not in FAULTS:
            raise LabError(f"Unknown fault {name!r}. Known: {', '.join(FAULTS)}.")
        if value is True:
            value = {**dict.fromkeys(OF_ONE_GPU, 0), "disk_full": "/var/cache", "xid": [0, 79]}.get(name, True)
        save(self.shared / "faults.json", {**load(self.shared / "faults.json"), name: value})
        if name == "install_hangs":
            put(self.shared / "hang" / str(value), "")
        elif name == "package_lock":
            self._background("lab-lock", LOCKS[self.machine["os"]["manager"]])
        elif name == "disk_full":
            self.out(shlex.join(["/opt/lab/bin/fill-disk", str(value)]))
        elif name in ("xid", "xid_persists", "gpu_off_bus", "gpu_falls"):
            index, code = value if isinstance(value, list | tuple) else (value, 79)
            if self.state.get("booted"):
                self.out(f"/opt/lab/bin/xid {index} {code} {name.removeprefix('gpu_')}")
        else:
            self._refresh()
            self._await_cables()

    def _await_cables(self) -> None:
        """Wait until the switches have the faults of this node's cables."""
        infiniband.publish(self.folder.parent)
        if self.machine["network"]:
            wanted = cable_faults(self.shared)
            wait_for(lambda: load(self.folder / "cables.json") == wanted, f"the cables of {self.name}")

    def clear_faults(self) -> None:
        """Mend everything. The kernel's log keeps its Xids until a reboot."""
        faults = load(self.shared / "faults.json")
        for leftover in ("faults.json", "hang", "hanging"):
            remove(self.shared / leftover)
        if (self.folder / "on").exists():
            self.wait_up()
            if "package_lock" in faults:
                self.run("systemctl stop lab-lock")
            if "disk_full" in faults:
                self.out(shlex.join(["/opt/lab/bin/free-disk", faults["disk_full"]]))
            self._refresh()
            self._await_cables()
