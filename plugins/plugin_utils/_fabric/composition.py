"""Read the GPUs and systems of a Redfish composition service, and attach and detach GPUs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.redfish import ROOT, RedfishService, Refused
from .._kube.objects import Object

ATTEMPTS = 3
STALE = (412, 428)


@dataclass(frozen=True)
class Block:
    """A resource block that holds GPUs. It moves whole."""

    uri: str
    model: str
    uuids: tuple[str | None, ...]  # of its GPUs, as nvidia-smi spells them
    state: str
    system: str | None = None
    zones: frozenset[str] = frozenset()
    blocker: str | None = None  # why it cannot be moved

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def gpus(self) -> int:
        return len(self.uuids)


@dataclass(frozen=True)
class System:
    uri: str
    uuid: str
    hostname: str
    composable: bool
    zones: frozenset[str] | None  # None where no block confines it


@dataclass(frozen=True)
class Fabric:
    blocks: list[Block]
    systems: list[System]

    def count_of(self, system: str) -> int:
        """How many GPUs are attached to a system, including those that report no UUID."""
        return sum(block.gpus for block in self.blocks if block.system == system)

    def gpus_of(self, system: str) -> list[str]:
        return [gpu for block in self.blocks if block.system == system for gpu in block.uuids if gpu]


def discover(service: RedfishService) -> Fabric:
    root = service.get(ROOT)
    link = dig(root, "CompositionService", "@odata.id")
    composition = service.get(link) if link else {}
    if not composition.get("ResourceBlocks") or composition.get("ServiceEnabled") is False:
        raise FleetError(f"{service.access.url} has no composition service that is enabled. Check gpu_fabric_url.")
    blocks, system_zones = [], dict[str, frozenset[str]]()
    for raw in service.members(composition["ResourceBlocks"]["@odata.id"]):
        zones = frozenset(_links(raw, "Zones"))
        if zones:
            for system in _links(raw, "ComputerSystems"):
                system_zones[system] = system_zones.get(system, zones) & zones
        if "Processor" in (raw.get("ResourceBlockType") or []):
            processors = [service.get(one["@odata.id"]) for one in raw.get("Processors") or []]
            if gpus := [one for one in processors if one.get("ProcessorType") == "GPU"]:
                blocks.append(_block(raw, gpus, len(processors)))
    systems = [
        System(
            _uri(raw),
            (raw.get("UUID") or "").lower(),
            (raw.get("HostName") or "").lower(),
            all(_target(raw, verb) for verb in ("Add", "Remove")),
            system_zones.get(_uri(raw)),
        )
        for raw in service.members(dig(root, "Systems", "@odata.id"))
    ]
    return Fabric(blocks, systems)


def attach(service: RedfishService, block: str, system: str) -> None:
    _change(service, "Add", block, system)


def detach(service: RedfishService, block: str, system: str) -> None:
    _change(service, "Remove", block, system)


def _change(service: RedfishService, verb: str, block_uri: str, system_uri: str) -> None:
    """Add a block to a system or remove it, and confirm that it moved.

    The ETags make the request fail if anyone has changed the block or the system since they were read.
    """
    wanted = verb == "Add"
    for remaining in reversed(range(ATTEMPTS)):
        block, system = service.get(block_uri), service.get(system_uri)
        if (system_uri in _links(block, "ComputerSystems")) == wanted:
            return
        if wanted and (_links(block, "ComputerSystems") or dig(block, "CompositionStatus", "Reserved")):
            raise Refused(f"Someone else has just taken {block_uri}. Run again.", 409)
        tags = {"ResourceBlockETag": block.get("@odata.etag"), "ComputerSystemETag": system.get("@odata.etag")}
        body = {"ResourceBlock": {"@odata.id": block_uri}, **{key: tag for key, tag in tags.items() if tag}}
        try:
            service.act(_target(system, verb), body)
            break
        except Refused as refusal:
            if refusal.status not in STALE or not remaining:
                raise
    if (system_uri in _links(service.get(block_uri), "ComputerSystems")) != wanted:
        raise FleetError(f"The Redfish service accepted {verb}ResourceBlock, but {block_uri} has not moved. Run again.")


def _block(raw: Object, gpus: list[Object], processors: int) -> Block:
    status, systems = raw["CompositionStatus"], _links(raw, "ComputerSystems")
    uuids = tuple(f"GPU-{gpu['UUID'].lower()}" if gpu.get("UUID") else None for gpu in gpus)
    state = status["CompositionState"]
    blockers = {
        f"it is {state}": state not in ("Unused", "Composed", "ComposedAndAvailable"),
        "it is reserved": bool(status.get("Reserved")) and not systems,
        "several systems share it": len(systems) > 1,
        "it is not healthy": any(dig(one, "Status", "Health", default="OK") != "OK" for one in (raw, *gpus)),
        "it holds more than GPUs": processors > len(gpus) or raw["ResourceBlockType"] != ["Processor"],
        "it gives no GPU UUID, by which a host would know it": None in uuids,
    }
    return Block(
        _uri(raw),
        gpus[0].get("Model") or "",
        uuids,
        state,
        next(iter(systems), None),
        frozenset(_links(raw, "Zones")),
        next((reason for reason, holds in blockers.items() if holds), None),
    )


def _uri(link: Mapping[str, Any]) -> str:
    return link["@odata.id"].rstrip("/")


def _links(raw: Object, relation: str) -> list[str]:
    return [_uri(link) for link in dig(raw, "Links", relation, default=[])]


def _target(system: Object, verb: str) -> str:
    return dig(system, "Actions", f"#ComputerSystem.{verb}ResourceBlock", "target", default="")
