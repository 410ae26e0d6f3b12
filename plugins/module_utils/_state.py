"""Read and write the host's state file, whose format is in docs/nodes.md.

It holds what we changed, what stood there before, and the commands, restarts and reboots that are still owed.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from typing import Any, Iterable, Iterator, TypedDict

from ._errors import FleetError
from ._host import Host
from ._resources import Resource

FOLDER = "/var/lib/accel-fleet"
PATH = f"{FOLDER}/state.json"
FORMAT = 1
_LOCK = "/run/accel-fleet.lock"
# An image may have no /run.
_IMAGE_LOCK = "/.accel-fleet.lock"
_LOCK_SECONDS = 900
_SHAPE: dict[str, Any] = {
    "records": dict,
    "commands": list,
    "restarts": dict,
    "reboots": dict,
    "verified": bool,
    "good": (dict, type(None)),
    "rollback": (dict, type(None)),
}


class FileEdit(TypedDict):
    """The whole text of someone else's file before and after one edit of ours. None means no file."""

    before: str | None
    after: str | None


class LinkRecord(TypedDict):
    """A rail's interface as it was before us, and every address and routing table that we have given it since."""

    mtu: int | None
    up: bool
    addresses: list[str]
    tables: list[int]


class Record(TypedDict, total=False):
    """What one step changed, and what its undo needs.

    Every stored record has `kind` and `scope`, and its kind decides which other keys it has. No key is required here,
    because an empty dict stands for "no record".
    """

    kind: str
    scope: str

    # file: the earlier text, or None for no file. value: the earlier value of each path.
    before: Any

    # file and edit
    folders: list[str]  # The folders that we created for it.
    effects: dict[str, Any]  # The command, restart or reboot that must follow its undo.
    validate: list[str] | None  # The command that checks it before that restart.
    mode: int | None  # The mode of the earlier file.
    secret: bool
    of_packages: bool
    sha256: str | None  # Only for a signing key.
    arguments: list[str]  # Only for a GRUB file: our kernel arguments in it.
    edits: list[FileEdit]

    # packages
    version: str | None  # An installer has this key too.
    edition: str | None  # The release that the vendor keeps in a repository of its own.
    former: list[str]  # The versions that an unfinished change is leaving.
    requested: list[str]  # The packages that the recipe named.
    added: list[str]  # The set's packages that we installed. grubby: the kernel arguments that we added.
    pulled: list[str]  # Other packages that came as dependencies.
    relatives: list[str]  # The added packages that share the set's version and that the recipe does not name.
    replaced: dict[str, str]  # The site's packages that we replaced, with their versions.
    modules: list[str]  # Its kernel modules. An installer has this key too.

    # hold
    names: list[str]
    versions: dict[str, str | None]

    # installer and cdi
    ours: bool  # It was not there before us.
    uninstall: list[str] | None

    # service
    enabled: bool  # It was enabled before us.
    running: bool  # It was running before us. installer: it was started and has not finished.
    boot_only: bool
    harmless: bool
    # gpu. It has `running` while a change of MIG is unfinished.
    vendor: str
    declared: dict[str, Any]  # The variables' values, which stay while those are unset.
    cards: dict[str, dict[str, dict[str, Any]]]  # By address and by setting: `before` us, and our `value`.
    # program
    writes: list[str]

    # value
    value: str

    # rails
    links: dict[str, LinkRecord]  # By interface.

    # lossless
    undo: str | None  # The shell command that puts the earlier value back.

    # nccl
    created: bool

    # rebuild: the DKMS sources to build again, or None for all of them.
    sources: list[str] | None


class Write(FileEdit):
    """One write to a file, with what is needed to take it back."""

    path: str
    mode: int | None  # The mode of the earlier file.
    validate: list[str] | None  # The command with which the program checks its files.
    key: str
    record: Record  # The record of that key before the write.


class OwedCommand(TypedDict):
    """A command that is still to run. `reboot` is the reason for a reboot after it, if it needs one."""

    component: str
    argv: list[str]
    reboot: str | None


class _Owed(TypedDict):
    component: str


class OwedRestart(_Owed, total=False):
    """A restart that a unit still needs. A stored one always has `invocation` and `files`."""

    deferred: bool
    invocation: str | None  # systemd's id of the invocation that has the old configuration.
    files: dict[str, str | None]  # The files as that invocation read them.
    writes: list[Write]  # Our writes to them since, oldest first. The first release listed none.
    restarting: bool  # We have begun the restart.


class OwedReboot(_Owed, total=False):
    """A reboot that the host still needs. A stored one always has `boot_id`."""

    deferred: bool
    boot_id: str


class _SavedRecipe(TypedDict):
    scopes: list[str]
    resources: list[Resource]


