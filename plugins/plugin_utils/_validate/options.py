"""The options of accel_validate, which are variables of its role and are checked as such."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .._base.nested import plain
from .._config.roles.validate import TESTS, ValidateVariables

OPTIONS = {key: {"type": "raw"} for key in ValidateVariables.declared() if not key.startswith("monitoring")}


def parse(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check what the user asks of a validation, before any Job exists."""
    variables = ValidateVariables.of_options(given)
    return {key: getattr(variables, key) for key in OPTIONS}


def of_variables(lookup: Callable[[str], Any], accepting: bool) -> dict[str, Any]:
    """Read the options from a host's or a cluster's variables. An acceptance runs every test, unless some are named."""
    variables = ValidateVariables(lookup)
    options = {key: getattr(variables, key) for key in OPTIONS}
    return dict(plain({**options, "tests": list(TESTS)} if accepting and not variables.is_given("tests") else options))
