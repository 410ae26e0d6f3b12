"""The configuration of the shared RDMA device plugin: one resource for all cards, and one for each rail."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from ...module_utils._errors import FleetError
from .._kube.objects import Object
from .._kube.rails import RESOURCE_PREFIX, is_rail


def with_rails(config: str, entries: Sequence[Object]) -> str:
    """The configuration with these entries for the rails. Any change to its text restarts the plugin."""
    if not entries and RESOURCE_PREFIX not in config:
        return config
    try:
        document = json.loads(config)
        listed = document.get("configList") or []
        others = [entry for entry in listed if not is_rail(entry["resourceName"])]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise FleetError(
            "The rails need resources in rdmaSharedDevicePlugin.config of the NicClusterPolicy, which is not the JSON "
            "that the plugin reads. Mend it, or set accel_rails.pods to false."
        ) from None
    return config if listed == [*others, *entries] else json.dumps({**document, "configList": [*others, *entries]})


def offered_everywhere(config: str) -> list[str]:
    """The resource that every node with a card should offer. Of several, not every node has each."""
    shared = [name for name in re.findall(r'"resourceName"\s*:\s*"([^"]+)"', config) if not is_rail(name)]
    return [f"rdma/{name}" for name in shared if len(shared) == 1 and "resourcePrefix" not in config]
