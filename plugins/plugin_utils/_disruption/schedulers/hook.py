"""A host that the user's own script drains and resumes."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from ....module_utils._errors import FleetError
from ..._config.policy import Policy
from ..errors import Deferred
from .base import said
from .marked import DrainMark, Marked

HOOK_LIMIT = 64 << 10
STILL_BUSY = 75


class Hook(Marked):
    name = "hook"

    def drain(self) -> None:
        timeout = self.policy.protected_timeout
        self.progress(f"waiting up to {timeout} s for the drain hook")
        self._call("drain", str(timeout))

    def resume(self) -> str:
        self._call("resume")
        return ""

    def set_aside(self, reason: str) -> None:
        """A hook stops new work only by a drain, so that is begun and not waited for."""
        if self.mark is None:
            self._write(DrainMark({}, self.name, touched=False, for_repair=True))
        with suppress(Deferred):
            self._call("drain", "0")

    def is_set_aside(self) -> bool:
        return self.is_in_repair()

    def _call(self, verb: str, *arguments: str) -> None:
        outcome = self.host.private_shell(load_hook(self.policy) or "", verb, *arguments)
        if outcome["rc"] == STILL_BUSY and verb == "drain":
            timeout = self.policy.protected_timeout
            raise Deferred(f"Jobs outlasted accel_protected_timeout ({timeout} s). {said(outcome)}".strip())
        if outcome["rc"]:
            raise FleetError(f"The {verb} hook failed with status {outcome['rc']}: {said(outcome)}")


def load_hook(policy: Policy) -> str | None:
    """Return the text of the user's script, or None if accel_drain_hook names none.

    Windows line ends and a byte-order mark are removed, since they would break a shell.
    """
    if policy.drain_hook in (None, "slurm", "none"):
        return None
    path = Path(str(policy.drain_hook)).expanduser()
    try:
        if not 0 < path.stat().st_size <= HOOK_LIMIT:
            raise ValueError(f"it is empty or over {HOOK_LIMIT >> 10} KiB")
        if "\0" in (text := path.read_text(encoding="utf-8-sig")):
            raise ValueError("it is not text")
        return text
    except (OSError, ValueError) as error:
        raise FleetError(
            f"accel_drain_hook is '{policy.drain_hook}', which is not slurm, none or a shell script on the control "
            f"machine ({getattr(error, 'strerror', None) or error})."
        ) from None
