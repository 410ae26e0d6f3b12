"""Stands between the product and the lab's API server, and fails when told to."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ApiProxy(ThreadingHTTPServer):
    """`fail(status, times, trigger)`: status None drops the connection, and times None lasts until `heal`.

    With a trigger, the failures begin at the first request whose body matches that pattern.
    """

    def __init__(self, api, kubeconfig):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api = api
        self.heal()
        cluster = {"server": f"http://127.0.0.1:{self.server_port}"}
        document = {
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": api.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        kubeconfig.write_text(json.dumps(document))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def fail(self, status=None, times=None, trigger=None):
        self.trigger = trigger
        self.status, self.failures = status, float("inf") if times is None else times

    def heal(self):
        self.fail(times=0)

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request here."""


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (trigger := self.server.trigger) and re.search(trigger, body):
            self.server.trigger = None
        if self.server.failures > 0 and not self.server.trigger:
            self.server.failures -= 1
            if self.server.status:
                self.answer(self.server.status, "application/json", b'{"kind": "Status", "message": "try again later"}')
            return
        headers = {key: self.headers[key] for key in ("Accept", "Authorization", "Content-Type") if key in self.headers}
        with contextlib.closing(self.server.api.connect()) as upstream:
            upstream.request(self.command, self.path, body or None, headers)
            response = upstream.getresponse()
            self.answer(response.status, response.getheader("Content-Type"), response.read())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
