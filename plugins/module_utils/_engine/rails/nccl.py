"""Our settings in NCCL's and RCCL's files: a marked block at the top, which leaves out every key that the site sets."""

from __future__ import annotations

import re

from ..._host import encode
from ..._resources import Resource
from ..step import HostChange, Order, Run, Step

# A comment must start in column 1, and older releases take any line with an equals sign for a setting.
_BEGIN, _END = (
    "# BEGIN accel.fleet. Changes here are overwritten. A key that is set below is left out here.",
    "# END accel.fleet",
)
_BLOCK = re.compile(rf"^\ufeff?{re.escape(_BEGIN)}\r?\n(?P<body>.*?)^{re.escape(_END)}\r?(\n|\Z)", re.M | re.S)


class NcclFile(Step):
    """Keeps our block in NCCL's or RCCL's file. With a resource that has no rails, it is the undo."""

    kind = "nccl"
    order = Order.RAILS

    def __init__(self, run: Run, resource: Resource, name: str) -> None:
        super().__init__(run, resource, name)
        self.settings = resource.get("network", {}).get("nccl", {})

    def _wanted(self, current: str | None) -> str | None:
        theirs = _BLOCK.sub("", current or "")
        keys = dict(reversed(re.findall(r"(?m)^\ufeff?(\w+)=(.*?)\r?$", theirs)))
        for key, value in self.settings.items():
            if keys.get(key, value) != value:
                self.run.note(f"{self.name} sets {key}={keys[key]}, which stays. The rails would have {key}={value}.")
        if self.settings and ("\r" in theirs or theirs.startswith("\ufeff")):
            self.run.note(
                f"{self.name} has Windows line ends or a byte-order mark, which NCCL takes for part of a setting."
            )
        body = "".join(f"{key}={value}\n" for key, value in self.settings.items() if key not in keys)
        if body:
            return f"{_BEGIN}\n{body}{_END}\n{theirs}"
        return None if not theirs and (current is None or self.record.get("created")) else theirs

    def _is_left_alone(self) -> bool:
        found = self.host.not_a_file(self.name)
        if not found and self.resource.get("image_files") and self.host.exists(self.name):
            found = None if _BLOCK.search(self.host.read(self.name) or "") else f"{self.name} is the image's own"
        if found:
            self.run.note(f"{found}, and is left so.")
        return bool(found)

    def plan(self) -> list[HostChange]:
        forget = [self.change("forget")] if self.record and not self.settings else []
        if self._is_left_alone():
            return forget
        current = self.host.read(self.name)
        wanted = self._wanted(current)
        if wanted == current:
            return forget
        before, after = ("".join(block["body"] for block in _BLOCK.finditer(text or "")) for text in (current, wanted))
        diff = {"before_header": self.name, "after_header": self.name, "before": before, "after": after}
        return [
            HostChange(
                self.component, "file", self.name, "write our settings" if after else "remove our settings", diff=diff
            )
        ]

    def apply(self) -> None:
        if not self._is_left_alone():
            current = self.host.read(self.name)
            self.remember({"created": current is None})
            self.run.state.save()
            wanted = self._wanted(current)
            if wanted is None:
                self.host.remove(self.name)
            elif wanted != current:
                self.host.write(self.name, encode(wanted))
        if not self.settings:
            self.forget()
