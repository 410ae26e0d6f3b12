"""Ask a running containerd whether its CRI plugin loaded, and with which configuration: its file may differ by now.

`containerd config dump` reads the file, and many hosts lack crictl. So this makes the one gRPC call behind
`crictl info` itself: the CRI's Status, whose verbose answer holds the configuration as JSON.
"""

from __future__ import annotations

import json
import re
import socket
from typing import Any

from .._host import Host

_SECONDS = 30
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
# HTTP/2's frame types and flags (RFC 9113), and the number of the one stream.
_DATA, _HEADERS, _SETTINGS = 0, 1, 4
_END_STREAM, _END_HEADERS = 1, 4
_STREAM = 1
_REQUEST_HEADERS = {
    ":method": "POST",
    ":scheme": "http",
    ":path": "/runtime.v1.RuntimeService/Status",
    ":authority": "localhost",
    "content-type": "application/grpc",
    "te": "trailers",
}
# Uncompressed, two bytes long: StatusRequest{verbose: true}.
_REQUEST = b"\0\0\0\0\x02\x08\x01"
# In the answer's map `info`: the key "config", and the length of its value.
_CONFIG = re.compile(rb"\x0a\x06config\x12[\x80-\xff]*[\x00-\x7f]")


def plugin_states(host: Host) -> list[str]:
    """The states of the plugins that make up the CRI: ok, skip or error. containerd stays active when one fails."""
    rows = [line.split() for line in host.run(["ctr", "plugins", "ls"], _SECONDS).out.splitlines()]
    return [row[-1] for row in rows if len(row) > 2 and (row[1] == "cri" or ".cri." in row[0])]


def running_config(path: str) -> dict[str, Any] | None:
    """The CRI configuration of the containerd at this socket, or None where it gives none. It may hold passwords."""
    try:
        answer = _status(path)
        found = _CONFIG.search(answer)
        return json.JSONDecoder().raw_decode(answer[found.end() :].decode(errors="replace"))[0] if found else None
    except (OSError, ValueError):
        return None


def _status(path: str) -> bytes:
    headers = b"".join(b"\0" + _literal(name) + _literal(value) for name, value in _REQUEST_HEADERS.items())
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as frames:
        connection.settimeout(_SECONDS)
        connection.connect(path)
        connection.sendall(
            _PREFACE
            + _frame(_SETTINGS, 0, 0, b"")
            + _frame(_HEADERS, _END_HEADERS, _STREAM, headers)
            + _frame(_DATA, _END_STREAM, _STREAM, _REQUEST)
        )
        answer = b""
        while len(head := frames.read(9)) == 9:
            payload, kind, flags = frames.read(int.from_bytes(head[:3], "big")), head[3], head[4]
            if kind == _DATA:
                answer += payload
            if kind in (_DATA, _HEADERS) and flags & _END_STREAM:
                break
        return answer


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload


def _literal(text: str) -> bytes:
    """Encode a header's name or value, of at most 126 bytes, as HPACK does without compression."""
    return bytes([len(text)]) + text.encode()
