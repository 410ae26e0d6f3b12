"""A node's first boot: turn the common image into the machine's system."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
from pathlib import Path

from . import kubernetes, network, slurm, tools
from .files import SHARED, Data, put, remove
from .programs import launcher
from .trees import os_release

SEED = SHARED / "seed"
UNITS = Path("/usr/lib/systemd/system")

PROGRAMS = {
    "/usr/sbin/modprobe": "kmod.modprobe",
    "/usr/sbin/rmmod": "kmod.rmmod",
    "/usr/sbin/lsmod": "kmod.lsmod",
    "/usr/sbin/modinfo": "kmod.modinfo",
    "/usr/bin/dmesg": "system.dmesg",
    "/usr/bin/mokutil": "system.mokutil",
    "/usr/bin/setpci": "system.setpci",
}
SCRIPTS = {
    "/usr/sbin/depmod": "",
    "/usr/local/bin/uname": """case "$*" in
-r) exec cat /proc/sys/kernel/osrelease ;;
-m) exec cat /proc/sys/kernel/arch ;;
esac
exec /bin/uname "$@"
""",
    # A container has no disk for GRUB to look at.
    "/usr/sbin/grub-probe": """case "$*" in
*=device*) echo /dev/vda1 ;;
*=fs_uuid*) echo 00000000-0000-4000-8000-000000000001 ;;
*=fs|*=fs\\ *) echo ext2 ;;
esac
""",
    "/usr/bin/grub-mkrelpath": 'echo "$1"\n',
}
MASKED = """systemd-binfmt.service proc-sys-fs-binfmt_misc.automount console-getty.service getty.target
apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
dnf-makecache.timer systemd-tmpfiles-clean.timer modprobe@.service systemd-pstore.service ldconfig.service
sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount
dev-hugepages.mount systemd-update-utmp.service systemd-update-utmp-runlevel.service"""
MANAGERS = {"apt": ("apt", "apt-*", "dpkg", "dpkg-*"), "dnf": ("dnf", "dnf-3"), "zypper": ("zypper",)}

# Every Ansible module unpacks itself into a temporary folder that bears its name.
COUNT_MODULES = """import sys
def _count(event, args):
    if event == "tempfile.mkdtemp" and "_payload_" in args[0]:
        with open("/.lab/module-runs", "a") as log:
            log.write(args[0].rpartition("/ansible_")[2].partition("_payload_")[0] + "\\n")
if len(sys.orig_argv) == 1 or "AnsiballZ" in sys.orig_argv[1]:
    sys.addaudithook(_count)
