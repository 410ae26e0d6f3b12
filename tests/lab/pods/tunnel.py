"""The API server's way to kubelets, pods and webhooks: an HTTP CONNECT proxy on a Unix socket.

The host has no route to the nodes' link. With this proxy the API server dials nothing itself, so whatever address a
Node or a pod claims, it is looked for on that link or on loopback, and nowhere else.
"""

from __future__ import annotations

import contextlib
import select
import socket
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import Any

from ..switch import Switch


class Tunnel(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path: Path, switch: Switch) -> None:
        super().__init__(str(path), _Handler)
        self.switch = switch


class _Handler(BaseHTTPRequestHandler):
    server: Tunnel

    def do_CONNECT(self) -> None:
        host, _, port = self.path.rpartition(":")
        with socket.socket() if host == "127.0.0.1" else self.server.switch.socket() as far:
            try:
                socket.inet_aton(host)
                far.connect((host, int(port)))
            except OSError as error:
                self.send_error(502, str(error))
                return
            self.send_response(200)
            self.end_headers()
            with contextlib.suppress(OSError):
                _relay(self.connection, far)

    def log_message(self, *_: Any) -> None:
        """The API server reports what fails."""


def _relay(one: socket.socket, other: socket.socket) -> None:
    while True:
        for end in select.select([one, other], [], [])[0]:
            if not (data := end.recv(65536)):
                return
            (other if end is one else one).sendall(data)
