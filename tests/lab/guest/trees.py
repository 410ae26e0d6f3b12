"""The sysfs and procfs of a machine at power-on, from its description. No driver is loaded yet."""

from __future__ import annotations

import os
import struct
import uuid
from pathlib import Path

from .files import Data, attributes, link, put

BRIDGE = {"kind": "bridge", "id": "1000:c030", "class": "060400"}
SECURE_BOOT = "SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
CPU_VENDORS = {"intel": "GenuineIntel", "amd": "AuthenticAMD"}
PCIE_LINK = {
    **dict.fromkeys(("current_link_speed", "max_link_speed"), "32.0 GT/s PCIe"),
    **dict.fromkeys(("current_link_width", "max_link_width"), 16),
}
AER = {
    "aer_dev_correctable": "RxErr 0\nBadTLP 0\nNonFatalErr 0\nTOTAL_ERR_COR 0",
    "aer_dev_nonfatal": "MalfTLP 0\nUnsupReq 0\nTOTAL_ERR_NONFATAL 0",
    "aer_dev_fatal": "MalfTLP 0\nUnsupReq 0\nTOTAL_ERR_FATAL 0",
}

# The scheduler's latency keys left /proc/sys in kernel 5.13, so no lab kernel has them.
SYSCTLS = {
    "fs.file-max": 9223372036854775807,
    "fs.inotify.max_user_instances": 128,
    "fs.inotify.max_user_watches": 8192,
    "fs.nr_open": 1048576,
    "kernel.cap_last_cap": 40,
    "kernel.ngroups_max": 65536,
    "kernel.numa_balancing": 1,
    "kernel.ostype": "Linux",
    "kernel.overflowgid": 65534,
    "kernel.overflowuid": 65534,
    "kernel.keys.root_maxbytes": 25000000,
    "kernel.keys.root_maxkeys": 1000000,
    "kernel.panic": 0,
    "kernel.panic_on_oops": 0,
    "kernel.pid_max": 4194304,
    "kernel.threads-max": 8254212,
    "net.core.default_qdisc": "fq_codel",
    "net.core.netdev_max_backlog": 1000,
    "net.core.somaxconn": 4096,
    **{f"net.core.{way}mem_{bound}": 212992 for way in "rw" for bound in ("default", "max")},
    **{f"net.ipv4.conf.{on}.arp_{key}": 0 for on in ("all", "default") for key in ("announce", "ignore")},
    **{f"net.ipv6.conf.{on}.disable_ipv6": 0 for on in ("all", "default")},
    "net.ipv6.conf.default.accept_ra": 1,
    "net.ipv4.ip_forward": 0,
    "net.ipv4.tcp_allowed_congestion_control": "reno cubic",
    "net.ipv4.tcp_available_congestion_control": "reno cubic",
    "net.ipv4.tcp_congestion_control": "cubic",
    "net.ipv4.tcp_max_syn_backlog": 4096,
    "net.ipv4.tcp_rmem": "4096\t131072\t6291456",
    "net.ipv4.tcp_wmem": "4096\t16384\t4194304",
    "vm.dirty_ratio": 20,
    "vm.max_map_count": 65530,
    "vm.min_free_kbytes": 90112,
    "vm.overcommit_memory": 0,
    "vm.panic_on_oom": 0,
    "vm.swappiness": 60,
    "vm.zone_reclaim_mode": 0,
}


def devices(machine: Data) -> list[Data]:
    """Every PCI function. On bare metal, GPU n and NIC n share a switch; a virtual machine's bus is flat."""
    found: list[Data] = [
        {"kind": "display", "id": "1a03:2000", "class": "030000", "address": "0000:02:00.0"},
        {"kind": "uplink", "id": "8086:1563", "class": "020000", "address": "0000:03:00.0"},
    ]
    for index in range(machine["nvswitches"]):
        found.append(
            {"kind": "nvswitch", "id": "10de:22a3", "class": "068000", "address": f"0000:{5 + index:02x}:00.0"}
        )
    for index in range(machine["nvlink_management_nics"]):
        address, index = f"0000:0e:00.{index}", machine["nics"] + index
        found.append({"kind": "nvlink-nic", "id": "15b3:1021", "class": "020700", "address": address, "index": index})
    slots = [("gpu", slot) for slot in machine["gpu_slots"]] + [("nic", slot) for slot in range(machine["nics"])]
    for kind, slot in slots:
        bus, port, numa = 0x15 + 0x10 * slot, int(kind == "nic"), int(slot >= 4)
        path = [f"0000:{bus:02x}:01.0", f"0000:{bus + 1:02x}:00.0", f"0000:{bus + 2:02x}:0{port}.0"]
        path = [] if machine["virtual"] else path
        found += [{**BRIDGE, "address": at, "parents": path[:depth], "numa": numa} for depth, at in enumerate(path)]
        card = machine["other_gpus"].get(str(slot), machine["gpu"]) if kind == "gpu" else machine["nic"]
        infiniband = card["id"].startswith("15b3") and machine["link_layer"] == "InfiniBand"
        found.append(
            {"class": "020700" if infiniband else "020000", **card, "kind": kind, "index": slot}
            | {"address": f"0000:{bus + 3 + port:02x}:00.0", "parents": path, "numa": numa}
        )
    return sorted({device["address"]: device for device in found}.values(), key=lambda device: device["address"])


