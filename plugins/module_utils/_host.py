"""The machine that a module works on: its files, beneath an optional root, and its programs."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from typing import IO, Any, Callable, Mapping, Sequence, TypeVar

from ._errors import FleetError

_T = TypeVar("_T")
MAX_BYTES = 16 * 1024 * 1024
# Marks a file on the machine as ours.
HEADER = "# Managed by accel.fleet. Changes here are overwritten.\n"
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MAX_LINKS = 40
_PIECE = 65536


@dataclass(frozen=True)
class Output:
    """What a program did. `rc` is None when it passed its deadline, and 127 when it could not start."""

    rc: int | None
    out: str
    err: str

    @property
    def ok(self) -> bool:
        return self.rc == 0

    @property
    def reason(self) -> str:
        """The last lines that the program printed, joined into one."""
        lines = [line.strip() for line in (self.err.strip() or self.out).splitlines() if line.strip()]
        return " ".join(lines[-6:]) or f"exit status {self.rc}"


def decode(data: bytes) -> str:
    """Decode bytes so that `encode` gives the same bytes back, even if they are not UTF-8."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def poll(look: Callable[[], _T], is_final: Callable[[_T], object], seconds: float, pause: float) -> _T:
    """Look until the answer is final or `seconds` have passed, and return the last answer. It looks at least once."""
    deadline = time.monotonic() + seconds
    while True:
        found = look()
        if is_final(found) or time.monotonic() >= deadline:
            return found
        time.sleep(pause)


def sha256(text: str | None) -> str | None:
    """The hash of a file's text, or None for no file."""
    import hashlib  # Here, since accel-fleet-check has no use for it and must start fast.

    return None if text is None else hashlib.sha256(encode(text)).hexdigest()


