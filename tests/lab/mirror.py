"""The package mirror: a server on loopback, and the handle by which a test breaks it and reads its log."""

from __future__ import annotations

import fnmatch
import json
import posixpath
import threading
import urllib.parse
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .guest.files import Data, load, save

# Where a node finds the host's loopback.
GATEWAY = "10.0.2.2"


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder: Path, clients: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.clients = folder, clients
        self.lock = threading.Lock()
        self.failures: Counter[str] = Counter()

    def answer(self, node: str | None, path: str) -> tuple[int | None, bytes]:
        settings = load(self.folder / "mirror.json")
        for rule in settings["faults"]:
            spent = rule["times"] is not None and self.failures[rule["id"]] >= rule["times"]
            if not spent and rule["node"] in (None, node) and fnmatch.fnmatch(path, rule["match"]):
                self.failures[rule["id"]] += 1
                return rule["status"], b""
        for prefix, places in settings["routes"].items():
            if path == prefix or path.startswith(prefix + "/"):
                for file in (Path(place + path.removeprefix(prefix)) for place in places):
                    if file.is_file():
                        return 200, file.read_bytes()
        return 404, b""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    server: Server

    def do_GET(self) -> None:
        path = posixpath.normpath("/" + urllib.parse.unquote(self.path.partition("?")[0])).lstrip("/")
        node = self.server.clients.get(self.client_address[0])
        with self.server.lock, open(self.server.folder / "mirror.log", "a") as log:
            status, body = self.server.answer(node, path)
            log.write(json.dumps({"node": node, "method": self.command, "path": path, "status": status}) + "\n")
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status in (429, 503):
            self.send_header("Retry-After", "1")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_args: Any) -> None:
        """mirror.log has it all."""


class Mirror:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def url(self) -> str:
        """The mirror's address as a node sees it."""
        return f"http://{GATEWAY}:{load(self.folder / 'ports.json')['mirror']}"

    def _set(self, **changes: object) -> None:
        save(self.folder / "mirror.json", {**self._settings(), **changes})

    def _settings(self) -> Data:
        return {"routes": {}, "faults": [], "withdrawn": [], **load(self.folder / "mirror.json")}

    def fail(
        self, status: int | None = 503, match: str = "*", times: int | None = None, node: str | None = None
    ) -> None:
        """Answer the requests for HOST/PATH that match with `status`; None drops the connection."""
        rule = {"id": uuid.uuid4().hex, "status": status, "match": match, "times": times, "node": node}
        self._set(faults=[*self._settings()["faults"], rule])

    def heal(self) -> None:
        self._set(faults=[])

    def publish(self, withdrawn: list[str] | None = None) -> None:
        """Offer every package but those that match a `name` or `name=version` glob."""
        from .repos.publish import publish

        machines = load(self.folder / "lab.json")["machines"].values()
        self._set(routes=publish(machines, withdrawn or []), withdrawn=withdrawn or [])

    def withdraw(self, *globs: str) -> None:
        self.publish([*self._settings()["withdrawn"], *globs])

    def requests(self) -> list[Data]:
        log = self.folder / "mirror.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def downloads(self, node: str | None = None) -> list[str]:
        """The packages and installers that were served, by file name."""
        served = [
            r for r in self.requests() if (r["method"], r["status"]) == ("GET", 200) and node in (None, r["node"])
        ]
        return [
            posixpath.basename(r["path"])
            for r in served
            if r["path"].endswith((".deb", ".rpm", ".run", ".tar.gz", ".tgz"))
        ]
