"""Stand-ins for nvidia-smi and NVIDIA's daemons.

nvidia-persistenced makes the checks of NVIDIA/nvidia-persistenced 5599298 (nvidia-persistenced.c, options.c), in their
order. What the real one sends to syslog goes to standard error.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import pwd
import re
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import gpu_repair, gpu_settings
from .files import SHARED, Data, Refusal, option
from .kernel import Kernel, holders
from .trees import gpu_uuid, serial

PERSISTENCED_FOLDER = Path("/var/run/nvidia-persistenced")
# Where the daemon, which may not be root, tells nvidia-smi what it was started with.
PERSISTENCE_MODE = PERSISTENCED_FOLDER / "mode"
NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
    "Make sure that the latest NVIDIA driver is installed and running."
)


def loaded_driver() -> Kernel:
    """The kernel with a driver that fits the libraries. Like NVIDIA's own programs, this loads it if it can."""
    kernel = Kernel()
    if "nvidia" not in kernel.modules:
        with contextlib.suppress(Refusal), Kernel.change() as kernel:
            kernel.insert("nvidia")
    if "nvidia" not in kernel.modules:
        raise Refusal(NO_DRIVER, 9)
    # The GPU Operator's programs run beside its driver's libraries.
    library = kernel.nvidia_library() or kernel.nvidia_library("/run/nvidia/driver")
    if library is None:
        raise Refusal("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system.", 12)
    if library != kernel.version("nvidia"):
        short = ".".join(library.split(".")[:2])
        raise Refusal(f"Failed to initialize NVML: Driver/library version mismatch\nNVML library version: {short}", 18)
    return kernel


def _fields(kernel: Kernel) -> list[Data]:
    """What --query-gpu knows of each GPU."""
    fabric = kernel.fabric()
    persistent = "nvidia-persistenced" in kernel.memory["units"] and PERSISTENCE_MODE.exists()
    persistence = PERSISTENCE_MODE.read_text() if persistent else "Disabled"
    return [
        {
            "index": str(index),
            "name": gpu["product"],
            "uuid": f"GPU-{gpu_uuid(kernel.machine, gpu['index'])}",
            "serial": serial(kernel.machine, gpu["index"]),
            "pcie.link.width.current": str(kernel.link_width(gpu)),
            "minor": str(gpu["index"]),
            "pci.bus_id": f"0000{gpu['address'].upper()}",
            "driver_version": kernel.version("nvidia"),
            "count": str(len(kernel.bound("nvidia"))),
            "memory.total": f"{gpu['memory_mib']} MiB",
            "persistence_mode": persistence,
            "mig.mode.current": gpu_settings.report(kernel, gpu)["mig_mode"]["current_mig"],
            "device": gpu,
            "temperature.gpu": "31",
            "fabric.state": fabric,
            "fabric.status": "Success" if fabric == "Completed" else "N/A",
            "remapped_rows.failure": "Yes" if kernel.faults.get("remap_failed") == gpu["index"] else "No",
        }
        for index, gpu in enumerate(kernel.bound("nvidia"))
        if gpu["address"] not in kernel.memory.get("drained", [])
    ]


def _licence(kernel: Kernel) -> str:
    return "Licensed (Expiry: N/A)" if kernel.memory["units"].get("nvidia-gridd", {}).get("licensed") else "Unlicensed"


def _xml(tree: Data, depth: int) -> str:
    pad, text = "\t" * depth, ""
    for tag, value in tree.items():
        inner = f"\n{_xml(value, depth + 1)}{pad}" if isinstance(value, dict) else value
        text += f"{pad}<{tag}>{inner}</{tag.split()[0]}>\n"
    return text


