"""The simulated kernel: which modules are loaded, and whether another may be.

A module on disk is a .ko file of JSON: {version, license, depends, signed, ...}.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import time
from collections.abc import Iterator
from pathlib import Path

from .files import SHARED, Data, Refusal, by_version, drop_ins, load, save
from .trees import devices

# The modules that may claim a device, by its kind and vendor.
DRIVERS = {
    ("gpu", "10de"): ("nouveau", "nvidia"),
    ("nvswitch", "10de"): ("nvidia",),
    ("gpu", "1002"): ("amdgpu",),
    ("gpu", "1da3"): ("habanalabs",),
    ("nic", "15b3"): ("mlx5_core",),
    ("nvlink-nic", "15b3"): ("mlx5_core",),
    ("nic", "14e4"): ("bnxt_en",),
    ("nic", "1d0f"): ("efa",),
}
DEVICE_FILES = {"nvidia": ("/dev/nvidia",), "amdgpu": ("/dev/kfd",), "habanalabs": ("/dev/accel/",)}


def release() -> str:
    return Path("/proc/sys/kernel/osrelease").read_text().strip()


def find_module(name: str, kernel: str) -> Data | None:
    """The file that modprobe would take: one in updates/ or extra/ before the kernel's own."""
    for folder in ("updates", "extra", "kernel"):
        for spelling in {name.replace("_", "-"), name.replace("-", "_")}:
            for path in glob.glob(f"/lib/modules/{kernel}/{folder}/**/{spelling}.ko", recursive=True):
                return {**load(path), "filename": path, "name": name.replace("-", "_")}
    return None


def _listed_at_boot(parameter: str) -> list[str]:
    """The modules in a parameter of the kernel's command line."""
    words = [word.partition("=") for word in Path("/proc/cmdline").read_text().split()]
    return [name.replace("-", "_") for key, _, names in words if key == parameter for name in names.split(",")]


def modprobe_config() -> Data:
    """What kmod reads from modprobe.d and the command line: kmod-project/kmod 84fa569, libkmod-config.c."""
    config: Data = {"blacklist": _listed_at_boot("modprobe.blacklist"), "options": {}, "install": {}}
    for verb, name, *rest in (line.split() for line in drop_ins("modprobe.d") if " " in line):
        if verb == "blacklist":
            config["blacklist"].append(name.replace("-", "_"))
        elif verb == "install":
            config["install"].setdefault(name.replace("-", "_"), " ".join(rest))
        elif verb == "options":
            config["options"].setdefault(name.replace("-", "_"), []).extend(rest)
    return config


def holders(prefixes: tuple[str, ...]) -> list[int]:
    """The processes that have such a file open."""
    found = set()
    for descriptor in glob.glob("/proc/[0-9]*/fd/*") if prefixes else ():
        with contextlib.suppress(OSError):
            if os.readlink(descriptor).startswith(prefixes):
                found.add(int(descriptor.split("/")[2]))
    return sorted(found)


