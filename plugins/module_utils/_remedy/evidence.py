"""Pack what a vendor asks for into one archive, within a limit on time and on size."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import tarfile
import time
from typing import Mapping, Sequence

from .._diag.run import DiagRequest, diagnose
from .._errors import FleetError
from .._facts.gather import gather
from .._health.amd import ROCM_SMI
from .._health.gaudi import HL_SMI
from .._host import Host
from .._nvidia_smi import IN_OPERATOR, find_program
from .._users import accelerator_users

KEPT = 3
_SUFFIX = ".tar.gz"
_COMMAND_SECONDS = 60
_JOURNAL = ["journalctl", "--quiet", "--no-pager", "--output=short-iso", "--lines=20000"]
_LOGS = ("/var/log/fabricmanager.log", "/var/log/nvidia-imex.log", "/var/log/nv-hostengine.log")
_BUG_REPORT = "nvidia-bug-report"


class Collection:
    """The parts, most telling first. One that does not fit, or takes too long, is named in `missing`."""

    def __init__(self, host: Host, seconds: int, most_bytes: int) -> None:
        self.host, self.deadline, self.room = host, time.monotonic() + seconds, most_bytes
        self.parts: dict[str, bytes] = {}
        self.missing: list[str] = []

    @property
    def seconds_left(self) -> int:
        return int(self.deadline - time.monotonic())

    def collect(self, given: Mapping[str, str]) -> None:
        for name, text in given.items():
            self.add(name, text.encode())
        if not self.host.live:
            self.add_logs(["/var/log/dmesg", *_LOGS])
            return
        self.add_output("dmesg.txt", ["dmesg"])
        self.add_output("kernel-previous-boot.txt", [*_JOURNAL, "--dmesg", "--boot=-1"])
        self.add_logs(_LOGS)
        self.add_output("rocm-smi.json", ROCM_SMI)
        self.add_output("hl-smi.csv", HL_SMI)
        answers = True
        if smi := find_program(self.host):
            self.add_output("nvidia-units.txt", [*_JOURNAL, "--boot", "--unit=nvidia-*"])
            answers = self.add_output("nvidia-smi.xml", [*smi, "-q", "-x"])
            self.add_bug_report(smi[:-1] if smi == IN_OPERATOR else [])
        self.add_diagnosis(answers)

    def add(self, name: str, data: bytes) -> None:
        """A log may take an eighth of the room that is left, and keeps its end."""
        share = self.room // 8 if name.endswith((".txt", ".log")) else self.room
        if len(data) > share and name.endswith((".txt", ".log")):
            self.missing.append(f"{name}: all but its last {share} bytes")
            data = data[len(data) - share :]
        if len(data) > share:
            self.missing.append(f"{name}: it passes the limit on size")
        else:
            self.parts[name] = data
            self.room -= len(data)

    def add_output(self, name: str, argv: Sequence[str]) -> bool:
        """Add a program's output as a part. False if the program is there and did not end."""
        if not self.host.which(argv[0]):
            return True
        if self.seconds_left < 1:
            self.missing.append(f"{name}: the time was up")
            return False
        try:
            output = self.host.run(argv, min(_COMMAND_SECONDS, max(1, self.seconds_left // 4)))
        except FleetError as error:
            self.missing.append(f"{name}: {error}")
            return True
        if output.rc is None:
            self.missing.append(f"{name}: {output.err}")
        else:
            self.add(name, (output.out + output.err).encode())
        return output.rc is not None

    def add_logs(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError), open(self.host.path(path), "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - self.room))
                self.add(f"{os.path.splitext(os.path.basename(path))[0]}.log", file.read(self.room))

    def add_bug_report(self, chroot: Sequence[str]) -> None:
        """The script adds `.gz` to the name that it is given. If it hangs, what it has written so far is kept."""
        folder, name = "/run/accel-fleet-bug-report", f"{_BUG_REPORT}.log.gz"
        outside = "".join(chroot[1:]) + folder
        shutil.rmtree(outside, ignore_errors=True)
        os.makedirs(outside, 0o700)
        try:
            command = [*chroot, f"{_BUG_REPORT}.sh", "--safe-mode", "--output-file", f"{folder}/{_BUG_REPORT}.log"]
            output = self.host.run(command, max(1, self.seconds_left * 3 // 4))
            if not output.ok:
                self.missing.append(f"{name}: {output.reason}")
            with contextlib.suppress(FileNotFoundError), open(f"{outside}/{name}", "rb") as file:
                self.add(name, file.read(self.room + 1))
        finally:
            shutil.rmtree(outside, ignore_errors=True)

    def add_diagnosis(self, answers: bool) -> None:
        reasons = {
            "the driver does not answer": not answers,
            "work still has the accelerators": bool(accelerator_users(self.host)),
            "the time was up": self.seconds_left < 1,
        }
        if reason := next((reason for reason, holds in reasons.items() if holds), None):
            self.missing.append(f"diagnostic.json: {reason}")
        else:
            found = diagnose(self.host, gather(self.host), DiagRequest(level=1, timeout=max(1, self.seconds_left)))
            self.add("diagnostic.json", json.dumps(found, indent=1).encode())

    def packed(self, name: str) -> bytes:
        notes = {"missing.txt": "".join(f"{line}\n" for line in self.missing).encode()} if self.missing else {}
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for part, data in {**self.parts, **notes}.items():
                info = tarfile.TarInfo(f"{name}/{part}")
                info.size, info.mode, info.mtime = len(data), 0o600, int(time.time())
                archive.addfile(info, io.BytesIO(data))
        return buffer.getvalue()


def archives(host: Host, folder: str) -> list[str]:
    """Ours in a folder, oldest first: their names begin with their time."""
    return host.glob(f"{folder}/evidence-[0-9]*T[0-9]*Z-*{_SUFFIX}")


def find(host: Host, folder: str, key: str) -> str | None:
    return next((path for path in archives(host, folder) if path.endswith(f"-{key}{_SUFFIX}")), None)


def keep(host: Host, folder: str, name: str, data: bytes) -> str:
    """Write an archive for its owner alone, and remove all but the newest few. Returns its path."""
    path = f"{folder}/{name}{_SUFFIX}"
    os.makedirs(host.path(folder), 0o700, exist_ok=True)
    host.write(path, data, 0o600)
    for old in [each for each in archives(host, folder) if each != path][: 1 - KEPT]:
        host.remove(old)
    return path


def new_name(key: str) -> str:
    return f"evidence-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{key}"
