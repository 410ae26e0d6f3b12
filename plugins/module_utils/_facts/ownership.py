"""Which of a machine's devices are the host's own, to set up, verify and offer.

The facts list what is on the bus, and name under `left_alone` what is not the host's. All other code asks
`own_devices`. These are pure functions, for nodes and the controller.
"""

from __future__ import annotations

from collections import Counter
from typing import Mapping, Sequence, TypedDict, TypeVar

from .._hardware.vendors import BEFORE_GAUDI, BEFORE_VEGA, MAXWELL_TO_VOLTA, TURING_TO_HOPPER, UP_TO_KEPLER, VENDORS
from .._versions import numbers
from . import pci_ids
from .shapes import Accelerator, Device, Facts, LeftAlone, Stack

# Why a device is left alone.
GUEST, LEGACY, DISPLAY, OTHER_VENDOR = "guest", "legacy", "display", "other-vendor"
ACCELERATED_NETWORKING = "accelerated-networking"

_HOST_DRIVERS = (*(vendor.module for vendor in VENDORS.values()), "mlx5_core", "mlx4_core", "efa")
# Beside vfio-pci and its variants, these hold a device for a guest or for one process. gim splits an AMD GPU.
_GUEST_DRIVERS = ("pci-stub", "pci-pf-stub", "pciback", "gim", "uio_pci_generic", "igb_uio")
_UNDRIVEN = (UP_TO_KEPLER, BEFORE_GAUDI, BEFORE_VEGA)
_SomeDevice = TypeVar("_SomeDevice", bound=Device)


class OwnDevices(TypedDict):
    accelerators: list[Accelerator]
    nics: list[Device]
    nvswitches: int
    nvlink_management_nics: int


def kept_on(driver: str | None, override: str | None = None) -> str | None:
    """The driver for which a device is kept from the host, if there is one. `override` is its driver_override."""
    if driver and ("vfio" in driver or driver in _GUEST_DRIVERS):
        return driver
    if driver in _HOST_DRIVERS or override in _HOST_DRIVERS:
        return None
    return override


def vendor_of_version(version: str) -> str | None:
    """Whose numbering a driver's version is in: NVIDIA's 580, Gaudi's 1.23, or AMD's 6.4 and 30.10."""
    major = (*numbers(version), 0)[0]
    return next((vendor.name for vendor in VENDORS.values() if major in vendor.majors), None)


def judge(devices: Mapping[str, Sequence[Device]], stack: Stack) -> list[LeftAlone]:
    """The fact `left_alone`, for devices by their kind.

    Beside its facts, a device may have `override`, `vga` and `accelerated_networking`.
    """
    reasons = _accelerator_reasons(devices["accelerator"], _installed_vendor(stack))
    found: list[LeftAlone] = []
    for kind, some in devices.items():
        for index, device in enumerate(some):
            holder = _holder(device)
            reason = reasons.get(index) if kind == "accelerator" else None
            if holder:
                reason = GUEST
            elif device.get("accelerated_networking"):
                reason = ACCELERATED_NETWORKING
            if reason:
                found.append(
                    {
                        "address": device.get("address"),
                        "vendor": device["vendor"],
                        "model": device["model"],
                        "pci_id": device.get("pci_id"),
                        "kind": kind,
                        "reason": reason,
                        "driver": holder or device.get("driver"),
                    }
                )
    return found


def left_alone(facts: Facts) -> list[LeftAlone]:
    """The devices that are not the host's. Facts from a Node or from an earlier release are judged here."""
    if "left_alone" in facts:
        return list(facts["left_alone"])
    devices: dict[str, Sequence[Device]] = {
        "accelerator": facts.get("accelerators") or [],
        "nic": facts.get("nics") or [],
    }
    return judge(devices, facts.get("stack") or {})


def own_devices(facts: Facts) -> OwnDevices:
    """The facts about devices, with only the host's own in them. The accelerators' main model comes first."""
    others = left_alone(facts)
    addresses = {(device["address"], device["vendor"]) for device in others}
    counts = Counter(device["kind"] for device in others)

    def own(devices: list[_SomeDevice] | None) -> list[_SomeDevice]:
        return [d for d in devices or [] if (d.get("address"), d.get("vendor")) not in addresses]

    accelerators = own(facts.get("accelerators"))
    model = _main_model(accelerators)
    return {
        "accelerators": sorted(accelerators, key=lambda device: device["model"] != model),
        "nics": own(facts.get("nics")),
        "nvswitches": (facts.get("nvswitches") or 0) - counts["nvswitch"],
        "nvlink_management_nics": (facts.get("nvlink_management_nics") or 0) - counts["nvlink-nic"],
    }


