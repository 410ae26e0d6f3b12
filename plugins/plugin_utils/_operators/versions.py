"""The releases of NVIDIA's operators, which are numbered by year and month."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._errors import FleetError
from ...module_utils._versions import numbers

# A version below this, such as a checkout's v1.0.0-devel, says nothing about its age.
DATED = (20,)


def predates(version: str, release: str) -> bool:
    return DATED < numbers(version) < numbers(release)


def refuse_jump(role: str, installed: str, wanted: str, lines: Sequence[str]) -> None:
    """Refuse a downgrade, or an upgrade that skips a release. `lines` are the vendor's releases, oldest first."""
    old, new, known = numbers(installed)[:2], numbers(wanted)[:2], [numbers(line) for line in lines]
    if min(old, new) < DATED:
        return
    skipped = [line for line, number in zip(lines, known, strict=True) if old < number < new]
    if skipped or new < old:
        remedy = (
            f"Upgrade to a {skipped[0]} release first" if skipped else f"Set {role}_version to {installed} or later"
        )
        raise FleetError(
            f"{role} cannot go from {installed} to {wanted}: its vendor supports only an upgrade within a release or "
            f"to the next. {remedy}, or set {role}_validate_version: false."
        )
