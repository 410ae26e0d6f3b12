"""Reading a lab cluster."""

from collections import Counter


def offers(cluster, node):
    allocatable = cluster.api.get(f"/api/v1/nodes/{node}")["status"]["allocatable"]
    return {name: int(count) for name, count in allocatable.items() if "/" in name and count != "0"}


def releases(cluster):
    """How many revisions each Helm release has."""
    secrets = cluster.api.items("/api/v1/secrets?labelSelector=owner%3Dhelm")
    return dict(Counter(secret["metadata"]["labels"]["name"] for secret in secrets))


def gpu_policy(cluster):
    (policy,) = cluster.api.items("/apis/nvidia.com/v1/clusterpolicies")
    return policy["spec"]


def discovery_workers(cluster):
    names = (item["metadata"]["name"] for item in cluster.api.items("/apis/apps/v1/daemonsets"))
    return [name for name in names if name.endswith(("discovery-worker", "nfd-worker"))]
