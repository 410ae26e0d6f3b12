"""The controller's part in fitting GPUs into Slurm: its files are those that count."""

from __future__ import annotations

import time
from typing import Any

from .._diff import changed_lines
from .._errors import FleetError
from .._facts.slurm import read_slurm
from .._host import Host
from . import advice, candidate, progress
from .client import Client, SlurmError
from .files import Ours, SlurmFiles, digest

_UNIT = "slurmctld.service"
# From this release on, `scontrol reconfigure` starts the daemons anew, and keeps the old ones if that fails.
_RECONFIGURES_ALL = [23, 11]


def overview(host: Host, client: Client) -> dict[str, Any]:
    """What the files on this host say of the cluster."""
    files = SlurmFiles(host, client.config)
    divided = any("MultipleFiles=" in line for line in files.ours["gres"])
    return {
        "path": files.path,
        "cluster": files.setting("clustername").lower(),
        "release": client.release(),
        "nodes": files.nodes(),
        "described": files.described_by_site(),
        "site_topology": files.topology_of_site(),
        "health": {
            key: files.setting(key.lower())
            for key in ("HealthCheckProgram", "HealthCheckInterval", "HealthCheckNodeState")
        },
        "configless": "enable_configless" in files.setting("slurmctldparameters").lower(),
        "primary": next(iter(files.settings("slurmctldhost")), files.setting("controlmachine")).partition("(")[0],
        "backups": len(files.settings("slurmctldhost")) > 1 or bool(files.setting("backupcontroller")),
        "ours": files.ours,
        "notes": {kind: list(advice.on_files(files, kind == "mig" or divided)) for kind in ("whole", "mig")},
        "settled": not files.changes(files.ours) and progress.read(host).get("slurmctld", "") == _digest(files.ours),
    }


class Controller:
    def __init__(self, host: Host, timeout: int) -> None:
        self.host, self.timeout = host, timeout
        facts = read_slurm(host, "slurmctld")
        if not facts["running"]:
            raise FleetError("slurmctld does not run on it. Start it, or name its host in accel_slurm_controller.")
        self.client = Client(host, facts)

    def read(self) -> dict[str, Any]:
        return overview(self.host, self.client)

    def refuse_unread(self) -> dict[str, Any]:
        """Refuse a restart that would put the site's unfinished edits in force."""
        files, done = self._files(), progress.read(self.host)
        # After a killed run, ours are unread too. The site's are then held against what they were when we wrote.
        only_ours = done.get("slurmctld", "") != _digest(files.ours) and done.get("site") in (None, _of_site(files))
        if not only_ours and self.client.shown("HASH_VAL").startswith("Different"):
            raise FleetError(
                f"{files.path} has changes that slurmctld has not read, and ours would put them in force. Run "
                "`scontrol reconfigure`, or take them back, and run again."
            )
        return {}

    def check(self, ours: Ours) -> dict[str, Any]:
        """Refuse what `refuse_unread` does, and new files that Slurm can't read."""
        self.refuse_unread()
        files = self._files()
        if self.client.release() < _RECONFIGURES_ALL and not self.host.ask("systemctl", "is-active", _UNIT).ok:
            raise FleetError(
                f"slurmctld must restart, but does not run as {_UNIT}. Leave accel_slurm_controller unset."
            )
        with candidate.tried(files, ours) as path:
            self.client.run("scontrol", "show", "config", config=path)
        return {"diff": [changed_lines(path, files.texts[path], text) for path, text in files.changes(ours).items()]}

    def write(self, ours: Ours) -> dict[str, Any]:
        files = self._files()
        if changes := files.changes(ours):
            progress.update(self.host, slurmctld="unread", site=_of_site(files))
            candidate.write(files, changes)
        return {"written": list(changes)}

    def reload(self, earlier: Ours) -> dict[str, Any]:
        """Have slurmctld read its files. If it can't work with them, they get `earlier` back."""
        ours = self._files().ours
        if progress.read(self.host).get("slurmctld", "") == _digest(ours):
            return {}
        try:
            self._reload()
        except FleetError as error:
            self.write(earlier)
            self._reload()
            progress.update(self.host, slurmctld=_digest(earlier), site="")
            raise FleetError(f"{error} Its files are as they were, and it runs with them.") from None
        progress.update(self.host, slurmctld=_digest(ours), site="")
        return {"restarted": True}

    def _files(self) -> SlurmFiles:
        return SlurmFiles(self.host, self.client.config)

    def _reload(self) -> None:
        if self.client.release() < _RECONFIGURES_ALL:
            self.host.run(["systemctl", "reset-failed", _UNIT])
            self.host.must("restart slurmctld", ["systemctl", "restart", _UNIT], 600)
            self._await()
        # Also after a restart, since only this reaches the nodes.
        self.client.run("scontrol", "reconfigure")
        self._await()

    def _await(self) -> None:
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                self.client.nodes()
                return
            except SlurmError as error:
                if time.monotonic() > deadline or not read_slurm(self.host, "slurmctld")["running"]:
                    log = self.host.run(["journalctl", "--quiet", "--lines=4", "--output=cat", f"--unit={_UNIT}"]).out
                    raise FleetError(f"slurmctld does not answer. {error} {' '.join(log.split())[-500:]}") from None
            time.sleep(1)


def _of_site(files: SlurmFiles) -> str:
    return digest({path: text for path, text in files.theirs.items() if text})


def _digest(ours: Ours) -> str:
    return digest(ours) if any(ours.values()) else ""
