"""The real Kubernetes programs and other releases of Python, installed from conda-forge into the user's cache."""

from __future__ import annotations

import asyncio
import fcntl
import os
import sys
from pathlib import Path

SETS = {
    "kubernetes-1.34": ["kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "etcd", "kubernetes-helm 3.19.*"],
    "node-1.34": ["kubernetes-node 1.34.*", "cni-plugins", "coredns"],
    "helm-4": ["kubernetes-helm 4.*"],
    **{f"python-{version}": [f"python {version}.*"] for version in ("3.8", "3.10", "3.13")},
}


def cache() -> Path:
    """The folder that every checkout and every lab of this user shares."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "accel-fleet"


def programs(name: str = "kubernetes-1.34") -> Path:
    """The bin folder of one set of programs, installed on first use."""
    prefix = cache() / name
    done = prefix / ".complete"
    if not done.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with open(cache() / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                print(f"Installing {', '.join(SETS[name])} into {prefix}", file=sys.stderr)
                asyncio.run(_install(SETS[name], prefix))
                done.touch()
    return prefix / "bin"


def helm(major: int = 3) -> Path:
    return programs("helm-4" if major == 4 else "kubernetes-1.34") / "helm"


def kubectl() -> Path:
    return programs() / "kubectl"


async def _install(specs: list[str], prefix: Path) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=cache() / "conda" / "index")
    records = await rattler.solve(
        ["conda-forge"], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=cache() / "conda" / "packages", show_progress=False)
