"""Kueue's names, the kinds of workload that it queues for us, and whether it runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._base.nested import dig
from . import names
from .client import ApiError, Cluster
from .connection import WEBHOOK_DOWN
from .objects import Object, describe, new_object

GROUP = "kueue.x-k8s.io"
API = f"{GROUP}/v1beta2"
PREFIX = f"{GROUP}/"
# Selects what Kueue's chart and its plain manifest install.
INSTALLED = "app.kubernetes.io/name=kueue"

# Labels.
QUEUE = PREFIX + "queue-name"
PRIORITY = PREFIX + "priority-class"
POD_SET = PREFIX + "podset"
ADMITTED_BY = PREFIX + "local-queue-name"
# Annotations.
WORKLOAD = PREFIX + "workload"
REQUIRED, PREFERRED, UNCONSTRAINED = (
    f"{PREFIX}podset-{how}-topology" for how in ("required", "preferred", "unconstrained")
)
TOPOLOGIES = (REQUIRED, PREFERRED, UNCONSTRAINED, PREFIX + "podset-slice-required-topology")
# Scheduling gates. A pod that is queued by itself has both, and a workload's pod the second.
ADMISSION_GATE = PREFIX + "admission"
TOPOLOGY_GATE = PREFIX + "topology"
# The labels and annotations that tell which admission a pod belongs to.
OF_ADMISSION = (WORKLOAD, POD_SET, ADMITTED_BY, PREFIX + "cluster-queue-name")

# The kinds that make up the queues, in the order of creation.
KINDS = ("WorkloadPriorityClass", "Topology", "ResourceFlavor", "Cohort", "ClusterQueue", "LocalQueue")


class WorkloadKind(NamedTuple):
    api_version: str
    kind: str
    integration: str  # its name in Kueue's configuration
    suspend: tuple[str, ...] = ("spec", "suspend")

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def resource(self) -> str:
        return self.kind.lower() + "s"


WORKLOADS = (
    WorkloadKind("batch/v1", "Job", "batch/job"),
    WorkloadKind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobset.x-k8s.io/jobset"),
    WorkloadKind("kubeflow.org/v2beta1", "MPIJob", "kubeflow.org/mpijob", ("spec", "runPolicy", "suspend")),
    WorkloadKind("kubeflow.org/v1", "PyTorchJob", "kubeflow.org/pytorchjob", ("spec", "runPolicy", "suspend")),
    WorkloadKind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainer.kubeflow.org/trainjob"),
    WorkloadKind("ray.io/v1", "RayJob", "ray.io/rayjob"),
)


def queues_exist(cluster: Cluster) -> bool:
    """Whether the pools have queues. This kind is made first and deleted last."""
    return any(cluster.each(API, KINDS[0], labels=names.OURS, metadata_only=True))


def others_queues(cluster: Cluster) -> Iterator[Object]:
    return cluster.each(API, "ClusterQueue", labels=f"{names.PART}!={names.PART_VALUE}", metadata_only=True)


def controllers(cluster: Cluster) -> list[Object]:
    return cluster.list("apps/v1", "Deployment", labels=f"{INSTALLED},app.kubernetes.io/component=controller")


def outage(cluster: Cluster) -> str | None:
    """Why Kueue's controller does not run. It only reads."""
    found = controllers(cluster)
    if any(dig(one, "status", "readyReplicas") for one in found):
        return None
    return f"{describe(found[0])} has no ready pod" if found else "Kueue's Deployment does not exist"


def webhook_trouble(cluster: Cluster) -> list[str]:
    """Why Kueue cannot admit an object. A ready pod may still be making its webhook's certificate."""
    if reason := outage(cluster):
        return [reason]
    if not cluster.serves(API, "ResourceFlavor"):
        return [f"{API} is not served"]
    try:
        cluster.dry_run.create(new_object(API, "ResourceFlavor", "accel.probe"))
    except ApiError as error:
        if WEBHOOK_DOWN not in str(error):
            raise
        return [str(error.body.get("message"))]
    return []
