"""What dnf and zypper share: the RPM database, keys, and .repo files."""

from __future__ import annotations

import glob
from typing import Mapping, Sequence

from ..._installed import RPM_ROW, evr, rpm_database
from .. import download
from ..step import Resource
from .base import Manager


class RpmManager(Manager):
    def installed(self) -> dict[str, list[str]]:
        return rpm_database(self.host)

    def key_path(self, name: str) -> str:
        return f"/etc/pki/rpm-gpg/accel-fleet-{name}.asc"

    def key_content(self, keys: Mapping[str, bytes]) -> bytes:
        for url, key in keys.items():
            download.keyring(url, key)
        return b"".join(key.strip() + b"\n" for key in keys.values())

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
