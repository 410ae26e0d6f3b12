"""Pools on 5,000 Node objects against 500, each in a cluster of its own."""

import contextlib
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.bench.measure import compare, in_turns, playbook
from tests.lab.cluster import LabCluster

SIZES = (5000, 500)
PRODUCTS = {"h100": "NVIDIA-H100-80GB-HBM3", "l4": "NVIDIA-L4"}
POOLS = [
    {"name": "production", "select": {"model": "h100"}},
    {"name": "experimental", "borrows": "production"},
    {"name": "serving", "select": {"expression": "model == 'l4' && gpus >= `4`"}},
]
TEAMS = [{"name": f"team-{n}", "pools": {"production": 16, "serving": 8}, "default_pool": "serving"} for n in range(5)]


def node(index):
    """With as many labels as feature discovery leaves on a real one."""
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{n}": "true" for n in range(100)}
    labels["nvidia.com/gpu.product"] = list(PRODUCTS.values())[index % 2]
    status = {"capacity": {"nvidia.com/gpu": "8"}, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": f"gpu-{index}", "labels": labels}, "status": status}


@contextlib.contextmanager
def cluster_of(size):
    """The cluster, and what runs the playbook on it."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = LabCluster(Path(folder, "cluster"))
        try:
            cluster.up(standins=False)
            with ThreadPoolExecutor(4) as writers:
                list(writers.map(lambda index: cluster.api.post("/api/v1/nodes", node(index)), range(size)))
            host = {"accel_kubeconfig": str(cluster.kubeconfig), "accel_pools": POOLS, "accel_teams": TEAMS}
            inventory = Path(folder, "inventory.json")
            inventory.write_text(json.dumps({"accel_clusters": {"hosts": {"lab": host}}}))
            yield cluster, partial(playbook, "-i", inventory, "playbooks/pools.yml")
        finally:
            cluster.down()


def pools(options):
    with contextlib.ExitStack() as stack:
        clusters, plays = zip(*(stack.enter_context(cluster_of(size)) for size in SIZES), strict=True)
        first = in_turns(1, *plays)
        before = sum(len(cluster.writes()) for cluster in clusters)
        again = in_turns(options.rounds, *plays)
        writes = sum(len(cluster.writes()) for cluster in clusters) - before
    compare("Pools on 5,000 Nodes against 500, labelling all", *first)
    compare("Pools on 5,000 Nodes against 500, converged", *again)
    print(f"  most memory: {max(run.mebibytes for run in first[0] + again[0]):.0f} MiB")
    print(f"  writes when converged: {writes}")
