"""Small machines, Nodes and fleets of our own."""

from ansible_collections.accel.fleet.plugins.module_utils._health.checkup import Checkup
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of, worst_first
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.knowledge import knowledge

GPU = """<gpu id="00000000:{bus:02X}:00.0"><product_name>{name}</product_name>
<mig_mode><current_mig>{mig}</current_mig></mig_mode>
<gpu_virtualization_mode><virtualization_mode>{mode}</virtualization_mode></gpu_virtualization_mode>
<vgpu_software_licensed_product><license_status>{licence}</license_status></vgpu_software_licensed_product>
<gpu_recovery_action>{recovery}</gpu_recovery_action>
<clocks_event_reasons><clocks_event_reason_sw_power_cap>Active</clocks_event_reason_sw_power_cap>
<clocks_event_reason_hw_thermal_slowdown>{hot}</clocks_event_reason_hw_thermal_slowdown></clocks_event_reasons>
<ecc_errors><volatile><dram_uncorrectable>{recent}</dram_uncorrectable></volatile>
<aggregate><dram_uncorrectable>{ever}</dram_uncorrectable></aggregate></ecc_errors>
<remapped_rows><remapped_row_unc>{ever}</remapped_row_unc><remapped_row_pending>{pending}</remapped_row_pending>
<remapped_row_failure>{failure}</remapped_row_failure></remapped_rows>
<temperature><gpu_temp>{heat} C</gpu_temp></temperature><fabric><state>{fabric}</state></fabric></gpu>
"""
SOUND = {"name": "NVIDIA H100 80GB HBM3", "mig": "Disabled", "mode": "None", "licence": "N/A", "recovery": "None"}
SOUND |= {"hot": "Not Active", "recent": 0, "ever": 0, "pending": "No", "failure": "No", "fabric": "Completed"}


def bus(index):
    return 0x18 + 0x10 * index


def smi(count=2, driver="580.178.04", **first):
    """nvidia-smi -q -x. `first` changes the first GPU."""
    gpus = (GPU.format(**SOUND | (first if not n else {}), bus=bus(n), heat=31 + n * 5 % 7) for n in range(count))
    head = f"<driver_version>{driver}</driver_version><attached_gpus>{count}</attached_gpus>\n"
    return f'<?xml version="1.0" ?>\n<nvidia_smi_log>{head}{"".join(gpus)}</nvidia_smi_log>\n'


def links(*active, of=18):
    """nvidia-smi nvlink -s, with that many active links on each GPU."""
    return "".join(
        f"GPU {gpu}: NVIDIA H100 (UUID: GPU-{gpu})\n"
        + "".join(f"\t Link {link}: {'26.562 GB/s' if link < count else '<inactive>'}\n" for link in range(of))
        for gpu, count in enumerate(active)
    )


def xid(code, text="pid=7, name=python3, Ch 00000008"):
    return f"[ 812.402117] NVRM: Xid (PCI:0000:18:00): {code}, {text}\n"


def said(text, rc=0):
    return Output(rc, text, "")


def facts(name="gpu", gpus=8, nics=8, nvswitches=4, vendor="nvidia", model="h100", driver="nvidia", **more):
    def device(index, port, **fields):
        start = bus(index) - 3
        bridges = [f"0000:{start:02x}:01.0", f"0000:{start + 1:02x}:00.0", f"0000:{start + 2:02x}:0{port}.0"]
        return {"address": f"0000:{bus(index) + port:02x}:00.0", "numa": index // 4, "bridges": bridges, **fields}

    return {
        "accelerators": [device(n, 0, vendor=vendor, model=model, driver=driver) for n in range(gpus)],
        "nics": [device(n, 1, model="connectx-7") for n in range(nics)],
        "nvswitches": nvswitches,
        "bare_metal": True,
        "acs": {"state": "off", "bridges": []},
        "os": {"name": "Ubuntu 24.04.1 LTS"},
        "kernel": "6.8.0-51-generic",
        "product": "SYS-821GE-TNHR",
        "system_uuid": f"uuid-{name}",
        "boot_id": f"boot-{name}",
        **more,
    }


def put(root, files):
    for path, text in files.items():
        file = root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")


def port(device, state="4: ACTIVE", physical="5: LinkUp", rate=400, layer="InfiniBand", card="MT_0000000838"):
    folder = f"/sys/class/infiniband/{device}"
    values = {"state": state, "phys_state": physical, "rate": f"{rate} Gb/sec (4X NDR)", "link_layer": layer}
    return {f"{folder}/board_id": card} | {f"{folder}/ports/1/{key}": value for key, value in values.items()}


class Scripted(Host):
    """A running machine whose files are beneath a folder and whose programs give set answers."""

    def __init__(self, root, answers):
        super().__init__(str(root))
        self.files, self.answers, self.asked, self.live = Host(str(root)), answers, [], True
        self.path, self.glob, self.resolve = self.files.path, self.files.glob, self.files.resolve

    def which(self, program):
        return program if any(command.split()[0] == program for command in self.answers) else None

    def _start(self, argv, timeout, *_limits):
        assert timeout, "every command needs a deadline"
        self.asked.append(" ".join(argv))
        answer = next(text for command, text in self.answers.items() if self.asked[-1].startswith(command))
        return answer if isinstance(answer, Output) else said(answer)


def check(root, machine=None, expect=None, log="", xml=None, nvlink=None, more=None, since=None, remember=False):
    machine = machine or facts()
    count = len(machine["accelerators"])
    answers = {"dmesg": log, "nvidia-smi -q": xml or smi(count), "nvidia-smi nvlink": nvlink or links(*[18] * count)}
    host = Scripted(root, answers | (more or {}))
    options = {"nvidia_smi": None, "timeout": 5, "expect": expect or {}, "knowledge": knowledge()}
    checkup = Checkup(host, machine, options | {"since": since})
    result = checkup.run()
    if remember:
        checkup.remember(result)
    findings = worst_first(result["findings"])
    return result | {"findings": findings, "status": status_of(findings), "asked": host.asked}


def faults(findings):
    return {(each["check"], each["device"]) for each in findings if each["severity"] != "note"}


def node(name="gpu", allocatable=8, capacity=8, ready=True, labels=None, resources=None, boot=None, **spec):
    product = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.count": "8"}
    return {
        "metadata": {"name": name, "uid": f"uid-{name}", "labels": product | (labels or {})},
        "spec": spec,
        "status": {
            "capacity": {"nvidia.com/gpu": str(capacity), **(resources or {})},
            "allocatable": {"nvidia.com/gpu": str(allocatable), **(resources or {})},
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "nodeInfo": {
                "systemUUID": f"UUID-{name}",
                "bootID": boot or f"boot-{name}",
                "osImage": "Ubuntu 24.04.1 LTS",
            },
        },
    }
