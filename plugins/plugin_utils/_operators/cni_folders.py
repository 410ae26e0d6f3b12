"""Where a cluster's container engines look for CNI plugins, if not where the Network Operator's chart puts them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._versions import numbers
from .._base.nested import dig
from .._kube.objects import Object
from .._kube.survey import Survey

FLANNEL = "flannel.alpha.coreos.com/backend-type"
USUAL_NETWORKS = "/etc/cni/net.d"


def chart_values(survey: Survey, k3s: Mapping[str, Any], given: Object) -> Object:
    """The chart's values for the platform's folders. `given` are the user's values and those of the release."""
    foreign = any("flannel" in item["metadata"]["name"] for item in survey.daemon_sets)
    if survey.service != "k3s" or foreign or not any(FLANNEL in node.annotations for node in survey.nodes):
        return {}
    version, firsts = numbers(survey.version)[:3], [numbers(text) for text in k3s["fixed_from"]]
    first = next((each for each in firsts if each[:2] == version[:2]), firsts[0])
    if version < first and not dig(given, "operator", "cniBinDirectory"):
        raise FleetError(
            f"k3s {survey.version} has no lasting folder for CNI plugins, so an upgrade would stop all new pods. "
            f"Upgrade k3s to {', '.join(k3s['fixed_from'])} or later before you add secondary networks."
        )
    return {
        "operator": {"cniBinDirectory": k3s["programs"], "cniNetworkDirectory": k3s["networks"]},
        "sriov-network-operator": {"operator": {"cniBinPath": k3s["programs"]}},
    }


def ipam_options(values: Object) -> Object:
    """What nv-ipam's plugin needs to find its configuration, which the operator writes beside the networks."""
    folder = dig(values, "operator", "cniNetworkDirectory", default=USUAL_NETWORKS)
    return {} if folder == USUAL_NETWORKS else {"confDir": f"{folder}/nv-ipam.d"}
