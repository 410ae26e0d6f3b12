"""Label selectors, judged as Kubernetes judges them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

_TERM = re.compile(r"\s*(!?)\s*([\w./-]+)(?:(\s*[=!]?=|\s+(?:not)?in\b)\s*(\([^)]*\)|[\w.-]*))?\s*(?:,|$)")
_RELATIONS = {"=": "In", "==": "In", "!=": "NotIn", "in": "In", "notin": "NotIn"}


def selects(selector: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
    terms = selector.get("matchExpressions") or ()
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(
        holds(term["operator"], labels.get(term["key"]), term.get("values") or ()) for term in terms
    )


def structured(text: str) -> dict[str, Any]:
    """A selector in kubectl's form, such as `tier=training,zone notin (a,b)`, as a LabelSelector."""
    terms = []
    for negated, key, relation, values in _TERM.findall(text):
        operator = _RELATIONS[relation.strip()] if relation else "DoesNotExist" if negated else "Exists"
        listed = {"values": [value.strip() for value in values.strip("()").split(",")]} if relation else {}
        terms.append({"key": key, "operator": operator, **listed})
    return {"matchExpressions": terms}


def holds(operator: str, value: str | None, values: Sequence[str]) -> bool:
    if operator in ("Gt", "Lt"):
        try:
            gap = int(value or "") - int(values[0])
        except ValueError:
            return False
        return gap > 0 if operator == "Gt" else gap < 0
    found = value in values if operator in ("In", "NotIn") else value is not None
    return found == (operator in ("In", "Exists"))