class Host:
    """Reads and writes a machine's files and runs its programs.

    With a `root`, the machine is an image in that folder, and `live` is false. Every path given to or returned by a
    method is the machine's own, without the root in front.
    """

    def __init__(self, root: str | None = None) -> None:
        self.root = os.path.realpath(root or "/")
        if not os.path.isdir(self.root):
            raise FleetError(f"root {root} is not a directory. Create it, or leave the option out.")
        self.live = self.root == "/"
        self._answers: dict[object, Any] = {}

    def resolve(self, path: str) -> str:
        """Follow symbolic links as the machine would, so that an absolute one stays beneath the root."""
        if self.live:
            return os.path.realpath(path)
        done, todo, links = "/", path.split("/"), 0
        while todo:
            step = os.path.normpath(os.path.join(done, todo.pop(0)))
            if not os.path.islink(self.root + step):
                done = step
                continue
            links += 1
            if links > _MAX_LINKS:
                raise FleetError(f"{path} is a loop of symbolic links. Remove the link {step}.")
            target = os.readlink(self.root + step)
            todo[:0] = target.split("/")
            done = "/" if target.startswith("/") else done
        return done

    def path(self, path: str) -> str:
        """Where this process finds one of the machine's paths."""
        return path if self.live else self.root + self.resolve(path)

    def exists(self, path: str) -> bool:
        return os.path.exists(self.path(path))

    def not_a_file(self, path: str) -> str | None:
        """Say what stands at a path, if it is neither a regular file, a link to one, nor nothing."""
        target = self.resolve(path)
        if f"{target}/".startswith("/dev/null/"):
            return f"{path} is masked by a link to /dev/null"
        if os.path.isfile(self.path(path)):
            return None
        if target != os.path.join(self.resolve(os.path.dirname(path)), os.path.basename(path)):
            return f"{path} is a link to {target}, which is not a regular file"
        return f"{path} is not a regular file" if self.exists(path) else None

    def require_file(self, path: str) -> None:
        """Refuse a path at which a write would replace a device or defeat a mask."""
        if found := self.not_a_file(path):
            raise FleetError(
                f"{found}, and this host's recipe writes that file. Remove what is there, or leave the setting out "
                "with its variable or in accel_layers."
            )

    def glob(self, pattern: str) -> list[str]:
        prefix = "" if self.live else self.root
        return sorted(found[len(prefix) :] for found in glob.glob(glob.escape(prefix) + pattern))

    def read_bytes(self, path: str, most_bytes: int = MAX_BYTES) -> bytes | None:
        """A file's content, or None if there is none. A file that exists and can't be read is an error."""
        try:
            with open(self.path(path), "rb") as file:
                # In pieces: /proc/sys allocates whatever size is asked for, and refuses a large one.
                pieces = iter(lambda: file.read(_PIECE), b"")
                data = b"".join(itertools.islice(pieces, most_bytes // _PIECE + 1))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            remedy = "Run with become: true." if isinstance(error, PermissionError) else "Check the file."
            raise FleetError(f"Could not read {path}: {error.strerror}. {remedy}") from error
        if len(data) > most_bytes:
            raise FleetError(f"{path} is larger than {most_bytes >> 20} MiB. Check that it is the right file.")
        return data

    def read(self, path: str) -> str | None:
        data = self.read_bytes(path)
        return None if data is None else decode(data)

    def value(self, path: str) -> str:
        """A sysfs or procfs attribute, stripped; empty where it is missing or unreadable."""
        try:
            return (self.read(path) or "").strip()
        except FleetError:
            return ""

    def write(self, path: str, data: bytes, mode: int | None = None) -> None:
        """Replace a file atomically. It keeps its owner, extended attributes and, unless one is given, its mode."""
        self.require_file(path)
        self._answers.clear()
        target = self.path(self.resolve(path))
        folder = os.path.dirname(target)
        scratch = os.path.join(folder, f".{os.path.basename(target)}.accel-fleet~")
        umask = os.umask(0o022)
        try:
            os.makedirs(folder, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(scratch)
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if os.path.exists(target):
                old = os.stat(target)
                os.chown(scratch, old.st_uid, old.st_gid)
                shutil.copystat(target, scratch)
                os.utime(scratch)
            elif mode is None:
                mode = 0o644
            if mode is not None:
                os.chmod(scratch, mode)
            os.replace(scratch, target)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(scratch)
            raise FleetError(f"Could not write {path}: {error.strerror}. The file is as it was.") from error
        finally:
            os.umask(umask)

    def remove(self, path: str) -> None:
        self._answers.clear()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path(path))

    def which(self, program: str) -> str | None:
        """The path of one of the machine's programs, given by name or by path. None if it is missing."""
        if "/" in program:
            return program if os.access(self.path(program), os.X_OK) else None
        folders = (_search_path() if self.live else _SYSTEM_PATH).split(":")
        return next((f"{f}/{program}" for f in folders if f and self.which(f"{f}/{program}")), None)

    def run(
        self,
        argv: Sequence[str],
        timeout: float = 120,
        env: Mapping[str, str] | None = None,
        grace: float = 0,
        most_bytes: int = MAX_BYTES,
    ) -> Output:
        """Run a program of the running system, without a shell.

        The deadline holds even when the child sits in uninterruptible sleep: its output goes to files, and nobody
        waits for it after the kill. With `grace`, SIGTERM comes that many seconds before the kill.
        """
        self._answers.clear()
        return self._start(argv, timeout, env, grace, most_bytes)

    def ask(self, *argv: str, timeout: float = 120) -> Output:
        """Run a program that only reads. Its output is cached until anything is run, written or removed."""
        if argv not in self._answers:
            self._answers[argv] = self._start(argv, timeout, None, 0, MAX_BYTES)
        return self._answers[argv]

    def recall(self, reader: Callable[[Host], _T]) -> _T:
        """What a function that only reads gives for this host, cached like `ask`. Callers must not change it."""
        if reader not in self._answers:
            self._answers[reader] = reader(self)
        return self._answers[reader]

    def forget_answers(self) -> None:
        """Have `ask` ask again, for a state that changes by itself."""
        self._answers.clear()

    def _start(
        self, argv: Sequence[str], timeout: float, env: Mapping[str, str] | None, grace: float, most_bytes: int
    ) -> Output:
        environment = {**os.environ, "PATH": _search_path(), "LC_ALL": "C", **(env or {})}
        with _spool() as out, _spool() as err:
            try:
                child = subprocess.Popen(
                    list(argv), stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment,
                    start_new_session=True,
                )  # fmt: skip
            except OSError as error:
                return Output(127, "", f"{argv[0]}: {error.strerror}")
            # Popen's own time-out polls, and learns of the end up to 50 ms late.
            waiter = threading.Thread(target=child.wait, daemon=True)
            waiter.start()
            waiter.join(timeout)
            if not waiter.is_alive():
                return Output(child.returncode, _spooled(out, argv, most_bytes), _spooled(err, argv, most_bytes))
            with contextlib.suppress(OSError):
                if grace:
                    os.killpg(child.pid, signal.SIGTERM)
                    waiter.join(grace)
                os.killpg(child.pid, signal.SIGKILL)
            return Output(None, "", f"{argv[0]} gave no answer in {timeout:g} s")

    def must(self, doing: str, argv: Sequence[str], timeout: float = 120, env: Mapping[str, str] | None = None) -> str:
        """Run a program that has to succeed. `doing` completes "Could not ..."."""
        result = self.run(argv, timeout, env)
        if not result.ok:
            raise FleetError(f"Could not {doing}: {result.reason}", cmd=list(argv), stdout=result.out[-4000:])
        return result.out


def _search_path() -> str:
    return f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}".lstrip(":")


def _spool() -> IO[bytes]:
    """A temporary file for a program's output.

    It is in memory where the kernel offers that, so that a full disk can't swallow an error message.
    """
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("output"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


def _spooled(file: IO[bytes], argv: Sequence[str], most_bytes: int) -> str:
    file.seek(0)
    data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise FleetError(f"{argv[0]} printed more than {most_bytes >> 20} MiB. Run it by hand to see why.")
    return data.decode("utf-8", "replace")
