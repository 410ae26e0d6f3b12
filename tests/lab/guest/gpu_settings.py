"""What nvidia-smi sets on a GPU: power limit, locked clocks, ECC, compute mode and MIG.

The options, the exit codes and what a reboot keeps are from the manual page of nvidia-smi 550. The listings are from
NVIDIA's MIG guide and the H100 output in stackhpc/ansible-slurm-appliance f49fc24f. Unconfirmed: the words of the
refusals, the ids of instances, and that an idle GPU's clock rests on the lock's lower end.
"""

from .files import SHARED, Data, Refusal, load, option, save
from .kernel import Kernel, holders

# What the cards keep without power.
INFOROM = SHARED / "inforom.json"
IDLE_MHZ = 345
MODES = {"0": "Default", "2": "Prohibited", "3": "Exclusive_Process"}
# By name: the profile's id, its possible starts, its size, and the id of the instance at its first start.
PROFILES = {
    "1g.10gb": (19, range(7), 1, 7),
    "1g.10gb+me": (20, range(7), 1, 7),
    "1g.20gb": (15, (0, 2, 4, 6), 2, 3),
    "2g.20gb": (14, (0, 2, 4), 2, 3),
    "3g.40gb": (9, (0, 4), 4, 1),
    "4g.40gb": (5, (0,), 4, 1),
    "7g.80gb": (0, (0,), 8, 0),
}
RULE = "+" + "-" * 77 + "+"


def settings(kernel: Kernel, gpu: Data) -> Data:
    """A GPU's settings, which last as long as the driver is loaded."""
    kept = load(INFOROM).get(gpu["address"], {})
    first = {"watts": gpu.get("watts", [100, 300])[1], "lock": None, "mode": "Default", "mig": False, "instances": []}
    own = kernel.modules["nvidia"].setdefault("gpus", {}).setdefault(gpu["address"], first)
    own.setdefault("ecc", kept.get("booted", {}).get(_boot(), kept.get("ecc", True)))
    return own


def _boot() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def _word(on: bool) -> str:
    return "Enabled" if on else "Disabled"


def report(kernel: Kernel, gpu: Data) -> Data:
    """The elements of `nvidia-smi -q -x`."""
    own, (least, most) = settings(kernel, gpu), gpu.get("watts", [100, 300])
    mig = _word(own["mig"]) if gpu.get("mig") else "N/A"
    limits = {"current": own["watts"], "requested": own["watts"], "default": most, "min": least, "max": most}
    devices = [each for each in own["instances"] if each["compute"]]
    return {
        "mig_mode": {"current_mig": mig, "pending_mig": mig},
        "mig_devices": {
            "mig_device" + " " * at: {"index": at, "gpu_instance_id": each["id"], "compute_instance_id": 0}
            for at, each in enumerate(devices)
        }
        or "None",
        "compute_mode": own["mode"],
        "ecc_mode": {
            "current_ecc": _word(own["ecc"]),
            "pending_ecc": _word(load(INFOROM).get(gpu["address"], {}).get("ecc", True)),
        },
        "gpu_power_readings": {f"{name}_power_limit": f"{watts:.2f} W" for name, watts in limits.items()},
        "clocks": {"graphics_clock": f"{own['lock'][0] if own['lock'] else IDLE_MHZ} MHz"},
        "supported_clocks": {"supported_mem_clock": {"supported_graphics_clock": f"{IDLE_MHZ} MHz"}},
        "max_clocks": {"graphics_clock": f"{gpu.get('mhz', 1410)} MHz"},
    }


def cap_minor(gpu: int, instance: int) -> int:
    """The number of a GPU instance's file in /dev/nvidia-caps. That of its first compute instance is the next."""
    return 3 + 135 * gpu + 9 * instance


def mig_minors(gpus: list[Data]) -> str:
    lines = ["config 1", "monitor 2"]
    for gpu, instance in ((each["index"], instance) for each in gpus for instance in range(15)):
        lines.append(f"gpu{gpu}/gi{instance}/access {cap_minor(gpu, instance)}")
        lines += [f"gpu{gpu}/gi{instance}/ci{ci}/access {cap_minor(gpu, instance) + 1 + ci}" for ci in range(8)]
    return "\n".join(lines)


def _chosen(kernel: Kernel, args: list[str]) -> list[tuple[int, Data]]:
    gpus, asked = list(enumerate(kernel.bound("nvidia"))), option(args, "-i")
    found = [(at, gpu) for at, gpu in gpus if asked is None or asked.lower()[-12:] in (str(at), gpu["address"])]
    if not found:
        raise Refusal("No devices were found", 6)
    return found


def _in_use(gpu: Data) -> bool:
    return bool(holders((f"/dev/nvidia{gpu['index']}",)))


def change(args: list[str]) -> None:
    with Kernel.change() as kernel:
        for _at, gpu in _chosen(kernel, args):
            print(_set(gpu, settings(kernel, gpu), f"GPU 0000{gpu['address'].upper()}", list(args)))
    print("All done.")


