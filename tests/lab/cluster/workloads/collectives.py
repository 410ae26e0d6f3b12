"""Simulated CUDA samples, nccl-tests, rccl-tests and hccl_demo. Nothing is measured, and the output says so.

A node's state may hold `smoke_fails`, `smoke_hangs`, and `link_speed` or `network_speed` as shares of the usual speed.
"""

import math

from ..outcome import RUNNING, Outcome, cannot_pull
from ..world import dig, digest, labels

NOTICE = "# The lab's figures are simulated.\n"
# By a word of the image's name: the resource that its programs need, and where they are.
IMAGES = {
    "cuda-sample": ("nvidia.com/gpu", "/cuda-samples/vectorAdd"),
    "coreweave/nccl-tests": ("nvidia.com/gpu", "/opt/nccl_tests/build/all_reduce_perf"),
    "hpc-cloud/nccl-tests": ("nvidia.com/gpu", "/opt/nccl-tests/build/all_reduce_perf"),
    "roce-workload": ("amd.com/gpu", "/root/rccl-tests/build/all_reduce_perf"),
    "habanalabs/pytorch-installer": ("habana.ai/gaudi", "hccl_demo"),
}
WITHIN = {"10de:2330": 478, "10de:2335": 480, "10de:2901": 720, "10de:2941": 680, "10de:20b2": 234, "1002:74a1": 315}
PCIE, GAUDI, RDMA, TCP = 22, 258, 372, 11
UNITS = {"M": 2**20, "G": 2**30}


def run(pod, node, world):
    if "accel.fleet/validation" not in labels(pod):
        return None
    container = pod["spec"]["containers"][0]
    known = next((entry for word, entry in IMAGES.items() if word in container["image"]), None)
    if not known:
        return cannot_pull(container["image"])
    resource, program = known
    env = {each["name"]: each.get("value", "") for each in container["env"]}
    limits = dig(container, "resources.limits", {})
    if program not in " ".join([*container["command"], env["PROGRAM"]]):
        return Outcome(exit_code=127, log=f"bash: {env['PROGRAM']}: No such file or directory\n")
    if int(limits.get(resource, 0)) < int(env["GPUS"]):
        return Outcome(exit_code=1, log="invalid device ordinal\n")
    if container["name"] == "smoke":
        return smoke(node, resource)

    job = labels(pod)["job-name"]
    pods = [each for each in world.list("pods", pod["metadata"]["namespace"]) if labels(each).get("job-name") == job]
    members = [world.nodes.get(each["spec"].get("nodeName")) for each in pods]
    first = labels(pod)["batch.kubernetes.io/job-completion-index"] == "0"
    if not first or len(members) < int(env["NODES"]) or not all(each and each["up"] for each in members):
        return RUNNING
    speed = bandwidth(members, resource, uses_rdma(container, env))
    if not speed:
        return Outcome(
            exit_code=3, log="Test NCCL failure common.cu 'remote process exited or there was a network error'\n"
        )
    text = (
        hccl(speed) if resource == "habana.ai/gaudi" else nccl(speed, len(members) * int(env["GPUS"]), env["LARGEST"])
    )
    return Outcome(exit_code=0, log=text + NOTICE)


def smoke(node, resource):
    if node.get("smoke_hangs"):
        return RUNNING
    if node.get("smoke_fails"):
        return Outcome(exit_code=1, log="Failed to allocate device vector A (error code uncorrectable ECC error)!\n")
    said = {"nvidia.com/gpu": "Test PASSED\nDone\n", "habana.ai/gaudi": "| HL-SMI Version: hl-1.22.0 |\n"}
    return Outcome(exit_code=0, log=said.get(resource, nccl(10, 8, "1M")) + NOTICE)


def uses_rdma(container, env):
    """As NCCL does, it falls back to TCP without a word."""
    devices = any(
        name.startswith(("rdma/", "vpc.", "nvidia.com/"))
        for name in container["resources"]["limits"]
        if name != "nvidia.com/gpu"
    )
    locked = "IPC_LOCK" in dig(container, "securityContext.capabilities.add", [])
    return devices and locked and env.get("NCCL_IB_DISABLE") != "1"


def bandwidth(members, resource, rdma):
    """A ring is as slow as its slowest member."""

    def within(node):
        usual = max((WITHIN.get(each["id"], PCIE) for each in node["pci"]), default=PCIE)
        return (GAUDI if resource == "habana.ai/gaudi" else usual) * node.get("link_speed", 1)

    speed = min(map(within, members))
    if len(members) > 1:
        network = RDMA if rdma else 70 if resource == "habana.ai/gaudi" else TCP
        network *= min(node.get("network_speed", 1) for node in members) * (1.03 - 0.03 * math.log2(len(members)))
        speed = min(speed, network)
    return speed * (1 - int(digest(sorted(node["name"] for node in members)), 16) % 200 / 10_000)


def nccl(peak, ranks, largest):
    lines = ["#       size         count      type   redop    root" + "      time   algbw   busbw #wrong" * 2]
    size, speeds = 2**20, []
    while size <= int(largest[:-1]) * UNITS[largest[-1]]:
        bus = peak * size / (size + 2**24)
        algorithm = bus * ranks / (2 * max(ranks - 1, 1))
        trial = f"{size / algorithm / 1e3:9.1f} {algorithm:7.2f} {bus:7.2f}      0"
        lines.append(f"{size:12} {size // 4:13}     float     sum      -1 {trial} {trial}")
        speeds.append(bus)
        size *= 4
    lines += ["# Out of bounds values : 0 OK", f"# Avg bus bandwidth    : {sum(speeds) / len(speeds):.4f} ", "#"]
    return "\n".join(lines) + "\n"


def hccl(speed):
    return (
        "[BENCHMARK] hcclAllReduce(src!=dst, data_size=33554432, count=8388608, dtype=float, iterations=1000)\n"
        f"[BENCHMARK]     NW Bandwidth   : {speed:.6f} GB/s\n"
        f"[BENCHMARK]     Algo Bandwidth : {speed / 1.75:.6f} GB/s\n"
    )
