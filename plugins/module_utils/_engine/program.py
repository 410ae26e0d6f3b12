"""The step that installs a part of this code as a program of one file."""

from __future__ import annotations

import base64
import contextlib
import importlib.util
import io
import json
import marshal
import os
import sys
import zipfile
import zlib

from .._host import Host
from .._program import digest_of, with_header
from .files import missing_folders
from .step import HostChange, Step

# The flags and the hash of bytecode that is never held against its source: PEP 552.
_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)


def write_program(host: Host, path: str, digest: str, packed: str, mode: int) -> None:
    """Write a zip archive that Python runs. It has bytecode for this Python, so that it starts fast, and the source."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name, text in json.loads(zlib.decompress(base64.b64decode(packed))).items():
            files.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
            code = compile(text, f"{path}/{name}", "exec", dont_inherit=True, optimize=2)
            files.writestr(zipfile.ZipInfo(f"{name}c"), importlib.util.MAGIC_NUMBER + _UNCHECKED + marshal.dumps(code))
    python = sys.executable if host.live else "/usr/bin/python3"
    host.write(path, with_header(python, digest, archive.getvalue()), mode)


class Program(Step):
    kind = "program"

    def plan(self) -> list[HostChange]:
        self.host.require_file(self.name)
        same = digest_of(self.host, self.name) == self.resource["sha256"] and self.record
        return [] if same else [self.change("write")]

    def apply(self) -> None:
        record = self.remember({"folders": []})
        for stale in set(record.get("writes", [])) - set(self.resource["writes"]):
            self.host.remove(stale)
        record["writes"] = self.resource["writes"]
        folders = [folder for path in [self.name, *record["writes"]] for folder in missing_folders(self.host, path)]
        record["folders"] = list(dict.fromkeys(folders + record["folders"]))
        self.run.state.save()
        write_program(self.host, self.name, str(self.resource["sha256"]), self.resource["content"], 0o755)


class ProgramUndo(Step):
    """Removes it, with the files that it writes."""

    kind = "program"

    def plan(self) -> list[HostChange]:
        return [self.change("remove")] if self.record else []

    def apply(self) -> None:
        for path in [self.name, *self.record["writes"]]:
            self.host.remove(path)
        for folder in self.record["folders"]:
            with contextlib.suppress(OSError):
                os.rmdir(self.host.path(folder))
        self.forget()
