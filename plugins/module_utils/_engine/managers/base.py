"""The base class of the package managers: what the engine asks of each.

Each works from a workspace: a private copy of the host's sources with ours laid over them, and an index of its own.
That is how check mode learns exact versions on a bare host, and how packages are downloaded before a drain.
"""

from __future__ import annotations

import os
import re
import shutil
import time
from dataclasses import dataclass, field
from typing import Any, Collection, Iterable, Mapping, Optional, Sequence, Tuple

from ..._errors import FleetError
from ..._host import Host, Output, encode
from ..._resources import Resource
from ..download import remedy, shown
from ..egress import with_system_roots
from ..openpgp import Key
from ..step import BUILD_SECONDS

INDEX_SECONDS = 900
# A package with the version to install, or with None to remove it.
Change = Tuple[str, Optional[str]]


@dataclass
class Transaction:
    """Packages to install, with their exact versions, and packages to remove."""

    install: dict[str, str] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.install or self.remove)


def names_source(entry: str, url: str) -> bool:
    address = re.escape(url.rstrip("/").split("://")[-1])
    for arch in ("amd64", "arm64", "x86_64", "aarch64"):
        address = address.replace(f"/{arch}", rf"/({arch}|\$\(ARCH\)|\$basearch)")
    return bool(re.search(rf"^(?!\s*#).*{address}/?(\s|$)", entry, re.MULTILINE))


