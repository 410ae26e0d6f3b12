"""Show the simulated kernel's state in /sys, /proc/driver and /dev, and publish it for the stand-in operators."""

from __future__ import annotations

import ipaddress
import os
from pathlib import Path

from . import gpu_settings
from .files import SHARED, Data, link, load, put, remove, save
from .kernel import Kernel, release
from .mounts import make_device, release_device
from .trees import add_device, device_folder, hardware_address, interfaces, node_guid

ROOT = Path("/")
SYS = Path("/sys")
RATES = {400: "4X NDR", 200: "4X HDR", 100: "4X EDR", 50: "2X EDR"}
# By a NIC's driver: the module that makes its RDMA device, that device's name, and any fixed link layer.
RDMA_DRIVERS = {
    "mlx5_core": ("mlx5_ib", "mlx5_", None),
    "bnxt_en": ("bnxt_re", "bnxt_re", "Ethernet"),
    "efa": ("efa", "efa_", "Unknown"),
}
ACCELERATOR_DRIVERS = ("nvidia", "amdgpu", "habanalabs")


class Tree:
    """The files and links that should exist now. Those that an earlier call made and that no longer should, go."""

    def __init__(self) -> None:
        self.entries: dict[str, list[str]] = {}

    def files(self, folder: Path, values: Data) -> None:
        self.entries.update({str(folder / name): ["file", str(value)] for name, value in values.items()})

    def link(self, path: Path, target: Path) -> None:
        self.entries[str(path)] = ["link", str(target)]

    def devices(self, *names: str) -> None:
        self.entries.update({f"/dev/{name}": ["device", ""] for name in names})

    def write(self) -> None:
        before = load(SHARED / "boot/shown.json")
        changed = {path: entry for path, entry in self.entries.items() if before.get(path) != entry}
        gone = before.keys() - self.entries.keys()
        for path in gone:
            if before[path][0] == "device":
                release_device(path)
            remove(path)
            for folder in Path(path).parents:
                if not folder.is_dir() or os.path.ismount(folder) or any(folder.iterdir()):
                    break
                folder.rmdir()
        for path, (kind, value) in changed.items():
            if kind == "link":
                remove(path)
                Path(value).mkdir(parents=True, exist_ok=True)
                link(Path(path), Path(value))
            elif kind == "device":
                make_device(path)
            else:
                put(path, value + "\n")
        if changed or gone:
            save(SHARED / "boot/shown.json", self.entries)


def ports(kernel: Kernel) -> list[Data]:
    found = []
    for device in kernel.devices:
        module, prefix, layer = RDMA_DRIVERS.get(kernel.driver_of(device), (None, "", None))
        if module not in kernel.modules:
            continue
        name = f"{prefix}{device['index']}"
        rate = device.get("rate_gbps", 100) // (2 if kernel.has_fault("port_half_rate", name) else 1)
        layer = layer or kernel.machine["link_layer"]
        up = not kernel.has_fault("port_down", name) and device["index"] not in kernel.faults.get("rail_dead", [])
        found.append({"name": name, "device": device, "rate": rate, "up": up, "link_layer": layer})
    return found


def gaudi_interfaces(kernel: Kernel) -> dict[str, Data]:
    cards = kernel.bound("habanalabs") if "habanalabs_en" in kernel.modules else []
    return {f"enp{int(card['address'][5:7], 16)}s0d{port}": card for card in cards for port in (8, 22, 23)}


def _bus(kernel: Kernel, tree: Tree) -> None:
    present = {device["address"]: device for device in kernel.devices}
    listed = set(os.listdir(SYS / "bus/pci/devices"))
    for address in listed - present.keys():
        entry = SYS / "bus/pci/devices" / address
        remove(entry.resolve())
        remove(entry)
    for address, device in present.items():
        if address not in listed:
            add_device(ROOT, kernel.machine, device)
        if device["kind"] == "gpu":
            tree.files(device_folder(ROOT, device), {"current_link_width": kernel.link_width(device)})
        if driver := ("ixgbe" if device["kind"] == "uplink" else kernel.driver_of(device)):
            tree.link(device_folder(ROOT, device) / "driver", SYS / "bus/pci/drivers" / driver)
            tree.link(SYS / "bus/pci/drivers" / driver / address, device_folder(ROOT, device))
            if driver in kernel.modules:
                tree.link(SYS / "module" / driver / f"drivers/pci:{driver}", SYS / "bus/pci/drivers" / driver)
    kind = "nic" if kernel.machine["management_over_nic"] else "uplink"
    uplink = next(device for device in kernel.devices if device["kind"] == kind)
    tree.link(SYS / "class/net/tap0/device", device_folder(ROOT, uplink))
    tree.files(SYS / "class/net/tap0", {"operstate": "up", "flags": "0x1003"})


