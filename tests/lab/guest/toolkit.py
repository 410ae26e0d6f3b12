"""Stand-ins for nvidia-ctk and nvidia-container-runtime, and for what NVIDIA's device plugin does at its start.

From NVIDIA/nvidia-container-toolkit 5505e2f9 (f202b80a for 1.17) and NVIDIA/k8s-device-plugin 1b826acc6.
"""

from __future__ import annotations

import glob
import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

from . import cdi
from .files import Data, Refusal, by_version, option, put
from .nvidia import loaded_driver
from .trees import gpu_uuid

CONFIG = Path("/etc/nvidia-container-runtime/config.toml")
DEFAULT_CONFIG = """#accept-nvidia-visible-devices-as-volume-mounts = false
#accept-nvidia-visible-devices-envvar-when-unprivileged = true

[nvidia-container-cli]
ldconfig = "@/sbin/ldconfig"
load-kmods = true
#no-cgroups = false
#path = "/usr/bin/nvidia-container-cli"
#root = "/run/nvidia/driver"

[nvidia-container-runtime]
log-level = "info"
mode = "auto"
runtimes = ["runc", "crun"]

[nvidia-container-runtime.modes.cdi]
annotation-prefixes = ["cdi.k8s.io/"]
default-kind = "nvidia.com/gpu"
spec-dirs = ["/etc/cdi", "/var/run/cdi"]
"""
PLUGIN_KIND = "k8s.device-plugin.nvidia.com/gpu"


def _discover(kind: str) -> Data:
    """The loaded driver as a CDI specification. Each GPU goes by its index and by its UUID."""
    kernel = loaded_driver()
    gpus = kernel.bound("nvidia")
    files = [f"/dev/nvidia{gpu['index']}" for gpu in gpus]
    names = {str(index): [file] for index, file in enumerate(files)}
    names |= {f"GPU-{gpu_uuid(kernel.machine, gpu['index'])}": [file] for gpu, file in zip(gpus, files, strict=True)}
    version = kernel.version("nvidia")
    libraries = [*glob.glob(f"/usr/lib/*-linux-gnu/lib*.so.{version}"), *glob.glob(f"/usr/lib64/lib*.so.{version}")]
    common = [path for path in ("/dev/nvidiactl", "/dev/nvidia-uvm") if os.path.exists(path)]
    mounts = [*sorted(libraries), *glob.glob("/usr/bin/nvidia-smi")]
    spec = cdi.specification(kind, {**names, "all": files}, common, mounts)
    hook = {"hookName": "createContainer", "path": "/usr/bin/nvidia-cdi-hook"}
    spec["containerEdits"]["hooks"] = [{**hook, "args": ["nvidia-cdi-hook", "update-ldcache"]}]
    return spec


def ctk(args: list[str]) -> None:
    args = [word for word in args if word != "--quiet"]
    if args[:1] == ["config"]:
        if not CONFIG.exists():
            put(CONFIG, DEFAULT_CONFIG)
    elif args[:2] == ["cdi", "list"]:
        devices, errors = cdi.registry()
        for file, error in errors.items():
            print(f"level=warning msg={json.dumps(f'{file}: [{error}]')}", file=sys.stderr)
        print(f'level=info msg="Found {len(devices)} CDI devices"', file=sys.stderr)
        print("".join(f"{name}\n" for name in sorted(devices)), end="")
    elif args[:2] == ["cdi", "generate"]:
        try:
            spec = _discover("nvidia.com/gpu")
        except Refusal as refusal:
            raise Refusal(f'level=error msg="failed to generate CDI spec: {refusal}"') from refusal
        cdi.write(option(args, "--output") or os.environ.get("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH"), spec)
    else:
        raise Refusal(f"The lab's nvidia-ctk does not know `{' '.join(args)}`.", 3)


def device_plugin(args: list[str]) -> None:
    """Print each GPU's UUID and device file. With --cdi [HOOK], first write the plugin's own specification."""
    spec = _discover(PLUGIN_KIND)
    for path in args[1:]:
        spec["containerEdits"]["hooks"][0]["path"] = path
    spec["devices"] = [device for device in spec["devices"] if device["name"].startswith("GPU-")]
    if "--cdi" in args:
        cdi.write(f"/var/run/cdi/{PLUGIN_KIND.replace('/', '-')}.json", spec)
    for device in spec["devices"]:
        print(device["name"], device["containerEdits"]["deviceNodes"][0]["path"])


