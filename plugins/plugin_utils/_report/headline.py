"""The one line that says how the fleet is. It calls it healthy only if all of it was seen, and nothing is wrong."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._health.findings import NOTE
from .._base.nested import dig


def headline(report: Mapping[str, Any]) -> str:
    total = len(report["nodes"])
    unsound = total - report["summary"]["healthy"]
    nodes = f"{total:,} node{'' if total == 1 else 's'}"
    troubles = [f"{unsound:,} of {nodes} need{'s' if unsound == 1 else ''} attention"] if unsound else []
    if unread := [each["name"] for each in report["clusters"] if each["error"] is not None]:
        troubles.append(f"{f'{len(unread)} clusters' if unread[1:] else f'the cluster {unread[0]}'} could not be read")
    tested = [report["validation"], *(each["validation"] for each in report["clusters"])]
    shared = [item for each in tested for group in dig(each, "groups", default=[]) for item in group["findings"]]
    if faults := [
        each for each in [*shared, *dig(report, "fabric", "findings", default=[])] if each["severity"] != NOTE
    ]:
        troubles.append(f"the fabric has {len(faults)} fault{'' if len(faults) == 1 else 's'}")
    sections = [section for each in report["clusters"] for section in each["sections"]]
    troubles += dict.fromkeys(section["alert"] for section in sections if section.get("alert"))
    if not troubles:
        return f"{nodes}, all healthy" if total else "No node was seen"
    line = "; ".join(troubles)
    return line[0].upper() + line[1:]
