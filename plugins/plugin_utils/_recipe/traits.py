"""What layers can test and fill in: the facts and settings, flattened, and what is already installed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.ownership import vendor_of_version
from ...module_utils._facts.shapes import Component, ComponentName, Facts
from ...module_utils._hardware.vendors import VENDORS
from ...module_utils._versions import matches
from .._config.gpus import GpuVariables
from .._config.rails import RailSettings
from .._config.settings import Settings
from . import hardware

COMPONENTS: tuple[ComponentName, ...] = ("driver", "rdma", "toolkit")
_SERVICES = {"aws": "eks", "azure": "aks", "gcp": "gke", "oci": "oke"}
_CLOUD_IMAGES = ("cos",)


def of_system(facts: Facts) -> dict[str, Any]:
    system = facts["os"]
    return {
        "os": system["id"],
        "os_like": [system["id"], *system.get("like", [])],
        "os_version": system.get("version") or "",
        "os_major": (system.get("version") or "").split(".")[0],
        "family": system.get("family"),
        "codename": system.get("codename"),
        "immutable": bool(system.get("immutable")),
        "arch": facts.get("arch") or "x86_64",
        "kernel": facts.get("kernel"),
    }


def of_machine(facts: Facts) -> dict[str, Any]:
    """The traits that follow from the facts.

    A Node object's facts lack most keys, so all but os and accelerators are optional.
    """
    boot, engine = facts.get("secure_boot") or {}, facts.get("engine") or {}
    hugepages, cpu = facts.get("hugepages") or {}, facts.get("cpu") or {}
    return {
        **of_system(facts),
        **hardware.device_traits(facts),
        "management_drivers": facts.get("management_drivers") or [],
        "rdma_mounts": ", ".join(mount["path"] for mount in (facts.get("rdma_storage") or {}).get("mounts", [])),
        "rdma_storage_modules": ", ".join((facts.get("rdma_storage") or {}).get("modules", [])),
        "acs": (facts.get("acs") or {}).get("state"),
        "acs_bridges": ", ".join((facts.get("acs") or {}).get("bridges") or []),
        "platform": facts.get("platform"),
        "bare_metal": bool(facts.get("bare_metal")),
        "vendor_image": facts.get("vendor_image"),
        "cpu_vendor": cpu.get("vendor"),
        "gaudi_hugepages": _gaudi_hugepages(cpu.get("count"), hugepages.get("default_kb")),
        "memory_kb": facts.get("memory_kb"),
        "hugepage_sizes": hugepages.get("sizes_kb"),
        "unsigned_refused": bool(boot.get("enabled") or boot.get("signatures_enforced"))
        and not boot.get("dkms_key_enrolled"),
        "kubelet": bool((facts.get("kubelet") or {}).get("present")),
        "engine": engine.get("name"),
        "engine_unit": engine.get("unit"),
    }


def _gaudi_hugepages(cpus: int | None, page_kb: int | None) -> int | None:
    """How many huge pages a Gaudi host needs. Intel's rule: 110 MiB for each of two threads of every logical CPU."""
    return 110 * 1024 * cpus * 2 // page_kb + 1 if cpus and page_kb else None


def of_settings(settings: Settings, machine: Mapping[str, Any]) -> dict[str, Any]:
    """The traits that the user has decided."""
    hidden: tuple[str, ...] = (
        "engine",
        "kernel",
        "layers",
        "sysctls",
        "kernel_arguments",
        "mirror",
        *RailSettings.declared(),
    )
    hidden += tuple(GpuVariables.declared())
    chosen = {k: v for k, v in settings.as_dict().items() if k not in hidden and v not in (None, "auto")}
    version = _version_for(settings, machine["vendor"])
    chosen.pop("driver_version", None)
    return {
        **chosen,
        **({"driver_version": version} if version else {}),
        "asked_version": version,
        "unused_version": settings.driver_version if settings.driver_version != version else None,
        "version_variable": _version_variable(machine["vendor"]),
        "asked_rdma_owner": settings.rdma_owner,
        "service": settings.service if settings.service != "auto" else _service(machine),
        "new_kernel": settings.kernel,
        "imex_peers": "".join(f"{peer}\n" for peer in settings.imex_peers or []),
    }


def _service(machine: Mapping[str, Any]) -> str:
    """The managed Kubernetes service whose tuning suits the host.

    A host can't tell a managed cluster from one's own in the same cloud. GKE's tuning is for its own image alone.
    """
    if machine["os"] == "cos":
        return "gke"
    service = _SERVICES.get(machine["platform"]) if machine["kubelet"] else None
    return service if service and service != "gke" else "none"


def _version_variable(vendor: str) -> str:
    return f"accel_{VENDORS[vendor].version_setting}"


def _version_for(settings: Settings, vendor: str) -> str | None:
    """The driver version asked for this vendor.

    A mixed fleet may share one accel_driver_version, so each vendor takes only its own numbering.
    """
    setting = VENDORS[vendor].version_setting
    own: str | None = None if setting == "driver_version" else getattr(settings, setting)
    shared = settings.driver_version
    numbering = vendor_of_version(shared or "")
    if shared and vendor == "nvidia" and numbering != vendor:
        raise FleetError(
            f"accel_driver_version is {shared}, which is no NVIDIA driver. Write a branch such as 580, or a whole "
            "version; accel_gaudi_version and accel_amd_version are for the other vendors."
        )
    if shared and not own and not numbering:
        raise FleetError(
            f"accel_driver_version is {shared}, which is in no vendor's numbering: NVIDIA's is like 580, Gaudi's like "
            f"1.23 and AMD's like 30.10.1. Correct it, or give it as {_version_variable(vendor)}, which takes any."
        )
    return own or (shared if numbering == vendor else None)


