"""Carry out one order of the controller: a diagnostic, or a script on the host or in a container."""

from __future__ import annotations

import os
import time
from typing import Any, Mapping

from .._claim import FOLDER
from .._diag.run import DiagRequest, diagnose
from .._facts.shapes import Facts
from .._host import Host
from .._users import accelerator_users
from .containers import Containers, client_of

KEYS = f"{FOLDER}/keys"
# The images that this run has pulled, one a line.
PULLED = f"{FOLDER}/pulled"
_NCCL_CONF = "/etc/nccl.conf"
_MOST_OUTPUT = 16000
# The engine's own failure, and the shell's for a program that is missing or can't be run.
_NOT_STARTED = (125, 126, 127)


def strangers(host: Host, ignored: list[str]) -> str:
    """The processes that have an accelerator and are not ours, in words."""
    names = {name[:15] for name in ignored}
    others = [user for user in accelerator_users(host, claims=False) if user["name"] not in names]
    return ", ".join(f"{user['name']} ({user['pid']})" for user in others[:5])


def carry_out(host: Host, facts: Facts, order: Mapping[str, Any]) -> dict[str, Any]:
    """How it ended: `started`, `passed` and `output`, and of a diagnostic its `diagnosis`."""
    if users := strangers(host, order["ignore"]):
        return _not_started(f"Its accelerators have come into use, by {users}.")
    os.environ["PATH"] = ":".join([*order["path"], os.environ.get("PATH", "")])
    if "diag" in order:
        return {
            "started": True,
            "passed": True,
            "output": "",
            "diagnosis": diagnose(host, facts, DiagRequest(**order["diag"])),
        }
    end = time.monotonic() + order["timeout"]
    if image := order["image"]:
        containers = Containers(host, client_of(host, facts) or "docker")
        if not containers.has(image):
            host.write(PULLED, f"{host.value(PULLED)}\n{image}".encode())
            if not (pulled := containers.pull(image, order["timeout"])).ok:
                return _not_started(f"Could not pull {image}: {pulled.reason}")
        mounts = {KEYS: "/ssh", **({_NCCL_CONF: _NCCL_CONF} if host.exists(_NCCL_CONF) else {})}
        shell, env = containers.command(image, order["vendor"], order["env"], mounts), {}
    else:
        # Open MPI passes this on to the other nodes, so that its own files go with our folder.
        shell, env = ["bash"], {**order["env"], "KEYS": KEYS, "ON_HOST": "1", "OMPI_MCA_orte_tmpdir_base": FOLDER}
    script = f'exec 2>&1\nexport PATH="$PATH${{EXTRA_PATH:+:$EXTRA_PATH}}"\n{order["script"]}'
    output = host.run([*shell, "-ec", script], max(1, end - time.monotonic()), env)
    if output.rc is None:
        return {"started": True, "passed": False, "output": f"It was still running after {order['timeout']} s."}
    lines = [line for line in output.out.splitlines(keepends=True) if "NCCL INFO" not in line]
    # The script sends all that it says to standard output, so with none the engine has failed.
    started = output.rc not in _NOT_STARTED and bool(output.ok or output.out or not image)
    return {"started": started, "passed": output.ok, "output": ("".join(lines) + output.err)[-_MOST_OUTPUT:]}


def _not_started(why: str) -> dict[str, Any]:
    return {"started": False, "passed": False, "output": why}
