"""Background processes that outlive their starter and are ended by their recorded id."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path


def free_ports(count):
    """Unused loopback ports below the ephemeral range, so that no client takes one before its server binds."""
    ports = []
    while len(ports) < count:
        port = random.SystemRandom().randrange(10000, 30000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in ports:
                ports.append(port)
    return ports


def _started(pid):
    """When a living process started, which tells it from a later one with the same id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" and fields[17] == "1" else fields[19]


class Process:
    def __init__(self, folder, name):
        self.name = name
        self.record = folder / "run" / f"{name}.pid"
        self.log = folder / "logs" / f"{name}.log"

    @property
    def pid(self):
        if not self.record.exists():
            return None
        pid, started = self.record.read_text().split()
        return int(pid) if _started(pid) == started else None

    def start(self, command, cwd):
        if self.pid:
            return
        self.record.parent.mkdir(exist_ok=True)
        self.log.parent.mkdir(exist_ok=True)
        with self.log.open("a") as log:
            child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cwd,
                env={**os.environ, "GOMAXPROCS": "2", "GOGC": "150"},
                start_new_session=True,
            )
        self.record.write_text(f"{child.pid} {_started(child.pid)}")
        child.returncode = 0  # It is meant to outlive this handle.

    def stop(self):
        """Kill outright: the lab keeps nothing worth a graceful end, which takes an API server up to a minute."""
        if pid := self.pid:
            os.kill(pid, signal.SIGKILL)
            while self.pid:
                time.sleep(0.05)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
        self.record.unlink(missing_ok=True)
