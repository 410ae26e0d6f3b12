"""The files that accel-fleet-check writes, and the labels that Node Feature Discovery makes of one of them."""

from __future__ import annotations

VERDICT = "/run/accel-fleet-check.json"
LOCK = "/run/accel-fleet-check.lock"
TEXTFILE = "accel-fleet.prom"
FEATURES = "/etc/kubernetes/node-feature-discovery/features.d/accel-fleet"
STATUS_LABEL = "feature.node.kubernetes.io/accel-fleet.health"
CHECK_LABEL = "feature.node.kubernetes.io/accel-fleet.health-check"
