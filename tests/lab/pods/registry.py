"""A registry that containerd takes for a mirror of every other. It speaks the pull half of the distribution API."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..guest.files import load
from .images import image_for

REQUEST = re.compile(r"/v2/(?P<name>.+)/(?P<kind>manifests|blobs)/(?P<reference>[\w.:-]+)\?ns=(?P<host>[^&]+)")


class Registry(ThreadingHTTPServer):
    """`listings` has, for each node's source address, the file in which its cluster may list the only images it has."""

    request_queue_size = 128

    def __init__(self, images: Path, listings: Mapping[str, Path]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.images, self.listings = images, listings

    def handle_error(self, *_: Any) -> None:
        """A node was reset in the middle of a pull."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Registry

    def _digest(self, asked: re.Match[str]) -> str | None:
        if asked["reference"].startswith("sha256:"):
            return asked["reference"]
        name = f"{asked['host']}/{asked['name']}"
        image, only = image_for(name), load(self.server.listings[self.client_address[0]])
        if only and image != "lab" and f"{name}:{asked['reference']}" not in only:
            return None
        return str(load(self.server.images / "index.json")[image]["digest"])

    def do_GET(self) -> None:
        asked = REQUEST.fullmatch(self.path)
        digest = asked and self._digest(asked)
        file = self.server.images / "blobs" / str(digest)
        if not asked or not file.exists():
            self.send_error(404)
            return
        kind = "vnd.oci.image.manifest.v1+json" if asked["kind"] == "manifests" else "octet-stream"
        self.send_response(200)
        self.send_header("Content-Type", f"application/{kind}")
        self.send_header("Content-Length", str(file.stat().st_size))
        self.send_header("Docker-Content-Digest", str(digest))
        self.end_headers()
        if self.command == "GET":
            with file.open("rb") as content:
                shutil.copyfileobj(content, self.wfile)

    do_HEAD = do_GET

    def log_message(self, *_: Any) -> None:
        """The kubelet's events say what was pulled."""
