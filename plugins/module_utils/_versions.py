"""Package and driver versions: what a request matches, and which is newest."""

from __future__ import annotations

import re
import string
from functools import cmp_to_key
from itertools import zip_longest
from typing import Any, Callable


def without_epoch(version: str) -> str:
    return version.split(":", 1)[-1]


def upstream(version: str) -> str:
    """The vendor's own x.y.z in a package version: 580.178.04 in 3:580.178.04-1.el9."""
    match = re.match(r"\d+(\.\d+)*", without_epoch(version))
    return match.group(0) if match else version


def matches(version: str, request: str | None) -> bool:
    """Whether a version begins with the whole fields of a request: 580 matches 580.178.04, and 58 does not."""
    return not request or bool(re.match(re.escape(request) + r"($|[^0-9A-Za-z])", without_epoch(version)))


def order(version: str) -> list[int]:
    """A sort key by numbers alone, for releases such as 580.95.05. Packages have `dpkg_order` and `rpm_order`."""
    return [int(number) for number in re.findall(r"\d+", without_epoch(version))]


def _compare(one: Any, other: Any) -> int:
    if one == other:
        return 0
    return -1 if one < other else 1


def _dpkg_weight(character: str) -> int:
    """A character's rank in dpkg's order.

    A tilde comes before the end of the text, and letters before the other characters.
    """
    if character == "~":
        return -1
    return ord(character) if character in string.ascii_letters else ord(character) + 256


def _dpkg_fields(text: str) -> list[tuple[list[int], int]]:
    fields = re.findall(r"(\D*)(\d*)", text)
    return [([*map(_dpkg_weight, letters), 0], int(digits or 0)) for letters, digits in fields]


def _dpkg_compare(one: str, other: str) -> int:
    pairs = zip_longest(_dpkg_fields(one), _dpkg_fields(other), fillvalue=([0], 0))
    return next((_compare(*pair) for pair in pairs if pair[0] != pair[1]), 0)


def _rpm_fields(text: str) -> list[tuple[int, Any]]:
    """Split a version into fields that sort as rpm sorts them.

    From lowest to highest: a tilde, the end of the text, a caret, letters, a number. All else only separates.
    """
    fields: list[tuple[int, Any]] = []
    for field in re.findall(r"[~^]|[A-Za-z]+|[0-9]+", text):
        if field.isdigit():
            fields.append((3, int(field)))
        else:
            fields.append(({"~": -1, "^": 1}.get(field, 2), field))
    return [*fields, (0, "")]


def _rpm_compare(one: str, other: str) -> int:
    return _compare(_rpm_fields(one), _rpm_fields(other))


def _package_key(version: str, compare: Callable[[str, str], int]) -> tuple[Any, ...]:
    epoch = re.match(r"(\d+):", version)
    rest = version[epoch.end() :] if epoch else version
    own, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "")
    return int(epoch[1]) if epoch else 0, cmp_to_key(compare)(own), cmp_to_key(compare)(revision)


def dpkg_order(version: str) -> tuple[Any, ...]:
    """A sort key that orders versions as dpkg does."""
    return _package_key(version, _dpkg_compare)


def rpm_order(version: str) -> tuple[Any, ...]:
    """A sort key that orders versions as rpm does. It also suits kernel releases, such as 5.14.0-570.el9_6.x86_64."""
    return _package_key(version, _rpm_compare)


def numbers(version: str) -> tuple[int, ...]:
    """The first run of dotted numbers in a version: (26, 7, 0) for v26.7.0-rc.1."""
    match = re.search(r"\d+(\.\d+)*", version)
    return tuple(int(part) for part in match[0].split(".")) if match else ()
