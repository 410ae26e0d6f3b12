"""The two lines that begin a program of ours: its interpreter, and what it was made from."""

from __future__ import annotations

import hashlib
import re

from ._errors import FleetError
from ._host import Host

CHECK = "/usr/local/sbin/accel-fleet-check"
VERIFIER = "/var/cache/accel-fleet/verifier"
# Runs a program by the interpreter in its first line, since /var may be mounted noexec.
LAUNCH = 'read -r line < "$1" && exec ${line#??} "$@"'
_HEADER = re.compile(rb"#!(\S+) -IS\n# Managed by accel.fleet: (\w+) (\w+)\n")


def with_header(python: str, digest: str, body: bytes) -> bytes:
    return f"#!{python} -IS\n# Managed by accel.fleet: {digest} {hashlib.sha256(body).hexdigest()}\n".encode() + body


def digest_of(host: Host, path: str) -> str | None:
    """The digest of what the program was made from. None where it is missing, damaged, or could not run."""
    try:
        data = host.read_bytes(path) or b""
    except FleetError:
        return None
    header = _HEADER.match(data)
    if not header or hashlib.sha256(data[header.end() :]).hexdigest() != header[3].decode():
        return None
    runs = not host.live or (host.which(path) and host.which(header[1].decode()))
    return header[2].decode() if runs else None