class Manager:
    sources_folder = ""
    source_patterns: tuple[str, ...] = ()
    lock_message = ""
    environment: Mapping[str, str] = {}

    def __init__(self, host: Host, lock_seconds: int) -> None:
        self.host, self.lock_seconds = host, lock_seconds
        self.folder = ""
        self.checking = False
        self.warning = ""
        # The recipe's repositories for which the host's own entry serves.
        self.borrowed: list[str] = []
        # The site's own certificates. A plan needs them before the host trusts them.
        self.ca: str | None = None

    @staticmethod
    def version_order(version: str) -> tuple[Any, ...]:
        """A sort key for this manager's versions."""
        raise NotImplementedError

    def installed(self) -> dict[str, list[str]]:
        """The packages that are wholly installed."""
        raise NotImplementedError

    def held(self) -> set[str]:
        raise NotImplementedError

    def locks(self, changes: Sequence[Change], ours: Collection[str]) -> dict[Change, str]:
        """The changes that a hold or lock of the site's forbids, each with that setting. `ours` are held by us."""
        raise NotImplementedError

    def bans(self, changes: Sequence[Change]) -> dict[Change, str]:
        """The installs that a pin of the site's forbids, each with that pin. It takes a workspace."""
        return {}

    def outranked(self, install: Mapping[str, str]) -> list[str]:
        """A description of each pin of the site's that would have another version than these."""
        return []

    def set_holds(self, hold: Mapping[str, str], release: Sequence[str]) -> None:
        raise NotImplementedError

    def key_path(self, name: str) -> str:
        raise NotImplementedError

    def key_content(self, repository: Resource, keys: Sequence[Key]) -> bytes:
        """The content of a repository's key file."""
        raise NotImplementedError

    def source(self, repository: Resource, key: str) -> tuple[str, str]:
        """The path and text of a repository's entry."""
        raise NotImplementedError

    def pin(self, name: str, patterns: Sequence[str], version: str) -> tuple[str, str] | None:
        """A file that keeps a set's dependencies at its version, where the manager has such a thing."""
        return None

    def prepare(self, files: Mapping[str, str | None], unlocked: Iterable[str]) -> None:
        """Lay out the workspace. `files` replace the host's own; the `unlocked` packages may change."""
        raise NotImplementedError

    def enable(self, repositories: Sequence[str]) -> None:
        """Use some of the host's own disabled repositories, such as CRB, for our transactions alone."""

    def refresh(self, repositories: Sequence[Resource]) -> None:
        raise NotImplementedError

    def available(self, names: Sequence[str]) -> dict[str, list[str]]:
        raise NotImplementedError

    def excluded(self, name: str) -> tuple[str, list[str]]:
        """The site's setting that hides a package from `available`, and the versions on offer without it."""
        return "", []

    def names(self, prefix: str) -> list[str]:
        raise NotImplementedError

    def dependencies(self, name: str) -> dict[str, str]:
        """What each version of a package requires, in the manager's own words."""
        raise NotImplementedError

    def with_dependencies(self, wanted: Transaction) -> Transaction:
        """The request, with whatever the manager must be told to take along."""
        return wanted

    def simulate(self, wanted: Transaction) -> Transaction:
        """All that a request would install and remove."""
        raise NotImplementedError

    def download(self, wanted: Transaction) -> None:
        raise NotImplementedError

    def commit(self, wanted: Transaction) -> None:
        raise NotImplementedError

    def purge(self, names: Sequence[str]) -> None:
        """Remove the configuration files that these packages left. A change of version never does."""

    def save(self, packages: Mapping[str, str], folder: str) -> Output:
        """Download installed versions into a folder."""
        raise NotImplementedError

    def saved(self, folder: str) -> dict[tuple[str, str], str]:
        """The package files in a folder, by name and version."""
        raise NotImplementedError

    def commit_files(self, files: Sequence[str], remove: Sequence[str]) -> None:
        """Install package files with no repository at all."""
        raise NotImplementedError

    def half_installed(self) -> dict[str, str]:
        """What an interrupted or failed transaction left unpacked and not configured."""
        return {}

    def has_foreign_source(self, url: str) -> bool:
        """Whether the host's owner has already added a repository. A second entry with another key breaks apt."""
        paths = [path for glob in self.source_patterns for path in self.host.glob(glob) if "/accel-fleet-" not in path]
        sections = [part for path in paths for part in re.split(r"\n\s*\n|\n(?=\[)", self.host.value(path))]
        off = re.compile(r"^\s*enabled\s*[=:]\s*(0|no|false)", re.MULTILINE | re.IGNORECASE)
        return any(names_source(section, url) and not off.search(section) for section in sections)

    def copy_folder(self, source: str, name: str, files: Mapping[str, str | None]) -> str:
        """Copy one of the host's folders into the workspace, with `files` laid over it."""
        target = f"{self.folder}/{name}"
        shutil.rmtree(target, ignore_errors=True)
        os.makedirs(target)
        paths = [path for path in self.host.glob(f"{source}/*") if os.path.isfile(self.host.path(path))]
        texts = {**{path: self.copied(self.host.read(path) or "") for path in paths}, **files}
        for path, text in texts.items():
            if text is not None and os.path.dirname(path) == source:
                self.put(f"{name}/{os.path.basename(path)}", text)
        return target

    def copied(self, text: str) -> str:
        """One of the host's files as the workspace needs it."""
        return text

    def put(self, name: str, text: str) -> str:
        """Write a file in the workspace, and return its path. Only root may read it, since sources hold passwords."""
        with open(os.open(f"{self.folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(encode(text))
        return f"{self.folder}/{name}"

    def put_trust(self) -> str | None:
        """Write a file of all the certificates to trust, and return its path. None if the site has no CA of its own."""
        if not self.ca:
            return None
        path = self.put("trust.pem", with_system_roots(self.ca))
        os.chmod(path, 0o644)  # apt downloads as a user of its own.
        return path

    def call(self, argv: Sequence[str], timeout: float = BUILD_SECONDS) -> Output:
        """Run the manager, waiting while another program holds its lock."""
        if not shutil.which(argv[0], path=f"{os.environ.get('PATH', '')}:/usr/bin:/bin"):
            raise FleetError(f"{argv[0]} is needed to manage this system's packages, and is missing. Install it.")
        deadline = time.monotonic() + self.lock_seconds
        while True:
            result = self.host.run(argv, timeout, self.environment)
            if result.ok or not re.search(self.lock_message, result.out + result.err):
                return result
            if time.monotonic() >= deadline:
                raise FleetError(
                    f"Another program has held the package lock for {self.lock_seconds} s: {result.reason} "
                    "Let it finish, or raise accel_package_lock_timeout."
                )
            time.sleep(2)

    def must(self, doing: str, argv: Sequence[str], timeout: float = BUILD_SECONDS) -> str:
        result = self.call(argv, timeout)
        if not result.ok:
            raise self.failure(doing, result)
        return result.out

    def failure(self, doing: str, result: Output) -> FleetError:
        lines = [line.strip() for line in f"{result.out}\n{result.err}".splitlines()]
        relevant = [
            line for line in lines if re.search(r"^(E:|Error|Problem|- )|Depends:|[Cc]onflicts|No space|failed", line)
        ]
        cause = " ".join(list(dict.fromkeys(relevant))[:8])[:1200] or result.reason
        if result.rc and result.rc < 0:
            cause = f"the package manager was killed by signal {-result.rc}. The next run takes its work up again."
        return FleetError(f"Could not {doing}: {cause}", stdout=result.out[-4000:], stderr=result.err[-4000:])

    def unreadable(self, repository: Resource, reason: str) -> FleetError:
        return FleetError(
            f"Could not read the repository {shown(repository['url'])}: {shown(reason)} {remedy(reason)} "
            "Check also that the repository exists for this system and version."
        )
