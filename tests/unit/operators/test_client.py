import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.waiting import wait_for
from ansible_collections.accel.fleet.plugins.plugin_utils._kube import connection
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import Change, Cluster, Target

KUBECONFIG = """\
current-context: a
contexts: [{{name: a, context: {{cluster: a, user: a}}}}]
clusters: [{{name: a, cluster: {{server: "{server}"}}}}]
users: [{{name: a, user: {{token: token-of-the-test}}}}]
"""
DISCOVERY = (200, {"resources": [{"kind": "Node", "name": "nodes", "namespaced": False}]})


@pytest.fixture
def server(tmp_path, monkeypatch):
    """An API server that gives its `answers` in turn."""
    monkeypatch.setattr(connection, "PAUSES", (0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append((self.path, self.headers["Authorization"]))
            status, body = httpd.answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    httpd = HTTPServer(("127.0.0.1", 0), Handler)
    httpd.requests, httpd.kubeconfig = [], tmp_path / "config"
    httpd.kubeconfig.write_text(KUBECONFIG.format(server=f"http://127.0.0.1:{httpd.server_port}"))
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def test_a_list_follows_its_pages_through_a_busy_server(server):
    first = {"metadata": {"continue": "next"}, "items": [{"n": 1}]}
    server.answers = [DISCOVERY, (429, {}), (200, first), (503, {}), (200, {"items": [{"n": 2}]})]
    assert [item["n"] for item in Cluster(Target(str(server.kubeconfig))).each("v1", "Node")] == [1, 2]
    assert server.requests[-1] == ("/api/v1/nodes?limit=500&continue=next", "Bearer token-of-the-test")


def test_a_refusal_is_not_repeated_and_names_the_remedy(server):
    server.answers = [(401, {"message": "Unauthorized"})]
    with pytest.raises(FleetError, match=r"401 to GET /version: Unauthorized\. Renew the credentials"):
        Cluster(Target(str(server.kubeconfig))).version()


def test_a_kubeconfig_saved_on_windows(server):
    server.kubeconfig.write_bytes(server.kubeconfig.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    server.answers = [(200, {"gitVersion": "v1.34.3"})]
    assert Cluster(Target(str(server.kubeconfig))).version() == "v1.34.3"


@pytest.mark.parametrize(
    "content",
    [
        None,
        "",
        "just words",
        "users: [{token: token-of-the-test",
        KUBECONFIG.format(server="x").replace("cluster: a", "cluster: b"),
        KUBECONFIG.format(server="x").replace("server:", "sever:"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_never_quoted(tmp_path, content):
    path = tmp_path / "config"
    if content is not None:
        path.write_text(content)
    with pytest.raises(FleetError, match=f"The kubeconfig {path} ") as error:
        Cluster(Target(str(path)))
    assert "token-of-the-test" not in str(error.value)


def test_kubectls_current_context_is_never_assumed(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/some/config")
    for name in ("K8S_AUTH_KUBECONFIG", "K8S_AUTH_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    assert Target.parse("", None) is None
    assert Target.parse(None, "prod") == Target("/some/config", "prod")
    monkeypatch.setenv("K8S_AUTH_KUBECONFIG", "/from/awx")
    assert Target.parse(None, None) == Target("/from/awx")


def test_a_secrets_diff_shows_keys_alone():
    before, after = ({"kind": "Secret", "metadata": {"name": "s"}, "data": {"k": text}} for text in ("b2xk", "bmV3"))
    diff = Change(before, after).diff
    assert "k: (hidden, changed)" in diff["after"]
    assert "b2xk" not in str(diff)
    assert "bmV3" not in str(diff)


def test_a_time_out_says_what_was_in_the_way():
    with pytest.raises(FleetError, match=r"for the plugin: a offers 0; b offers 7\.\n  pod p crashes"):
        wait_for("the plugin", lambda: ["a offers 0", "b offers 7"], 0, explain=lambda: ["pod p crashes"])