def board_is_shared(facts: Facts) -> bool:
    """Whether guests have some of an NVLink board's GPUs or switches, so that the host can't expect a whole fabric."""
    board = facts.get("nvswitches") or facts.get("nvlink_management_nics")
    return bool(board) and any(d["reason"] == GUEST and d["kind"] != "nic" for d in left_alone(facts))


def takes_our_stack(nic: Device) -> bool:
    """Whether we install this NIC's RDMA stack. Any other counts because its own driver has made an RDMA device."""
    return nic.get("vendor", "mellanox") in ("mellanox", "amazon") and nic.get("model") not in pci_ids.ANCIENT_NICS


def cards(nics: Sequence[Device]) -> int:
    """How many cards these functions are on. Virtual functions count only where the host sees nothing else."""
    physical = [nic for nic in nics if not nic.get("virtual_function")] or nics
    return len({str(nic.get("address")).rpartition(".")[0] for nic in physical})


def fabric_nics(nics: Sequence[Device]) -> list[Device]:
    """The NICs that accelerators may use. A board's own RDMA-capable Ethernet, beside the fabric's cards, is none."""
    ours = [nic for nic in nics if takes_our_stack(nic)]
    others = [nic for nic in nics if not takes_our_stack(nic)]
    return list(nics) if cards(others) > cards(ours) else ours


def _holder(device: Device) -> str | None:
    return kept_on(device.get("driver"), device.get("override"))


def _installed_vendor(stack: Stack) -> str | None:
    driver = stack.get("driver") or {}
    return vendor_of_version(driver.get("version") or "") if driver.get("ours") else None


def _accelerator_reasons(devices: Sequence[Device], installed: str | None) -> dict[int, str]:
    """Why an accelerator that no guest has is left alone, by its place in the list."""
    reasons = {index: LEGACY for index, device in enumerate(devices) if _is_legacy(device, devices)}
    free = {index: device for index, device in enumerate(devices) if index not in reasons and not _holder(device)}
    if not free:
        return reasons

    # A host keeps the driver that we gave it, also while guests have all of that vendor's devices.
    keeps = any(device["vendor"] == installed for index, device in enumerate(devices) if index not in reasons)
    vendor = installed if keeps else _main_vendor(list(free.values()))
    open_only = any(pci_ids.needs_open_module(device) and not _is_display(device) for device in free.values())
    for index, device in free.items():
        if device["vendor"] != vendor:
            reasons[index] = OTHER_VENDOR
        elif open_only and _is_display(device) and pci_ids.series(device) == MAXWELL_TO_VOLTA:
            reasons[index] = DISPLAY
    return reasons


def _is_undriven(device: Device) -> bool:
    """Whether no current driver takes it, and no older one that the site keeps has it."""
    return pci_ids.series(device) in _UNDRIVEN and device.get("driver") not in ("nvidia", "amdgpu")


def _is_legacy(device: Device, devices: Sequence[Device]) -> bool:
    """Whether a card is left alone for its age.

    Old compute cards with nothing newer beside them are what the host is for. They stay its own, to be refused.
    """
    if not _is_undriven(device):
        return False
    return bool(device.get("vga")) or device["vendor"] == "amd" or not all(map(_is_undriven, devices))


def _is_display(device: Device) -> bool:
    return bool(device.get("vga")) and device["model"] == "unknown" and device.get("driver") != "nvidia"


def _main_vendor(devices: Sequence[Device]) -> str:
    computing = [device for device in devices if not _is_display(device)] or devices
    return Counter(device["vendor"] for device in computing).most_common(1)[0][0]


def _main_model(devices: Sequence[Device]) -> str | None:
    """The most common model. A card that the tables lack, and that is no newer than they are, is a small one."""
    small = (UP_TO_KEPLER, MAXWELL_TO_VOLTA, TURING_TO_HOPPER)
    large = [device for device in devices if device["model"] != "unknown" or pci_ids.series(device) not in small]
    counts = Counter(device["model"] for device in large or devices)
    return max(counts, key=lambda model: (counts[model], model != "unknown"), default=None)
