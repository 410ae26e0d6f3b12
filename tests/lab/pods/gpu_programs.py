"""Stand-ins, inside real pods, for the programs that need a GPU: CUDA's vectorAdd and the all-reduce tests.

They fail without their device files and libraries. The all-reduce is an MPI program whose ranks really meet and add
up, over what the launch script gave them. Its bandwidths are simulated, and its output says so.
"""

import glob
import json
import os
import re
import sys
from pathlib import Path

import figures

CAP_IPC_LOCK = 14


def _node():
    return json.loads(Path("/.lab/node.json").read_text())


def _cuda_devices():
    """The GPUs that CUDA would find."""
    if not glob.glob("/usr/lib/*/libcuda.so.*") + glob.glob("/usr/lib64/libcuda.so.*"):
        sys.exit("CUDA driver version is insufficient for CUDA runtime version")
    return [path for path in sorted(glob.glob("/dev/nvidia[0-9]*")) if _opens(path) and _opens("/dev/nvidiactl")]


def _opens(path):
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError:
        return False
    return True


def _has_rdma():
    """As NCCL does, a rank falls back to TCP without a word."""
    capabilities = int(re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1], 16)
    allowed = capabilities >> CAP_IPC_LOCK & 1 and os.environ.get("NCCL_IB_DISABLE") != "1"
    return bool(allowed and glob.glob("/dev/infiniband/uverbs*"))


def vector_add():
    if int(os.environ.get("CUDA_VISIBLE_DEVICES", 0)) >= len(_cuda_devices()):
        sys.exit("Failed to allocate device vector A (error code no CUDA-capable device is detected)!")
    if _node().get("smoke_fails"):
        sys.exit(figures.ECC_ERROR)
    print(f"Test PASSED\nDone\n{figures.NOTICE}", end="")


def nccl_all_reduce():
    _all_reduce(_cuda_devices(), "nvidia.com/gpu")


def rccl_all_reduce():
    _all_reduce(glob.glob("/dev/dri/renderD*") if _opens("/dev/kfd") else [], "amd.com/gpu")


def _all_reduce(devices, resource):
    from mpi4py import MPI

    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
    world, each = MPI.COMM_WORLD, int(options["-g"])
    if (world.Split_type(MPI.COMM_TYPE_SHARED).rank + 1) * each > len(devices):
        print("Test CUDA failure 'invalid device ordinal'", flush=True)
        world.Abort(1)
    ranks = world.allreduce(each)
    members = world.gather((os.uname().nodename, _node(), _has_rdma()))
    if world.rank == 0:
        nodes = {pod: {**node, "name": node["system_uuid"]} for pod, node, _ in members}
        speed = figures.bandwidth(list(nodes.values()), resource, all(rdma for _, _, rdma in members))
        if not speed:
            sys.exit(figures.NETWORK_ERROR)
        print(f"# {ranks} ranks met, in {', '.join(nodes)}")
        print(figures.nccl(speed, ranks, options["-e"]) + figures.NOTICE, end="")
