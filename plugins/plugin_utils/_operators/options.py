"""Read and check a role's variables, with its defaults filled in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base import inputs
from .._base.inputs import LABEL_VALUE, choice, flag, is_unset, suggestion, trimmed, whole_number
from .._base.nested import plain
from .._config.variables import defaults


class Options:
    """Named values that a person typed. Errors name them as `prefix` + key."""

    def __init__(self, prefix: str, values: Mapping[str, Any]) -> None:
        self.prefix = prefix
        self._values = {key: value for key, value in values.items() if not is_unset(value)}
        # The maps and lists that were read. For one that was given as text, only this parsed form
        # shows which of its values are secrets.
        self.structures: dict[str, Any] = {}

    @classmethod
    def of_role(cls, role: str, variables: Mapping[str, Any]) -> Options:
        """The options of one role.

        The defaults are read here too, since the preflight runs outside the role.
        """
        prefix = f"{role}_"
        given = {key: value for key, value in variables.items() if key.startswith(prefix) and not is_unset(value)}
        return cls(prefix, {key.removeprefix(prefix): value for key, value in {**defaults(role), **given}.items()})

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
        return inputs.text(self.prefix + key, self._values[key], pattern, what) if key in self._values else None

    def secret(self, key: str) -> str | None:
        """Read a text value that no error may quote."""
        if isinstance(self._values.get(key), bool | list | Mapping):
            raise FleetError(f"{self.prefix}{key} must be text.")
        return trimmed(self._values[key]) if key in self._values else None

    def number(self, key: str, least: int = 0, most: int = 10**6) -> int | None:
        return whole_number(self.prefix + key, self._values[key], least, most) if key in self._values else None

    def version(self, key: str) -> str | None:
        return inputs.version(self.prefix + key, self._values[key]) if key in self._values else None

    def seconds(self, key: str) -> int:
        return inputs.seconds(self.prefix + key, self._values[key])

    def mapping(self, key: str, maps: Iterable[str] = ()) -> dict[str, Any]:
        """Read a map.

        `maps` names the keys in it that must be maps too, since they are read before any schema checks them.
        """
        found = self.structures[key] = dict(plain(inputs.mapping(self.prefix + key, self.raw(key))))
        for name in maps:
            if not isinstance(found.get(name, {}), dict):
                raise FleetError(f"{self.prefix}{key}.{name} must be a map.")
        return found

    def sequence(self, key: str) -> list[Any]:
        found = self.structures[key] = list(plain(inputs.sequence(self.prefix + key, self.raw(key))))
        return found

    def labels(self, key: str) -> dict[str, str]:
        found = {}
        for name, value in self.mapping(key).items():
            if isinstance(value, bool):
                typed = str(value).lower()
            elif value is None:
                typed = ""
            else:
                typed = value
            found[name] = inputs.text(f"{self.prefix}{key}.{name}", typed, f"({LABEL_VALUE})?", "a label's value")
        return found