def _requested(container: Data, prefixes: list[str]) -> list[str]:
    """The devices that a container asks for: by annotations or, without any, by its environment."""
    notes = container.get("annotations", {})
    annotated = [notes[key] for key in sorted(notes) if key.startswith(tuple(prefixes))]
    environment = dict(entry.partition("=")[::2] for entry in container["process"]["env"])
    names = ",".join(annotated) or environment.get("NVIDIA_VISIBLE_DEVICES", "")
    return [] if names in ("", "void", "none") else names.split(",")


def _add_discovered(container: Data, names: list[str], mode: str, cli: Data) -> None:
    """The modes that need no specification on disk: jit-cdi, and legacy with its hook."""
    if cli.get("root", "/") not in ("", "/") and not glob.glob(f"{cli['root']}/usr/lib*/**/libcuda.so.*"):
        raise Refusal(f"failed to locate libcuda.so under {cli['root']}")
    if mode == "legacy" and not os.path.exists(program := cli.get("path") or "/usr/bin/nvidia-container-cli"):
        raise Refusal(f"error running prestart hook: {program}: no such file or directory")
    spec = _discover("runtime.nvidia.com/gpu")
    devices = {device["name"]: device["containerEdits"] for device in spec["devices"]}
    if unknown := [name for name in names if name not in devices]:
        raise Refusal(f"device error: {unknown[0]}: unknown device")
    for edits in (spec["containerEdits"], *(devices[name] for name in names)):
        if mode == "legacy" and cli.get("no-cgroups"):
            # The files are there, and the device cgroup forbids opening them. A lab node has none, so the mount does.
            paths = [node["path"] for node in edits["deviceNodes"]]
            closed = [{"hostPath": path, "containerPath": path, "options": ["bind", "nodev"]} for path in paths]
            edits = {"mounts": [*edits.get("mounts", []), *closed]}
        cdi.apply(container, edits)


def _edit_bundle(file: Path, toolkit: str, config: Data) -> None:
    settings = config.get("nvidia-container-runtime", {})
    of_cdi = settings.get("modes", {}).get("cdi", {})
    container = json.loads(file.read_bytes())
    names = _requested(container, of_cdi.get("annotation-prefixes", ["cdi.k8s.io/"]))
    mode = settings.get("mode", "auto")
    if mode == "auto" and names and all("=" in name for name in names):
        mode = "cdi"
    elif mode == "auto":
        mode = "jit-cdi" if by_version(toolkit) >= [1, 18] else "legacy"
    if mode not in ("cdi", "jit-cdi", "legacy", "csv"):
        raise Refusal(f"invalid runtime mode: {mode}")
    if mode == "cdi":
        kind = of_cdi.get("default-kind", "nvidia.com/gpu")
        cdi.inject(container, [name if "=" in name else f"{kind}={name}" for name in names])
    elif mode != "csv" and (names := _requested(container, [])):
        _add_discovered(container, names, mode, config.get("nvidia-container-cli", {}))
    file.write_text(json.dumps(container))


def runtime(args: list[str]) -> None:
    """Edit the bundle of a new container, and hand over to runc. The toolkit's version comes first."""
    toolkit, *args = args
    try:
        config = tomllib.loads(CONFIG.read_text()) if CONFIG.exists() else {}
        candidates = config.get("nvidia-container-runtime", {}).get("runtimes", ["runc", "crun"])
        low_level = next(filter(None, map(shutil.which, candidates)), None)
        if not low_level:
            raise Refusal(f"error constructing low-level runtime: no runtime binary found from {candidates}")
        _edit_bundle(Path(option(list(args), "--bundle", "-b") or ".", "config.json"), toolkit, config)
    except (Refusal, tomllib.TOMLDecodeError) as error:
        # The engine takes a runtime's last words from its log.
        if log := option(list(args), "--log"):
            put(log, json.dumps({"level": "error", "msg": str(error)}) + "\n")
        raise Refusal(str(error)) from None
    os.execv(low_level, [low_level, *args])
