"""The unit that makes the GPUs' settings again at each boot, before any scheduler starts."""

from __future__ import annotations

import shlex
from typing import Any

from ..._gpus.cards import Card
from ..._host import HEADER
from ..._nvidia_smi import IN_OPERATOR
from ..._resources import Resource
from ..files import File, own_file
from ..services import Service
from ..step import HostChange, Order, Run, Step
from . import settings
from .steps import CDI_SPECS, MONITORS, GpuSettings

SCRIPT = "/usr/local/sbin/accel-fleet-gpu"
UNIT = "accel-fleet-gpu.service"
_TIMER = "accel-fleet-gpu.timer"
_SCHEDULERS = ("slurmd", "kubelet", "k3s", "k3s-agent", "rke2-server", "rke2-agent", "docker", "containerd", "crio")
_SERVICE = f"""ConditionPathExists={SCRIPT}

[Service]
Type=oneshot
ExecStart={SCRIPT}
TimeoutStartSec=600
"""
_AT_BOOT = f"""[Unit]
Description=The GPUs' settings
After=systemd-modules-load.service nvidia-persistenced.service nvidia-fabricmanager.service
Before={" ".join(f"{name}.service" for name in _SCHEDULERS)}
Before={" ".join(MONITORS)} nvidia-cdi-refresh.service
{_SERVICE}
[Install]
WantedBy=multi-user.target
"""
# An operator loads its driver after the kubelet has started, and again whenever its pod restarts.
_AGAIN = """[Unit]
Description=Make the GPUs' settings again after the operator has loaded their driver

[Timer]
OnActiveSec=30
OnUnitInactiveSec=60
AccuracySec=5

[Install]
WantedBy=timers.target
"""


class _Script(File):
    """The script that makes the settings at boot, with a paragraph for each card.

    MIG instances are made where they are now, so that their device files stay.
    """

    def __init__(self, gpus: GpuSettings) -> None:
        resource: Resource = {"type": "file", "component": "gpu", "path": SCRIPT, "mode": "0755"}
        super().__init__(gpus.run, resource, Order.SETTINGS)
        self.gpus = gpus
        self.smi = IN_OPERATOR if gpus.resource.get("driver_comes_later") else ["nvidia-smi"]

    def plan(self) -> list[HostChange]:
        return super().plan() if self.gpus.cards() else []

    def wanted(self, current: str | None) -> str | None:
        cards = {card.address: card for card in self.gpus.cards()}
        earlier = {text.split("\n")[0][2:]: text for text in (current or "").split("\n\n")}
        values = {address: self.gpus.declared(card) for address, card in cards.items()}
        paragraphs = [f"#!/bin/sh\n{HEADER}status=0"]
        for address in self.gpus.addresses:
            paragraphs.append(
                self._card(cards[address], values[address]) if address in cards else earlier.get(address, "")
            )
        if any("mig" in each for each in values.values()):
            generate = "nvidia-ctk cdi generate --output="
            paragraphs.append("\n".join(f"[ ! -e {path} ] || {generate}{path} || status=1" for path in CDI_SPECS))
        return "\n\n".join([*filter(None, paragraphs), "exit $status\n"])

    def _card(self, card: Card, values: dict[str, Any]) -> str:
        lines = []
        # The card keeps ECC by itself.
        for key in (key for key in settings.NAMES if key in values and key != "ecc"):
            lines.append(shlex.join(settings.command(self.gpus.vendor, self.smi, card.address, key, values[key])))
            if key == "mig" and values[key] and card.instances:
                largest_first = sorted(card.instances, key=lambda each: (-int(each.name[0]), each.number, each.start))
                create = settings.create_command(self.smi, card.address, [(i.number, i.start) for i in largest_first])
                listing = shlex.join([*self.smi, "mig", "-lgi", "-i", card.address])
                lines.append(f"{listing} | grep -q 'MIG [0-9]' || {shlex.join(create)}")
        return "\n".join([f"# {card.address}", *(f"{line} || status=1" for line in lines)])


def gpu_steps(run: Run, resource: Resource) -> list[Step]:
    gpus = GpuSettings(run, resource, "settings")
    if resource.get("driver_comes_later"):
        units = {UNIT: f"[Unit]\nDescription=The GPUs' settings\n{_SERVICE}", _TIMER: _AGAIN}
        service = Service(run, {**resource, "type": "service", "harmless": True}, _TIMER)
    else:
        units = {UNIT: _AT_BOOT}
        service = Service(run, {**resource, "type": "service", "start": False}, UNIT)
    owner: Resource = {**resource, "type": "file"}
    files = [own_file(run, owner, f"/etc/systemd/system/{name}", text) for name, text in units.items()]
    return [*files, service, gpus, _Script(gpus)]
