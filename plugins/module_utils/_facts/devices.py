"""Accelerators, RDMA NICs and NVSwitches, and the paths between them."""

from __future__ import annotations

from collections import Counter

from .._hardware.models import NIC_MANAGED, model_named
from .._hardware.vendors import BEFORE_VEGA, VENDORS
from .._host import Host
from .._last_survey import LastSurvey
from . import ownership, pci, pci_ids
from .pci import Function
from .ports import rdma_ports
from .shapes import Acs, Device, DeviceFacts, LeftAlone, Stack


def read_devices(host: Host, platform: str, bare_metal: bool, stack: Stack) -> DeviceFacts:
    """What is on the bus, and which of it is not the host's. `stack` is the fact of that name."""
    ports = rdma_ports(host)
    with_ports = {port["address"] for port in ports if port["address"]}
    functions = pci.scan(host, {*pci_ids.ACCELERATOR_VENDORS, *pci_ids.NIC_VENDORS}, with_ports)
    by_address = {function.address: function for function in functions}
    # A card that is split for guests is still one accelerator.
    gpus = [f for f in functions if _is_accelerator(f) and f.physical_function not in by_address]
    nvswitches = [function for function in functions if _is_nvswitch(function)]
    nics = [function for function in functions if _is_nic(function, function.address in with_ports)]

    # Product data comes from a slow EEPROM, so it is read only on the boards that can have such NICs.
    may_hide_switches = any(map(_may_hide_switches, gpus))
    marks = {f: pci.manages_nvlink(host, f.address) for f in nics if may_hide_switches and f.vendor == "15b3"}
    managers = [nic for nic, marked in marks.items() if marked]
    nics = [nic for nic in nics if nic not in managers]

    described = {
        **{gpu: _describe(gpu, pci_ids.ACCELERATOR_VENDORS[gpu.vendor], _model(gpu)) for gpu in gpus},
        **{nic: _describe(nic, _nic_vendor(nic), _nic_model(nic, by_address)) for nic in nics + managers},
        **{switch: _describe(switch, "nvidia", "nvswitch") for switch in nvswitches},
    }
    kinds = {"accelerator": gpus, "nic": nics, "nvswitch": nvswitches, "nvlink-nic": managers}
    judged = {kind: [_with_evidence(described[f], f, platform) for f in kinds[kind]] for kind in kinds}
    left_alone = ownership.judge(judged, stack)
    not_own = {device["address"] for device in left_alone}
    fabric = [by_address[nic["address"]] for nic in ownership.fabric_nics([described[nic] for nic in nics])]
    closest = _pair(
        [gpu for gpu in gpus if gpu.address not in not_own],
        [nic for nic in fabric if nic.physical_function not in by_address and nic.address not in not_own],
    )
    splits = Counter(function.physical_function for function in functions)
    return {
        "accelerators": [
            {
                **described[gpu],
                "vgpu": gpu.vendor == "10de" and not bare_metal and pci.is_vgpu(host, gpu.address),
                "virtual_functions": splits[gpu.address],
                "closest_nic": closest[gpu].address if gpu in closest else None,
                "nic_distance": _distance(gpu, closest[gpu]) if gpu in closest else None,
            }
            for gpu in gpus
        ],
        "nics": [described[nic] for nic in nics],
        "rdma_ports": [port for port in ports if by_address.get(port["address"] or "") not in managers],
        "nvswitches": len(nvswitches),
        "nvlink_management_nics": None if not managers and None in marks.values() else len(managers),
        "left_alone": left_alone + [_radeon(function) for function in functions if _is_radeon(function)],
        "acs": _acs(host, gpus + fabric if gpus else [], bare_metal),
    }


def recall_identities(host: Host, machine: str | None, devices: DeviceFacts) -> None:
    """Give each accelerator the UUID, serial and seat that the last health check read."""
    last = LastSurvey.read(host, machine)
    for gpu in devices["accelerators"]:
        known = last.identity_of(gpu["address"], gpu["pci_id"])
        gpu.update({"uuid": known["uuid"], "serial": known["serial"], "seat": known["seat"]})


def _with_evidence(device: Device, function: Function, platform: str) -> Device:
    """A device with what `ownership.judge` asks. Azure's RDMA is InfiniBand, and its Ethernet the VM's own link."""
    ethernet = platform == "azure" and function.vendor == "15b3" and function.pci_class == "0200"
    return {**device, "override": function.override, "vga": function.is_vga, "accelerated_networking": ethernet}


def _is_accelerator(function: Function) -> bool:
    vendor = pci_ids.ACCELERATOR_VENDORS.get(function.vendor)
    by_class = vendor is not None and function.pci_class in VENDORS[vendor].pci_classes
    integrated = function.pci_id.startswith(pci_ids.INTEGRATED_GRAPHICS)
    return (by_class and not integrated) or function.pci_id in pci_ids.ACCELERATORS


