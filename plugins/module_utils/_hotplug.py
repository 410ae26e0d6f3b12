"""Take NVIDIA GPUs away from the driver before they leave a host, and find those that have come."""

from __future__ import annotations

import itertools
import json
import re
import time
from collections.abc import Sequence

from . import _last_survey
from ._errors import FleetError
from ._facts import ownership, pci
from ._host import Host
from ._nvidia_smi import parse_report
from ._users import accelerator_users

# nvidia-smi does not list a drained GPU, so its address is saved here first. A reboot ends the drain and this file.
DRAINED = "/run/accel-fleet/drained-gpus.json"
# DCGM keeps every GPU open, and lists them only as it starts. The file records that we stopped it for a move.
DCGM, DCGM_STOPPED = "nvidia-dcgm.service", "/run/accel-fleet/dcgm-stopped"
CDI = "/var/run/cdi/nvidia.yaml"
RESCAN = "/sys/bus/pci/rescan"


def confirm_host(host: Host, boot_id: str) -> None:
    if host.value("/proc/sys/kernel/random/boot_id") != boot_id:
        raise FleetError("This is not the Node's machine: its boot id differs. Check `host` in gpu_fabric_nodes.")


def list_gpus(host: Host) -> dict[str, dict[str, str]]:
    """Each GPU's PCI address and minor number, by UUID. It fails without a working driver."""
    if not host.which("nvidia-smi"):
        raise FleetError("There is no nvidia-smi. Only a driver on the host can release GPUs, and not an operator's.")
    report = parse_report(host.must("list the GPUs", ["nvidia-smi", "-q", "-x"]))
    if report is None:
        raise FleetError("nvidia-smi -q -x gave no whole report. Run the playbook report.")
    return {
        gpu.findtext("uuid", ""): {"address": gpu.get("id", "")[-12:], "minor": gpu.findtext("minor_number", "")}
        for gpu in report.iter("gpu")
    }


def release(host: Host, uuids: Sequence[str]) -> str | None:
    """Drain and remove the GPUs.

    If one is in use, this returns the names of its users, and leaves that GPU and the remaining ones alone.
    """
    gpus, drained = list_gpus(host), _drained(host)
    query = ["nvidia-smi", "--query-compute-apps=gpu_uuid,process_name", "--format=csv,noheader"]
    if running := host.must("list the GPUs' processes", query).strip():
        return ", ".join(sorted({line.partition(",")[2].strip() for line in running.splitlines()}))
    if _active(host, DCGM):
        host.write(DCGM_STOPPED, b"")
        host.must("stop DCGM", ["systemctl", "stop", DCGM])
    for uuid in uuids:
        if uuid in gpus:
            drained[uuid] = gpus[uuid]["address"]
            host.write(DRAINED, json.dumps(drained).encode())
            host.must("end persistence mode", ["nvidia-smi", "-i", uuid, "-pm", "0"])
            if holders := _holders(host, f"/dev/nvidia{gpus[uuid]['minor']}"):
                return ", ".join(holders)
        elif uuid not in drained:
            remedy = _kept_gpus(host) or "Check `system`."
            raise FleetError(f"The fabric says that {uuid} is here, but nvidia-smi does not list it. {remedy}")
        if _on_bus(host, drained[uuid]):
            host.must("drain the GPU", ["nvidia-smi", "drain", "-p", drained[uuid], "-m", "1"])
            host.must("remove the GPU", ["nvidia-smi", "drain", "-p", drained[uuid], "-r"])
            # Or the next health check would miss it.
            host.remove(_last_survey.PATH)
    return None


def admit(host: Host, uuids: Sequence[str], timeout: float) -> None:
    """Wait until the driver has these GPUs: new ones, or ones that were released for a move that did not happen."""
    drained = {uuid: address for uuid, address in _drained(host).items() if uuid in uuids}
    deadline = time.monotonic() + timeout
    for uuid in set(drained) - set(list_gpus(host)):
        if _on_bus(host, drained[uuid]):
            host.must("end the GPU's drain", ["nvidia-smi", "drain", "-p", drained[uuid], "-m", "0"])
    for pause in itertools.count(1):
        missing = sorted(set(uuids) - set(list_gpus(host)))
        if not missing:
            break
        if time.monotonic() > deadline:
            remedy = _kept_gpus(host) or "Check PCIe hot-plug."
            raise FleetError(f"After {timeout:g} s the driver still lacks {', '.join(missing)}. {remedy}")
        with open(host.path(RESCAN), "w", encoding="ascii") as bus:
            bus.write("1")
        time.sleep(min(pause, 30))
    if _active(host, "nvidia-persistenced.service"):
        host.must("start persistence mode", ["nvidia-smi", "-pm", "1"])
    if host.exists(CDI):
        host.must("renew the CDI specification", ["nvidia-ctk", "cdi", "generate", f"--output={CDI}"])
    if host.exists(DCGM_STOPPED) or _active(host, DCGM):
        host.must("restart DCGM", ["systemctl", "restart", DCGM])
    host.remove(DCGM_STOPPED)
    host.remove(DRAINED)


def _kept_gpus(host: Host) -> str | None:
    """A message that names the GPUs which are kept from the host, if any. nvidia-smi does not list those."""
    gpus = [f for f in pci.scan(host, {"10de"}) if f.pci_class.startswith("03") and not f.physical_function]
    kept = [f"{gpu.address} by {holder}" for gpu in gpus if (holder := ownership.kept_on(gpu.driver, gpu.override))]
    return f"Only the host's own GPUs can move, and these are kept from it: {', '.join(kept)}." if kept else None


def _active(host: Host, unit: str) -> bool:
    return host.run(["systemctl", "is-active", "--quiet", unit]).ok


def _drained(host: Host) -> dict[str, str]:
    return json.loads(host.read(DRAINED) or "{}")


def _on_bus(host: Host, address: str) -> bool:
    return host.exists(f"/sys/bus/pci/devices/{address.lower()}")


def _holders(host: Host, device: str) -> list[str]:
    return sorted({str(user["name"]) for user in accelerator_users(host, re.compile(f"{device}$"), ignored=())})
