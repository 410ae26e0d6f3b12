"""What the node plays record on a Node object, and how the cluster plays read it back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Final, TypedDict

from ...module_utils._errors import FleetError, newer_format
from ...module_utils._resources import RailNetwork
from .leaves import LEAVES
from .names import PREFIX

ANNOTATION = PREFIX + "node"
QUARANTINE = PREFIX + "quarantine"
REPAIRS = PREFIX + "repairs"
FORMAT = 1
# A field that is there only while the host has fewer accelerators than it once had.
FORMER_COUNT: Final = "accelerators_before"
COMPONENTS = ("driver", "rdma", "toolkit", "tuning")


class NodeRecord(TypedDict, total=False):
    """What a run has recorded of a host. `owners`, `vendor` and `model` are labels, and the rest is the annotation."""

    format: int
    owners: dict[str, str]
    vendor: str | None
    model: str | None
    state: str
    reason: str
    # The host's own devices.
    accelerators: int
    nvswitches: int
    nics: int
    rdma: str | None
    gpudirect: bool
    driver: str | None
    rdma_stack: str | None
    # The last accel_protected_selector, which holds while that is unset.
    protected_selector: str
    # Only a host with accel_rails has this.
    rails: RailNetwork
    # Only a host with unusual hardware has these.
    accelerators_before: int
    left_alone: int
    nic_vendors: list[str]
    series: str


def owner_label(component: str) -> str:
    return f"{PREFIX}{component}-owner"


LABELS = (*map(owner_label, COMPONENTS), PREFIX + "vendor", PREFIX + "model")


def read_owners(node: Mapping[str, Any]) -> dict[str, str]:
    """The recorded owner of each component that has one."""
    labels = node["metadata"].get("labels") or {}
    return {name: labels[key] for name in COMPONENTS if (key := owner_label(name)) in labels}


def read_record(node: Mapping[str, Any]) -> NodeRecord | None:
    """The annotation's fields plus `owners`, `vendor` and `model`. None for a Node that no run has recorded."""
    metadata = node["metadata"]
    text = (metadata.get("annotations") or {}).get(ANNOTATION)
    if text is None:
        return None
    where = f"The annotation {ANNOTATION} of Node {metadata['name']}"
    try:
        fields: NodeRecord = json.loads(text)
        newer = fields["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise FleetError(f"{where} is damaged. Remove it, then run the nodes playbook to write it again.") from None
    if newer:
        raise newer_format(where)
    labels = metadata.get("labels") or {}
    return {
        **fields,
        "owners": read_owners(node),
        "vendor": labels.get(PREFIX + "vendor"),
        "model": labels.get(PREFIX + "model"),
    }


def record_patch(node: Mapping[str, Any], record: NodeRecord | None) -> dict[str, Any] | None:
    """The merge patch after which `read_record` gives `record`, or None when it already does."""
    labels: dict[str, str | None] = dict.fromkeys(LABELS)
    text = None
    if record is None:
        labels[LEAVES] = None
    else:
        fields: dict[str, Any] = dict(record)
        for component, owner in fields.pop("owners").items():
            labels[owner_label(component)] = owner
        for key in ("vendor", "model"):
            labels[PREFIX + key] = fields.pop(key)
        text = json.dumps({**fields, "format": FORMAT}, sort_keys=True)

    patch = {}
    for section, wanted in (("labels", labels), ("annotations", {ANNOTATION: text})):
        present = node["metadata"].get(section) or {}
        if differing := {key: value for key, value in wanted.items() if present.get(key) != value}:
            patch[section] = differing
    return {"metadata": patch} if patch else None
