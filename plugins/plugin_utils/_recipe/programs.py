"""A part of the hosts' code as the sources of one program, which a host then keeps."""

from __future__ import annotations

import base64
import hashlib
import json
import posixpath
import re
import zlib
from pathlib import Path
from typing import Any

from ...module_utils import _program

_ROOT = Path(_program.__file__).parent
_PACKAGE = "accel_fleet"
_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# It is short-lived, so it spends no time on collecting garbage or on tearing the interpreter down.
_ENTRY = """import gc, os, sys

gc.disable()
from {package}.{module} import main

status = main(*{arguments!r})
sys.stdout.flush()
os._exit(status)
"""


class ProgramSources:
    """A program of one file, made of the hosts' code.

    It calls `main` of a file in module_utils with these arguments, and has every module that it may import.
    """

    def __init__(self, file: str, *arguments: Any) -> None:
        module = file.removesuffix(".py").replace("/", ".")
        entry = _ENTRY.format(package=_PACKAGE, module=module, arguments=json.loads(json.dumps(arguments)))
        modules = sorted({"__init__.py": "", **_imported_by(file)}.items())
        self.sources = {"__main__.py": entry, **{f"{_PACKAGE}/{name}": text for name, text in modules}}
        self._text = json.dumps(self.sources).encode()
        self.digest = hashlib.sha256(self._text).hexdigest()

    @property
    def packed(self) -> str:
        return base64.b64encode(zlib.compress(self._text)).decode()


def _imported_by(file: str) -> dict[str, str]:
    found: dict[str, str] = {}
    todo, tried = [file], set()
    while todo:
        name = todo.pop()
        if name in tried:
            continue
        tried.add(name)
        if not (_ROOT / name).is_file():
            continue
        found[name] = (_ROOT / name).read_text()
        todo.append(posixpath.join(posixpath.dirname(name), "__init__.py"))
        for dots, module, members in _IMPORT.findall(found[name]):
            base = posixpath.normpath(posixpath.join(name, *[".."] * len(dots), *module.split(".")))
            todo += [f"{base}.py", *(posixpath.normpath(f"{base}/{each}.py") for each in re.findall(r"\w+", members))]
    return found