class GoodState(_SavedRecipe, total=False):
    """A recipe that verified, with its versions pinned. Only a stack that someone else installed has no `kernel`."""

    kernel: str
    recipes: int  # The generation of the built-in recipes that it came from. The first release wrote none.
    settings: dict[str, Any]  # Those that stay while their variables are unset, if it had any.


class RollbackPoint(GoodState):
    """The good state that a rollback returns to."""

    packages: dict[str, str | None]  # Each changed package's earlier version, or None if it was not installed.
    other_kernel: bool
    time: int


class State:
    """The state file's content, which serves undo, rollback and resuming an interrupted run.

    Where it disagrees with what is observed on the machine, the machine is believed.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        text = host.read(PATH)
        self.stored = text is not None
        data = {} if text is None else _parse(text)
        self.records: dict[str, Record] = data.get("records", {})
        self.commands: list[OwedCommand] = data.get("commands", [])
        self.restarts: dict[str, OwedRestart] = data.get("restarts", {})
        self.reboots: dict[str, OwedReboot] = data.get("reboots", {})
        self.verified: bool = data.get("verified", False)
        self.good: GoodState | None = data.get("good")
        self.rollback: RollbackPoint | None = data.get("rollback")
        # The packages of a transaction of ours that has not ended.
        self.installing: list[str] = data.get("installing", [])

    def begin_install(self, names: Iterable[str]) -> None:
        """Record that these packages are about to change, so that a later run knows who left them unfinished."""
        self.installing = sorted({*self.installing, *names})

    def good_resources(self) -> list[Resource]:
        """The resources of the recipe that last verified, if there is one."""
        return self.good.get("resources", []) if self.good else []

    def rollback_packages(self) -> dict[str, str | None]:
        """The package versions that a rollback would return to, if there is a rollback point."""
        return self.rollback.get("packages", {}) if self.rollback else {}

    def save(self) -> None:
        data = {"format": FORMAT, **{name: getattr(self, name) for name in _SHAPE}}
        if self.installing:
            data["installing"] = self.installing
        self._host.write(PATH, json.dumps(data, indent=1).encode() + b"\n", 0o600)
        self.stored = True

    def delete(self) -> None:
        self._host.remove(PATH)
        with contextlib.suppress(OSError):
            os.rmdir(self._host.path(FOLDER))
        self.stored = False


def _parse(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except ValueError as error:
        raise _damaged(str(error)) from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise _damaged("it names no format")
    if data["format"] > FORMAT:
        raise FleetError(
            f"{PATH} has format {data['format']}, from a newer accel.fleet; this release reads format {FORMAT}. "
            "Upgrade the collection. The file was not touched."
        )
    for name, kind in _SHAPE.items():
        if name not in data or not isinstance(data[name], kind):
            raise _damaged(f"'{name}' is missing or malformed")
    if not isinstance(data.get("installing", []), list):
        raise _damaged("'installing' is malformed")
    for key, record in data["records"].items():
        if not isinstance(record, dict) or not {"kind", "scope"} <= set(record):
            raise _damaged(f"the record '{key}' is malformed")
    return data


def _damaged(why: str) -> FleetError:
    return FleetError(
        f"{PATH} is damaged: {why}. Restore it from a backup, or move it aside and run again; without it, "
        "earlier changes can't be undone. The file was not touched."
    )


@contextlib.contextmanager
def locked(host: Host, shared: bool) -> Iterator[None]:
    """Keep two runs off one machine, by a lock on a file that only its owner can open.

    The file exists only while a run may change the machine. Check mode waits for such a run, and creates nothing.
    """
    path = host.path(_LOCK if host.live or host.exists("/run") else _IMAGE_LOCK)
    for _second in range(_LOCK_SECONDS):
        try:
            descriptor = _lock(path, shared)
            break
        except BlockingIOError:
            time.sleep(1)
        except OSError as error:
            raise FleetError(
                f"Could not lock {path}: {error.strerror}. Run with become: true, and check that it can be written."
            ) from error
    else:
        raise FleetError(f"Another accel.fleet run has been changing this host for {_LOCK_SECONDS} s. Let it end.")
    try:
        yield
    finally:
        if descriptor is not None:
            if not shared:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
            os.close(descriptor)


def _lock(path: str, shared: bool) -> int | None:
    """Lock a file and return its descriptor, or raise BlockingIOError. None if check mode finds none to open."""
    if shared and not os.access(path, os.R_OK):
        return None
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with contextlib.ExitStack() as on_failure:
        try:
            descriptor = os.open(path, os.O_NOFOLLOW | (os.O_RDONLY if shared else os.O_RDWR | os.O_CREAT), 0o600)
            on_failure.callback(os.close, descriptor)
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            removed = not os.path.samestat(os.fstat(descriptor), os.stat(path))
        except FileNotFoundError:
            removed = True
        if removed:
            # The run before has just ended and removed the file, so a lock on that one keeps nobody out.
            raise BlockingIOError
        on_failure.pop_all()
    return descriptor
