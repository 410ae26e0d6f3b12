"""Which driver the GPU Operator runs, and how it reaches the RDMA cards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.pci_ids import series
from ...module_utils._hardware.vendors import BEFORE_TURING
from ...module_utils._versions import numbers
from .._base.nested import dig
from .._helm.images import Use
from .._kube.nodes import Node
from .._kube.objects import Object


def driver_version(data: Mapping[str, Any], asked: str | None, running: str | None, nodes: Sequence[Node]) -> str:
    """Choose the exact driver version. If none is asked for, the running one stays.

    `nodes` are those whose driver the operator owns.
    """
    versions = data["versions"]
    if running and (not asked or running.split(".")[0] == asked):
        return running
    version = asked if asked and "." in asked else versions.get(asked or data["default"])
    if version and numbers(version)[0] < 100:  # Another vendor's numbering.
        version = None
    if version is None and not nodes:
        return str(running or versions[data["default"]])
    if version is None:
        raise FleetError(
            f"accel_driver_version is {asked}, and the GPU Operator has no known driver of that branch. "
            f"Name one of {', '.join(versions)}, or an exact version for which NVIDIA has an image."
        )
    for node in nodes:
        last = data["last_branch"].get(node.series)
        if last and numbers(version)[0] > last:
            raise FleetError(
                f"The driver {version} does not drive the {_oldest(node)} of {node.name or 'accel_accelerator'}. "
                f"Set accel_driver_version to {last}."
            )
    return str(version)


def validator_notes(data: Mapping[str, str], release: str, nodes: Sequence[Node], values: Object) -> list[str]:
    """A note for the user if this release's CUDA validator is known to fail on one of the nodes."""
    old = next((node for node in nodes if node.series == data["series"]), None)
    if old is None or numbers(release)[:2] != numbers(data["line"]) or dig(values, "validator", "cuda", "env"):
        return []
    return [
        f"The CUDA validator of the GPU Operator {data['line']} is reported to fail on a {_oldest(old)}. "
        "If it does, set validator.cuda.env in gpu_operator_values to [{name: WITH_WORKLOAD, value: 'false'}]"
    ]


def driver_images(use: Use, nodes: Sequence[Node]) -> list[str]:
    """The driver images that these nodes pull.

    The operator adds each node's system to the tag, and before that its kernel for a precompiled driver.
    """
    if "@" in use.reference:
        return [use.reference]
    found = []
    for node in nodes:
        system, version = node.os["id"], node.os["version"]
        kernel = [node.kernel] if use.section.get("usePrecompiled") else []
        release = version.partition(".")[0] if system in ("ol", "rocky", "rhel") else version
        found.append("-".join([use.reference, *kernel, system + release]))
    return found


def gpudirect(data: Mapping[str, Any], mode: str, version: str, nodes: Sequence[Node], host_ofed: bool) -> Object:
    """The driver's values for GPUDirect RDMA on `nodes`, which have both an operator's driver and an RDMA card."""
    too_old = [
        node
        for node in nodes
        if node.series in BEFORE_TURING or (node.kernel and numbers(node.kernel) < numbers(data["dma_buf"]["kernel"]))
    ]
    if mode == "dmabuf" and too_old:
        raise FleetError(
            f"DMA-BUF needs a Turing or later GPU and kernel {data['dma_buf']['kernel']}, and {too_old[0].name} has a "
            f"{_oldest(too_old[0])} and {too_old[0].kernel}. Set accel_gpudirect to peermem."
        )
    # An old card that the tables lack is most likely a desktop's, and no reason to restart every node's driver.
    need_peermem = [node for node in too_old if node.series not in BEFORE_TURING or _named_by_model(node)]
    # A host's own stack may be the inbox one, against which nvidia-peermem does not load.
    if mode == "peermem" or (mode == "auto" and need_peermem and not host_ofed):
        return {"rdma": {"enabled": True, "useHostMofed": host_ofed}}
    if mode == "none" or too_old or not nodes:
        return {}
    return {"kernelModuleType": "open"} if numbers(version)[0] < data["driver"]["open_by_default_from"] else {}


def _named_by_model(node: Node) -> bool:
    return series(node.accelerator) == node.series


def _oldest(node: Node) -> str:
    return str(node.model) if _named_by_model(node) else f"{node.series} GPU"
