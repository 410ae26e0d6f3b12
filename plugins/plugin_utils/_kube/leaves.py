"""The label that says which Nodes share their leaf switches."""

from __future__ import annotations

from collections.abc import Mapping

from .names import PREFIX

LEAVES = PREFIX + "leaves"
# The narrowest tier of AWS, Google Cloud and Oracle Cloud, and of Topograph.
_SUPPLIED = (
    "topology.k8s.aws/network-node-layer-3",
    "cloud.google.com/gce-topology-subblock",
    "oci.oraclecloud.com/host.network_block_id",
    "fabric.topograph.run/tier-0",
)
LEAVES_LABELS = (*_SUPPLIED, LEAVES)


def supplied_leaves(labels: Mapping[str, str]) -> str | None:
    return next((labels[key] for key in _SUPPLIED if labels.get(key)), None)


def leaves_of(labels: Mapping[str, str]) -> str | None:
    return supplied_leaves(labels) or labels.get(LEAVES)
