"""Turn what people type into clean values, or into an error that names the variable and the nearest right value."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._errors import FleetError


def is_unset(value: Any) -> bool:
    """An empty survey answer or INI value means the same as no value."""
    return value is None or (isinstance(value, str) and not value.strip())


def suggestion(word: str, known: Iterable[str]) -> str:
    """ " Did you mean x?", or nothing when no known word is near."""
    by_fold = {_fold(name): name for name in known}
    near = difflib.get_close_matches(_fold(word), by_fold, n=1)
    return f" Did you mean {by_fold[near[0]]}?" if near else ""


def choice(name: str, value: Any, known: Iterable[str]) -> str:
    """One of `known`, whatever the letter case, hyphens and underscores."""
    options = list(known)
    for option in options:
        if _fold(option) == _fold(str(value)):
            return option
    raise FleetError(
        f"{name} is '{value}', which is not one of: {', '.join(options)}.{suggestion(str(value), options)}"
    )


def flag(name: str, value: Any) -> bool:
    try:
        return bool(boolean(value.strip() if isinstance(value, str) else value))
    except TypeError:
        raise FleetError(f"{name} is '{value}', which is neither true nor false.") from None


def version(name: str, value: Any) -> str:
    """A version as text, without the r of r580 or the v of v1.20.0."""
    if isinstance(value, float):
        raise FleetError(
            f"{name} was read as the number {value}, and a number drops its trailing zeros "
            f"({value} may have been {value}0). Put the version in quotes."
        )
    match = re.fullmatch(r"[rv]?(\d[0-9a-z]*(?:[.+~_-][0-9a-z]+)*)", str(value).strip().lower())
    if isinstance(value, bool) or not match:
        raise FleetError(f"{name} is '{value}', which is not a version. Write it like 580 or \"580.178.04\".")
    return match[1]


def _fold(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()
