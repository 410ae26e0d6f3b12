"""What pods lose when a secondary network goes, or a part of the NicClusterPolicy that serves them."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .._base.nested import dig
from .._disruption.gate import Disruption, Gate
from .._kube.nodes import Node
from .._kube.objects import Object

ATTACHABLE = ("MacvlanNetwork", "IPoIBNetwork", "HostDeviceNetwork", "SriovNetwork", "SriovIBNetwork")
# The objects, and the sections of the policy, that network_operator_networks decides.
NETWORK_KINDS = (*ATTACHABLE, "IPPool", "SriovNetworkNodePolicy", "SriovNetworkPoolConfig")
NETWORK_SECTIONS = ("secondaryNetwork", "nvIpam", "sriovDevicePlugin")
# Each with the key of its configuration that lists its resources.
DEVICE_PLUGINS = {"rdmaSharedDevicePlugin": "configList", "sriovDevicePlugin": "resourceList"}


def removals(
    gate: Gate, nodes: Sequence[Node], by: str, before: Object | None, after: Object | None
) -> list[Disruption]:
    """What this change of an object takes away."""
    if before is None:
        return []
    kind, name = before["kind"], before["metadata"]["name"]
    if after is None and kind in (*ATTACHABLE, "IPPool"):
        # A pool has its network's name, and does not tell the namespace.
        namespace = None if kind == "IPPool" else dig(before, "spec", "networkNamespace") or "default"
        attached = gate.work.attached.items()
        users = {node for (space, each), on in attached if each == name and namespace in (None, space) for node in on}
        return [Disruption(f"the network {name}", (), by, used_on=users)]
    if kind != "NicClusterPolicy":
        return []

    def goes(*path: str) -> bool:
        return bool(dig(before, "spec", *path) and not dig(after, "spec", *path))

    plugins = [key for key in dig(before, "spec", "secondaryNetwork", default={}) if goes("secondaryNetwork", key)]
    found = [
        Disruption(plugin, (), by, used_on=set().union(*gate.work.attached.values()))
        for plugin in [*plugins, *filter(goes, ["nvIpam"])]
    ]
    for plugin in DEVICE_PLUGINS:
        was, now = ({entry.get("resourceName") for entry in plugin_entries(side, plugin)} for side in (before, after))
        if was <= now:
            continue
        # By the name alone, since each plugin has its own default for what goes before the slash.
        lost = {name: on for name, on in gate.work.users.items() if name.partition("/")[2] in was - now}
        found += [Disruption(f"the resource {name}", (), by, used_on=on) for name, on in lost.items()]
    return found + [Disruption(plugin, nodes, by, abrupt=True) for plugin in filter(goes, DEVICE_PLUGINS)]


def plugin_entries(policy: Object | None, plugin: str) -> list[Object]:
    """The resources in a device plugin's configuration. The plugin itself offers none from one that it can't read."""
    try:
        return [dict(entry) for entry in json.loads(dig(policy, "spec", plugin, "config"))[DEVICE_PLUGINS[plugin]]]
    except (ValueError, TypeError, KeyError):
        return []
