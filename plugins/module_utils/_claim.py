"""The claim that a run of tests has on a host: a folder, and a lock that the process which runs them holds."""

from __future__ import annotations

import fcntl

from ._host import Host

FOLDER = "/run/accel-fleet-test"
LOCK = f"{FOLDER}/lock"
# It exists while a rollout or a test has the host drained in Slurm or by a hook.
DRAINED = "/var/lib/accel-fleet-drained"


def is_claimed(host: Host) -> bool:
    try:
        with open(host.path(LOCK), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False