def of_stack(facts: Facts, chosen: Mapping[str, Any], vendor: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What is installed: as traits to test, and as choices that stand unless the user makes others."""
    stack = facts.get("stack") or {}
    driver, rdma = stack.get("driver") or {}, stack.get("rdma") or {}
    source, rdma_stack = driver.get("source"), rdma.get("stack")
    found: dict[str, Any] = {
        "found_driver": driver.get("version"),
        "found_source": source,
        "found_module": driver.get("module"),
        "kernel_flavour": stack.get("kernel_flavour"),
        "expected_toolkit": chosen.get("toolkit_version") or stack.get("toolkit", {}).get("version"),
        "found_rdma": rdma_stack,
        "found_rdma_version": rdma.get("version") if chosen.get("rdma_stack", rdma_stack) == rdma_stack else None,
        **{
            f"foreign_{name}": bool(stack.get(name, {}).get("present") and not stack[name]["ours"])
            for name in COMPONENTS
        },
    }
    found["driver_is_as_asked"] = matches(driver.get("version") or "", chosen.get("driver_version"))
    found["rdma_is_installed"] = bool(found["found_rdma_version"]) and matches(
        rdma["version"] or "", chosen.get("rdma_version")
    )
    found["found_sysctls"] = stack.get("sysctls") or []
    kept = {"driver_version": driver.get("version"), "rdma_version": found["found_rdma_version"]}
    if source in ("vendor", "distribution") and chosen.get("driver_source", source) == source:
        kept.update(driver_source=source, driver_build=driver.get("build"))
    kept["driver_module"] = driver.get("module")
    # rdma-core alone is on many bare systems. Under a working driver it is the stack in use.
    if rdma_stack != "inbox" or rdma.get("ours") or driver.get("present"):
        kept["rdma_stack"] = rdma_stack
    version = chosen.get("driver_version") or kept["driver_version"]
    if vendor == "nvidia" and version:
        kept["branch"] = version.split(".")[0]
        # A package set that keeps its version is asked for by branch, so that a set torn apart can be mended.
        kept["driver_version"] = kept["branch"]
    return found, {name: value for name, value in kept.items() if value}


def of_vgpu(settings: Settings, found: Mapping[str, Any]) -> dict[str, Any]:
    """The traits of a vGPU guest. The guest driver is the user's own file, and its name gives its version."""
    source = settings.vgpu_driver or ""
    name = re.search(r"(?:^|/)(NVIDIA-Linux-\w+-(\d+(?:\.\d+)+)-grid[\w-]*\.run)(?:\?|$)", source)
    if source and not name:
        raise FleetError(
            "accel_vgpu_driver must keep NVIDIA's file name, like NVIDIA-Linux-x86_64-580.105.08-grid.run."
        )
    return {
        "vgpu_version": name[2] if name else found["found_driver"],
        "vgpu_file": name[1] if name else "the guest runfile",
        "vgpu_url": source if "://" in source else None,
        "vgpu_token_given": bool(settings.vgpu_token),
    }


def undecided_owners(facts: Facts, settings: Settings) -> list[str]:
    """The components whose owner is `auto` and of which the host shows no sign."""
    stack = facts.get("stack") or {}
    needed = (
        [name for name in COMPONENTS if name != "rdma" or hardware.stack_nics(facts)] if facts["accelerators"] else []
    )
    return [name for name in needed if getattr(settings, f"{name}_owner") == "auto" and not _shows(stack.get(name, {}))]


def _shows(component: Component) -> bool:
    """Whether the host shows any sign of a component."""
    return bool(component.get("ours") or component.get("present") or component.get("operator"))


def owners(facts: Facts, settings: Settings, recorded: Mapping[str, str]) -> dict[str, str]:
    """Who owns each component.

    The existing owner wins; else a vendor's image; else the host or, where that is read-only, an operator.
    """
    stack, system = facts.get("stack") or {}, facts["os"]
    brings_stack = bool(facts.get("vendor_image") and stack.get("driver", {}).get("present"))
    result: dict[str, str] = {}
    for name in COMPONENTS:
        signs = stack.get(name, {})
        candidates = [
            (getattr(settings, f"{name}_owner"), getattr(settings, f"{name}_owner") != "auto"),
            ("host", signs.get("ours")),
            ("operator", signs.get("operator")),
            (recorded.get(name), name in recorded and not signs.get("present")),
            ("image", brings_stack or (system["id"] in _CLOUD_IMAGES and name != "toolkit")),
            ("operator", system.get("immutable")),
            ("host", signs.get("present")),
            ("operator", name == "toolkit" and result.get("driver") == "operator"),
            ("host", True),
        ]
        result[name] = next(str(owner) for owner, holds in candidates if holds)
    return result if hardware.stack_nics(facts) else {**result, "rdma": "none"}
