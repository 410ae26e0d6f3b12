"""Small file helpers, for both sides of a node's wall."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The one folder that a node shares with the host.
SHARED = Path("/.lab")

Data = dict[str, Any]


class Refusal(Exception):
    """A stand-in says no: the message goes to standard error, and the program ends with `status`."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def put(path: str | Path, content: str | bytes, mode: int | None = None) -> None:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if mode is not None:
        path.chmod(mode)


def attributes(folder: Path, values: Mapping[str, object]) -> None:
    """One line a file, as in sysfs."""
    for name, value in values.items():
        put(folder / name, value if isinstance(value, bytes) else f"{value}\n")


def link(path: Path, target: Path) -> None:
    """A relative link, so that the tree is right wherever it is mounted."""
    if not path.is_symlink():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(target, path.parent))


def remove(path: str | Path) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def load(path: str | Path) -> Data:
    try:
        return json.loads(Path(path).read_bytes())
    except FileNotFoundError:
        return {}


def save(path: Path, data: object) -> None:
    """Replace a JSON file atomically: the other side may be reading it."""
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    put(scratch, json.dumps(data, indent=1), 0o644)
    scratch.replace(path)


def by_version(text: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(text))]


def drop_ins(name: str) -> list[str]:
    """The lines of a set of folders such as modprobe.d: files by name, and /etc over /run over /usr/lib."""
    files = {file.name: file for top in ("/usr/lib", "/run", "/etc") for file in Path(top, name).glob("*.conf")}
    lines = [
        line.strip() for _, file in sorted(files.items()) if file.is_file() for line in file.read_text().splitlines()
    ]
    return [line for line in lines if line and line[0] not in "#;"]


def option(args: list[str], *names: str) -> str | None:
    """Take `--name value` or `--name=value` out of `args`."""
    for at, word in enumerate(args):
        name, equals, value = word.partition("=")
        if name in names and (equals or at + 1 < len(args)):
            del args[at]
            return value if equals else args.pop(at)
    return None