class Kernel:
    """`memory` is what a reboot forgets."""

    def __init__(self) -> None:
        self.machine = load(SHARED / "machine.json")
        self.faults = load(SHARED / "faults.json")
        self.memory = {"modules": {}, "units": {}, "links_up": [], **load(SHARED / "boot/memory.json")}
        self.modules: dict[str, Data] = self.memory["modules"]
        lost = self.faults.get("gpu_off_bus", self.memory.get("fallen"))
        self.devices = [d for d in devices(self.machine) if (d["kind"], d.get("index")) != ("gpu", lost)]
        self.devices = [d for d in self.devices if d["address"] not in self.memory.get("removed", [])]

    @classmethod
    @contextlib.contextmanager
    def change(cls) -> Iterator[Kernel]:
        """The kernel under its lock. Afterwards /sys, /proc, /dev and the published state show the change."""
        from .live import show

        with open(SHARED / "boot/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            kernel = cls()
            try:
                yield kernel
            finally:
                save(SHARED / "boot/memory.json", kernel.memory)
                show(kernel)

    def has_fault(self, fault: str, *about: str) -> bool:
        value = self.faults.get(fault)
        return value is True or value in about

    def log(self, message: str) -> None:
        with open(SHARED / "boot/dmesg", "a") as file:
            file.write(f"[{time.time() - self.memory['started']:12.6f}] {message}\n")

    def log_xid(self, index: int, code: int) -> None:
        (address,) = (d["address"] for d in devices(self.machine) if (d["kind"], d.get("index")) == ("gpu", index))
        text = "GPU has fallen off the bus." if code == 79 else "injected by the lab"
        self.log(f"NVRM: Xid (PCI:{address[:-2]}): {code}, pid='<unknown>', name=<unknown>, {text}")

    def candidates(self, device: Data) -> tuple[str, ...]:
        return DRIVERS.get((device["kind"], device["id"][:4]), ())

    def driver_of(self, device: Data) -> str | None:
        """Of the loaded modules that take the device, the first has it."""
        if device["kind"] == "gpu" and device["index"] in self.machine["vfio"]:
            return "vfio-pci"
        takers = (name for name in self.modules if name in self.candidates(device))
        return next((name for name in takers if name != "nvidia" or not self._unfit(device, self.modules[name])), None)

    def bound(self, module: str, *kinds: str) -> list[Data]:
        return [d for d in self.devices if d["kind"] in (kinds or ("gpu",)) and self.driver_of(d) == module]

    def version(self, module: str) -> str | None:
        return self.modules.get(module, {}).get("version")

    def insert(self, name: str, options: list[str] | None = None, module: Data | None = None) -> None:
        name = name.replace("-", "_")
        if name in self.modules:
            return
        # An install command runs in place of the loading. Only those that do nothing are simulated.
        command = os.path.basename(modprobe_config()["install"].get(name, ""))
        if command == "true":
            return
        if command == "false":
            raise Refusal(f"modprobe: ERROR: could not insert '{name}': Invalid argument")
        module = module or find_module(name, release())
        if module is None:
            raise Refusal(f"modprobe: FATAL: Module {name} not found in directory /lib/modules/{release()}")
        for needed in module.get("depends", []):
            self.insert(needed)
        if objection := self._objection(name, module):
            self.log(objection[1])
            raise Refusal(f"modprobe: ERROR: could not insert '{name}': {objection[0]}")
        words = modprobe_config()["options"].get(name, []) + (options or [])
        self.modules[name] = {**module, "parameters": dict(word.partition("=")[::2] for word in words)}
        for follower in module.get("requests", []):
            with contextlib.suppress(Refusal):
                self.insert(follower)

    def _objection(self, name: str, module: Data) -> tuple[str, str] | None:
        """The error and the log line of a module that does not load."""
        if name in _listed_at_boot("module_blacklist"):
            return "Operation not permitted", f"Module {name} is blacklisted"
        if self.machine["secure_boot"] and not module.get("signed"):
            return "Key was rejected by service", "Loading of module with unavailable key is rejected"
        if self.has_fault("load_fails", name, module.get("version", name)):
            return "Input/output error", f"{name}: initialisation failed"
        if "ofed" in module and "ib_core" in self.modules and module["ofed"] != self.version("ib_core"):
            return "Invalid argument", f"{name}: disagrees about version of symbol ib_register_client"
        if name == "nvidia_peermem" and not module.get("ofed"):
            return "Invalid argument", "nvidia_peermem: built without the peer memory interface of MLNX_OFED"
        if name.startswith("nvidia_") and module.get("version") != self.version("nvidia") and name != "nvidia_fs":
            return "Invalid argument", f"{name}: Version mismatch with nvidia.ko {self.version('nvidia')}"
        if name == "nvidia" and (why := self._nvidia_objection(module)):
            return "No such device", f"NVRM: {why}"
        return None

    def _nvidia_objection(self, module: Data) -> str | None:
        """The module loads if it can take one GPU: NVIDIA/open-gpu-kernel-modules df1c9a3de, nv.c."""
        gpus = [d for d in self.devices if "nouveau" in self.candidates(d) and self.driver_of(d) != "vfio-pci"]
        if not gpus:
            return "No NVIDIA GPU found."
        if self.bound("nouveau"):
            return "GPU is already bound to nouveau."
        objections = [self._unfit(gpu, module) for gpu in gpus]
        return objections[0] if all(objections) else None

    def _unfit(self, gpu: Data, module: Data) -> str | None:
        """Why this nvidia module passes a GPU over."""
        branch = by_version(module["version"])[0]
        if not gpu.get("oldest", 0) <= branch <= gpu.get("last", branch) or (
            self.machine["vgpu"] and not module.get("grid")
        ):
            return f"The NVIDIA GPU (PCI ID: {gpu['id']}) is not supported by the NVIDIA {module['version']} driver."
        if module["flavour"] not in gpu.get("flavours", [module["flavour"]]):
            return f"The NVIDIA GPU (PCI ID: {gpu['id']}) is not supported by the {module['flavour']} kernel modules."
        return None

    def users(self, name: str) -> list[str]:
        return [other for other, module in self.modules.items() if name in module.get("depends", [])]

    def unload(self, name: str) -> None:
        name = name.replace("-", "_")
        if name in self.modules and (self.users(name) or holders(DEVICE_FILES.get(name, ()))):
            raise Refusal(f"modprobe: FATAL: Module {name} is in use.")
        self.modules.pop(name, None)

    def nvidia_library(self, root: str = "") -> str | None:
        """The version of the user-space half of the driver."""
        folders = ("lib/*-linux-gnu", "lib64")
        found = [path for folder in folders for path in glob.glob(f"{root}/usr/{folder}/libnvidia-ml.so.*.*")]
        return found[0].partition(".so.")[2] if found else None

    def link_width(self, gpu: Data) -> int:
        return 4 if self.faults.get("pcie_narrow") == gpu["index"] else 16

    def fabric(self) -> str:
        """The state of the NVLink fabric, in nvidia-smi's words. Once trained, it stays so without Fabric Manager."""
        switched = self.machine["nvswitches"] or self.machine["nvlink_management_nics"]
        if not switched and not (self.machine["gpu"] or {}).get("rack_fabric"):
            return "N/A"
        trained = not switched or self.modules.get("nvidia", {}).get("trained")
        return "Completed" if trained and not self.faults.get("fabric_stuck") else "In Progress"
