"""The script that drains and resumes a host outside Kubernetes."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._errors import FleetError
from .._config.policy import Policy
from .machine import SCRIPTS

HOOK_LIMIT = 64 << 10


def load_hook(policy: Policy) -> str | None:
    """Return the text of the drain hook, or None if none is set.

    Windows line ends and a byte-order mark are removed, since they would break a shell.
    """
    if policy.drain_hook is None:
        return None
    path = SCRIPTS / "slurm.sh" if policy.drain_hook.lower() == "slurm" else Path(policy.drain_hook).expanduser()
    try:
        if not 0 < path.stat().st_size <= HOOK_LIMIT:
            raise ValueError(f"it is empty or over {HOOK_LIMIT >> 10} KiB")
        if "\0" in (text := path.read_text(encoding="utf-8-sig")):
            raise ValueError("it is not text")
        return text
    except (OSError, ValueError) as error:
        raise FleetError(
            f"accel_drain_hook is '{policy.drain_hook}', which is neither slurm nor a shell script on the control "
            f"machine ({getattr(error, 'strerror', None) or error})."
        ) from None
