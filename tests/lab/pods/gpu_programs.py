"""Stand-ins, in real containers and on nodes, for vectorAdd, the all-reduce tests, ib_write_bw and dcgmi.

They fail without their device files and libraries. The all-reduce is an MPI program whose ranks really meet and add
up, over what the launch script gave them. Its bandwidths are simulated, and its output says so.
"""

import glob
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import figures

CAP_IPC_LOCK = 14


def _node():
    """A pod is told of its node, and a node knows itself. A container of a plain host has only the host's name."""
    shared = Path("/.lab")
    known = [
        json.loads(file.read_text())
        for name in ("node", "state", "faults")
        if (file := shared / f"{name}.json").exists()
    ]
    return {
        "system_uuid": os.uname().nodename,
        "pci": [{"id": "10de:2331"}],
        **{k: v for each in known for k, v in each.items()},
    }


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


def dcgmi():
    gpus = len(_cuda_devices())
    faults = {"memory": [str(_node()["memory_fails"])] if "memory_fails" in _node() else []}
    text, status = figures.dcgm(sys.argv[sys.argv.index("-r") + 1], gpus, faults)
    print(text)
    sys.exit(status)


def ib_write_bw():
    """After linux-rdma/perftest 00b55b6, built without CUDA as Debian's is. Its two ends really meet over TCP."""
    args = sys.argv[1:]
    if "--help" in args:
        sys.exit("Usage:\n  ib_write_bw            start a server and wait for connection")
    if any(word.startswith("--use_") for word in args):
        sys.exit(" Parser function exited with Error")
    device, port = args[args.index("-d") + 1], int(args[args.index("-p") + 1])
    rate = Path("/sys/class/infiniband", device, "ports/1/rate")
    if not rate.exists() or not glob.glob("/dev/infiniband/uverbs*"):
        sys.exit(f"IB device {device} not found\n Unable to find the Infiniband/RoCE device")
    if args[-1].count(".") != 3:
        socket.create_server(("127.0.0.1", port)).accept()
        return
    try:
        socket.create_connection((args[-1], port)).close()
    except OSError:
        sys.exit(f"Couldn't connect to {args[-1]}:{port}\nUnable to open file descriptor for socket connection")
    if _node().get("port_errors") == device and os.path.exists("/opt/lab/bin/refresh"):
        os.makedirs(f"/.lab/traffic/{os.urandom(4).hex()}")
        subprocess.run(["/opt/lab/bin/refresh"], check=True)
    share = 0.55 if _node().get("nic_slow") == device else 0.97
    print(figures.perftest(float(rate.read_text().split()[0]) * share) + figures.NOTICE, end="")


def torchrun():
    """Its static rendezvous: node 0 listens at the master's address, and each brings a rank for each GPU."""
    options = dict(word.removeprefix("--").split("=") for word in sys.argv[1:-1])
    own, address = int(options["nproc-per-node"]), (options["master-addr"], int(options["master-port"]))
    if len(_cuda_devices()) < own or not Path(sys.argv[-1]).is_file():
        sys.exit(f"No {own} GPUs, or no {sys.argv[-1]}")
    if options["node-rank"] == "0":
        with socket.create_server(("", address[1])) as server:
            peers = [server.accept()[0] for _ in range(int(options["nnodes"]) - 1)]
        total = own + sum(int(peer.recv(16)) for peer in peers)
        for peer in peers:
            peer.sendall(str(total).encode())
    else:
        master = _connected(address)
        master.sendall(str(own).encode())
        total = int(master.recv(16))
    print(f"{total} ranks have met (simulated)")


def _connected(address):
    for _ in range(120):
        try:
            return socket.create_connection(address)
        except OSError:
            time.sleep(1)
    sys.exit(f"Timed out connecting to {address}")
