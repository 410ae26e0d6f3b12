"""Simulated results, and how the vendors' programs print them. Real pods and nodes get a copy of this file."""

import json
import math
import zlib

NOTICE = "# The lab's figures are simulated.\n"
ECC_ERROR = "Failed to allocate device vector A (error code uncorrectable ECC error)!"
NETWORK_ERROR = "Test NCCL failure common.cu 'remote process exited or there was a network error'"
WITHIN = {"10de:2330": 478, "10de:2335": 480, "10de:2901": 720, "10de:2941": 680, "10de:20b2": 234, "1002:74a1": 315}
PCIE, GAUDI, RDMA, TCP = 22, 258, 372, 11
UNITS = {"M": 2**20, "G": 2**30}

# From NVIDIA/DCGM 72fa3fe: the tests that each level adds, and the id, category and severity of their errors.
DCGM_LEVELS = (
    {"software": "Deployment"},
    {"memory": "Hardware", "pcie": "Integration"},
    {"diagnostic": "Hardware", "memory_bandwidth": "Stress", "targeted_stress": "Stress", "targeted_power": "Stress"},
    {"memtest": "Stress"},
)
DCGM_ERRORS = {
    "software": (29, 8, 5, "Persistence Mode: Persistence mode for GPU {} is disabled."),
    "memory": (52, 10, 2, "Found 12 faulty memory elements on GPU {}"),
    "pcie": (46, 13, 5, "GPU {} is running at PCI link width 4X, which is below the minimum allowed link width of 16"),
}
DCGM_BUSY = json.dumps({"DCGM Diagnostic": {"runtime_error": "A diagnostic is already running", "version": "4.6.0"}})


def dcgm(asked, gpus, faults):
    """The report and the exit status. `asked` is a level or a test, and `faults` has the GPUs that fail each test."""
    every = {name: category for level in DCGM_LEVELS for name, category in level.items()}
    names = [name for level in DCGM_LEVELS[: int(asked)] for name in level] if asked.isdigit() else ["software", asked]
    categories, severities = {}, set()
    for name in names:
        results = []
        for gpu in range(gpus):
            result = {"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu, "status": "Pass"}
            if str(gpu) in faults.get(name, ()):
                number, category, severity, text = DCGM_ERRORS[name]
                warning = {"error_category": category, "error_id": number, "error_severity": severity}
                result |= {"status": "Fail", "warnings": [{**warning, "warning": text.format(gpu)}]}
                severities.add(severity)
            results.append(result)
        warnings = [warning for result in results for warning in result.get("warnings", [])]
        summary = {"status": "Fail", "warnings": warnings} if warnings else {"status": "Pass"}
        categories.setdefault(every[name], []).append({"name": name, "results": results, "test_summary": summary})
    report = {"test_categories": [{"category": name, "tests": tests} for name, tests in categories.items()]}
    text = json.dumps({"DCGM Diagnostic": report, "metadata": {"version": "4.6.0"}}, indent="\t")
    return text, 205 if 2 in severities else 226 if severities else 0


def perftest(gbps):
    rule = "-" * 87
    head = " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]"
    return f"{rule}\n{head}\n 8388608    17342          0.00               {gbps:<7.2f}\t\t     0.005780\n{rule}\n"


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