def _set(gpu: Data, own: Data, name: str, args: list[str]) -> str:
    if watts := option(args, "-pl"):
        least, most = gpu.get("watts", [100, 300])
        if not least <= float(watts) <= most:
            raise Refusal(f"Provided power limit {float(watts):.2f} W is not a valid power limit for {name}", 2)
        before, own["watts"] = own["watts"], float(watts)
        return f"Power limit for {name} was set to {own['watts']:.2f} W from {before:.2f} W."
    if clocks := option(args, "-lgc"):
        own["lock"] = [int(each) for each in clocks.split(",")]
        return f'GPU clocks set to "(gpuClkMin {own["lock"][0]}, gpuClkMax {own["lock"][-1]})" for {name}'
    if mode := option(args, "-c"):
        own["mode"] = MODES[mode]
        return f"Set compute mode to {own['mode'].upper()} for {name}."
    if ecc := option(args, "-e"):
        kept = {"ecc": ecc == "1", "booted": {_boot(): own["ecc"]}}
        save(INFOROM, {**load(INFOROM), gpu["address"]: kept})
        return f"{_word(ecc == '1')} ECC support for {name}."
    if mig := option(args, "-mig"):
        if not gpu.get("mig"):
            raise Refusal(f"Unable to enable MIG Mode for {name}: Not Supported", 3)
        if own["mig"] != (mig == "1") and (_in_use(gpu) or own["instances"]):
            raise Refusal(f"Unable to change MIG Mode for {name}: In use by another client", 255)
        own["mig"] = mig == "1"
        return f"{_word(own['mig'])} MIG Mode for {name}"
    own["lock"] = None
    return ""


def mig(args: list[str]) -> None:
    with Kernel.change() as kernel:
        gpus = [(at, gpu) for at, gpu in _chosen(kernel, args) if settings(kernel, gpu)["mig"]]
        if not gpus:
            raise Refusal("No MIG-enabled devices found.", 6)
        for at, gpu in gpus:
            _mig(at, gpu, settings(kernel, gpu)["instances"], list(args))


def _mig(at: int, gpu: Data, instances: list[Data], args: list[str]) -> None:
    if "-lgip" in args:
        print(
            f"{RULE}\n| GPU instance profiles:\n| GPU   Name             ID    Instances   Memory     P2P    SM    DEC"
        )
        for name, (number, starts, size, _first) in PROFILES.items():
            total = 1 if "+" in name else len(starts)
            free = min(total, sum(_is_free(instances, start, size) for start in starts))
            print(f"|{at:>4}  MIG {name:<13}{number:>3}     {free}/{total}        9.75       No     16     1     0   |")
            print(f"|{'1     1     0':>74}   |\n{RULE}")
    elif "-lgipp" in args:
        for number, starts, size, _first in PROFILES.values():
            word = "Placements" if len(starts) > 1 else "Placement "
            print(f"GPU {at:>2} Profile ID {number:>2} {word}: {{{','.join(map(str, starts))}}}:{size}")
    elif wanted := option(args, "-cgi"):
        for each in wanted.split(","):
            instances.append(_create(at, instances, each, "-C" in args))
    elif not instances or ("-dci" in args and not any(each["compute"] for each in instances)):
        raise Refusal("No GPU instances found: Not Found", 6)
    elif "-lgi" in args:
        print(f"{RULE}\n| GPU instances:\n| GPU   Name             Profile  Instance   Placement  |")
        for each in instances:
            number, _starts, size, _first = PROFILES[each["name"]]
            print(f"|{at:>4}  MIG {each['name']:<15}{number:>3}{each['id']:>9}{each['start']:>11}:{size}     |\n{RULE}")
    elif _in_use(gpu) or ("-dgi" in args and any(each["compute"] for each in instances)):
        raise Refusal(f"Unable to destroy an instance from GPU {at:>2}: In use by another client", 19)
    elif "-dci" in args:
        for each in instances:
            each["compute"] = False
    else:
        instances.clear()


def _is_free(instances: list[Data], start: int, size: int) -> bool:
    return all(
        start + size <= each["start"] or each["start"] + PROFILES[each["name"]][2] <= start for each in instances
    )


def _create(at: int, instances: list[Data], asked: str, compute: bool) -> Data:
    profile, _colon, place = asked.partition(":")
    name = next((name for name, row in PROFILES.items() if profile in (name, str(row[0]))), None)
    if name is None:
        raise Refusal(f"Unable to create a GPU instance on GPU {at:>2} using profile {profile}: Invalid Argument", 2)
    number, starts, size, first = PROFILES[name]
    free = [start for start in starts if place in ("", str(start)) and _is_free(instances, start, size)]
    if not free:
        raise Refusal(
            f"Unable to create a GPU instance on GPU {at:>2} using profile {profile}: Insufficient Resources", 23
        )
    made = {"name": name, "start": free[0], "id": first + free[0] // size, "compute": compute}
    print(
        f"Successfully created GPU instance ID {made['id']:>2} on GPU {at:>2} using profile MIG {name} (ID {number:>2})"
    )
    return made


def topology(kernel: Kernel) -> None:
    """`nvidia-smi topo -m`, without the NICs."""
    count, links = len(kernel.bound("nvidia")), kernel.machine["gpu"]["nvlinks"]
    print("\t\033[4m" + "".join(f"GPU{at}\t" for at in range(count)) + "CPU Affinity\tNUMA Affinity\033[0m")
    for row in range(count):
        cells = [" X " if column == row else f"NV{links}" if links else "SYS" for column in range(count)]
        print("\t".join([f"GPU{row}", *cells, "0-3", "0"]))
