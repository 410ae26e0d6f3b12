"""The variables that name a cluster, and say what it holds."""

from __future__ import annotations

from typing import Any

from ...module_utils._hardware.models import MODELS
from .._base.inputs import choice, flag, words
from .declaration import Variables, variable
from .readers import line, matching, stripped, unchecked


def _models(name: str, value: Any) -> list[str]:
    return [choice(name, word, [model.name for model in MODELS.values()]) for word in words(name, value)]


def _uid(name: str, value: Any) -> str:
    pattern = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    what = "a UID, as `kubectl get namespace kube-system -o jsonpath={.metadata.uid}` prints it"
    return matching(pattern, what)(name, value).lower()


class ClusterVariables(Variables):
    """How to reach a cluster, and where its charts come from."""

    # `Target.parse` checks these two together, since the environment may stand in for either.
    kubeconfig = variable(
        unchecked,
        "The path of the cluster's kubeconfig. It, `accel_context` or [AWX's credential](credentials.md) is required.",
    )
    context = variable(unchecked, "The cluster's context in the kubeconfig.")
    cluster_id = variable(
        _uid, "The UID of the cluster's namespace `kube-system`. Nothing is done to a cluster that has another."
    )
    cluster = variable(
        unchecked,
        "On a host, the name of its entry in `accel_clusters`. The report and quarantine prefer a Node there where "
        "several match.",
    )
    helm = variable(stripped, "The Helm program.", shown_default="`helm`")
    accelerator = variable(
        _models, "The model, or a list of models, of node groups that are scaled to zero.", default=[]
    )
    chart_source = variable(
        line, "A repository, an `oci://` prefix or a folder that replaces the vendors' chart repositories."
    )


class SharingVariables(Variables):
    """The pools and teams. _pool_spec checks them together, since each refers to the other."""

    pools = variable(unchecked, "The cluster's pools. Unset leaves the cluster alone, and `[]` removes them all.")
    teams = variable(unchecked, "Namespaces, each with its members and its quota in each pool.")
    queues = variable(
        flag,
        "`true` gives each grant a [queue](pools.md#queues), and `false` removes them. Unset leaves them as they are.",
    )
