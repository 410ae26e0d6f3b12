"""Stand-ins for AMD's container toolkit, after internal/ and build/cleanup.sh of ROCm/container-toolkit 59f21d9."""

from __future__ import annotations

import json
import os

from . import oci
from .cdi import write_cdi
from .files import Refusal, load, option, put, remove
from .kernel import Kernel

DOCKER = "/etc/docker/daemon.json"


def _cards() -> list[str]:
    if not os.path.isdir("/sys/module/amdgpu/drivers"):
        raise Refusal("amdgpu driver unavailable")
    return [f"/dev/dri/renderD{128 + card['index']}" for card in Kernel().bound("amdgpu")]


def ctk(args: list[str]) -> None:
    if args[:2] != ["cdi", "generate"]:
        raise Refusal(f"The lab's amd-ctk knows only `cdi generate`, not `{' '.join(args)}`.", 3)
    write_cdi(option(args, "--output") or "/etc/cdi/amd.json", "amd.com/gpu", _cards(), [])


def runtime(args: list[str]) -> None:
    """A container gets the GPUs that AMD_VISIBLE_DEVICES names, and none without it."""
    if "create" in args:
        with oci.bundle(args) as container:
            if asked := oci.variable(container, "AMD_VISIBLE_DEVICES"):
                cards = [card for at, card in enumerate(_cards()) if asked == "all" or str(at) in asked.split(",")]
                oci.add_devices(container, [*cards, "/dev/kfd"])
    os.execvp("runc", ["runc", *args])


def clean_up(_args: list[str]) -> None:
    """What the package does before every upgrade and removal. All of /etc/cdi goes, whoever wrote it."""
    remove("/etc/cdi")
    before, docker = load(DOCKER), load(DOCKER)
    if docker.get("default-runtime") == "amd":
        del docker["default-runtime"]
    for table, name in (("runtimes", "amd"), ("features", "cdi")):
        if name in docker.get(table, {}):
            del docker[table][name]
            if not docker[table]:
                del docker[table]
    if docker != before:
        put(DOCKER, json.dumps(docker, indent=2) + "\n")
