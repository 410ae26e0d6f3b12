"""Turn what people type into clean values, or into an error that names the variable and the nearest right value.

INI inventories, -e and surveys deliver everything as text, so every reader takes text as well as YAML's own types.
"""

from __future__ import annotations

import difflib
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._errors import FleetError
from .documents import parse
from .nested import check_shape, too_deep

DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}([.]{DNS_LABEL})*"
LABEL_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
QUALIFIED_NAME = rf"({DNS_NAME}/)?{LABEL_VALUE}"

LONGEST_TEXT = 1 << 20
_SECONDS = {"": 1, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}


def is_unset(value: Any) -> bool:
    """Whether the value is None or blank. An empty survey answer or INI value means the same as no value."""
    return value is None or (isinstance(value, str) and not trimmed(value))


def is_false(value: Any) -> bool:
    """Whether the value is false, as YAML reads it or as text."""
    return value is False or (isinstance(value, str) and trimmed(value).lower() == "false")


def trimmed(value: Any) -> str:
    """The value as text, without the blanks, line end and byte-order mark that pasting or a file may add."""
    return str(value).strip().lstrip("\ufeff").strip()


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean x?" to end a message with, or "" when no known word is near."""
    near = nearest(word, known)
    return f" Did you mean {near}?" if near else ""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_fold = {_fold(name): name for name in known}
    near = difflib.get_close_matches(_fold(word[:200]), by_fold, n=1, cutoff=cutoff)
    return by_fold[near[0]] if near else None


def choice(name: str, value: Any, known: Iterable[str]) -> str:
    """Read one of the `known` words, ignoring letter case, hyphens and underscores."""
    options, word = list(known), _fold(trimmed(value))
    for option in options:
        if _fold(option) == word:
            return option
    raise FleetError(f"{_is(name, value)}, which is not one of: {', '.join(options)}.{suggestion(word, options)}")


def flag(name: str, value: Any) -> bool:
    try:
        return bool(boolean(trimmed(value) if isinstance(value, str) else value))
    except TypeError:
        raise FleetError(f"{_is(name, value)}, which is neither true nor false.") from None


def version(name: str, value: Any) -> str:
    """Read a version as text, without the r of r580 or the v of v1.20.0."""
    if isinstance(value, float):
        raise FleetError(
            f"{name} was read as the number {value}, and a number drops its trailing zeros ({value} may have been "
            f"{value}0). Put the version in quotes, or in an INI inventory write a v before it."
        )
    match = re.fullmatch(r"""(["']?)[rv]?([0-9][0-9a-z]*(?:[.+~_-][0-9a-z]+)*)\1""", trimmed(value).lower())
    if not match:
        raise FleetError(f'{_is(name, value)}, which is not a version. Write it like 580 or "580.178.04".')
    return match[2]


def text(name: str, value: Any, pattern: str = r"[^\x00-\x1f]+", what: str = "a line of text") -> str:
    """Read text that matches the whole pattern.

    A boolean or a decimal number is refused, since it can't be turned back into what was typed.
    """
    if isinstance(value, bool | float):
        raise FleetError(f"{_is(name, value)}, which is not {what}. If it is meant as text, put it in quotes.")
    if isinstance(value, list | tuple | Mapping) or not re.fullmatch(pattern, _bounded(name, value), re.ASCII):
        raise FleetError(f"{_is(name, value)}, which is not {what}.")
    return trimmed(value)


def whole_number(name: str, value: Any, least: int = 0, most: int | None = None, unit: str = "") -> int:
    """Read a whole number from `least` to `most`.

    `unit` is a pattern for what may follow the number. 1.000 is refused: some mean a thousand by it.
    """
    match = re.fullmatch(rf"([0-9]{{1,18}})(?:[.]0)?\s*(?:{unit})?", trimmed(value), re.IGNORECASE)
    if not match or int(match[1]) < least or (most is not None and int(match[1]) > most):
        span = f", {least} or more" if most is None else f" from {least} to {most}"
        raise FleetError(f"{_is(name, value)}, which is not a whole number{span}.")
    return int(match[1])


def seconds(name: str, value: Any, least: int = 0) -> int:
    """Read a time such as 600, 10m, 1h30m or 2 hours, in seconds."""
    typed, units = trimmed(value).lower(), "|".join(f"{unit}s?" if unit[1:] else unit for unit in _SECONDS if unit)
    if re.fullmatch(rf"[0-9]{{1,9}}|([0-9]{{1,9}}\s*({units})\s*){{1,4}}", typed):
        parts = re.findall(r"([0-9]+)\s*([a-z]*)", typed)
        if (total := sum(int(count) * _SECONDS[unit.rstrip("s")] for count, unit in parts)) >= least:
            return total
    raise FleetError(f"{_is(name, value)}. Write a time of at least {least} s, such as 600, 10m or 2h.")


