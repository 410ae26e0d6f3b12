"""The recipe's repositories, and the private package index that is built from them only when packages differ."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from typing import Iterable, Iterator, Mapping

from .._facts.ownership import vendor_of_version
from .._host import decode, sha256
from .._resources import Resource
from .._versions import order, upstream
from . import egress, signing_keys
from .files import File, FileUndo, missing_folders, own_file
from .managers.apt import Apt
from .managers.base import Manager
from .managers.dnf import Dnf
from .managers.zypper import Zypper
from .package_sets import PackageSet, named
from .step import CACHE, Order, Run, Step

_FOLDER = f"{CACHE}/index"
_MANAGERS: dict[str | None, type[Manager]] = {"apt": Apt, "dnf": Dnf, "zypper": Zypper}


class Offline(Exception):
    """Only the repositories could tell more, and this run may not ask them."""


class Index:
    def __init__(self, run: Run, manager: Manager) -> None:
        self.run, self.manager = run, manager
        wanted = run.resources("repository")
        manager.borrowed = [repository["url"] for repository in wanted if manager.has_foreign_source(repository["url"])]
        self.repositories = [repository for repository in wanted if repository["url"] not in manager.borrowed]
        self.keys: dict[str, bytes] = {}
        self._refreshed = False
        self._scratch: list[str] = []

    def _stamp(self) -> str:
        return json.dumps([self.run.resources("repository"), self.run.recipe.get("trusted_keys")])

    def _require_network(self) -> None:
        if self.run.recipe.get("offline"):
            raise Offline

    def scratch(self) -> str:
        self._scratch.append(tempfile.mkdtemp(prefix="accel-fleet-"))
        os.chmod(self._scratch[-1], 0o755)  # apt downloads as a user of its own.
        return self._scratch[-1]

    def key(self, repository: Resource) -> bytes:
        if repository["id"] not in self.keys:
            self._require_network()
            installed = self.run.host.read_bytes(self.manager.key_path(repository["id"]))
            keys = signing_keys.of_repository(self.run, repository, installed)
            self.keys[repository["id"]] = self.manager.key_content(repository, keys)
        return self.keys[repository["id"]]

    def prepare(self, unlocked: Iterable[str], pins: Mapping[str, str | None] | None = None) -> None:
        """Lay out the manager's workspace as the host would be with the plan's files in place. It needs no network."""
        manager = self.manager
        if not manager.folder:
            manager.folder = _FOLDER if self.run.host.live and not self.run.check_mode else self.scratch()
            manager.checking = self.run.check_mode
            os.makedirs(f"{manager.folder}/keys", exist_ok=True)
        files = dict(pins or {})
        if self._refreshed:
            for repository in self.repositories:
                path, text = manager.source(repository, self._key_file(repository))
                files[path] = text
        manager.prepare(files, unlocked)

    def _key_file(self, repository: Resource) -> str:
        return f"{self.manager.folder}/keys/{os.path.basename(self.manager.key_path(repository['id']))}"

    def refresh(self) -> None:
        """Read the repositories, unless the node is drained and the run that staged its packages has done so."""
        if self._refreshed:
            return
        self._require_network()
        self._refreshed = True
        self.prepare(())
        self.manager.enable([name for repository in self.repositories for name in repository.get("enable", [])])
        staged = (
            self.run.restart and not self.run.check_mode and self.run.host.read(f"{_FOLDER}/staged") == self._stamp()
        )
        for repository in self.repositories:
            if staged and os.path.exists(self._key_file(repository)):
                with open(self._key_file(repository), "rb") as file:
                    self.keys[repository["id"]] = file.read()
            else:
                key = self.key(repository)
                with open(self._key_file(repository), "wb") as file:
                    file.write(key)
        if not staged:
            self.manager.refresh(self.repositories)

    def versions_of(self, one: PackageSet) -> list[str]:
        """The versions on offer of the packages that are the core of a set, on whichever branch."""
        core = one.resource.get("core", [])
        prefixes = sorted({pattern.split("*")[0] for pattern in core} - {""})
        names = {name for prefix in prefixes for name in self.manager.names(prefix) if named(name, core)}
        offered = self.manager.available(sorted(names)) if names else {}
        found = {upstream(version) for versions in offered.values() for version in versions}
        # Some of them have numbers of their own.
        numbering = vendor_of_version(one.request or "")
        return sorted(
            (version for version in found if "." in version and vendor_of_version(version) == numbering), key=order
        )

    def mark_staged(self) -> None:
        self.manager.put("staged", self._stamp())

    def discard(self) -> None:
        """Drop the index and the downloads, once they are installed."""
        shutil.rmtree(self.manager.folder, ignore_errors=True)
        self.manager.folder, self._refreshed = "", False

    def close(self) -> None:
        for folder in self._scratch:
            shutil.rmtree(folder, ignore_errors=True)

    def steps(self) -> list[Step]:
        steps = egress.trust_steps(self.run)
        for repository in self.repositories:
            key = self.manager.key_path(repository["id"])
            path, text = self.manager.source(repository, key)
            steps += [_Key(self, repository, key), own_file(self.run, repository, path, text, Order.SOURCES)]
        for repository in self.run.resources("repository"):
            if repository["url"] in self.manager.borrowed:
                path, _text = self.manager.source(repository, "")
                steps.append(_Superseded(self.run, repository, path))
        return steps


class _Superseded(FileUndo):
    """Removes our entry for a repository that the site has added too, before anything calls the package manager."""

    order = Order.SOURCES


class _Key(File):
    """A signing key. It is fetched when it is missing or altered, and again whenever packages change."""

    def __init__(self, index: Index, repository: Resource, path: str) -> None:
        super().__init__(index.run, {**repository, "path": path, "secret": True}, Order.SOURCES)
        self.index = index

    def wanted(self, current: str | None) -> str:
        known = self.resource["id"] not in self.index.keys and self.record.get("sha256") == sha256(current)
        return current if current is not None and known else decode(self.index.key(self.resource))

    def intend(self, current: str | None, wanted: str | None) -> None:
        record = self.remember({"before": None, "folders": missing_folders(self.host, self.name)})
        record.update({"sha256": sha256(wanted), "secret": True, "of_packages": True})


@contextlib.contextmanager
def opened(run: Run) -> Iterator[Index]:
    index = Index(run, _MANAGERS.get(run.recipe["system"]["packages"], Apt)(run.host, run.recipe["lock_seconds"]))
    egress_settings = run.recipe.get("egress", {})
    index.manager.ca = egress_settings.get("ca")
    try:
        with egress.applied(egress_settings):
            yield index
    finally:
        index.close()
