"""Single PCI functions written as sysfs shows them, for trees that follow a capture or a test's own layout."""

import os
from pathlib import Path


def config_space(acs=None, vgpu=False):
    """4096 bytes with the wanted capability last in its list, behind others."""
    space = bytearray(4096)
    space[0x06], space[0x34] = 0x10, 0x60
    space[0x60:0x62] = bytes([0x01, 0x68])
    space[0x68:0x6D] = bytes([0x09, 0x00, 0x14]) + (b"VF" if vgpu else b"\x01\x00")
    space[0x100:0x104] = (0x0001 | 1 << 16 | (0 if acs is None else 0x148) << 20).to_bytes(4, "little")
    if acs is not None:
        space[0x148:0x150] = bytes([0x0D, 0, 1, 0, 0x5F, 0]) + acs.to_bytes(2, "little")
    return bytes(space)


def add_device(root, address, vendor, device, pci_class, parents=(), numa=-1, driver=None, physfn=None, **binary):
    """`parents` are the bridges above it, root port first. `binary` are files such as config and vpd."""
    root_bus = "pci" + (parents[0] if parents else address).rpartition(":")[0]
    folder = Path(root, "sys/devices", root_bus, *parents, address)
    folder.mkdir(parents=True, exist_ok=True)
    values = {"vendor": f"0x{vendor}", "device": f"0x{device}", "class": f"0x{pci_class:0<6}", "numa_node": numa}
    for name, value in values.items():
        (folder / name).write_text(f"{value}\n")
    for name, data in binary.items():
        if data is not None:
            (folder / name).write_bytes(data)
    if driver:
        (folder / "driver").symlink_to(os.path.relpath(Path(root, "sys/bus/pci/drivers", driver), folder))
    if physfn:
        (folder / "physfn").symlink_to(f"../{physfn}")
    listing = Path(root, "sys/bus/pci/devices")
    listing.mkdir(parents=True, exist_ok=True)
    (listing / address).symlink_to(os.path.relpath(folder, listing))
    return folder
