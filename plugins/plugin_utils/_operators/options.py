"""Read and check the keys of a map within a variable, such as one network of network_operator_networks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base import inputs
from .._base.inputs import choice, is_unset, suggestion, whole_number
from .._config import readers


class Options:
    """Named values that a person typed. Errors name them as `prefix` + key."""

    def __init__(self, prefix: str, values: Mapping[str, Any]) -> None:
        self.prefix = prefix
        self._values = {key: value for key, value in values.items() if not is_unset(value)}

    def only(self, known: Iterable[str]) -> None:
        """Refuse any other key."""
        keys = list(known)
        for key in self._values:
            if key not in keys:
                raise FleetError(f"{self.prefix}{key} is not one of: {', '.join(keys)}.{suggestion(str(key), keys)}")

    def raw(self, key: str) -> Any:
        return self._values.get(key)

    def choice(self, key: str, known: Iterable[str], default: str = "") -> str:
        return choice(self.prefix + key, self._values.get(key, default), known)

    def text(self, key: str, pattern: str = r"\S.*", what: str = "a line of text") -> str | None:
        return inputs.text(self.prefix + key, self._values[key], pattern, what) if key in self._values else None

    def secret(self, key: str) -> str | None:
        return readers.secret(self.prefix + key, self._values[key]) if key in self._values else None

    def number(self, key: str, least: int = 0, most: int = 10**6) -> int | None:
        return whole_number(self.prefix + key, self._values[key], least, most) if key in self._values else None

    def mapping(self, key: str) -> dict[str, Any]:
        return readers.a_map(self.prefix + key, self.raw(key))

    def sequence(self, key: str) -> list[Any]:
        return readers.a_list(self.prefix + key, self.raw(key))