def _modules(kernel: Kernel, tree: Tree) -> None:
    for name, module in kernel.modules.items():
        values = {"initstate": "live", "refcnt": len(kernel.users(name))}
        values |= {"version": module["version"]} if "version" in module else {}
        values |= {"taint": "O" if "/kernel/" not in module["filename"] else ""}
        # The nvidia module hides its parameters from sysfs, and lists them in /proc/driver/nvidia/params.
        values |= {f"parameters/{key}": value for key, value in module["parameters"].items() if name != "nvidia"}
        tree.files(SYS / "module" / name, values)
        for user in kernel.users(name):
            tree.link(SYS / "module" / name / "holders" / user, SYS / "module" / user)
    offered = "reno cubic" + " bbr" * ("tcp_bbr" in kernel.modules)
    tree.files(Path("/proc/sys/net/ipv4"), {"tcp_available_congestion_control": offered})


def _nvidia(kernel: Kernel, tree: Tree) -> None:
    module, arch = kernel.modules["nvidia"], kernel.machine["arch"]
    title = f"Open Kernel Module for {arch}" if module["flavour"] == "open" else f"{arch} Kernel Module"
    values = {
        "version": f"NVRM version: NVIDIA UNIX {title}  {module['version']}  Release Build",
        "params": "\n".join(f"{key.removeprefix('NVreg_')}: {value}" for key, value in module["parameters"].items()),
    }
    tree.files(Path("/proc/driver/nvidia"), values)
    gpus = kernel.bound("nvidia")
    for gpu in gpus:
        tree.files(Path("/proc/driver/nvidia/gpus", gpu["address"]), {"information": f"Model: \t\t {gpu['product']}"})
    for switch in kernel.bound("nvidia", "nvswitch"):
        tree.files(Path("/proc/driver/nvidia-nvswitch/devices", switch["address"]), {"information": "BIOS Version: 96"})
    names = [
        "nvidiactl",
        *(f"nvidia{gpu['index']}" for gpu in gpus),
        *["nvidia-uvm"] * ("nvidia_uvm" in kernel.modules),
    ]
    tree.devices(*names)
    tree.files(Path("/proc/driver/nvidia-caps"), {"mig-minors": gpu_settings.mig_minors(gpus)})
    for gpu in gpus:
        for instance in module.get("gpus", {}).get(gpu["address"], {}).get("instances", []):
            minor = gpu_settings.cap_minor(gpu["index"], instance["id"])
            tree.devices(*(f"nvidia-caps/nvidia-cap{minor + at}" for at in range(1 + instance["compute"])))


def _others(kernel: Kernel, tree: Tree) -> None:
    for card in kernel.bound("habanalabs"):
        index, folder = card["index"], device_folder(ROOT, card)
        tree.devices(f"accel/accel{index}", f"accel/accel_controlD{index}")
        tree.files(folder, {"status": "Operational", "pci_addr": card["address"]})
        tree.link(SYS / f"class/accel/accel{index}/device", folder)
        if "habanalabs_ib" in kernel.modules:
            # The NICs' RDMA devices have the first numbers.
            verbs = f"uverbs{kernel.machine['nics'] + kernel.machine['nvlink_management_nics'] + index}"
            tree.link(SYS / f"class/infiniband/hlib_{index}/device", folder)
            tree.files(folder / "infiniband_verbs" / verbs, {"ibdev": f"hlib_{index}"})
            # No capture shows a card's ports, so it has one, modelled on a RoCE NIC's.
            link_state = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": f"200 Gb/sec ({RATES[200]})"}
            tree.files(SYS / f"class/infiniband/hlib_{index}/ports/1", {**link_state, "link_layer": "Ethernet"})
            tree.devices(f"infiniband/{verbs}")
    for name, card in gaudi_interfaces(kernel).items():
        up = name in kernel.memory["links_up"]
        values = {"operstate": "up" if up else "down", "flags": "0x1003" if up else "0x1002"}
        tree.files(SYS / "class/net" / name, {**values, "dev_port": name.rpartition("d")[2]})
        tree.link(SYS / "class/net" / name / "device", device_folder(ROOT, card))
    for card in kernel.bound("amdgpu"):
        tree.devices("kfd", f"dri/renderD{128 + card['index']}")
        tree.files(device_folder(ROOT, card), {f"drm/renderD{128 + card['index']}/dev": f"226:{128 + card['index']}"})
        caps = {"power1_cap": 750_000_000, "power1_cap_min": 0, "power1_cap_max": 750_000_000}
        tree.files(device_folder(ROOT, card) / f"hwmon/hwmon{card['index']}", caps)
    for port in ports(kernel):
        folder = SYS / "class/infiniband" / port["name"]
        tree.link(folder / "device", device_folder(ROOT, port["device"]))
        tree.files(folder, {"node_type": "1: CA", "fw_ver": "28.43.2566"})
        guid = bytes.fromhex(node_guid(kernel.machine, port["device"]["index"])).hex(":", 2)
        errors = 500 * len(list((SHARED / "traffic").glob("*"))) * kernel.has_fault("port_errors", port["name"])
        tree.files(
            folder, {"node_guid": guid, "ports/1/counters/symbol_error": errors, "ports/1/counters/link_downed": 0}
        )
        values = {
            "state": "4: ACTIVE" if port["up"] else "1: DOWN",
            "phys_state": "5: LinkUp" if port["up"] else "2: Polling",
            "rate": f"{port['rate']} Gb/sec ({RATES[port['rate']]})",
            "link_layer": port["link_layer"],
        }
        tree.files(folder / "ports/1", values)
        if "ib_uverbs" in kernel.modules:
            tree.devices(f"infiniband/uverbs{port['device']['index']}")
        tree.files(SYS / f"class/infiniband_verbs/uverbs{port['device']['index']}", {"ibdev": port["name"]})


