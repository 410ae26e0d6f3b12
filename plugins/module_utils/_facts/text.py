"""Small readers for the files and links that facts come from."""

from __future__ import annotations

import os
import shlex

from .._host import Host, encode


def lines(host: Host, path: str) -> list[str]:
    """A text file's stripped lines, without empty ones and comments. An unreadable file has none."""
    stripped = (line.strip() for line in encode(host.value(path)).decode("utf-8-sig", "replace").splitlines())
    return [line for line in stripped if line and not line.startswith(("#", ";"))]


def words(text: str) -> list[str]:
    """Split as a shell does, or at blanks where the quotes don't pair."""
    try:
        return shlex.split(text)
    except ValueError:
        return [word.strip("\"'") for word in text.split()]


def assignments(host: Host, path: str) -> dict[str, str]:
    """The NAME=value lines of os-release and its kin."""
    pairs = (line.partition("=") for line in lines(host, path))
    return {name.strip(): " ".join(words(value.split(" #")[0])) for name, sign, value in pairs if sign}


def link_name(host: Host, path: str) -> str | None:
    """The last part of a link's target, as sysfs names drivers and parents."""
    folder, name = os.path.split(path)
    try:
        return os.path.basename(os.readlink(os.path.join(host.path(folder), name)).rstrip("/"))
    except OSError:
        return None


def names(host: Host, folder: str) -> list[str]:
    try:
        return sorted(os.listdir(host.path(folder)))
    except OSError:
        return []


def read_at(host: Host, path: str, offset: int, size: int) -> bytes:
    """Part of a binary file; short or empty where the rest is missing or forbidden."""
    try:
        with open(host.path(path), "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size) or b""
    except OSError:
        return b""
