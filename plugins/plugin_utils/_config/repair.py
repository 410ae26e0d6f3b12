"""The variables of the playbook repair."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import share, words
from .declaration import Variables, variable
from .readers import number, secret


def _webhook(name: str, value: Any) -> str:
    """No error quotes it, since such an address is itself the secret."""
    if not re.fullmatch(r"https?://[^\s/@]+(/[!-~]*)?", url := secret(name, value), re.ASCII):
        raise FleetError(f"{name} must be like https://hooks.example.com/PATH, with no user name and no blank.")
    return url


class Repair(Variables):
    """When a repair stops, and whom it tells."""

    repair_attempts = variable(
        number(0, 10), "Remedies for one node in three days, before it is handed over.", default=2
    )
    repair_max_failed = variable(
        share,
        "With more nodes than this failed at once, nothing is repaired: a count, or a percentage of the accelerator "
        "nodes.",
        default="25%",
    )
    repair_webhook = variable(_webhook, "A URL that gets each hand-over as JSON.", no_log=True)
    repaired = variable(
        words, "An extra variable: the handed-over nodes that a person has mended, to be retested.", default=[]
    )
