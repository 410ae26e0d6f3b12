"""Stand-ins for Intel Gaudi's programs.

The container runtime follows HabanaAI/habana-container-runtime 67e6737: cmd/habana-container-runtime/ and config/. Its
legacy mode and its network files are left out. hl-smi is not published.
"""

from __future__ import annotations

import glob
import os
import tomllib
from pathlib import Path

from . import oci
from .files import Data, Refusal, option
from .kernel import Kernel
from .live import gaudi_interfaces

CONFIG = Path("/etc/habana-container-runtime/config.toml")


def _devices(config: Data, asked: str | None) -> list[str]:
    """A container that does not ask gets every card, unless the configuration says otherwise."""
    if asked is None and not config.get("habana-container-runtime", {}).get("visible_devices_all_as_default", True):
        return []
    cards = sorted({path[-1] for path in glob.glob("/dev/accel/accel*")})
    paths = []
    for card in cards if asked in (None, "all") else [card for card in cards if card in asked.split(",")]:
        if config.get("mount_accelerators", True):
            paths += [f"/dev/accel/accel{card}", f"/dev/accel/accel_controlD{card}"]
        if config.get("mount_uverbs", True):
            verbs = glob.glob(f"/sys/class/infiniband/hlib_{card}/device/infiniband_verbs/*")
            paths += [f"/dev/infiniband/{os.path.basename(path)}" for path in verbs[:1]]
    return paths


def runtime(args: list[str]) -> None:
    try:
        config = tomllib.loads(CONFIG.read_text())
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"ERROR: toml: {error}") from None
    if "create" in args:
        with oci.bundle(args) as container:
            oci.add_devices(container, _devices(config, oci.variable(container, "HABANA_VISIBLE_DEVICES")))
    cgroups = ["--systemd-cgroup"] if config.get("habana-container-runtime", {}).get("systemd_cgroup") else []
    os.execvp("runc", ["runc", *cgroups, *args])


def hl_smi(args: list[str]) -> None:
    kernel = Kernel()
    cards = kernel.bound("habanalabs")
    if not cards:
        raise Refusal("habanalabs driver is not loaded or no AIPs available, aborting...")
    names = (option(args, "-Q", "--query-aip") or "index,name,bus_id,driver_version").split(",")
    if "noheader" not in (option(args, "-f", "--format") or ""):
        print(", ".join(names))
    for card in cards:
        fields = {
            "index": card["index"],
            "module_id": card["index"],
            "bus_id": card["address"],
            "name": card["product"],
            "driver_version": kernel.version("habanalabs"),
            "memory.used": "768 MiB",
            "memory.total": f"{card['memory_mib']} MiB",
            "temperature.aip": "31 C",
        }
        if unknown := set(names) - fields.keys():
            raise Refusal(f"Invalid query field: {min(unknown)}")
        print(", ".join(str(fields[name]) for name in names))


def ip(args: list[str]) -> None:
    """`ip link set` for Gaudi's ports, which exist only in the simulated sysfs. All else goes to the real program."""
    names = set(args) & gaudi_interfaces(Kernel()).keys()
    if not names or args[:2] != ["link", "set"]:
        os.execv("/bin/ip", ["ip", *args])
    with Kernel.change() as kernel:
        up = set(kernel.memory["links_up"])
        kernel.memory["links_up"] = sorted(up | names if "up" in args else up - names if "down" in args else up)