def _may_hide_switches(gpu: Function) -> bool:
    """Whether its board's NVLink switches may be behind management NICs. A model that we don't know may have such."""
    model = _model(gpu)
    return gpu.vendor == "10de" and (model == "unknown" or model_named(model).board == NIC_MANAGED)


def _is_radeon(function: Function) -> bool:
    """Whether it is a desktop card that ROCm might use. It is no accelerator here, and its owner should hear so."""
    if function.vendor != "1002" or not function.is_vga or _is_accelerator(function):
        return False
    return pci_ids.series({"pci_id": function.pci_id}) != BEFORE_VEGA


def _radeon(function: Function) -> LeftAlone:
    names: LeftAlone = {"address": function.address, "vendor": "amd", "model": "unknown", "pci_id": function.pci_id}
    return {**names, "kind": "radeon", "reason": ownership.DISPLAY, "driver": function.driver}


def _is_nvswitch(function: Function) -> bool:
    """Whether a PCI function is an NVSwitch.

    nForce chipsets have this class too, with lower ids, and so have the further functions of an H100's switch.
    """
    further = "10de:22a8" <= function.pci_id <= "10de:22af"
    return function.vendor == "10de" and function.pci_class == "0680" and function.pci_id >= "10de:1ac2" and not further


def _is_nic(function: Function, has_rdma_device: bool) -> bool:
    if function.pci_id in pci_ids.NICS:
        return True
    if function.vendor == "15b3":
        return function.pci_class[:2] == "02" and function.pci_id < pci_ids.FIRST_MELLANOX_NON_NIC
    # A Gaudi's RDMA device is the accelerator's own.
    return has_rdma_device and function.vendor not in pci_ids.ACCELERATOR_VENDORS


def _model(gpu: Function) -> str:
    return pci_ids.ACCELERATORS.get(gpu.pci_id, "unknown")


def _nic_vendor(nic: Function) -> str:
    return pci_ids.NIC_VENDORS.get(nic.vendor) or pci_ids.OTHER_NIC_VENDORS.get(nic.vendor, "other")


def _nic_model(nic: Function, by_address: dict[str, Function]) -> str:
    return pci_ids.NICS.get(by_address.get(nic.physical_function or "", nic).pci_id, "unknown")


def _describe(function: Function, vendor: str, model: str) -> Device:
    return {
        "address": function.address,
        "vendor": vendor,
        "model": model,
        "pci_id": function.pci_id,
        "numa": function.numa,
        "driver": function.driver,
        "virtual_function": bool(function.physical_function) or function.pci_id in pci_ids.VIRTUAL_FUNCTIONS,
        "bridges": list(function.bridges),
    }


def _nearness(gpu: Function, nic: Function) -> tuple[int, bool, bool]:
    """A sort key for how near a NIC is to a GPU.

    Shared bridges, then the NUMA node, then the host bridge: a guest may put every node on one root bus.
    """
    same_node = gpu.numa == nic.numa
    same_root = same_node and gpu.root_bus is not None and gpu.root_bus == nic.root_bus
    return len(set(gpu.bridges) & set(nic.bridges)), same_node, same_root


def _distance(gpu: Function, nic: Function) -> str:
    shared_bridges, same_node, same_root = _nearness(gpu, nic)
    if shared_bridges:
        return "switch"
    if same_root:
        return "host-bridge"
    if gpu.numa is None or nic.numa is None:
        return "unknown"
    return "numa" if same_node else "remote"


def _pair(gpus: list[Function], nics: list[Function]) -> dict[Function, Function]:
    """Each accelerator's NIC.

    Among equally near ones the model with the most cards wins, since the compute fabric outnumbers the storage and
    management cards beside it. Accelerators then take turns, so that two behind one switch get a NIC each.
    """
    cards = Counter(pci_id for pci_id, _unused in {(nic.pci_id, nic.card) for nic in nics})
    taken: Counter[str] = Counter()
    pairs = {}
    for gpu in gpus if nics else ():
        ranks = {nic: (_nearness(gpu, nic), cards[nic.pci_id], -taken[nic.card]) for nic in nics}
        pairs[gpu] = max(ranks, key=ranks.__getitem__)
        taken[pairs[gpu].card] += 1
    return pairs


def _acs(host: Host, functions: list[Function], bare_metal: bool) -> Acs:
    states = {bridge: pci.redirects(host, bridge) for bridge in sorted({b for f in functions for b in f.bridges})}
    redirecting = [bridge for bridge, state in states.items() if state]
    # A guest sees none of the real bridges.
    hidden = None in states.values() or (bool(functions) and not bare_metal)
    return {"state": "on" if redirecting else "unknown" if hidden else "off", "bridges": redirecting}
