"""The CDI specification, through which containers get their accelerators."""

from __future__ import annotations

import os
import re

from .._host import Host
from .probes import Probe
from .step import Change, Finding, Step


class Cdi(Probe):
    """A CDI specification whose host paths all exist. It goes stale with every driver or MIG change."""

    kind = "cdi"

    def problems(self) -> list[str]:
        text = self.host.read(self.name)
        paths = re.findall(r"""hostPath"?:\s*["']?(/[^"'\s,]+)""", text or "")
        gone = [path for path in paths if not self.host.exists(path)]
        return [f"{self.name} is missing"] * (text is None) + [
            f"{self.name} names {path}, which is gone" for path in gone[:1]
        ]

    def _usable(self) -> bool:
        return self.host.live and self.run.settled and self.run.loaded(self.resource["module"])

    def plan(self) -> list[Change]:
        return [self.change("generate")] if self._usable() and self.problems() else []

    def programs(self) -> list[tuple[str, ...]]:
        """While packages are still to change, the toolkit may be among them."""
        return [(self.resource["generate"][0],)] if self.run.settled else []

    def apply(self) -> None:
        self.remember(ours=not self.host.exists(self.name))
        self.run.state.save()
        os.makedirs(os.path.dirname(self.name), exist_ok=True)
        self.host.must(f"generate {self.name}", self.resource["generate"], 300)

    def verify(self) -> list[Finding]:
        unlinked = without_char_link(self.host) if self._usable() else []
        if unlinked:
            self.run.note(
                f"/dev/char has no link to {unlinked[0]}, so a systemd reload can cut containers that don't use CDI "
                "off from their GPUs. Run `nvidia-ctk system create-dev-char-symlinks --create-all` at boot."
            )
        return super().verify() if self._usable() else []


def without_char_link(host: Host) -> list[str]:
    """NVIDIA's devices that systemd can't find by their numbers."""
    numbers = {path: os.stat(host.path(path)).st_rdev for path in host.glob("/dev/nvidia[0-9]*")}
    return [path for path, n in numbers.items() if n and not host.exists(f"/dev/char/{os.major(n)}:{os.minor(n)}")]


class CdiUndo(Step):
    kind = "cdi"

    def plan(self) -> list[Change]:
        return [self.change("remove" if self.record.get("ours", True) else "forget")] if self.record else []

    def apply(self) -> None:
        if self.record.get("ours", True):
            self.host.remove(self.name)
        self.forget()
