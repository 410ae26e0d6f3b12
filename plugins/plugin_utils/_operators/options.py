"""A role's variables, with its defaults, as clean values."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from .._inputs import choice, flag, is_unset, suggestion
from .._kube.documents import data_file
from .._kube.objects import plain

ROLES = Path(__file__).resolve().parents[3] / "roles"
DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


class Options:
    """Named values that a person typed. Errors name them as `prefix` + key."""

    def __init__(self, prefix: str, values: Mapping[str, Any]) -> None:
        self.prefix = prefix
        self._values = {key: value for key, value in values.items() if not is_unset(value)}

    @classmethod
    def of_role(cls, role: str, variables: Mapping[str, Any]) -> Options:
        """The defaults are read here too, since the preflight runs outside the role."""
        prefix = f"{role}_"
        defaults = {
            key.removeprefix(prefix): value for key, value in data_file(ROLES / role / "defaults" / "main.yml").items()
        }
        given = {key.removeprefix(prefix): value for key, value in variables.items() if key.startswith(prefix)}
        for key in given.keys() - defaults.keys():
            # Others may be the user's own, such as a registered result.
            if near := difflib.get_close_matches(key, defaults, n=1, cutoff=0.8):
                raise FleetError(f"{prefix}{key} is not a variable of {role}. Did you mean {prefix}{near[0]}?")
        return cls(prefix, {**defaults, **{key: value for key, value in given.items() if not is_unset(value)}})

    def only(self, known: Iterable[str]) -> None:
        keys = list(known)
        for key in self._values:
            if key not in keys:
                raise FleetError(f"{self.prefix}{key} is not one of: {', '.join(keys)}.{suggestion(str(key), keys)}")

    def raw(self, key: str) -> Any:
        return self._values.get(key)

    def flag(self, key: str) -> bool | None:
        return flag(self.prefix + key, self._values[key]) if key in self._values else None

    def choice(self, key: str, known: Iterable[str], default: str = "") -> str:
        return choice(self.prefix + key, self._values.get(key, default), known)

    def text(self, key: str, pattern: str = r"\S.*", what: str = "a line of text") -> str | None:
        if key not in self._values:
            return None
        value = self._values[key]
        if isinstance(value, bool | float | list | Mapping) or not re.fullmatch(pattern, str(value).strip()):
            raise FleetError(f"{self.prefix}{key} is '{value}', which is not {what}.")
        return str(value).strip()

    def secret(self, key: str) -> str | None:
        """Never quoted in an error."""
        if isinstance(self._values.get(key), bool | list | Mapping):
            raise FleetError(f"{self.prefix}{key} must be text.")
        return str(self._values[key]).lstrip("\ufeff").strip() if key in self._values else None

    def number(self, key: str, least: int = 0, most: int = 10**6) -> int | None:
        what = f"a whole number from {least} to {most}"
        text = self.text(key, r"[0-9]{1,9}", what)
        if text is not None and not least <= int(text) <= most:
            raise FleetError(f"{self.prefix}{key} is {text}, which is not {what}.")
        return None if text is None else int(text)

    def mapping(self, key: str) -> dict[str, Any]:
        return dict(self._structure(key, dict, "a map"))

    def sequence(self, key: str) -> list[Any]:
        return list(self._structure(key, list, "a list"))

    def _structure(self, key: str, kind: type, what: str) -> Any:
        """Surveys and -e give JSON as text."""
        value = self._values.get(key, kind())
        try:
            value = json.loads(value) if isinstance(value, str) else plain(value)
        except ValueError:
            value = None
        if not isinstance(value, kind):
            raise FleetError(f"{self.prefix}{key} must be {what}, in YAML or as JSON text.")
        return value