def _report(kernel: Kernel) -> str:
    counters = ("sram_correctable", "sram_uncorrectable_parity", "sram_uncorrectable_secded", "dram_uncorrectable")
    reasons = ("sw_power_cap", "hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown")
    gpus, vgpu = _fields(kernel), kernel.machine["vgpu"]
    mode = "VGPU" if vgpu else "Pass-Through" if kernel.machine["virtual"] else "None"
    log: Data = {"driver_version": kernel.version("nvidia"), "attached_gpus": len(gpus)}
    rack = (kernel.machine["gpu"] or {}).get("rack_fabric")
    domain = {"cliqueId": 1, "clusterUuid": f"{kernel.machine['rack'] if rack else 0:08}-0000-0000-0000-000000000000"}
    for gpu in gpus:
        widths = {"max_link_width": "16x", "current_link_width": f"{gpu['pcie.link.width.current']}x"}
        log[f'gpu id="{gpu["pci.bus_id"]}"'] = {
            "product_name": gpu["name"],
            "persistence_mode": gpu["persistence_mode"],
            **gpu_settings.report(kernel, gpu["device"]),
            "serial": gpu["serial"],
            "uuid": gpu["uuid"],
            "vbios_version": "96.00.A5.00.1A",
            "platformInfo": {"module_id": (int(gpu["minor"]) + 6) % 8 + 1},
            "minor_number": gpu["minor"],
            "gpu_virtualization_mode": {"virtualization_mode": mode},
            **({"vgpu_software_licensed_product": {"license_status": _licence(kernel)}} if vgpu else {}),
            "gpu_recovery_action": "None",
            "pci": {"pci_bus_id": gpu["pci.bus_id"], "pci_gpu_link_info": {"link_widths": widths}},
            "clocks_event_reasons": {f"clocks_event_reason_{reason}": "Not Active" for reason in reasons},
            "fb_memory_usage": {"total": gpu["memory.total"], "used": "0 MiB"},
            "ecc_errors": dict.fromkeys(("volatile", "aggregate"), dict.fromkeys(counters, 0)),
            "remapped_rows": {
                "remapped_row_corr": 0,
                "remapped_row_unc": 0,
                "remapped_row_pending": "No",
                "remapped_row_failure": gpu["remapped_rows.failure"],
            },
            "temperature": {"gpu_temp": f"{gpu['temperature.gpu']} C"},
            "fabric": {"state": gpu["fabric.state"], "status": gpu["fabric.status"], **domain},
        }
    head = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">\n'
    return head + _xml({"nvidia_smi_log": log}, 0)


def _text_report(kernel: Kernel) -> None:
    print(f"==============NVSMI LOG==============\n\n{'Driver Version':<42}: {kernel.version('nvidia')}")
    for gpu in _fields(kernel):
        print(f"GPU {gpu['pci.bus_id']}\n{'    Product Name':<42}: {gpu['name']}\n    Fabric")
        print(f"{'        State':<42}: {gpu['fabric.state']}\n{'        Status':<42}: {gpu['fabric.status']}")
        if kernel.machine["vgpu"]:
            print(f"    vGPU Software Licensed Product\n{'        License Status':<42}: {_licence(kernel)}")


def _query(gpus: list[Data], query: str, form: str) -> None:
    names = [name.strip() for name in query.split(",")]
    aliases = {"gpu_name": "name", "gpu_uuid": "uuid", "gpu_bus_id": "pci.bus_id"}
    for name in names:
        if aliases.get(name, name) not in gpus[0]:
            raise Refusal(f'Field "{name}" is not a valid field to query.', 2)
    if "noheader" not in form:
        print(", ".join(names))
    for gpu in gpus:
        line = ", ".join(gpu[aliases.get(name, name)].replace("N/A", "[N/A]") for name in names)
        print(line.replace(" MiB", "") if "nounits" in form else line)


def _drain(args: list[str]) -> None:
    """A GPU is drained only when nothing has it open, and removed from the bus only once it is drained."""
    address = (option(args, "-p") or "").lower()
    with Kernel.change() as kernel:
        gpu = next((gpu for gpu in kernel.bound("nvidia") if gpu["address"] == address), None)
        drained = set(kernel.memory.get("drained", []))
        if gpu is None:
            raise Refusal("Failed to parse device specified at the command-line", 2)
        if option(args, "-m") == "0":
            drained.discard(address)
        elif holders((f"/dev/nvidia{gpu['index']}",)):
            raise Refusal(f"Failed to set GPU {address} drain state: In use by another client", 255)
        elif "-r" not in args:
            drained.add(address)
        elif address in drained:
            drained.discard(address)
            kernel.memory.setdefault("removed", []).append(address)
            kernel.devices.remove(gpu)
        else:
            raise Refusal(f"Failed to remove GPU {address}: it is not draining", 255)
        kernel.memory["drained"] = sorted(drained)


def _rescan() -> None:
    """The lab's sysfs is plain files, so a write to this one takes effect when the driver is next asked."""
    trigger = Path("/sys/bus/pci/rescan")
    if trigger.exists():
        trigger.unlink()
        with Kernel.change() as kernel:
            kernel.memory["removed"] = []
        with Kernel.change():
            pass


