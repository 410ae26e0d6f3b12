"""Stand-ins for NVIDIA's container toolkit."""

from __future__ import annotations

import glob
import json

from .files import Refusal, option, put
from .nvidia import loaded_driver


def write_cdi(output: str | None, kind: str, device_files: list[str], mounts: list[str]) -> None:
    """A CDI specification: JSON or YAML by the file's name."""
    named = {str(index): [path] for index, path in enumerate(device_files)} | {"all": device_files}
    if output and output.endswith(".json"):
        devices = [
            {"name": name, "containerEdits": {"deviceNodes": [{"path": path} for path in paths]}}
            for name, paths in named.items()
        ]
        edits = {"mounts": [{"hostPath": path, "containerPath": path} for path in mounts]}
        text = json.dumps({"cdiVersion": "0.5.0", "kind": kind, "devices": devices, "containerEdits": edits}, indent=2)
    else:
        text = f"---\ncdiVersion: 0.5.0\nkind: {kind}\ndevices:\n"
        for name, paths in named.items():
            text += f'    - name: "{name}"\n      containerEdits:\n        deviceNodes:\n'
            text += "".join(f"            - path: {path}\n" for path in paths)
        text += "containerEdits:\n    mounts:\n"
        text += "".join(f"        - hostPath: {path}\n          containerPath: {path}\n" for path in mounts)
    if output:
        put(output, text)
    else:
        print(text)


def ctk(args: list[str]) -> None:
    if args[:2] != ["cdi", "generate"]:
        raise Refusal(f"The lab's nvidia-ctk knows only `cdi generate`, not `{' '.join(args)}`.", 3)
    try:
        kernel = loaded_driver()
    except Refusal as refusal:
        raise Refusal(f'level=error msg="failed to generate CDI spec: {refusal}"') from refusal
    libraries = sorted(glob.glob(f"/usr/lib*/**/lib*.so.{kernel.version('nvidia')}", recursive=True))
    gpus = [f"/dev/nvidia{gpu['index']}" for gpu in kernel.bound("nvidia")]
    write_cdi(option(args, "--output"), "nvidia.com/gpu", gpus, [*libraries, *glob.glob("/usr/bin/nvidia-smi")])
