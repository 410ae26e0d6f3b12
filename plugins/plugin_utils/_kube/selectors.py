"""Label selectors, judged as Kubernetes judges them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


def selects(selector: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
    terms = selector.get("matchExpressions") or ()
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(
        holds(term["operator"], labels.get(term["key"]), term.get("values") or ()) for term in terms
    )


def holds(operator: str, value: str | None, values: Sequence[str]) -> bool:
    if operator in ("Gt", "Lt"):
        try:
            gap = int(value or "") - int(values[0])
        except ValueError:
            return False
        return gap > 0 if operator == "Gt" else gap < 0
    found = value in values if operator in ("In", "NotIn") else value is not None
    return found == (operator in ("In", "Exists"))
