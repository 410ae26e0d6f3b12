"""Put a change of the rails on trial: it undoes itself on the host unless the controller confirms it in time.

The undo is a shell script that needs nothing of ours. A transient unit runs it when the time is up, and a unit that is
enabled for the trial runs it if the host boots first. Renaming the file `pending` settles who wins.
"""

from __future__ import annotations

import os
import shlex
import shutil
from typing import Sequence

from ..._host import HEADER, Host, encode
from ..._state import FOLDER

TRIAL = f"{FOLDER}/rails-trial"
SCRIPT = f"{TRIAL}/trial.sh"
# The exit statuses of `trial.sh confirm`, beside 0.
UNDONE, UNDOING = 3, 4
UNCONFIRMED = "An earlier run did not come back to confirm its change of the rails, so the host undid it."
_UNIT = "accel-fleet-rails-trial"
_UNIT_FILE, _UNIT_LINK = (
    f"/etc/systemd/system/{_UNIT}.service",
    f"/etc/systemd/system/multi-user.target.wants/{_UNIT}.service",
)

_BOOT = f"""{HEADER}[Unit]
Description=Undo a change of the rails that was never confirmed
After=systemd-networkd.service NetworkManager.service
Before=kubelet.service slurmd.service

[Service]
Type=oneshot
ExecStart=/bin/sh {SCRIPT} boot
"""

_SCRIPT = """{header}PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
cd {trial} || exit

undo() {{
    mv pending undoing || [ -e undoing ] || exit 0
    {restore}
    if [ "$1" = boot ]; then
        {at_boot}
    else
        {now}
    fi
    rm -f {units}
    mv undoing undone
}}

case $1 in
watch)
    # The time counts from the end of the module's run, or from a quarter of an hour into it.
    for _ in $(seq 900); do [ -e /proc/{pid} ] && sleep 1 || break; done
    for _ in $(seq {seconds}); do grep -qsx {pid} pending && sleep 1 || exit 0; done
    undo ;;
undo | boot) undo "$1" ;;
confirm)
    if mv pending confirmed; then status=0; elif [ -e undoing ]; then exit {undoing}; else status={undone}; fi
    rm -rf {trial} {units}
    sync -f {folder}
    exit $status ;;
esac
"""


def is_open(host: Host) -> bool:
    return host.exists(f"{TRIAL}/pending") or host.exists(f"{TRIAL}/undoing")


def is_left_over(host: Host) -> bool:
    """Whether a trial has ended, and no controller has come to hear of it."""
    return host.exists(TRIAL) and not is_open(host)


def clear(host: Host) -> None:
    shutil.rmtree(host.path(TRIAL), ignore_errors=True)
    for path in (_UNIT_LINK, _UNIT_FILE):
        host.remove(path)


def begin(host: Host, paths: Sequence[str], undo: Sequence[str], undo_at_boot: Sequence[str], seconds: int) -> None:
    """Start the clock. The undo puts these files back as they are now, and then runs one list of commands."""
    clear(host)
    restore = []
    for number, path in enumerate(paths):
        content = host.read_bytes(path)
        if content is None:
            restore.append(shlex.join(["rm", "-f", path]))
        else:
            host.write(f"{TRIAL}/{number}", content, 0o600)
            restore.append(
                shlex.join(["install", "-D", f"--mode={os.stat(path).st_mode & 0o777:o}", str(number), path])
            )
    pid = os.getpid()
    script = _SCRIPT.format(
        header=HEADER, trial=TRIAL, folder=FOLDER, units=f"{_UNIT_LINK} {_UNIT_FILE}", pid=pid, seconds=seconds,
        undone=UNDONE, undoing=UNDOING, restore="\n    ".join(restore),
        now="\n        ".join([*undo, ":"]), at_boot="\n        ".join([*undo_at_boot, ":"]),
    )  # fmt: skip
    host.write(SCRIPT, encode(script), 0o600)
    # Linked by hand and not read until the next boot: a reload of systemd can cut containers off from their GPUs.
    host.write(_UNIT_FILE, encode(_BOOT))
    os.makedirs(os.path.dirname(_UNIT_LINK), exist_ok=True)
    os.symlink(_UNIT_FILE, _UNIT_LINK)
    host.write(f"{TRIAL}/pending", f"{pid}\n".encode(), 0o600)
    host.run(["sync", "-f", TRIAL])
    watch = ["systemd-run", "--quiet", "--collect", f"--unit={_UNIT}-{pid}", "/bin/sh", SCRIPT, "watch"]
    try:
        host.must("start the timer that would undo the change of the rails", watch)
    except BaseException:
        clear(host)
        raise


def fail(host: Host) -> None:
    """Undo the change now."""
    host.run(["sh", SCRIPT, "undo"], 600)
    clear(host)
