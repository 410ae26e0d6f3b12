"""The simulated bandwidths of a collective, and how its programs print them. Real pods get a copy of this file."""

import math
import zlib

NOTICE = "# The lab's figures are simulated.\n"
ECC_ERROR = "Failed to allocate device vector A (error code uncorrectable ECC error)!"
NETWORK_ERROR = "Test NCCL failure common.cu 'remote process exited or there was a network error'"
WITHIN = {"10de:2330": 478, "10de:2335": 480, "10de:2901": 720, "10de:2941": 680, "10de:20b2": 234, "1002:74a1": 315}
PCIE, GAUDI, RDMA, TCP = 22, 258, 372, 11
UNITS = {"M": 2**20, "G": 2**30}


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
    return speed * (1 - zlib.crc32(str(sorted(node["name"] for node in members)).encode()) % 200 / 10_000)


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
