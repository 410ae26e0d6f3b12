"""What dnf and zypper share: the RPM database, keys, and .repo files."""

from __future__ import annotations

import glob
import tempfile
from typing import Sequence

from ..._errors import FleetError
from ..._installed import RPM_ROW, evr, rpm_database
from ..._resources import Resource
from ..._versions import rpm_order
from ..download import shown
from ..openpgp import Key
from .base import Manager


class RpmManager(Manager):
    version_order = staticmethod(rpm_order)

    def installed(self) -> dict[str, list[str]]:
        return rpm_database(self.host)

    def key_path(self, name: str) -> str:
        return f"/etc/pki/rpm-gpg/accel-fleet-{name}.asc"

    def key_content(self, repository: Resource, keys: Sequence[Key]) -> bytes:
        """The content of a repository's key file, with only the keys that rpm accepts.

        dnf and rpm stop at the first key that they can't import.
        """
        # Where only the index is signed, rpm never sees the keys.
        if str(repository.get("options", {}).get("gpgcheck")) != "0":
            refusals = {key: self._refusal(key) for key in keys}
            if all(refusals.values()):
                raise FleetError(
                    f"This host's rpm refuses the key {keys[0].fingerprint} of {shown(repository['url'])}: "
                    f"{refusals[keys[0]]} Choose a release that is signed with a newer key, and check that the "
                    "mirror has that key."
                )
            keys = [key for key in keys if not refusals[key]]
        return b"".join(key.armoured() for key in keys)

    def _refusal(self, key: Key) -> str | None:
        """Why rpm won't import a key, as under RHEL 9's policy against SHA-1. It is tried on an empty database."""
        with tempfile.TemporaryDirectory() as folder:
            with open(f"{folder}/key", "wb") as file:
                file.write(key.armoured())
            result = self.call(["rpm", "--dbpath", f"{folder}/database", "--import", f"{folder}/key"])
        if result.ok:
            return None
        # One that was imported under an earlier policy is not imported again.
        imported = [version.split("-")[0].upper() for version in self.installed().get("gpg-pubkey", [])]
        return None if key.fingerprint.endswith(tuple(imported)) else result.reason.replace(f"{folder}/key: ", "")

    def source(self, repository: Resource, key: str) -> tuple[str, str]:
        name = f"accel-fleet-{repository['id']}"
        settings = {"name": name, "baseurl": repository["url"], "enabled": 1, "gpgkey": f"file://{key}", "gpgcheck": 1}
        lines = [f"{option}={value}\n" for option, value in {**settings, **repository.get("options", {})}.items()]
        return f"{self.sources_folder}/{name}.repo", f"[{name}]\n{''.join(lines)}"

    def names(self, prefix: str) -> list[str]:
        return list(self.available([f"{prefix}*"]))

    def saved(self, folder: str) -> dict[tuple[str, str], str]:
        files: Sequence[str] = sorted(glob.glob(f"{folder}/**/*.rpm", recursive=True))
        argv = ["rpm", "-qp", "--nosignature", "--queryformat", RPM_ROW]
        rows = {path: self.host.run([*argv, path]).out.split() for path in files}
        return {(row[0], evr(row[1])): path for path, row in rows.items() if len(row) == 2}