def interfaces(machine: Data) -> dict[str, Data]:
    """The NICs by the names that udev gives their interfaces, in the order of the rails. None without a `network`."""
    return {
        ("ibp{}s0" if nic["class"] == "020700" else "enp{}s0np0").format(int(nic["address"][5:7], 16)): nic
        for nic in devices(machine)
        if nic["kind"] == "nic" and machine["network"]
    }


def hardware_address(machine: Data, rail: int) -> str:
    return f"02:00:00:00:{rail + 1:02x}:{int(machine['address'].rpartition('.')[2]):02x}"


def gpu_uuid(machine: Data, slot: int) -> str:
    """A hot-plugged GPU brings its own."""
    return machine.get("gpu_uuids", {}).get(str(slot)) or f"{machine['system_uuid'][:-2]}{slot:02x}"


def serial(machine: Data, slot: int | None = None) -> str:
    """The machine's, or that of one of its GPUs."""
    number = int(machine["system_uuid"][:6], 16)
    batch = 165 + machine.get("swaps", {}).get(str(slot), 0)
    return f"S{number:08}" if slot is None else f"{batch}{number:08}{slot:02}"


def node_guid(machine: Data, slot: int) -> str:
    """A NIC's. Its port's GUID is one more."""
    return f"a088c2{machine['system_uuid'][:6]}{slot:02x}00"


def device_folder(root: Path, device: Data) -> Path:
    path = [*device.get("parents", []), device["address"]]
    return root.joinpath("sys/devices", f"pci{path[0][:7]}", *path)


def config_space(machine: Data, device: Data) -> bytes:
    space = bytearray(4096 if device["kind"] == "bridge" else 256)
    vendor, product = (int(half, 16) for half in device["id"].split(":"))
    struct.pack_into("<HHHH", space, 0, vendor, product, 0x0006, 0x0010)
    space[0x34] = 0x40
    space[0x40:0x42] = b"\x10\x00"
    if device["kind"] == "bridge":
        struct.pack_into("<IHH", space, 0x100, 0x0001000D, 0x001F, 0x001D if machine["acs"] else 0)
    if device["kind"] == "gpu" and machine["vgpu"]:
        space[0x41] = 0x68
        space[0x68:0x6D] = b"\x09\x00\x1bVF"
    return bytes(space)


def add_device(root: Path, machine: Data, device: Data) -> None:
    folder = device_folder(root, device)
    vendor, product = device["id"].split(":")
    values = {"vendor": f"0x{vendor}", "device": f"0x{product}", "class": f"0x{device['class']}"}
    attributes(folder, {**values, "numa_node": device.get("numa", 0), "config": config_space(machine, device)})
    if device["kind"] in ("gpu", "nic", "bridge"):
        attributes(folder, {**PCIE_LINK, **({} if machine["virtual"] else AER)})
    if device["kind"] == "nvlink-nic":
        put(folder / "vpd", b"\x82\x0a\x00ConnectX-7\x90\x10\x00VA\x0dSMDL=SW_MNG  \x78")
    link(root / "sys/bus/pci/devices" / device["address"], folder)


def huge_pages(cmdline: str) -> dict[int, int]:
    """Pages reserved at boot, by size in kB. As in the kernel, a size that does not exist loses its count."""
    pages, size = {2048: 0, 1048576: 0}, 2048
    for key, _, value in (word.partition("=") for word in cmdline.split()):
        if key == "hugepagesz":
            size = int(value[:-1]) * {"K": 1, "M": 1 << 10, "G": 1 << 20}[value[-1].upper()]
        elif key == "hugepages" and size in pages:
            pages[size] = int(value)
    return pages


