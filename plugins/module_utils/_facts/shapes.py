"""The types of `ansible_facts.accel`, which docs/facts.md describes.

Facts that are made from a Node object, or that an earlier release saved, lack keys. So no key is required.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .._resources import Rail

ComponentName = Literal["driver", "rdma", "toolkit"]


class Device(TypedDict, total=False):
    """A NIC, or what an accelerator has in common with one."""

    address: str
    vendor: str
    model: str
    pci_id: str
    numa: int | None
    driver: str | None
    virtual_function: bool
    bridges: list[str]

    # Not facts: only `ownership.judge` is given these.
    override: str | None
    vga: bool
    accelerated_networking: bool


class Accelerator(Device, total=False):
    vgpu: bool | None
    virtual_functions: int
    closest_nic: str | None
    nic_distance: str | None
    uuid: str | None
    serial: str | None
    seat: str | None


class LeftAlone(TypedDict, total=False):
    """A device that is not the host's own. One that is known only from a Node has no address or PCI id."""

    address: str | None
    vendor: str
    model: str
    pci_id: str | None
    kind: str
    reason: str
    driver: str | None


class RdmaPort(TypedDict, total=False):
    device: str
    port: int
    address: str | None
    state: str
    link_layer: str
    rate_gbps: float | None


class RdmaLink(TypedDict, total=False):
    """A port of a NIC, with its interface and its RDMA device. Either is None until its driver has loaded."""

    address: str | None
    vendor: str | None
    interface: str | None
    device: str | None
    port: int
    link_layer: str
    addressed: bool  # RoCE: it has a GID that is not link-local.
    management: bool
    storage: bool
    rail: int | None
    doubtful: bool  # Another card might as well be this rail.


class ContainerEngine(TypedDict, total=False):
    name: str
    version: str | None
    unit: str | None
    binary: str | None
    config: str | None
    files: list[str]
    flags: list[str]
    for_kubelet: bool
    socket: str | None
    cgroup_driver: str | None
    cgroup_v1: bool
    drop_ins: str  # Only for CRI-O, k3s and RKE2.
    default_runtime_flag: str | None  # Only for k3s and RKE2.


class Component(TypedDict, total=False):
    """What is installed of the driver, the RDMA stack or the toolkit, and who put it there."""

    version: str | None
    ours: bool
    present: bool
    operator: bool


class Driver(Component, total=False):
    loaded: str | None
    library: str | None
    module: str
    source: str
    build: str


class Rdma(Component, total=False):
    stack: str | None


class Rollback(TypedDict, total=False):
    time: int


class Stack(TypedDict, total=False):
    driver: Driver
    rdma: Rdma
    toolkit: Component
    dcgm: dict[str, str]  # The versions of `dcgm` and of its `exporter`.
    drained: bool
    testing: bool
    check: str | None
    rollback: Rollback | None
    sysctls: list[str]
    settings: dict[str, Any]
    kernel_flavour: str | None
    rails: list[Rail]


class OperatingSystem(TypedDict, total=False):
    id: str
    version: str
    family: str
    immutable: bool
    like: list[str]
    codename: str | None
    name: str


class Cpu(TypedDict, total=False):
    count: int | None
    vendor: str


class HugePages(TypedDict, total=False):
    default_kb: int | None
    sizes_kb: list[int]


class SecureBoot(TypedDict, total=False):
    enabled: bool | None
    lockdown: str
    signatures_enforced: bool
    dkms_key_enrolled: bool | None


class Acs(TypedDict, total=False):
    state: str
    bridges: list[str]


class RdmaStorage(TypedDict, total=False):
    modules: list[str]
    mounts: list[dict[str, str]]


class Kubelet(TypedDict, total=False):
    present: bool
    running: bool
    distribution: str | None
    unit: str | None
    endpoint: str | None
    cgroup_driver: str | None


class SlurmFacts(TypedDict, total=False):
    present: bool
    running: bool
    programs: str | None
    config: str | None
    configless: bool
    nodes: list[str]


class PlatformFacts(TypedDict, total=False):
    platform: str
    bare_metal: bool
    product: str | None
    instance_type: str | None


class SystemFacts(PlatformFacts, total=False):
    os: OperatingSystem
    arch: str
    kernel: str | None
    hostname: str | None
    system_uuid: str | None
    serial: str | None
    bios_version: str | None
    boot_id: str | None
    vendor_image: str | None
    cpu: Cpu
    memory_kb: int | None
    hugepages: HugePages


class DeviceFacts(TypedDict, total=False):
    accelerators: list[Accelerator]
    nics: list[Device]
    rdma_ports: list[RdmaPort]
    nvswitches: int
    nvlink_management_nics: int | None
    left_alone: list[LeftAlone]
    acs: Acs


class EngineFacts(TypedDict, total=False):
    kubelet: Kubelet
    engine: ContainerEngine | None


class Facts(SystemFacts, DeviceFacts, EngineFacts, total=False):
    secure_boot: SecureBoot
    management_drivers: list[str]
    default_interface: str | None
    rdma_links: list[RdmaLink]
    rdma_storage: RdmaStorage
    slurm: SlurmFacts
    stack: Stack
