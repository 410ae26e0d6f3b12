"""Pools on 500 and on 5,000 Node objects: `python -m tests.bench.pools`. It fails if a bar is missed."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.cluster import LabCluster

CHECKOUT = Path(__file__).resolve().parents[2]
SIZES = (500, 5000)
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


def run(*arguments):
    """The seconds that ansible-playbook takes, and its largest process's MiB."""
    command = [Path(sys.executable).with_name("ansible-playbook"), *arguments]
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return time.monotonic() - start, usage.ru_maxrss / 1024


def measure(folder):
    cluster = LabCluster(folder / "cluster").up(standins=False)
    try:
        host = {"accel_kubeconfig": str(cluster.kubeconfig), "accel_pools": POOLS, "accel_teams": TEAMS}
        inventory = folder / "inventory.json"
        made = 0
        for size in SIZES:
            with ThreadPoolExecutor(4) as writers:
                list(writers.map(lambda index: cluster.api.post("/api/v1/nodes", node(index)), range(made, size)))
            made = size
            # New names, so that every node must be labelled at each size.
            inventory.write_text(
                json.dumps({"accel_clusters": {"hosts": {"lab": host}}})
                .replace("serving", f"s{size}")
                .replace("production", f"p{size}")
            )
            first, first_memory = run("-i", inventory, "playbooks/pools.yml")
            before = len(cluster.writes())
            again = [run("-i", inventory, "playbooks/pools.yml") for _ in range(3)]
            yield {
                "nodes": size,
                "first": first,
                "converged": sorted(seconds for seconds, _ in again),
                "memory": max(first_memory, *(memory for _, memory in again)),
                "writes": len(cluster.writes()) - before,
            }
    finally:
        cluster.down()


def main():
    (CHECKOUT / ".lab").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CHECKOUT / ".lab") as folder:
        small, large = measure(Path(folder))
    for row in (small, large):
        least, median, most = row["converged"]
        print(
            f"{row['nodes']} nodes: labelling all {row['first']:.1f} s, converged {median:.1f} s "
            f"({least:.1f} to {most:.1f}), {row['memory']:.0f} MiB, {row['writes']} writes when converged"
        )
    ratios = large["first"] / small["first"], large["converged"][1] / small["converged"][1]
    print("5,000 against 500: labelling all {:.1f} x, converged {:.1f} x".format(*ratios))
    if max(ratios) > 12 or large["memory"] >= 1024 or small["writes"] or large["writes"]:
        sys.exit("A bar is missed: at most 12 x, under 1 GiB, and no write when converged.")


if __name__ == "__main__":
    main()