def _processors(root: Path, machine: Data) -> None:
    count, cpus, blocks = machine["cpus"], root / "sys/devices/system/cpu", []
    attributes(cpus, dict.fromkeys(("online", "possible", "present"), f"0-{count - 1}"))
    for cpu in range(count):
        socket = cpu * 2 // count
        attributes(cpus / f"cpu{cpu}", {"topology/physical_package_id": socket, "topology/core_id": cpu})
        link(root / f"sys/devices/system/node/node{socket}/cpu{cpu}", cpus / f"cpu{cpu}")
        if not machine["virtual"]:
            governors = {"scaling_governor": "powersave", "scaling_available_governors": "performance powersave"}
            attributes(cpus / f"cpu{cpu}/cpufreq", governors)
            attributes(cpus / f"cpu{cpu}/cpuidle", {f"state{state}/disable": 0 for state in range(3)})
        if machine["cpu_vendor"] == "arm":
            blocks.append(f"processor\t: {cpu}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n\n")
        else:
            flags = "fpu sse2 avx2" + " hypervisor" * machine["virtual"]
            blocks.append(
                f"processor\t: {cpu}\nvendor_id\t: {CPU_VENDORS[machine['cpu_vendor']]}\ncpu MHz\t\t: 2000.000\n"
                f"flags\t\t: {flags}\n\n"
            )
    put(root / "proc/cpuinfo", "".join(blocks))
    halves = {"node0/cpulist": f"0-{count // 2 - 1}", "node1/cpulist": f"{count // 2}-{count - 1}"}
    attributes(root / "sys/devices/system/node", halves)


def _memory(root: Path, machine: Data, cmdline: str) -> None:
    pages, total = huge_pages(cmdline), machine["memory_gb"] << 20
    sizes = root / "sys/kernel/mm/hugepages"
    attributes(sizes, {f"hugepages-{size}kB/nr_hugepages": count for size, count in pages.items()})
    # Two names of one kernel variable.
    os.link(sizes / "hugepages-2048kB/nr_hugepages", root / "proc/sys/vm/nr_hugepages")
    lines = [f"{key}: {total} kB" for key in ("MemTotal", "MemFree", "MemAvailable")]
    lines += [f"{key}: 0 kB" for key in ("Buffers", "Cached", "SwapTotal", "SwapFree")]
    lines += [f"HugePages_Total: {pages[2048]}", f"HugePages_Free: {pages[2048]}", "Hugepagesize: 2048 kB"]
    put(root / "proc/meminfo", "\n".join(lines) + "\n")


def _firmware(root: Path, machine: Data) -> None:
    dmi = {"product_uuid": machine["system_uuid"], "chassis_type": 1 if machine["virtual"] else 23}
    dmi |= {"product_serial": serial(machine), "bios_version": "2.4"}
    attributes(root / "sys/class/dmi/id", {**dmi, "board_vendor": machine["dmi"].get("sys_vendor"), **machine["dmi"]})
    secure = machine["secure_boot"]
    values = {
        f"firmware/efi/efivars/{SECURE_BOOT}": bytes([6, 0, 0, 0, secure]),
        "kernel/security/lockdown": "none [integrity] confidentiality"
        if secure
        else "[none] integrity confidentiality",
        "module/module/parameters/sig_enforce": "Y" if secure else "N",
    }
    attributes(root / "sys", values)


def build_kernel_trees(root: Path, machine: Data, kernel: str, cmdline: str) -> None:
    """Write root/sys and root/proc, with a new boot id."""
    sysctls = {
        **SYSCTLS,
        "kernel.arch": machine["arch"],
        "kernel.hostname": machine["name"],
        "kernel.osrelease": kernel,
        "kernel.numa_balancing": int("numa_balancing=disable" not in cmdline.split()),
        "kernel.random.boot_id": uuid.uuid4(),
        "kernel.random.uuid": uuid.uuid4(),
    }
    attributes(root / "proc/sys", {key.replace(".", "/"): value for key, value in sysctls.items()})
    attributes(root / "proc", {"cmdline": cmdline})
    for folder in ("proc/driver", "sys/fs/cgroup", "sys/class/net/lo", "sys/block"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    _processors(root, machine)
    _memory(root, machine, cmdline)
    _firmware(root, machine)
    for device in devices(machine):
        add_device(root, machine, device)


def os_release(machine: Data) -> str:
    return "".join(f'{key}="{value}"\n' for key, value in machine["os"]["release"].items())


def build_root(root: Path, machine: Data) -> Path:
    """A folder that looks like the bare machine, for a module's `root` option."""
    kernel = next(iter(machine["os"]["kernels"]))
    build_kernel_trees(root, machine, kernel, f"BOOT_IMAGE=/boot/vmlinuz-{kernel} root=/dev/vda1 ro")
    put(root / "etc/os-release", os_release(machine))
    put(root / f"boot/vmlinuz-{kernel}", "")
    (root / "lib/modules" / kernel).mkdir(parents=True)
    return root
