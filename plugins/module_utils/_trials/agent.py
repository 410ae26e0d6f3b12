"""The process that runs a host's tests for as long as the controller keeps calling, and then removes every trace.

Tests on many hosts must run at once and for hours, so they can't be children of a task. The controller and this
process talk through files in the claim's folder.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import re
import shutil
import signal
import time
from typing import Any, Callable, Mapping

from .._claim import FOLDER, LOCK, is_claimed
from .._diag.run import GRACE
from .._errors import FleetError
from .._facts.shapes import Facts
from .._host import Host, poll
from .containers import Containers, client_of
from .orders import KEYS, PULLED, carry_out

# The run that has the claim. Each of its calls touches this file.
_HOLDER = f"{FOLDER}/holder"
_ORDER, _OUTCOME, _END = f"{FOLDER}/order.json", f"{FOLDER}/outcome.json", f"{FOLDER}/end"
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_PAUSE = 0.2
# To end a diagnostic, remove a container and remove its images.
_CLEANING = 900


def start(host: Host, facts: Facts, run: str, keys: Mapping[str, str], seconds: int) -> bool:
    """Claim the host, until `seconds` pass without a call. False if a run that still calls has it."""
    called = _last_call(host)
    _wait(lambda: not is_claimed(host) or _last_call(host) not in (called, None), seconds + _CLEANING)
    if is_claimed(host):
        return False
    os.makedirs(KEYS, 0o700, exist_ok=True)
    os.chmod(FOLDER, 0o700)
    with open(LOCK, "wb") as lock:
        # Whoever asks whether the host is claimed has the lock for a moment.
        if not _wait(lambda: _take(lock.fileno()), 1):
            return False
        for path in (_ORDER, _OUTCOME, _END):
            host.remove(path)
        for name, text in keys.items():
            host.write(f"{KEYS}/{name}", text.encode(), 0o600)
        host.write(_HOLDER, run.encode())
        if (child := os.fork()) == 0:
            _detached(lambda: _Agent(host, facts, seconds).serve())
        os.waitpid(child, 0)
    return True


def exchange(host: Host, run: str, order: Mapping[str, Any] | None, patience: float) -> dict[str, Any] | None:
    """Have this order carried out in place of any other. Returns its outcome, if that comes within `patience`."""
    if not _is_ours(host, run):
        raise FleetError("The process that ran its tests has ended: the host has rebooted, or the run has stalled.")
    os.utime(_HOLDER)
    if _read(host, _ORDER).get("id") != (order or {}).get("id"):
        host.write(_ORDER, json.dumps(order or {}).encode(), 0o600)
    if order and _wait(lambda: _read(host, _OUTCOME).get("id") == order["id"], patience):
        return _read(host, _OUTCOME)
    return None


def end(host: Host, run: str) -> None:
    if _is_ours(host, run):
        host.write(_END, b"")
        _wait(lambda: not host.exists(FOLDER) or not is_claimed(host), _CLEANING)


class _Agent:
    def __init__(self, host: Host, facts: Facts, seconds: int) -> None:
        self.host, self.facts, self.seconds = host, facts, seconds
        self.order: dict[str, Any] = {}
        self.stopped = False

    def serve(self) -> None:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_NAME, b"accel-test", 0, 0, 0)
        # sshd and Open MPI leave their sessions. As orphans they come to us, and can still be found.
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGTERM, lambda *_unused: setattr(self, "stopped", True))
        called, heard = _last_call(self.host), time.monotonic()
        try:
            while not (self.stopped or self.host.exists(_END)) and time.monotonic() - heard < self.seconds:
                if (order := _read(self.host, _ORDER)) != self.order:
                    self._stop()
                    self.order = order
                    if order and os.fork() == 0:
                        self._work()
                _reap()
                time.sleep(_PAUSE)
                if (call := _last_call(self.host)) != called:
                    called, heard = call, time.monotonic()
        finally:
            self._stop()
            for image in set(self.host.value(PULLED).split()):
                self._containers().remove_image(image)
            shutil.rmtree(FOLDER, ignore_errors=True)

    def _work(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            try:
                outcome = carry_out(self.host, self.facts, self.order)
            except Exception as error:
                outcome = {"started": False, "passed": False, "output": str(error) or repr(error)}
            self.host.write(_OUTCOME, json.dumps({**outcome, "id": self.order["id"]}).encode())
        finally:
            os._exit(0)

    def _stop(self) -> None:
        """End all that the order has started. dcgmi needs a moment to stop the host engine's test."""
        for number, seconds in ((signal.SIGTERM, GRACE if "diag" in self.order else 2), (signal.SIGKILL, 10)):
            for pid in _descendants(self.host):
                with contextlib.suppress(OSError):
                    os.kill(pid, number)
            _wait(lambda: not _descendants(self.host), seconds)
        if self.order.get("image"):
            self._containers().remove_container()

    def _containers(self) -> Containers:
        return Containers(self.host, client_of(self.host, self.facts) or "docker")


def _detached(work: Callable[[], None]) -> None:
    """Go on in a session of our own, with nothing open that SSH would wait for."""
    try:
        os.setsid()
        if os.fork() == 0:
            os.chdir("/")
            null = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(null, stream)
            work()
    finally:
        os._exit(0)


def _descendants(host: Host) -> list[int]:
    _reap()
    children: dict[int, list[int]] = {}
    for process in host.glob("/proc/[0-9]*"):
        if parent := re.search(r"(?m)^PPid:\s*([0-9]+)", host.value(f"{process}/status")):
            children.setdefault(int(parent[1]), []).append(int(os.path.basename(process)))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_ours(host: Host, run: str) -> bool:
    return is_claimed(host) and host.value(_HOLDER) == run


def _last_call(host: Host) -> int | None:
    try:
        return os.stat(host.path(_HOLDER)).st_mtime_ns
    except OSError:
        return None


def _read(host: Host, path: str) -> dict[str, Any]:
    return dict(json.loads(host.value(path) or "{}"))


def _wait(done: Callable[[], bool], seconds: float) -> bool:
    return poll(done, bool, seconds, _PAUSE)
