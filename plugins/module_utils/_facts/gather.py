"""Everything in `ansible_facts.accel`."""

from __future__ import annotations

from typing import Any

from .._host import Host
from .container_engine import read_engine
from .devices import read_devices, recall_identities
from .foreign import read_foreign
from .network import default_interface, management_drivers, rdma_storage
from .rails import read_links
from .secure_boot import read_secure_boot
from .shapes import Facts
from .slurm import read_slurm
from .stack import read_stack
from .system import read_system


def report(host: Host, engine: str, foreign_files: bool) -> dict[str, Any]:
    """The facts as a module's result."""
    facts = gather(host, engine)
    files = {"files": read_foreign(host, facts)} if foreign_files else {}
    return {"changed": False, "ansible_facts": {"accel": facts}, **files}


def gather(host: Host, engine: str | None = None) -> Facts:
    """A machine's facts. What this user may not read is None or "unknown". `engine` overrides detection."""
    system = read_system(host)
    stack = read_stack(host, system["os"])
    devices = read_devices(host, system["platform"], system["bare_metal"], stack)
    recall_identities(host, system["system_uuid"], devices)
    return {
        **system,
        "secure_boot": read_secure_boot(host),
        **devices,
        "rdma_links": read_links(host, devices),
        "default_interface": default_interface(host),
        "management_drivers": management_drivers(host),
        "rdma_storage": rdma_storage(host),
        **read_engine(host, engine),
        "slurm": read_slurm(host),
        "stack": stack,
    }