def share(name: str, value: Any, least: int = 1) -> str:
    """Read a number of nodes, or a percentage with its sign."""
    match = re.fullmatch(r"([0-9]{1,9})\s*(%?)", trimmed(value))
    if not match or int(match[1]) < least or (match[2] and int(match[1]) > 100):
        raise FleetError(f"{_is(name, value)}. Write a count of at least {least}, or a percentage such as 10%.")
    return f"{int(match[1])}{match[2]}"


def words(name: str, value: Any, separators: str = ",;") -> list[str]:
    """Read names from a list, or from text with blanks or `separators` between them."""
    if isinstance(value, Mapping):
        raise FleetError(f"{name} is a map. Give a list of names.")
    if isinstance(value, list | tuple) or (isinstance(value, str) and trimmed(value).startswith(("[", "- "))):
        items = [item for item in sequence(name, value) if not is_unset(item)]
        return [text(f"An item of {name}", item, what="a name") for item in items]
    return [] if is_unset(value) else re.findall(rf"[^\s{separators}]+", _bounded(name, value))


def sequence(name: str, value: Any) -> list[Any]:
    """Read a list, or YAML or JSON text of one. Unset gives an empty list."""
    return [] if is_unset(value) else list(_structure(name, value, (list, tuple), "a list"))


def mapping(name: str, value: Any) -> dict[Any, Any]:
    """Read a map, or YAML or JSON text of one. Unset gives an empty map."""
    return {} if is_unset(value) else dict(_structure(name, value, (Mapping,), "a map"))


def arguments(given: Mapping[str, Any], spec: Mapping[str, Any]) -> dict[str, Any]:
    """Clean a task's arguments, so that they pass Ansible's stricter check against the same spec."""
    clean = {}
    for name, value in given.items():
        option = spec.get(name)
        if option is None:
            clean[name] = value
        elif not is_unset(value):
            clean[name] = _argument(name, value, option)
    return clean


def check_size(what: str, path: str, mebibytes: int) -> None:
    """Refuse a file on the controller that is too large to read. A missing file is for its reader to report."""
    if os.path.isfile(path) and os.path.getsize(path) > mebibytes << 20:
        raise FleetError(f"{what} {path} is larger than {mebibytes} MiB. Check that it is the right file.")


def _argument(name: str, value: Any, option: Mapping[str, Any]) -> Any:
    kind = option.get("type")
    if kind == "list":
        return (
            words(name, value) if option.get("elements") == "str" and isinstance(value, str) else sequence(name, value)
        )
    if kind == "dict":
        return mapping(name, value)
    if kind == "bool":
        return flag(name, value)
    return choice(name, value, option["choices"]) if kind == "str" and "choices" in option else value


def _structure(name: str, value: Any, kinds: tuple[type, ...], what: str) -> Any:
    """Return the value as one of `kinds`, parsing it first if it is text.

    No message quotes the value, since chart values hold passwords.
    """
    if isinstance(value, str):
        _bounded(name, value)
        try:
            value = _document(name, value.lstrip("\ufeff"))
        except (yaml.YAMLError, ValueError, LookupError) as error:
            mark = getattr(error, "problem_mark", None)
            raise FleetError(
                f"{name} must be {what}, but its text is neither YAML nor JSON"
                f"{f' at line {mark.line + 1}' if mark else ''}. Since -e NAME=VALUE ends at the first blank, give it "
                "there as -e '{NAME: VALUE}'."
            ) from None
    if not isinstance(value, kinds):
        raise FleetError(f"{name} must be {what}, in YAML or as JSON text.")
    check_shape(name, value)
    return value


def _document(name: str, source: str) -> Any:
    """Parse JSON or YAML text.

    JSON is tried first: YAML 1.1 reads 1e3 as text, and refuses some of JSON's escapes.
    """
    try:
        return json.loads(source)
    except RecursionError:
        raise too_deep(name) from None
    except ValueError:
        return parse(source, name)


def _bounded(name: str, value: Any) -> str:
    if len(str(value)) > LONGEST_TEXT:
        raise FleetError(f"{name} is longer than {LONGEST_TEXT >> 20} MiB. Check that it holds the right text.")
    return trimmed(value)


def _is(name: str, value: Any) -> str:
    shown = trimmed(value)
    if len(shown) > 200:
        shown = shown[:200] + "..."
    return f"{name} is '{shown}'"


def _fold(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()
