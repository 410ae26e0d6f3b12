"""The types of `ansible_facts.accel`, which docs/facts.md describes.

Facts that are made from a Node object, or that an earlier release saved, lack keys. So no key is required.
"""

from __future__ import annotations

from typing import Any, Dict, TypedDict

# An accelerator or a NIC, whose keys depend on its kind.
Device = Dict[str, Any]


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
    boot_id: str | None
    vendor_image: str | None
    cpu: Cpu
    memory_kb: int | None
    hugepages: HugePages


class DeviceFacts(TypedDict, total=False):
    accelerators: list[Device]
    nics: list[Device]
    rdma_ports: list[dict[str, Any]]
    nvswitches: int
    nvlink_management_nics: int | None
    left_alone: list[Device]
    acs: Acs


class EngineFacts(TypedDict, total=False):
    kubelet: Kubelet
    engine: dict[str, Any] | None


class Facts(SystemFacts, DeviceFacts, EngineFacts, total=False):
    secure_boot: SecureBoot
    management_drivers: list[str]
    rdma_storage: RdmaStorage
    stack: dict[str, Any]