"""


def _script(path: str, body: str) -> None:
    remove(path)
    put(path, f"#!/bin/sh\n{body}", 0o755)


def _unit(name: str, text: str) -> None:
    put(UNITS / f"{name}.service", f"{text}\n[Install]\nWantedBy=multi-user.target\n")
    Path(f"/etc/systemd/system/multi-user.target.wants/{name}.service").symlink_to(UNITS / f"{name}.service")


def reporting(unit: str) -> str:
    """Lines for a [Service] section, by which the lab follows the unit."""
    return f"ExecStartPost=/opt/lab/bin/unit-started {unit}\nExecStopPost=/opt/lab/bin/unit-stopped {unit}\n"


def _services(machine: Data) -> None:
    for unit in MASKED.split():
        remove(f"/etc/systemd/system/{unit}")
        Path("/etc/systemd/system", unit).symlink_to("/dev/null")
    for unit, program in (("systemd-modules-load", "load-listed-modules"), ("systemd-sysctl", "apply-sysctls")):
        conditions = "[Unit]\nConditionCapability=\n"
        put(
            UNITS / f"{unit}.service.d/lab.conf",
            f"{conditions}[Service]\nExecStart=\nExecStart=/opt/lab/bin/{program}\n",
        )
    put(UNITS / "containerd.service.d/lab.conf", f"[Service]\nExecStartPre=\n{reporting('containerd')}")
    # All nodes are one user to the kernel, who may have 200 keys, and each service would take two.
    put(UNITS / "service.d/lab.conf", "[Service]\nKeyringMode=inherit\n")
    put("/usr/lib/systemd/system.conf.d/lab.conf", "[Manager]\nDefaultTimeoutStartSec=300\nDefaultTimeoutStopSec=30\n")
    put("/usr/lib/systemd/journald.conf.d/lab.conf", "[Journal]\nStorage=volatile\nReadKMsg=no\nRuntimeMaxUse=16M\n")
    booted = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/opt/lab/bin/unit-started lab-booted\n"
    _unit("lab-booted", f"[Unit]\nAfter=multi-user.target\n{booted}")
    if machine["cluster"]:
        for name, text in kubernetes.join(machine).items():
            _unit(name, text + reporting(name) if name == "kubelet" else text)


def _ssh() -> None:
    for key in glob.glob("/etc/ssh/ssh_host_*"):
        remove(key)
    put("/etc/ssh/ssh_host_ed25519_key", (SEED / "host_key").read_bytes(), 0o600)
    put("/root/.ssh/authorized_keys", (SEED / "user_key.pub").read_bytes(), 0o600)
    settings = "HostKey /etc/ssh/ssh_host_ed25519_key\nUsePAM no\nPasswordAuthentication no\nLoginGraceTime 600\n"
    put("/etc/ssh/sshd_config.d/lab.conf", f"{settings}KexAlgorithms curve25519-sha256\n")
    for file in glob.glob("/etc/python3.*/sitecustomize.py"):
        put(file, COUNT_MODULES)


def _bootloader(style: str | None) -> None:
    for name in ("20_linux_xen", "30_os-prober", "30_uefi-firmware", "05_debian_theme"):
        remove(f"/etc/grub.d/{name}")
    defaults = 'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX_DEFAULT=""\nGRUB_CMDLINE_LINUX=""\n'
    if style == "grub":
        put("/etc/default/grub", f"GRUB_DEFAULT=0\n{defaults}")
        put("/usr/sbin/update-initramfs", launcher("bootloader.update_initramfs"), 0o755)
        for folder in ("/boot/grub", "/etc/default/grub.d"):
            os.makedirs(folder, exist_ok=True)
        return
    remove("/etc/default/grub.d")
    remove("/usr/sbin/update-grub")
    remove("/usr/sbin/update-grub2")
    if style is None:
        return
    os.makedirs("/boot/grub2")
    os.symlink("grub2", "/boot/grub")
    put("/usr/bin/dracut", launcher("bootloader.dracut"), 0o755)
    put("/etc/default/grub", f"GRUB_DEFAULT=saved\n{defaults}" + "GRUB_ENABLE_BLSCFG=true\n" * (style == "bls"))
    # Only Debian's GRUB reads /etc/default/grub.d.
    mkconfig = Path("/usr/sbin/grub-mkconfig")
    mkconfig.write_text(mkconfig.read_text().replace("/default/grub.d/", "/default/unread/"))
    for name in ("mkconfig", "set-default", "reboot", "editenv"):
        _script(f"/usr/sbin/grub2-{name}", f'PATH=$PATH:/usr/lib/lab exec grub-{name} "$@"\n')
    if style == "bls":
        put("/usr/sbin/grubby", launcher("bootloader.grubby"), 0o755)
        put("/etc/kernel/cmdline", "root=/dev/vda1 ro\n")


def _native_rpm() -> None:
    """Undo what Debian does to rpm and dnf: a database in $HOME, a warning, and plugins that EL leaves out."""
    put("/etc/rpm/macros.lab", "%_dbpath /var/lib/rpm\n")
    os.rename("/usr/bin/rpm", "/usr/lib/lab/rpm")
    quiet = 'case " $* " in *" -U "*|*" --install "*) set -- --force-debian "$@" ;; esac\n'
    _script("/usr/bin/rpm", f'{quiet}exec /usr/lib/lab/rpm "$@"\n')
    for plugin in ("local", "leaves", "show_leaves"):
        remove(f"/usr/lib/python3/dist-packages/dnf-plugins/{plugin}.py")


def _package_manager(manager: str | None) -> None:
    """Leave only the system's own package manager, and install the packages that it comes with."""
    os.makedirs("/usr/lib/lab")
    shutil.copy("/usr/bin/dpkg", "/usr/lib/lab")  # GRUB's scripts sort kernels with it.
    unwanted = [pattern for name, patterns in MANAGERS.items() if name != manager for pattern in patterns]
    for pattern in unwanted + ["rpm", "rpm[a-z]*"] * (manager in ("apt", None)):
        for program in glob.glob(f"/usr/bin/{pattern}"):
            remove(program)
    for path in ["/etc/apt/sources.list", *glob.glob("/etc/apt/sources.list.d/*")]:
        remove(path)
    for path in [] if manager == "apt" else ["/etc/apt", "/etc/debian_version", "/var/lib/dpkg"]:
        remove(path)
    shutil.copytree(SEED / "root", "/", dirs_exist_ok=True, copy_function=shutil.copyfile)
    packages = sorted(glob.glob(f"{SEED}/packages/*"))
    if manager == "apt":
        subprocess.run(["dpkg", "--install", *packages], check=True)
    elif manager:
        _native_rpm()
        subprocess.run(["rpm", "--import", *glob.glob("/etc/pki/rpm-gpg/*")], check=True)
        subprocess.run(["rpm", "--install", *packages], check=True)


def provision(machine: Data) -> None:
    put("/usr/lib/os-release", os_release(machine))
    put("/etc/machine-id", machine["system_uuid"].replace("-", "") + "\n")
    put("/etc/hosts", f"127.0.0.1 localhost {machine['name']}\n")
    put("/etc/resolv.conf", "options timeout:1 attempts:1\n")
    for path, function in PROGRAMS.items():
        put(path, launcher(function), 0o755)
    for path, body in SCRIPTS.items():
        _script(path, body)
    if machine["gpu"] and machine["gpu"]["id"].startswith("1da3"):
        remove("/usr/sbin/ip")
        for path in ("/usr/sbin/ip", "/usr/local/sbin/ip"):
            put(path, launcher("gaudi.ip"), 0o755)
    _services(machine)
    _ssh()
    _bootloader(machine["os"]["bootloader"])
    _package_manager(machine["os"]["manager"])
    if machine["slurm"]:
        slurm.install(machine)
    if machine["network"]:
        network.install(machine)
    tools.install(machine)
    for path in machine["os"].get("lacks", []):
        remove(path)
    for path, text in machine["files"].items():
        put(path, text, 0o755 if text.startswith("#!") else None)
