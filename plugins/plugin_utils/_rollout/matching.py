"""Match an inventory host to its Kubernetes Node."""

from __future__ import annotations

from collections.abc import Sequence
from uuid import UUID

from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import Facts
from .._base.inputs import suggestion
from .._base.nested import dig
from .._disruption.cordon import read_mark
from .._kube.objects import Object


def match(nodes: Sequence[Object], facts: Facts, host: str, node_name: str | None = None) -> Object:
    """Find the host's Node by system UUID, then by name, and confirm it by boot id.

    Any doubt raises, since draining the wrong Node is worse than draining none.
    """
    if node_name:
        named = _named(nodes, {node_name})
        if not named:
            near = suggestion(node_name, (node["metadata"]["name"] for node in nodes))
            raise FleetError(f"accel_node_name is '{node_name}', but the cluster has no such Node.{near}")
        candidates = named
    else:
        uuid = facts.get("system_uuid")
        candidates = [node for node in nodes if uuid and _info(node, "systemUUID") == uuid]
        names = {host, facts.get("hostname") or host}
        # Cloned machines share a UUID, and firmware may report it in another byte order.
        if len(candidates) != 1:
            candidates = _named(candidates or nodes, names | {name.split(".")[0] for name in names}) or candidates
    if not candidates:
        raise FleetError("No Node has this host's system UUID or name. Set accel_node_name.")

    # Our own mark vouches for a Node whose kubelet has not reported since an interrupted run rebooted it.
    confirmed = [
        node
        for node in candidates
        if _info(node, "bootID") == facts.get("boot_id")
        or (read_mark(node).get("host") == host and not _is_another_machine(node, facts))
    ]
    if len(confirmed) == 1:
        return confirmed[0]
    if len(candidates) > 1:
        listed = ", ".join(node["metadata"]["name"] for node in candidates[:5])
        raise FleetError(f"Several Nodes could be this host: {listed}. Set accel_node_name.")
    raise FleetError(
        f"Node {candidates[0]['metadata']['name']} reports another boot id than this host. "
        "Check that its kubelet runs, and that accel_kubeconfig and accel_node_name are right."
    )


def is_this_machine(node: Object, facts: Facts) -> bool:
    """Whether the Node has the host's boot id or system UUID."""
    uuids = spellings(facts.get("system_uuid"))
    return _info(node, "bootID") == facts.get("boot_id") or _info(node, "systemUUID") in uuids


def _is_another_machine(node: Object, facts: Facts) -> bool:
    own, reported = spellings(facts.get("system_uuid")), _info(node, "systemUUID")
    return bool(own and reported) and reported not in own


def spellings(uuid: str | None) -> set[str]:
    """A system UUID in both byte orders, since firmware and kernels differ on its first three fields."""
    if not uuid:
        return set()
    try:
        return {uuid, str(UUID(bytes_le=UUID(uuid).bytes))}
    except ValueError:
        return {uuid}


def _info(node: Object, key: str) -> str:
    return str(dig(node, "status", "nodeInfo", key, default="")).lower()


def _named(nodes: Sequence[Object], names: set[str]) -> list[Object]:
    folded = {name.lower() for name in names}
    return [node for node in nodes if node["metadata"]["name"] in folded]
