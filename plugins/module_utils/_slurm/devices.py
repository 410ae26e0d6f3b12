"""Describe a host's accelerators as lines of gres.conf."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

from .._errors import FleetError
from .._facts.pci import DEVICES
from .._facts.shapes import Accelerator
from .._facts.text import link_name, names
from .._gpus.cards import Card, read_cards, smi
from .._host import Host
from .client import NodeState

# Without its flag, a GPU sets every vendor's variable for the job.
_FLAGS = {"nvidia": "nvidia_gpu_env", "amd": "amd_gpu_env", "intel": "no_gpu_env"}
_MIG_MINORS = "/proc/driver/nvidia-caps/mig-minors"
_CPUS = "/sys/devices/system/cpu"


class Description(NamedTuple):
    lines: list[str]
    # The NVLink domain, where all GPUs are in one that can span hosts.
    domain: str | None = None


def describe(host: Host, gpus: Sequence[Accelerator], node: NodeState, with_links: bool = True) -> Description:
    """One line for each device that a job can be given, in the order of the bus."""
    gpus = sorted(gpus, key=lambda gpu: gpu["address"])
    vendor = gpus[0]["vendor"]
    cards = read_cards(host, vendor, [gpu["address"] for gpu in gpus]) if vendor == "nvidia" else []
    by_address = {card.address: card for card in cards}
    linked = with_links and len(cards) > 1 and not any(card.mig for card in cards)
    links = _links(host, len(cards)) if linked else []
    lines = []
    for at, gpu in enumerate(gpus):
        model = gpu["model"] if gpu["model"] != "unknown" else vendor
        cores = _cores(host, gpu["numa"], node)
        rest = (f" Cores={cores}" if cores else "") + (f" Links={links[at]}" if at < len(links) else "")
        for suffix, files in _devices(host, gpu, by_address.get(gpu["address"])):
            key = "MultipleFiles" if files[1:] else "File"
            lines.append(f"Name=gpu Type={model}{suffix} {key}={','.join(files)}{rest} Flags={_FLAGS[vendor]}")
    domains = {card.domain for card in cards}
    return Description(lines, domains.pop() if len(domains) == 1 else None)


def same_devices(told: Sequence[str], found: Sequence[str]) -> bool:
    """Links do not count: one that goes down is the health check's to report, and no reason to drain a node."""
    return [re.sub(r" Links=\S+", "", line) for line in told] == [re.sub(r" Links=\S+", "", line) for line in found]


def cards_in(lines: Sequence[str]) -> int:
    """How many accelerators some lines describe."""
    return len({match for line in lines for match in re.findall(r"Files?=([^, ]+)", line)})


def _devices(host: Host, gpu: Accelerator, card: Card | None) -> list[tuple[str, list[str]]]:
    """Each device of one accelerator: what follows the model in its type, and its files."""
    address = gpu["address"]
    if gpu["vendor"] == "nvidia":
        files = [f"/dev/nvidia{card.minor}"] if card and card.minor is not None else []
    elif gpu["vendor"] == "amd":
        files = [f"/dev/dri/{name}" for name in names(host, f"{DEVICES}/{address}/drm") if name.startswith("renderD")]
    else:
        cards = [name for name in names(host, "/sys/class/accel") if re.fullmatch("accel[0-9]+", name)]
        files = [
            f"/dev/accel/{each}" for each in cards if link_name(host, f"/sys/class/accel/{each}/device") == address
        ]
    if not files:
        raise FleetError(f"The driver has no device file for the accelerator at {address}.")
    if not card or not card.mig:
        return [("", files[:1])]
    minors = dict(line.split()[:2] for line in host.value(_MIG_MINORS).splitlines() if " " in line)
    devices = []
    for instance in sorted(card.instances, key=lambda each: each.start):
        for compute in instance.computes:
            keys = [f"gpu{card.minor}/gi{instance.id}/{part}access" for part in ("", f"ci{compute}/")]
            if not set(keys) <= set(minors):
                raise FleetError(f"{_MIG_MINORS} lacks {keys[1]}, so the files of that MIG instance are not known.")
            caps = [f"/dev/nvidia-caps/nvidia-cap{minors[key]}" for key in keys]
            devices.append(("_" + re.sub("[+-]", "_", instance.name), files + caps))
    return devices


def _cores(host: Host, numa: int | None, node: NodeState) -> str | None:
    """Slurm's logical numbers of all cores of a NUMA node's socket. None where Slurm counts other cores than exist."""
    cpus = [name for name in names(host, _CPUS) if re.fullmatch("cpu[0-9]+", name)]
    places = {
        cpu: [host.value(f"{_CPUS}/{cpu}/topology/{k}") for k in ("physical_package_id", "core_id")] for cpu in cpus
    }
    places = {cpu: place for cpu, place in places.items() if place[0]}
    # hwloc, which numbers Slurm's cores, puts the sockets in the order of their first processors.
    sockets = list(dict.fromkeys(places[cpu][0] for cpu in sorted(places, key=lambda name: int(name[3:]))))
    near = {places[cpu][0] for cpu in names(host, f"/sys/devices/system/node/node{numa}") if cpu in places}
    total = len({tuple(place) for place in places.values()})
    if len(sockets) < 2 or len(near) != 1 or not (node.sockets + node.cores).isdigit():
        return None
    if int(node.sockets) % len(sockets) or int(node.sockets) * int(node.cores) != total:
        return None
    size = total // len(sockets)
    first = sockets.index(near.pop()) * size
    return f"{first}-{first + size - 1}"


def _links(host: Host, count: int) -> list[str]:
    """For each GPU, the NVLinks to every other, and -1 for itself. Empty where there are none."""
    table = host.ask(*smi(host), "topo", "-m").out
    rows = [line.split()[1 : count + 1] for line in table.splitlines() if re.match(r"GPU[0-9]+\s", line)]
    if len(rows) != count or not any(cell.startswith("NV") for row in rows for cell in row):
        return []
    return [
        ",".join("-1" if cell == "X" else cell[2:] if cell.startswith("NV") else "0" for cell in row) for row in rows
    ]
