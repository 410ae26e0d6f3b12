"""Keep keys, tokens and passwords out of a task's result."""

from __future__ import annotations

import base64
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from .documents import parse
from .nested import plain

HIDDEN = "(hidden)"
SENSITIVE = re.compile(
    r"(?i)passw|token$|(api|access|private|secret)[_.-]?key|credentials?$|^stringData$|[_.-](secret|key)$|clientsecret$"
)
# More names, which mark only a plain value. A map under `secret` refers to a Secret, as `imagePullSecret` does.
SENSITIVE_VALUE = re.compile(
    r"(?i)(?<!pull)(?<!existing)secret$|(?<!by)pass$|pwd$|passphrase|licen[cs]e[_.-]?key$|(^|[_.-])(auth|dsn|creds)$"
    r"|(^|_)(secret|token)_(?!(name|namespace|ref|file|path|dir)$)"
)
URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/@\s]+@")
SHORTEST = 4


def secrets_in(value: Any, sensitive: bool = False) -> Iterator[str]:
    """The texts under keys, environment variables and Secrets that look confidential."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            name = str(value.get("name", "") if key == "value" else key)
            is_plain = not isinstance(item, Mapping | list)
            marked = SENSITIVE.search(name) or (is_plain and SENSITIVE_VALUE.search(name))
            inside = key == "data" and value.get("kind") == "Secret"
            yield from secrets_in(item, sensitive or inside or bool(marked))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, sensitive)
    elif sensitive and isinstance(value, str | int) and str(value).lower() not in ("true", "false"):
        yield str(value)


def replaced_secrets(diffs: Iterable[Mapping[str, str]], secrets: Iterable[str]) -> list[str]:
    """The old values in whose places the diffs put a secret. The variables no longer tell that they were secret."""
    known = [secret for secret in secrets if len(secret) >= SHORTEST]

    def compare(old: Any, new: Any) -> Iterator[str]:
        if isinstance(old, list) and isinstance(new, list):
            old, new = _by_name(old), _by_name(new)
        if isinstance(old, dict) and isinstance(new, dict):
            for key in old.keys() & new.keys():
                yield from compare(old[key], new[key])
        elif old != new and not isinstance(new, dict | list) and any(secret in str(new) for secret in known):
            yield from secrets_in(old, sensitive=True)

    return [old for diff in diffs if known for old in compare(parse(diff["before"]), parse(diff["after"]))]


def _by_name(items: list[Any]) -> dict[Any, Any]:
    """A list's items by their names, as environment variables and containers have, or else by their places."""
    return {
        str(item["name"]) if isinstance(item, dict) and "name" in item else at: item for at, item in enumerate(items)
    }


def redacted(value: Any, secrets: Iterable[str]) -> Any:
    """Return a copy of the value with the secrets and any URL's password hidden.

    Each word of a secret is hidden by itself too, since YAML folds and indents a long text.
    """
    forms = set()
    for secret in secrets:
        escaped = yaml.safe_dump(plain(secret), default_style='"', width=sys.maxsize).strip()[1:-1]
        for form in (secret, secret.replace("'", "''"), escaped):
            forms |= {form, *form.split()}
        forms.add(base64.b64encode(secret.encode()).decode())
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
