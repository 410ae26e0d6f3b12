"""Stand-ins for the system's own tools, and the hooks through which systemd's units report to the lab."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import struct
import subprocess
from pathlib import Path

from .files import SHARED, Data, Refusal, option, put
from .kernel import Kernel

LIMITS = {"LimitSTACK": "Max stack size", "LimitMEMLOCK": "Max locked memory"}


def dmesg(_args: list[str]) -> None:
    print((SHARED / "boot/dmesg").read_text(), end="")


def mokutil(args: list[str]) -> None:
    machine = Kernel().machine
    if "--sb-state" in args:
        print("SecureBoot enabled" if machine["secure_boot"] else "SecureBoot disabled")
    elif key := option(args, "--test-key", "-t"):
        print(f"{key} is {'already' if machine['dkms_key_enrolled'] else 'not'} enrolled")
    else:
        raise Refusal("The lab's mokutil knows only --sb-state and --test-key.")


def setpci(args: list[str]) -> None:
    """Reads and writes the ACS control register."""
    address = option(args, "-s") or ""
    address = address if address.count(":") == 2 else f"0000:{address}"
    register = re.fullmatch(r"ECAP_ACS\+(?:0x)?0*6\.w(?:=(\w+)(?::(\w+))?)?", args[-1] if args else "", re.IGNORECASE)
    if not register:
        raise Refusal("The lab's setpci knows only ECAP_ACS+0x6.w.")
    config = Path("/sys/bus/pci/devices", address, "config")
    space = bytearray(config.read_bytes() if config.exists() else b"")
    if len(space) < 0x108:
        raise Refusal(f"setpci: {address}: Instance #0 of Extended capability 000d not found.")
    (old,) = struct.unpack_from("<H", space, 0x106)
    if register[1] is None:
        print(f"{old:04x}")
    else:
        mask = int(register[2] or "ffff", 16)
        struct.pack_into("<H", space, 0x106, old & ~mask | int(register[1], 16) & mask)
        config.write_bytes(space)


def _present_limits(unit: str) -> None:
    """Lay the limits that systemd had for the unit at its start over /proc/PID/limits.

    A user namespace can't raise a hard limit, so the kernel's own file would always show the host's.
    """
    names = ",".join(["MainPID", *LIMITS, *(f"{name}Soft" for name in LIMITS)])
    shown = subprocess.check_output(["systemctl", "show", "-p", names, unit], text=True)
    values = dict(line.split("=") for line in shown.replace("infinity", "unlimited").splitlines())
    real = Path(f"/proc/{values['MainPID']}/limits")
    text = real.read_text()
    for name, title in LIMITS.items():
        text = re.sub(f"{title}.*", f"{title:<25} {values[name + 'Soft']:<20} {values[name]:<20} bytes     ", text)
    put(f"/run/lab/{unit}.limits", text)
    subprocess.run(["mount", "--bind", f"/run/lab/{unit}.limits", real], check=True)


def _containerd_runtimes() -> Data:
    """The runtimes of the configuration that containerd has just read. In 1.x an import replaces the whole table."""
    import tomllib

    main = Path("/etc/containerd/config.toml")
    files, cri = [main] if main.exists() else [], {}
    for file in files:
        config = tomllib.loads(file.read_text())
        files += [
            Path(p) for pattern in config.get("imports", []) for p in sorted(glob.glob(str(file.parent / pattern)))
        ]
        plugins = config.get("plugins", {})
        cri = plugins.get("io.containerd.grpc.v1.cri" if config.get("version") == 2 else "cri", cri)
    section = cri.get("containerd", {})
    binaries = {name: table.get("options", {}).get("BinaryName") for name, table in section.get("runtimes", {}).items()}
    return {
        "runtimes": [name for name, binary in binaries.items() if not binary or os.path.exists(binary)],
        "default_runtime": section.get("default_runtime_name", "runc"),
        "cdi": bool(cri.get("enable_cdi") and glob.glob("/etc/cdi/*")),
    }


def unit_started(args: list[str]) -> None:
    (unit,) = args
    with open(SHARED / "unit-starts", "a") as log:
        log.write(unit + "\n")
    if unit in ("containerd", "kubelet"):
        _present_limits(unit)
    with Kernel.change() as kernel:
        kernel.memory["units"].setdefault(unit, _containerd_runtimes() if unit == "containerd" else {})


def unit_stopped(args: list[str]) -> None:
    with Kernel.change() as kernel:
        kernel.memory["units"].pop(args[0], None)


def refresh(_args: list[str]) -> None:
    """Take in new faults or hardware."""
    with Kernel.change():
        pass


def xid(args: list[str]) -> None:
    """Log a GPU's Xid. With `falls`, the GPU also leaves the bus until the next boot."""
    with Kernel.change() as kernel:
        kernel.log_xid(int(args[0]), int(args[1]))
        if "falls" in args:
            kernel.memory["fallen"] = int(args[0])
    refresh([])


def fill_disk(args: list[str]) -> None:
    """Put a folder's content on a file system with no room left."""
    (folder,) = args
    small = f"/run/lab/full{folder}"
    os.makedirs(small, exist_ok=True)
    os.makedirs(folder, exist_ok=True)
    size = int(subprocess.check_output(["du", "-sk", folder], text=True).split()[0]) + 4096
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}k", "full", small], check=True)
    subprocess.run(["cp", "-a", f"{folder}/.", small], check=True)
    with contextlib.suppress(OSError), open(f"{small}/.ballast", "wb", buffering=0) as ballast:
        while ballast.write(bytes(4096)):
            pass
    subprocess.run(["mount", "--bind", small, folder], check=True)


def free_disk(args: list[str]) -> None:
    """Undo fill_disk, and keep what was changed meanwhile."""
    (folder,) = args
    small = f"/run/lab/full{folder}"
    if os.path.ismount(small):
        os.unlink(f"{small}/.ballast")
        script = 'umount -l "$1"; find "$1" -xdev -mindepth 1 -delete || true; cp -a "$2/." "$1"; umount -l "$2"'
        subprocess.run(["sh", "-ec", script, "sh", folder, small], check=True)
