"""Fetch an installer's file into the host's cache, and check it.

It is checked before each use, against the checksum and the key that the recipe has now.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile

from .._errors import FleetError
from .._resources import Resource
from . import download, signing_keys
from .step import CACHE, Run

_FOLDER = f"{CACHE}/installers"
# Amazon Linux 2023 has only gpg, and a minimal Debian only gpgv.
VERIFIERS = ("gpgv", "gpg")
# The signature and its key stay beside the file, so that a drained node needs no network.
_PARTS = (".key", ".sig", "")


class Archive:
    def __init__(self, run: Run, resource: Resource) -> None:
        self.run, self.resource = run, resource
        self.path = f"{_FOLDER}/{resource['file']}"

    def stage(self) -> None:
        """Put a checked file at `path`. One that was staged earlier and fails a check is fetched once more."""
        if self._staged():
            return
        os.makedirs(_FOLDER, exist_ok=True)
        fetched = f"{self.path}.part"
        try:
            self._fetch(fetched)
            for part in _PARTS:
                if os.path.exists(fetched + part):
                    os.replace(fetched + part, self.path + part)
        finally:
            for part in _PARTS:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(fetched + part)

    def dry_run(self) -> None:
        """In check mode, raise the errors that `stage` would.

        The file itself is fetched only if a staged one fails its check.
        """
        url, key = self.resource.get("url"), self.resource.get("signing_key")
        if not url or self._staged():
            return
        if os.path.exists(self.path):
            with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
                self._fetch(f"{folder}/file")
            return
        download.fetch_to(url, None)
        if key:
            download.fetch_to(f"{url}.sig", None)
            signing_keys.trusted(self.run, key, download.fetch(key))

    def _staged(self) -> bool:
        try:
            self._check(self.path)
        except (FleetError, FileNotFoundError):
            return False
        return os.path.exists(self.path)

    def _fetch(self, path: str) -> None:
        resource = self.resource
        if resource.get("url"):
            urls = {path: resource["url"]}
            if resource.get("signing_key"):
                urls.update({f"{path}.key": resource["signing_key"], f"{path}.sig": f"{resource['url']}.sig"})
            for target, url in urls.items():
                with open(target, "wb") as file:
                    download.fetch_to(url, file)
        elif resource.get("upload"):
            shutil.copyfile(resource["upload"], path)
        else:
            raise FleetError(f"{resource['file']} is no longer in {CACHE}. Name it again and run site.yml.")
        self._check(path)

    def _check(self, path: str) -> None:
        if self.resource.get("sha256"):
            self._check_sum(path)
        if self.resource.get("signing_key"):
            self._check_signature(path)

    def _check_sum(self, path: str) -> None:
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            for block in iter(lambda: file.read(1 << 20), b""):
                digest.update(block)
        if digest.hexdigest() != self.resource["sha256"]:
            raise FleetError(
                f"{self.resource['file']} has SHA-256 {digest.hexdigest()}, not {self.resource['sha256']}. It was "
                "not run. Check that the sum is that of this version, system and processor, and check the mirror."
            )

    def _check_signature(self, path: str) -> None:
        with open(f"{path}.key", "rb") as file:
            keys = signing_keys.trusted(self.run, self.resource["signing_key"], file.read())
        with tempfile.TemporaryDirectory() as home:
            with open(f"{home}/vendor.gpg", "wb") as keyring:
                keyring.write(b"".join(key.packets for key in keys))
            options = ["--homedir", home, "--keyring", f"{home}/vendor.gpg"]
            if self.run.host.which("gpgv"):
                argv = ["gpgv", *options]
            else:
                # Nothing is imported, since that takes an agent, which gnupg2-minimal lacks.
                argv = ["gpg", "--batch", "--no-autostart", "--no-default-keyring", *options, "--verify"]
            self.run.host.must(f"verify the signature of {self.resource['file']}", [*argv, f"{path}.sig", path], 900)
