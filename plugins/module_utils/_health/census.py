"""How many accelerators a machine should have, by its board or its type."""

from __future__ import annotations

from typing import Any, Mapping

from .._facts.shapes import Facts


def built_with(facts: Facts, knowledge: Mapping[str, Any]) -> tuple[int, str]:
    """The number, which is 0 where nothing tells it, and the reason in words."""
    if count := knowledge["instance_types"].get(facts.get("instance_type")):
        return count, f"a {facts['instance_type']} has that many"
    # A guest may be given part of a board.
    if not facts.get("bare_metal"):
        return 0, ""
    if facts.get("nvlink_management_nics"):
        return knowledge["boards"]["managed"], "a board whose NVSwitches are behind management NICs carries that many"
    switches = facts["nvswitches"]
    return knowledge["boards"].get(str(switches), 0), f"a board with {switches} NVSwitches carries that many"
