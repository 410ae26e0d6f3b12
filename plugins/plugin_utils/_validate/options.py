"""The options of accel_validate, which are variables of its role and are checked as such."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._config.roles.validate import ValidateVariables

OPTIONS = {key: {"type": "raw"} for key in ValidateVariables.declared() if not key.startswith("monitoring")}


def parse(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check what the user asks of a validation, before any Job exists."""
    variables = ValidateVariables.of_options(given)
    return {key: getattr(variables, key) for key in OPTIONS}
