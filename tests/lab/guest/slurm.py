"""Slurm and munge on a node's first boot: Debian's programs and units, set up as a site would have them."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .files import SHARED, Data, load, put

SEED = SHARED / "seed"
UNITS = Path("/usr/lib/systemd/system")
# Slurm wants its user to have one id on all nodes.
IDS = {"munge": 901, "slurm": 902}
HOMES = {"munge": ("/etc/munge", "/var/lib/munge", "/var/log/munge"), "slurm": ("/var/lib/slurm/slurmctld",)}

# slurmd works out its node's boot time from the kernel's uptime, and here that is the host's. So the controller
# would never learn of a reboot, but for -b, which reports one. Only the first start of each boot gets it.
REPORT_BOOTS = """[Service]
EnvironmentFile=-/run/slurmd-first-start
ExecStartPost=/bin/rm -f /run/slurmd-first-start
"""
# Slurm's manual says to drop the condition. A slurmd that starts before its controller ends.
CONFIGLESS = "[Unit]\nConditionPathExists=\n[Service]\nRestart=on-failure\nRestartSec=3\n"


def install(machine: Data) -> None:
    subprocess.run(["tar", "-C", "/", "--keep-directory-symlink", "-xf", SEED / "slurm.tar"], check=True)
    # Debian's install scripts make these links, as alternatives.
    for program in ("slurmctld", "slurmd", "slurmstepd"):
        os.symlink(f"{program}-wlm", f"/usr/sbin/{program}")
    if (other_release := SEED / "slurm-release.tar").exists():
        subprocess.run(["tar", "-C", "/", "--keep-directory-symlink", "-xf", other_release], check=True)
    # munge takes any secret that all nodes share.
    put("/etc/munge/munge.key", (SEED / "host_key").read_bytes(), 0o400)
    for user, folders in HOMES.items():
        subprocess.run(["useradd", "--system", f"--uid={IDS[user]}", "--shell=/usr/sbin/nologin", user], check=True)
        for folder in folders:
            os.makedirs(folder, exist_ok=True)
        subprocess.run(["chown", "-R", f"{user}:", *folders], check=True)
    cluster = load(SEED / "slurm.json")
    options = ""
    if cluster["slurm_files"] == "configless" and machine["slurm"] == "node":
        options = f"--conf-server {cluster['address']}"
        put(UNITS / "slurmd.service.d/configless.conf", CONFIGLESS)
    else:
        put("/etc/slurm/slurm.conf", (SEED / "slurm.conf").read_bytes())
        # No plugin uses cgroups, but that for version 2 would insist on controllers which the node lacks.
        put("/etc/slurm/cgroup.conf", f"CgroupPlugin={'disabled' if other_release.exists() else 'cgroup/v1'}\n")
    processors = f'HWLOC_SYNTHETIC="package:2 core:{machine["cpus"] // 2} pu:1"'
    put("/etc/default/slurmd", f'{processors}\nSLURMD_OPTIONS="{options}"\n')
    put(UNITS / "slurmd.service.d/lab.conf", REPORT_BOOTS)
    put("/usr/lib/tmpfiles.d/lab-slurmd.conf", f"f! /run/slurmd-first-start - - - - SLURMD_OPTIONS=-b {options}\n")
    units = ["munge", "slurmd"]
    if machine["slurm"] == "controller":
        units.append("slurmctld")
    for unit in units:
        Path(f"/etc/systemd/system/multi-user.target.wants/{unit}.service").symlink_to(UNITS / f"{unit}.service")