def _smi(args: list[str]) -> None:
    while Kernel().faults.get("smi_hangs"):
        time.sleep(2)
    _rescan()
    kernel = loaded_driver()
    gpus = _fields(kernel)
    if args[:1] == ["drain"]:
        _drain(args)
    elif not gpus:
        raise Refusal("No devices were found", 6)
    elif args in (["--gpu-reset"], ["-r"]):
        gpu_repair.reset(gpus)
    elif args[:1] == ["mig"]:
        gpu_settings.mig(args)
    elif {"-pl", "-lgc", "-rgc", "-c", "-e", "-mig"} & set(args):
        gpu_settings.change(args)
    elif args == ["topo", "-m"]:
        gpu_settings.topology(kernel)
    elif query := option(args, "--query-gpu"):
        _query(gpus, query, option(args, "--format") or "")
    elif option(args, "--query-compute-apps"):
        for gpu in gpus:
            for pid in holders((f"/dev/nvidia{gpu['minor']}",)):
                print(f"{gpu['uuid']}, {Path(f'/proc/{pid}/comm').read_text().strip()}")
    elif option(args, "-pm"):
        if option(args, "-i") not in (None, *(gpu["uuid"] for gpu in gpus)):
            raise Refusal("No devices were found", 6)
    elif "-q" in args and "-x" in args:
        print(_report(kernel), end="")
    elif "-q" in args:
        _text_report(kernel)
    elif args in ([], ["-L"], ["nvlink", "-s"], ["nvlink", "--status"]):
        links = kernel.machine["gpu"]["nvlinks"] if "nvlink" in args else 0
        if not args:
            print(f"Driver Version: {kernel.version('nvidia')} (simulated silicon)")
        for gpu in gpus if links or "nvlink" not in args else []:
            print(f"GPU {gpu['index']}: {gpu['name']} (UUID: {gpu['uuid']})")
            print("".join(f"\t Link {link}: 26.562 GB/s\n" for link in range(links)), end="")
    else:
        raise Refusal("Invalid combination of input arguments. Please run 'nvidia-smi -h' for help.", 2)


def smi(args: list[str]) -> None:
    try:
        _smi(args)
    except Refusal as refusal:
        # The real one complains on standard output.
        print(refusal)
        sys.exit(refusal.status)


def _hold_driver() -> None:
    os.set_inheritable(os.open("/dev/nvidiactl", os.O_RDONLY), True)


def _fork_daemon(process: str) -> int:
    """Leave a process behind that holds the driver open, as each of the real daemons does."""
    _hold_driver()
    pid = os.fork()
    if pid == 0:
        os.setsid()
        os.execv("/opt/lab/bin/idle", ["idle", f"/usr/bin/{process}"])
    return pid


def _daemon(unit: str, process: str, **details: object) -> None:
    with Kernel.change() as kernel:
        kernel.memory["units"][unit] = details
    _fork_daemon(process)


def _account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise Refusal(f"ERROR: Failed to find user ID of user '{name}': Success") from None


def _persistenced_step(what: str, action: Callable[..., object], *arguments: object) -> None:
    try:
        action(*arguments)
    except OSError as error:
        raise Refusal(f"Failed to {what}: {error.strerror}") from error