def _interfaces(kernel: Kernel, tree: Tree) -> None:
    """The NICs' interfaces. They are veth devices from power-on, but sysfs shows only those that have a driver."""
    devices = {port["device"]["address"]: port["name"] for port in ports(kernel)}
    for name, nic in interfaces(kernel.machine).items():
        infiniband, device = name.startswith("ib"), devices.get(nic["address"])
        if device:
            tree.link(device_folder(ROOT, nic) / "infiniband" / device, SYS / "class/infiniband" / device)
        if not kernel.driver_of(nic) or (infiniband and "ib_ipoib" not in kernel.modules):
            continue
        folder = device_folder(ROOT, nic) / "net" / name
        mac = hardware_address(kernel.machine, nic["index"])
        tree.files(folder, {"type": 32 if infiniband else 1, "address": mac, "dev_port": 0})
        tree.files(folder, {"mtu": kernel.memory.get("mtus", {}).get(name, 1500)})
        tree.link(folder / "device", device_folder(ROOT, nic))
        tree.link(SYS / "class/net" / name, folder)
        if device and not infiniband:
            _gids(tree, SYS / "class/infiniband" / device / "ports/1", name, kernel.memory.get("addresses", {}))


def _gids(tree: Tree, port: Path, interface: str, addresses: Data) -> None:
    """A RoCE port's table: a link-local GID and one for each address, each in both versions, then an empty slot."""
    mapped = [ipaddress.IPv6Address(f"::ffff:{address}") for address in addresses.get(interface, [])]
    gids = [(gid, kind) for gid in (ipaddress.IPv6Address("fe80::1"), *mapped) for kind in ("IB/RoCE v1", "RoCE v2")]
    for at, (gid, kind) in enumerate(gids):
        text = gid.packed.hex(":", 2)
        tree.files(port, {f"gids/{at}": text, f"gid_attrs/types/{at}": kind, f"gid_attrs/ndevs/{at}": interface})
    tree.files(port, {f"gids/{len(gids)}": bytes(16).hex(":", 2)})


def usable_driver(kernel: Kernel) -> str | None:
    """The version of the accelerator's driver, if a container could use it."""
    for name in ACCELERATOR_DRIVERS:
        whole = name != "nvidia" or (
            kernel.nvidia_library() == kernel.version(name) and kernel.fabric() != "In Progress"
        )
        if kernel.bound(name) and whole:
            return kernel.version(name)
    return None


def _state(kernel: Kernel) -> Data:
    machine, units, system = kernel.machine, kernel.memory["units"], kernel.machine["os"]["release"]
    engine = units.get("containerd", {})
    return {
        "up": ("kubelet" if machine["cluster"] else "containerd") in units,
        "address": machine["address"],
        "booted": "lab-booted" in units,
        "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        "system_uuid": machine["system_uuid"],
        "kernel": release(),
        "arch": machine["arch"],
        "os_id": system["ID"],
        "os_version": system["VERSION_ID"],
        "os_image": system["PRETTY_NAME"],
        "engine": "containerd://1.6.20",
        "pci": [{"id": d["id"], "class": d["class"][:4], "address": d["address"]} for d in kernel.devices],
        "interfaces": {nic["address"]: name for name, nic in interfaces(machine).items()},
        "modules": {name: kernel.version(name) for name in kernel.modules},
        "driver": usable_driver(kernel),
        "fabric": kernel.fabric(),
        "runtimes": engine.get("runtimes", []),
        "default_runtime": engine.get("default_runtime"),
        "runtime": bool({"nvidia", "habana", "amd"} & set(engine.get("runtimes", []))) or engine.get("cdi", False),
        "rdma": ("doca" if kernel.version("ib_core") else "inbox") if ports(kernel) else None,
        **{key: value for key, value in kernel.faults.items() if key == "memory_fails"},
        **machine["kubernetes"],
    }


def show(kernel: Kernel) -> None:
    tree = Tree()
    _bus(kernel, tree)
    _modules(kernel, tree)
    if "nvidia" in kernel.modules:
        _nvidia(kernel, tree)
    _others(kernel, tree)
    _interfaces(kernel, tree)
    tree.write()
    if (state := _state(kernel)) != load(SHARED / "state.json"):
        save(SHARED / "state.json", state)
