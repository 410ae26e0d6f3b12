"""Keep keys, tokens and passwords out of a task's result."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

HIDDEN = "(hidden)"
SENSITIVE = re.compile(
    r"(?i)passw|token$|(api|access|private|secret)[_.-]?key|credentials?$|^stringData$|[_.-](secret|key)$|clientsecret$"
)
URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/@\s]+@")
SHORTEST = 4


def secrets_in(value: Any, sensitive: bool = False) -> Iterator[str]:
    """The texts under keys, environment variables and Secrets that look confidential."""
    if isinstance(value, Mapping):
        named = bool(SENSITIVE.search(str(value.get("name", ""))))
        for key, item in value.items():
            inside = (key == "value" and named) or (key == "data" and value.get("kind") == "Secret")
            yield from secrets_in(item, sensitive or inside or bool(SENSITIVE.search(str(key))))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, sensitive)
    elif sensitive and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def redacted(value: Any, secrets: Iterable[str]) -> Any:
    """Return a copy of the value with the secrets and any URL's password hidden.

    Each word of a secret is hidden by itself too, since YAML folds and indents a long text.
    """
    forms = set()
    for secret in secrets:
        forms |= {secret, secret.replace("'", "''"), *secret.split(), base64.b64encode(secret.encode()).decode()}
    longest_first = sorted((form for form in forms if len(form) >= SHORTEST), key=len, reverse=True)

    def clean(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {key: clean(part) for key, part in item.items()}
        if isinstance(item, list):
            return [clean(part) for part in item]
        if isinstance(item, str):
            for form in longest_first:
                item = item.replace(form, HIDDEN)
            return URL_PASSWORD.sub(rf"\g<1>{HIDDEN}@", item)
        return item

    return clean(value)