def _start_persistenced(args: list[str]) -> None:
    user = option(args, "--user", "-u")
    uid, gid = _account(user)[2:4] if user else (os.getuid(), os.getgid())
    with contextlib.suppress(OSError):
        PERSISTENCED_FOLDER.mkdir()
    if (uid, gid) != (os.getuid(), os.getgid()):
        _persistenced_step(f"change ownership of {PERSISTENCED_FOLDER}", os.chown, PERSISTENCED_FOLDER, uid, gid)
        # A process that systemd started as another user can't become root again, and ends here.
        _persistenced_step("set group ID", os.setgid, gid)
        _persistenced_step("set user ID", os.setuid, uid)
    if not os.access(PERSISTENCED_FOLDER, os.R_OK | os.W_OK):
        raise Refusal(f"Unable to access {PERSISTENCED_FOLDER}: Permission denied")
    pid_file = os.open(PERSISTENCED_FOLDER / "nvidia-persistenced.pid", os.O_RDWR | os.O_CREAT, 0o644)
    os.set_inheritable(pid_file, True)
    _persistenced_step("lock PID file", fcntl.flock, pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if not glob.glob("/usr/lib/*/libnvidia-cfg.so.1") + glob.glob("/usr/lib64/libnvidia-cfg.so.1"):
        raise Refusal("Failed to open libnvidia-cfg.so.1: cannot open shared object file: No such file or directory")
    try:
        # Only root can load the module, and so make the device files.
        loaded_driver()
    except (Refusal, PermissionError) as refusal:
        raise Refusal(
            "Failed to query NVIDIA devices. Please ensure that the NVIDIA device files (/dev/nvidia*) exist, and that "
            f"user {uid} has read and write permissions for those files."
        ) from refusal
    PERSISTENCE_MODE.write_text("Disabled" if "--no-persistence-mode" in args else "Enabled")
    os.ftruncate(pid_file, 0)
    os.write(pid_file, f"{_fork_daemon('nvidia-persistenced')}\n".encode())


def persistenced(args: list[str]) -> None:
    try:
        _start_persistenced(args)
    except Refusal as refusal:
        raise Refusal(f"{refusal}\nnvidia-persistenced failed to initialize. Check syslog for more details.") from None


def _same_version(program: str, args: list[str]) -> Kernel:
    """The package's own version comes first on the command line of these stand-ins."""
    kernel = Kernel()
    if "--version" in args or "-v" in args:
        print(f"{program} version is : {args[0]}")
        sys.exit(0)
    if "nvidia" not in kernel.modules:
        raise Refusal(f"{program} failed to open the NVIDIA GPU driver: it is not loaded.")
    if args[0] != kernel.version("nvidia"):
        raise Refusal(
            f"{program} NVIDIA GPU driver interface version {args[0]} don't match with driver version "
            f"{kernel.version('nvidia')}. Please update with matching NVIDIA driver package."
        )
    return kernel


def fabric_manager(args: list[str]) -> None:
    kernel = _same_version("Fabric Manager", args)
    if kernel.machine["nvlink_management_nics"]:
        missing = [name for name in ("mlx5_core", "ib_umad") if name not in kernel.modules]
        missing += [path for path in ("/opt/nvidia/nvlsm/sbin/nvlsm", "/usr/sbin/ibstat") if not os.path.exists(path)]
        if missing:
            raise Refusal(f"Detected NVL5+ system, which needs {', '.join(missing)}.")
    elif not kernel.bound("nvidia", "nvswitch"):
        raise Refusal("request to query NVSwitch device information failed: Nothing to do [NV_WARN_NOTHING_TO_DO]")
    with Kernel.change() as kernel:
        kernel.modules["nvidia"]["trained"] = True
    _daemon("nvidia-fabricmanager", "nv-fabricmanager")


def imex(args: list[str]) -> None:
    _same_version("IMEX", args)
    _daemon("nvidia-imex", "nvidia-imex")


def host_engine(args: list[str]) -> None:
    """With -n it stays in the foreground."""
    _account(option(args, "--service-account") or "root")
    loaded_driver()
    if "-n" in args:
        _hold_driver()
        os.execv("/opt/lab/bin/idle", ["idle", "/usr/bin/nv-hostengine"])
    _fork_daemon("nv-hostengine")


def gridd(_args: list[str]) -> None:
    """It takes a licence at its start, if it finds a token and licensing is not switched off."""
    loaded_driver()
    file = Path("/etc/nvidia/gridd.conf")
    settings = dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', file.read_text())) if file.exists() else {}
    folder = Path(settings.get("ClientConfigTokenPath", "/etc/nvidia/ClientConfigToken"))
    tokens = [token for token in folder.glob("*.tok") if token.stat().st_size]
    _daemon("nvidia-gridd", "nvidia-gridd", licensed=bool(tokens) and settings.get("FeatureType") != "0")


def dcgmi(args: list[str]) -> None:
    """`dcgmi diag -j`. The test is the host engine's, so it ends early only when dcgmi is asked to, and not killed."""
    import figures

    kernel = loaded_driver()
    if args[:1] != ["diag"] or "-j" not in args:
        raise Refusal("The lab's dcgmi knows only diag -j.", 255)
    tests, parameters = option(args, "-r") or "1", option(args, "-p") or ""
    running = SHARED / "diagnosing"
    if running.exists():
        print(figures.DCGM_BUSY)
        sys.exit(217)
    running.touch()
    signal.signal(signal.SIGTERM, lambda *_: (running.unlink(), sys.exit(203)))
    time.sleep(int((re.findall(r"test_duration=(\d+)", parameters) or [0])[0]))
    while Kernel().faults.get("diag_hangs"):
        time.sleep(0.5)
    running.unlink()
    gpus = _fields(kernel)
    faults = {
        "memory": [gpu["index"] for gpu in gpus if kernel.faults.get("memory_fails") == int(gpu["minor"])],
        "pcie": [gpu["index"] for gpu in gpus if gpu["pcie.link.width.current"] != "16"],
        "software": [gpu["index"] for gpu in gpus if gpu["persistence_mode"] != "Enabled"],
    }
    text, status = figures.dcgm(tests, len(gpus), faults)
    print(text)
    sys.exit(status)
