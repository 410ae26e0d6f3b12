"""The component `gpu`: the settings of a host's GPUs, refused here as far as that needs no driver."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.shapes import Accelerator, Facts
from ...module_utils._gpus import mig
from ...module_utils._hardware.models import model_named
from ...module_utils._resources import Resource
from .._config.gpus import GpuVariables
from .._kube.devices import mig_tables

_SUPPORTED = {"nvidia": tuple(GpuVariables.declared()), "amd": ("power_limit",)}


def resolve_gpus(facts: Facts, settings: GpuVariables, owners: Mapping[str, str]) -> tuple[list[Resource], str]:
    """The resource, if any setting is declared, and what the host's row must say of those that are not made."""
    declared = {key: value for key in GpuVariables.declared() if (value := getattr(settings, key)) is not None}
    gpus = sorted(own_devices(facts)["accelerators"], key=lambda gpu: gpu.get("address") or "")
    vendor, caveat = gpus[0]["vendor"], ""
    divides = any(entry["profiles"] for entry in declared.get("mig", []))
    if "mig" in declared and (facts.get("kubelet", {}).get("present") or (vendor != "nvidia" and not divides)):
        del declared["mig"]
        if divides:
            caveat = "accel_mig is not applied: with a kubelet, MIG is the operator's. Give its pool `mig`"
    if not declared:
        return [], caveat
    if lacking := [key for key in declared if key not in _SUPPORTED.get(vendor, ())]:
        raise FleetError(f"accel_{lacking[0]} is not supported on a {gpus[0]['model']}. Set it for other hosts only.")
    if facts["os"]["immutable"]:
        return [], "the GPUs' settings are not made, since its system is read-only"
    later = owners["driver"] == "operator"
    if later and vendor == "nvidia" and not facts["stack"]["driver"].get("operator"):
        caveat = "the GPUs' settings wait for the operator's driver. Run again once it is there"
    resource: Resource = {"type": "gpu", "id": "gpu_settings", "component": "gpu", "vendor": vendor, "gpu": declared}
    resource.update({"addresses": [gpu["address"] for gpu in gpus], "driver_comes_later": later})
    if "mig" in declared:
        resource["mig_tables"] = {gpu["address"]: _tables(gpu) for gpu in gpus}
        for entry in declared["mig"]:
            _refuse_impossible_layout(entry, gpus)
    return [resource], caveat


def _tables(gpu: Accelerator) -> dict[str, dict[str, int]]:
    """How many instances of each profile its model holds, by the model's sizes in GB."""
    sizes = model_named(gpu["model"]).memory
    return {str(size): table["profiles"] for size in sizes for table in mig_tables(gpu["model"], size)}


def _refuse_impossible_layout(entry: Mapping[str, Any], gpus: list[Accelerator]) -> None:
    """Refuse a layout that no size of the model holds. The host checks it against its own card."""
    for gpu in (gpu for index, gpu in enumerate(gpus) if entry["gpus"] is None or index in entry["gpus"]):
        refusals = {}
        for size, table in _tables(gpu).items():
            try:
                mig.place(
                    entry["profiles"], mig.from_table(table, entry["profiles"]), f"the {gpu['model']} with {size} GB"
                )
                break
            except FleetError as error:
                refusals[error] = len(table.keys() & entry["profiles"])
        else:
            if refusals:
                raise max(refusals, key=refusals.__getitem__)
