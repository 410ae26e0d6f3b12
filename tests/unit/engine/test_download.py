import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine import download
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError

BODY = b"a whole installer"


@pytest.fixture
def server(monkeypatch):
    """It promises the whole body each time, and sends the next of its `bodies`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write(server.bodies.pop(0))

    monkeypatch.setattr(download, "_PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/installer"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_download_that_ends_early_is_tried_again(server):
    server.bodies = [BODY[:7], BODY]
    assert download.fetch(server.url) == BODY


def test_a_download_that_is_never_whole_is_an_error(server):
    server.bodies = [BODY[:7]] * 2
    with pytest.raises(FleetError, match="dropped 10 bytes before the end"):
        download.fetch(server.url)
