"""Check what jobs need of Slurm and we do not own, and name the remedy."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from .._facts.daemons import processes
from .._host import Host
from .client import Client, SlurmError
from .files import SlurmFiles
from .lines import read_lines


def on_files(files: SlurmFiles, divided: bool) -> Iterator[str]:
    cgroup = read_lines(files.host.read(files.beside("cgroup.conf")) or "")
    constrains = any(line.get("constraindevices").lower() in ("yes", "true", "up", "1") for line in cgroup)
    if not constrains or "cgroup" not in files.setting("taskplugin"):
        harm = "CUDA can't tell which MIG instance is a job's" if divided else "a job can use GPUs that are another's"
        yield (
            f"Slurm does not confine jobs to their devices, so {harm}. Add task/cgroup to TaskPlugin in slurm.conf, "
            "and set ConstrainDevices=yes in cgroup.conf."
        )
    spared, passed = (
        files.setting(key).upper() for key in ("propagateresourcelimitsexcept", "propagateresourcelimits")
    )
    if not re.search("MEMLOCK|ALL", spared) if spared else re.search("^$|MEMLOCK|ALL", passed):
        remedy = (
            "Take MEMLOCK out of PropagateResourceLimits" if passed else "Add MEMLOCK to PropagateResourceLimitsExcept"
        )
        yield f"Jobs inherit the login shell's limit on locked memory, which is too low for RDMA. {remedy}."


def on_node(host: Host, client: Client) -> Iterator[str]:
    for daemon in processes(host, ["slurmd"]):
        limit = re.search(r"^Max locked memory\s+([0-9]+)", host.value(f"/proc/{daemon.pid}/limits"), re.MULTILINE)
        if limit:
            yield (
                f"slurmd may lock only {int(limit[1]) >> 10} KiB until it is started anew, as at the next boot. If it "
                "stays so, see what overrides LimitMEMLOCK in `systemctl cat slurmd`."
            )
    yield from _on_containers(host, client)


def _on_containers(host: Host, client: Client) -> Sequence[str]:
    if not host.which("enroot"):
        return ["`srun --container-image` needs enroot and pyxis, and enroot is not installed. See docs/slurm.md."]
    found = []
    try:
        if "--container-image" not in client.run("srun", "--help"):
            found.append("pyxis is not loaded. Build it against this release of Slurm, and name it in plugstack.conf.")
    except SlurmError as error:
        found.append(f"{error} If that is pyxis, build it again against this release of Slurm.")
    restricted = host.value("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1"
    if restricted and not host.glob("/etc/apparmor.d/*enroot*"):
        found.append("AppArmor denies enroot its user namespaces. Install enroot's AppArmor profile.")
    if "0" in map(host.value, ("/proc/sys/user/max_user_namespaces", "/proc/sys/kernel/unprivileged_userns_clone")):
        found.append(
            "enroot needs user namespaces. Raise user.max_user_namespaces and kernel.unprivileged_userns_clone."
        )
    return found
