"""Open MPI, the InfiniBand tools on ibsim, and lldpd, on the nodes that have them under `tools`."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from .files import SHARED, Data, Refusal, link, option, put
from .programs import gpu_program, launcher

SEED = SHARED / "seed"
IBSIM = Path("/opt/ibsim")
LLDPD = "[Unit]\nAfter=network.target\n[Service]\nExecStart=/usr/sbin/lldpd -d -I enp* -C enp*\n"
# ctr gives each container a weight, and a node's cgroups have no controllers. All nodes share one user's 200 keys.
RUNC = r"""#!/bin/sh
for word; do
  shift
  [ "$last" != --bundle ] || sed -Ei 's/"shares": ?1024//' "$word/config.json"
  last=$word
  if [ "$word" = create ]; then set -- "$@" create --no-new-keyring; else set -- "$@" "$word"; fi
done
exec /usr/sbin/runc "$@"
"""


def install(machine: Data) -> None:
    for name in machine["tools"]:
        # The lab's own package infiniband-diags comes later, and must find none of its files there.
        target = IBSIM if name == "ibsim" else Path("/")
        target.mkdir(exist_ok=True)
        if (SEED / f"{name}.tar").exists():
            subprocess.run(["tar", "-C", target, "--keep-directory-symlink", "-xf", SEED / f"{name}.tar"], check=True)
    if "mpi" in machine["tools"]:
        os.symlink("orterun", "/usr/bin/mpirun")
        # Many ranks share two cores, and would else spin.
        put("/root/.openmpi/mca-params.conf", "mpi_yield_when_idle = 1\n")
        put("/opt/nccl-tests/all_reduce_perf", gpu_program("nccl_all_reduce"), 0o755)
    if "ibsim" in machine["tools"]:
        put("/usr/local/sbin/ibnetdiscover", launcher("tools.ibnetdiscover"), 0o755)
    if "lldp" in machine["tools"]:
        subprocess.run(["useradd", "--system", "--user-group", "_lldpd"], check=True)
        put("/etc/systemd/system/lldpd.service", LLDPD)
        link(
            Path("/etc/systemd/system/multi-user.target.wants/lldpd.service"), Path("/etc/systemd/system/lldpd.service")
        )
    if "images" in machine["tools"]:
        put("/usr/local/sbin/runc", RUNC, 0o755)
        mirror = f'[host."{(SEED / "registry").read_text()}"]\ncapabilities = ["pull", "resolve"]\n'
        for registry in ("nvcr.io", "ghcr.io"):
            put(f"/etc/containerd/certs.d/{registry}/hosts.toml", mirror)
    if machine["tools"]:
        subprocess.run(["ldconfig"], check=True)


def ibnetdiscover(args: list[str]) -> None:
    """The real program, on an ibsim of the lab's fabric that lives as long, as seen from the adapter of -C."""
    option(args, "-P")
    guid = Path("/sys/class/infiniband", option(args, "-C") or "mlx5_0", "node_guid")
    if not guid.exists():
        raise Refusal("ibnetdiscover: iberror: failed: discover failed", 255)
    libraries = [IBSIM / f"{top}/x86_64-linux-gnu" for top in ("usr/lib", "lib")]
    env = {"LD_LIBRARY_PATH": ":".join(map(str, libraries)), "IBSIM_SOCKNAME": f"lab{os.getpid()}"}
    with tempfile.TemporaryDirectory() as folder:
        start = [IBSIM / "usr/bin/ibsim", "-s", SHARED / "fabric.net"]
        # It ends with its console. The tools wait until it listens.
        with subprocess.Popen(start, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as simulator:
            env |= {"LD_PRELOAD": str(libraries[0] / "umad2sim/libumad2sim.so")}
            env |= {"SIM_HOST": f"H-{guid.read_text().strip().replace(':', '')}"}
            done = subprocess.run([IBSIM / "usr/sbin/ibnetdiscover", *args], env=env, cwd=folder)
            simulator.kill()
    raise SystemExit(done.returncode)
