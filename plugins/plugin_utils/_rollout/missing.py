"""How many accelerators a host should have, so that one with fewer is not called verified."""

from __future__ import annotations

from ...module_utils._facts.shapes import Facts
from ...module_utils._health.census import built_with
from .._config.health import Health
from .._diagnosis.knowledge import knowledge
from .._kube.objects import Object
from .._kube.record import FORMER_COUNT, read_record


def expected_accelerators(facts: Facts, node: Object | None, health: Health) -> int:
    """The number on its bus: what the user expects, or the most that its Node's record, board or type tells of."""
    record = (read_record(node) if node else None) or {}
    if "count-bus" in health.ignore or not (facts["accelerators"] or record):
        return 0
    if "accelerators" in health.expect:
        return int(health.expect["accelerators"])
    recorded = max(record.get("accelerators", 0), record.get(FORMER_COUNT, 0)) + record.get("left_alone", 0)
    return max(recorded, built_with(facts, knowledge())[0])


def shortfall(present: int, expected: int) -> str:
    """A sentence on the accelerators that are missing, or nothing."""
    if present >= expected:
        return ""
    return (
        f"Only {present} of its {expected} accelerators are on the bus. The report playbook tells more. "
        f"If that is right, set accel_health_expect to {{accelerators: {present}}} for it."
    )
