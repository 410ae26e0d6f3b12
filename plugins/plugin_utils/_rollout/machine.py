"""What a rollout does on a host, over the task's own connection."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from .._base.task import Task, TaskError, Unreachable
from .._base.waiting import WaitTimeout, wait_for
from .._disruption.errors import check_alive
from .._disruption.schedulers.base import TaskShell

SCRIPTS = Path(__file__).parent / "scripts"
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
REBOOT = 'PATH="$PATH:/usr/sbin:/sbin" shutdown -r now "Reboot by accel.fleet"'
# sshd answers before the boot has ended. A unit that never finishes starting must not hold the node for good.
AWAIT_BOOT = (
    f'now=$(cat {BOOT_ID}) && [ "$now" != "$1" ] || exit 1; timeout 300 systemctl is-system-running --wait; exit 0'
)


class Machine(TaskShell):
    """Plan, apply and reboot on one host.

    `changed` tells whether anything was done to the host, also after a failure.
    """

    def __init__(self, task: Task, python: str | None = None) -> None:
        super().__init__(task)
        self.python = python
        self.changed = False
        self.reboots = 0
        # A rollback undoes the host's last change, so this run may roll back only while that change is unverified.
        self.can_undo = False

    def plan(self, **options: Any) -> dict[str, Any]:
        return self._run("accel.fleet.accel_apply", options, check_mode=True)

    def apply(self, **options: Any) -> dict[str, Any]:
        return self._run("accel.fleet.accel_apply", options)

    def reboot(self, boot_id: str, timeout: int) -> None:
        """Reboot the host, and wait until it is back with a new boot id.

        Ansible's own reboot action runs two more modules and backs off for up to 13 s, all while the node is drained.
        """
        self.task.progress(f"rebooting, and waiting up to {timeout} s for it to come back")
        self.reboots += 1
        self.changed = True
        # The reboot may end the connection before its command has answered.
        with suppress(Unreachable):
            outcome = self.shell(REBOOT)
            if 0 < outcome["rc"] < 128:
                raise FleetError(f"Could not reboot: {' '.join((outcome['stderr'] or outcome['stdout']).split())}")
        self.await_boot(boot_id, timeout)

    def await_boot(self, boot_id: str, timeout: int) -> None:
        """Wait until the host is up with another boot id than this."""
        try:
            wait_for("the host", lambda: self._still_away(boot_id), timeout)
        except WaitTimeout:
            raise Unreachable(
                f"The host did not come back within {timeout} s of its reboot. Look at its console."
            ) from None

    def _still_away(self, boot_id: str) -> list[str]:
        check_alive()
        try:
            self.task.reconnect()
            return [] if self.shell(AWAIT_BOOT, boot_id)["rc"] == 0 else ["it has not gone down"]
        except (Unreachable, TaskError) as error:
            return [str(error)]

    def find_python(self, install: bool) -> bool:
        """Switch to a newer Python if the system's is too old, and return whether it switched."""
        found = self.shell((SCRIPTS / "python.sh").read_text(), "install" if install else "find")
        words = found["stdout"].split()
        if found["rc"] == 3:
            raise FleetError(
                "The host has no Python 3.8 or newer. Install one, or on RHEL 8 and SLES 15 run without --check, "
                f"which installs the distribution's. {found['stderr'].strip()[-300:]}".strip()
            )
        if found["rc"] or words[-2:-1] not in (["found"], ["installed"]):
            return False
        self.changed |= words[-2] == "installed"
        self.python = words[-1]
        return True

    def is_control_machine(self, boot_id: str | None) -> bool:
        """Whether this host is the machine that runs Ansible.

        A container that runs Ansible shares its machine's boot id, so this also finds AWX's own node.
        """
        same_kernel = BOOT_ID.exists() and BOOT_ID.read_text().strip() == boot_id
        return same_kernel or self.task.is_local

    def _run(self, name: str, options: dict[str, Any], check_mode: bool = False) -> dict[str, Any]:
        result = self._execute(name, options, check_mode)
        self.changed |= bool(result.get("changed")) and not check_mode
        self.can_undo |= bool(result.get("mid_change") and result.get("can_roll_back"))
        if result.get("unreachable"):
            raise Unreachable.because(result.get("msg"))
        if result.get("failed"):
            raise FleetError(str(result.pop("msg", f"{name} failed.")), **result)
        return result

    def _execute(self, name: str, options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
        if self.python:
            self.task.use_python(self.python)
        return self.task.run_other(name, options, check_mode)
