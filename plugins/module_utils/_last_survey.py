"""What a host keeps from its last health check: its accelerators' identities, and its error counters.

A GPU that is lost answers no query, and a counter means nothing without an earlier reading.
"""

from __future__ import annotations

import contextlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

from ._errors import FleetError
from ._host import Host

PATH = "/var/lib/accel-fleet-survey.json"
FORMAT = 1
IDENTITY = ("uuid", "serial", "seat")


@dataclass
class LastSurvey:
    """What the last health check saw.

    A file that is damaged, or that came with an image of another machine, is passed over.
    """

    # The machine's system UUID.
    machine: str | None = None
    boot_id: str | None = None
    # The most accelerators that the bus has had.
    count: int = 0
    # By PCI address: `pci_id`, and the keys of IDENTITY.
    accelerators: dict[str, dict[str, Any]] = field(default_factory=dict)
    # When the counters were read, in seconds since the epoch.
    time: float = 0
    # By device, and then by name.
    counters: dict[str, dict[str, int]] = field(default_factory=dict)
    # The addresses of the NICs, when the bus had the most.
    nics: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, host: Host, machine: str | None) -> LastSurvey:
        stored = _stored(host)
        if stored.pop("format", None) == FORMAT and stored.get("machine") == machine:
            with contextlib.suppress(TypeError, AttributeError):
                if (found := cls(**stored))._is_whole():
                    return found
        return cls(machine)

    def save(self, host: Host) -> None:
        """Write it, unless a newer release has. A read-only system, or a user who is not root, keeps nothing."""
        if _stored(host).get("format", FORMAT) == FORMAT:
            with contextlib.suppress(FleetError):
                host.write(PATH, json.dumps({"format": FORMAT, **asdict(self)}).encode(), 0o600)

    def identity_of(self, address: str, pci_id: str | None) -> dict[str, Any]:
        known = self.accelerators.get(address, {})
        return {key: known.get(key) if known.get("pci_id") == pci_id else None for key in IDENTITY}

    def _is_whole(self) -> bool:
        numbers = [self.count, self.time, *(value for each in self.counters.values() for value in each.values())]
        kinds = (((int, float), numbers), (dict, self.accelerators.values()), (str, self.nics))
        return all(isinstance(each, kind) for kind, values in kinds for each in values)


def _stored(host: Host) -> dict[str, Any]:
    try:
        return dict(json.loads(host.value(PATH)))
    except (ValueError, TypeError):
        return {}
