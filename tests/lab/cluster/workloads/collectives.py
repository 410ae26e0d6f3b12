"""Simulated CUDA samples, nccl-tests, rccl-tests and hccl_demo, for synthetic nodes. The output says so.

A node's state may hold `smoke_fails`, `smoke_hangs`, `memory_fails`, `nic_slow`, and `link_speed` or
`network_speed` as shares of the usual speed.
"""

import base64
import gzip

from ..outcome import RUNNING, Outcome, cannot_pull
from ..world import dig, labels
from .figures import ECC_ERROR, NETWORK_ERROR, NOTICE, bandwidth, dcgm, hccl, nccl, perftest

# By a word of the image's name: the resource that its programs need, and where they are.
IMAGES = {
    "cuda-sample": ("nvidia.com/gpu", "/cuda-samples/vectorAdd"),
    "coreweave/nccl-tests": ("nvidia.com/gpu", "/opt/nccl_tests/build/all_reduce_perf"),
    "hpc-cloud/nccl-tests": ("nvidia.com/gpu", "/opt/nccl-tests/build/all_reduce_perf"),
    "cloud-native/dcgm": ("nvidia.com/gpu", "dcgmi"),
    "roce-workload": ("amd.com/gpu", "/root/rccl-tests/build/all_reduce_perf"),
    "habanalabs/pytorch-installer": ("habana.ai/gaudi", "hccl_demo"),
}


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
    if container["name"] in ("diag", "soak"):
        return diagnostic(node, env)
    if container["name"] == "nic":
        speeds = {f"mlx5_{n}": 220 if node.get("nic_slow") == f"mlx5_{n}" else 388 for n in range(int(env["GPUS"]))}
        return Outcome(
            exit_code=0, log="".join(f"## {n}:1 400 host\n{perftest(s)}" for n, s in speeds.items()) + NOTICE
        )

    job = labels(pod)["job-name"]
    pods = [each for each in world.list("pods", pod["metadata"]["namespace"]) if labels(each).get("job-name") == job]
    members = [world.nodes.get(each["spec"].get("nodeName")) for each in pods]
    first = labels(pod)["batch.kubernetes.io/job-completion-index"] == "0"
    if not first or len(members) < int(env["NODES"]) or not all(each and each["up"] for each in members):
        return RUNNING
    speed = bandwidth(members, resource, uses_rdma(container, env))
    if not speed:
        return Outcome(exit_code=3, log=f"{NETWORK_ERROR}\n")
    text = (
        hccl(speed) if resource == "habana.ai/gaudi" else nccl(speed, len(members) * int(env["GPUS"]), env["LARGEST"])
    )
    return Outcome(exit_code=0, log=text + NOTICE)


def smoke(node, resource):
    if node.get("smoke_hangs"):
        return RUNNING
    if node.get("smoke_fails"):
        return Outcome(exit_code=1, log=f"{ECC_ERROR}\n")
    said = {"nvidia.com/gpu": "Test PASSED\nDone\n", "habana.ai/gaudi": "| HL-SMI Version: hl-1.22.0 |\n"}
    return Outcome(exit_code=0, log=said.get(resource, nccl(10, 8, "1M")) + NOTICE)


def diagnostic(node, env):
    """What the Job's script makes of dcgmi's report."""
    text, status = dcgm(env["LEVEL"], int(env["GPUS"]), {"memory": [str(node.get("memory_fails"))]})
    return Outcome(
        exit_code=0, log=f"report {base64.b64encode(gzip.compress(text.encode())).decode()}\nexit {status}\n"
    )


def uses_rdma(container, env):
    """As NCCL does, it falls back to TCP without a word."""
    devices = any(
        name.startswith(("rdma/", "vpc.", "nvidia.com/"))
        for name in container["resources"]["limits"]
        if name != "nvidia.com/gpu"
    )
    locked = "IPC_LOCK" in dig(container, "securityContext.capabilities.add", [])
    return devices and locked and env.get("NCCL_IB_DISABLE") != "1"
