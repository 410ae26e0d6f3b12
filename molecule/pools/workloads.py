"""A workload of each kind that is queued, as a member would write it, and the definitions of those kinds."""

from molecule.pools.fleet import job, pod
from tests.lab.cluster import crds

KINDS = {
    "JobSet": crds.Kind("jobset", "jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets", "Namespaced"),
    "MPIJob": crds.Kind("mpi-operator", "kubeflow.org", "v2beta1", "MPIJob", "mpijobs", "Namespaced"),
    "PyTorchJob": crds.Kind("training-operator", "kubeflow.org", "v1", "PyTorchJob", "pytorchjobs", "Namespaced"),
    "TrainJob": crds.Kind("trainer", "trainer.kubeflow.org", "v1alpha1", "TrainJob", "trainjobs", "Namespaced"),
    "RayJob": crds.Kind("kuberay", "ray.io", "v1", "RayJob", "rayjobs", "Namespaced"),
}
# Kueue reads these too.
BESIDE = [
    crds.Kind("trainer", "trainer.kubeflow.org", "v1alpha1", "TrainingRuntime", "trainingruntimes", "Namespaced"),
    crds.Kind(
        "trainer", "trainer.kubeflow.org", "v1alpha1", "ClusterTrainingRuntime", "clustertrainingruntimes", "Cluster"
    ),
    crds.Kind("kuberay", "ray.io", "v1", "RayCluster", "rayclusters", "Namespaced"),
]


def define(cluster):
    """The kinds, without their operators, and a runtime for TrainJobs."""
    for kind in (*KINDS.values(), *BESIDE):
        real = crds.documents(kind.component) if crds.upstream(kind.component) else []
        if not cluster.api.optional("GET", f"{crds.PATH}/{kind.name}"):
            crds.install(cluster.api, real or [crds.minimal(kind)])
    cluster.wait(lambda: crds.established(cluster.api), "the workloads' definitions")
    node = {"spec": {"containers": [{"name": "node", "image": "example.invalid/work"}]}}
    step = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    jobs = [{"name": "node", "template": {"metadata": step, "spec": {"template": node}}}]
    runtime = {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "ClusterTrainingRuntime",
        "metadata": {"name": "torch"},
        "spec": {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": {"replicatedJobs": jobs}}},
    }
    cluster.wait(
        lambda: cluster.api.apply("/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes/torch", runtime),
        "the runtime",
    )


def await_admission(fleet):
    """A mutating policy learns of a new kind after the rest of the API server."""
    for kind in KINDS:
        fleet.wait(lambda kind=kind: fleet.create("vision", workload(kind, "probe", 2, 1), dry_run=True), kind)


def workload(kind, name, pods, gpus, labels=None):
    """That many pods with that many GPUs each, beside whatever launcher or head the kind has."""

    def template(count, container="main"):
        made = pod(gpus=count, labels=labels if count else None)
        made["spec"]["containers"][0] |= {"name": container, **({} if count else {"resources": {}})}
        return {"spec": made["spec"], **({"metadata": {"labels": labels}} if labels and count else {})}

    if kind == "Job":
        return job(name, pods, gpus=gpus, labels=labels)
    specs = {
        "JobSet": {
            "replicatedJobs": [{"name": "ranks", "replicas": pods, "template": {"spec": {"template": template(gpus)}}}]
        },
        "MPIJob": {
            "mpiReplicaSpecs": {
                "Launcher": {"replicas": 1, "template": template(None)},
                "Worker": {"replicas": pods, "template": template(gpus)},
            }
        },
        "PyTorchJob": {
            "pytorchReplicaSpecs": {
                "Master": {"replicas": 1, "template": template(gpus, "pytorch")},
                "Worker": {"replicas": pods - 1, "template": template(gpus, "pytorch")},
            }
        },
        "TrainJob": {
            "runtimeRef": {"name": "torch", "apiGroup": "trainer.kubeflow.org", "kind": "ClusterTrainingRuntime"},
            "trainer": {"numNodes": pods, "resourcesPerNode": {"limits": {"accel.fleet/gpu": gpus}}},
        },
        "RayJob": {
            "entrypoint": "python train.py",
            "shutdownAfterJobFinishes": True,
            "rayClusterSpec": {
                "headGroupSpec": {"template": template(None)},
                "workerGroupSpecs": [{"groupName": "ranks", "replicas": pods, "template": template(gpus)}],
            },
        },
    }
    metadata = {"name": name, **({"labels": labels} if labels and kind == "TrainJob" else {})}
    version = f"{KINDS[kind].group}/{KINDS[kind].version}"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": specs[kind]}
