"""How the API client and Helm log in, against a server that accepts one token."""

import json
import os
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.program import Helm
from ansible_collections.accel.fleet.plugins.plugin_utils._kube import connection
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.connection import ApiError, Connection, Target

EXEC = "client.authentication.k8s.io/v1"
VERSION = {"gitVersion": "v1.34.3"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        known = self.headers["Authorization"] == f"Bearer {self.server.token}"
        status, body = (self.server.status, self.server.body) if known else (401, b'{"message": "Unauthorized"}')
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


class Server(HTTPServer):
    token, status, body = "first-token", 200, json.dumps(VERSION).encode()

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.seen, self.url = folder, [], f"http://127.0.0.1:{self.server_port}"

    def target(self, user, name="a", server=None):
        config = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {"server": server or self.url}}],
            "users": [{"name": name, "user": user}],
        }
        (self.folder / name).write_text(json.dumps(config))
        return Target(str(self.folder / name))

    def plugin(self, script='echo run >> "${0%/*}/runs"; cat "${0%/*}/answer"', **status):
        """A kubeconfig's user, whose login program gives that status."""
        program = self.folder / "login"
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        (self.folder / "answer").write_text(
            json.dumps({"apiVersion": EXEC, "kind": "ExecCredential", "status": status})
        )
        return {"exec": {"apiVersion": EXEC, "command": "./login"}}

    @property
    def runs(self):
        return len((self.folder / "runs").read_text().split())


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0, 0))
    for name in [name for name in os.environ if name.startswith("K8S_AUTH_")]:
        monkeypatch.delenv(name)
    with Server(tmp_path) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def ask(client):
    return client.request("GET", "/version")


def after(minutes):
    return f"{datetime.now(UTC) + timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.parametrize("text", ["first-token\n", "\ufefffirst-token\r\n"])
@pytest.mark.parametrize("more", [{}, {"token": "older"}], ids=["alone", "beside-a-token"])
def test_a_token_file_as_editors_save_it(server, text, more):
    (server.folder / "token").write_text(text)
    assert ask(Connection(server.target({"tokenFile": "token", **more}))) == VERSION


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"token": "first-token\nsecond line"}, "token has characters"),
        ({"token": "first-token\u2026"}, "token has characters"),
        ({"tokenFile": "absent"}, "tokenFile .*/absent"),
        ({"token": "first-token", "as-groups": ["admins"]}, "but no `as`"),
        ({"token": "first-token", "as": "a\nb"}, "impersonate"),
        ({"auth-provider": {"name": "unknown", "config": {"access-token": "first-token"}}}, "auth-provider unknown"),
    ],
)
def test_unusable_credentials_are_named_never_quoted_and_never_replaced_by_none(server, user, message):
    with pytest.raises(FleetError, match=message) as error:
        ask(Connection(server.target(user)))
    assert "first-token" not in str(error.value) and not server.seen


def test_a_context_whose_user_is_missing_does_not_go_on_anonymously(server):
    target = server.target({}, server=server.url.replace("http", "https"))
    path = Path(target.kubeconfig)
    path.write_text(json.dumps({**json.loads(path.read_text()), "users": []}))
    with pytest.raises(FleetError, match="has no user 'a'"):
        Connection(target)


def test_a_missing_login_program_is_named_with_its_hint(server):
    user = {"exec": {"apiVersion": EXEC, "command": "no-such-login", "installHint": "Get it\nfrom the portal."}}
    with pytest.raises(FleetError, match=r"no-such-login .*not found.* Get it from the portal\."):
        ask(Connection(server.target(user)))
    assert not server.seen


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo Your session has ended >&2; exit 3", "Your session has ended"),
        ("echo first-token", "decode"),
        ("echo 7", "no ExecCredential"),
        ('cat "${0%/*}/answer"', "neither a token nor"),
    ],
)
def test_a_failing_login_program_is_named_with_its_words(server, script, message):
    with pytest.raises(FleetError, match=f"login program .*/login .*{message}") as error:
        ask(Connection(server.target(server.plugin(script))))
    assert "first-token" not in str(error.value) and not server.seen


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_impersonation_is_sent(server, method):
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"example.com/why": ["x", "y"]}}
    Connection(server.target({"token": "first-token", **user})).request(method, "/version")
    sent = [(key, value.encode("latin-1").decode()) for key, value in server.seen[0].items() if "Imperson" in key]
    assert sent == [
        ("Impersonate-User", "zoë"),
        ("Impersonate-Uid", "7"),
        *(("Impersonate-Group", group) for group in "ab"),
        *(("Impersonate-Extra-example.com%2Fwhy", value) for value in "xy"),
    ]


def test_impersonation_as_kubernetes_core_takes_it(server, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_IMPERSONATE_USER", "carol")
    monkeypatch.setenv("K8S_AUTH_IMPERSONATE_GROUPS", "a,b")
    ask(Connection(server.target({"token": "first-token"})))
    assert (server.seen[0]["Impersonate-User"], server.seen[0].get_all("Impersonate-Group")) == ("carol", ["a", "b"])


@pytest.mark.parametrize("source", ["token", "tokenFile", "exec"])
def test_a_rotated_token_is_reloaded_once(server, source):
    def issue(token):
        (server.folder / "token").write_text(token)
        users = {"token": {"token": token}, "tokenFile": {"tokenFile": "token"}, "exec": server.plugin(token=token)}
        return server.target(users[source])

    client = Connection(issue("first-token"))
    server.token = "second-token"
    issue("second-token")
    assert client.request("GET", "/version", retry=False) == VERSION
    issue("wrong-token")
    server.token = "third-token"
    with pytest.raises(ApiError, match="Renew the credentials"):
        ask(client)
    assert [one["Authorization"][7:-6] for one in server.seen] == ["first", "second", "second", "wrong"]


def test_a_reload_never_moves_to_another_cluster(server):
    client = Connection(server.target({"token": "revoked"}))
    server.target({"token": "first-token"}, server=f"{server.url}/other")
    with pytest.raises(ApiError, match="now names another server"):
        ask(client)
    assert len(server.seen) == 1


def test_a_login_that_fails_during_a_run_is_an_api_error(server):
    client = Connection(server.target(server.plugin(token="revoked")))
    server.plugin("echo Log in again >&2; exit 1")
    with pytest.raises(ApiError, match="Log in again") as error:
        ask(client)
    assert error.value.status == 401


@pytest.mark.parametrize("minutes", [60, 2, -1])
def test_a_short_lived_token_serves_many_requests(server, minutes):
    client = Connection(server.target(server.plugin(token="first-token", expirationTimestamp=after(minutes))))
    assert [ask(client) for _ in range(5)] == [VERSION] * 5
    assert server.runs == 1


def test_a_token_is_renewed_before_it_ends(server, monkeypatch):
    client = Connection(server.target(server.plugin(token="first-token", expirationTimestamp=after(2))))
    server.token = "second-token"
    server.plugin(token="second-token", expirationTimestamp=after(60))
    later = connection.time.time() + 110
    monkeypatch.setattr(connection.time, "time", lambda: later)
    assert ask(client) == VERSION
    assert len(server.seen) == 1


@pytest.fixture
def awx(server, monkeypatch):
    """The environment that AWX's bearer token credential sets."""
    for name, value in {"HOST": f"{server.url}/", "API_KEY": "first-token", "VERIFY_SSL": "False"}.items():
        monkeypatch.setenv(f"K8S_AUTH_{name}", value)


def test_awxs_own_credential_names_a_cluster(server, awx):
    target = Target.parse(None, None)
    assert ask(Connection(target)) == VERSION
    assert {target} == {Target.parse("", "")} and "first-token" not in f"{target} {target!r}"


def test_a_kubeconfig_or_a_context_wins_over_it(server, awx, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/some/config")
    assert Target.parse("/own", None) == Target("/own")
    assert Target.parse(None, "prod") == Target("/some/config", "prod")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("API_KEY", "", "K8S_AUTH_API_KEY"),
        ("HOST", "http://me:first-token@127.0.0.1:1", "K8S_AUTH_HOST"),
        ("VERIFY_SSL", "perhaps", "K8S_AUTH_VERIFY_SSL"),
    ],
)
def test_a_bad_one_is_named(server, awx, monkeypatch, name, value, message):
    monkeypatch.setenv(f"K8S_AUTH_{name}", value)
    with pytest.raises(FleetError, match=message) as error:
        Connection(Target.parse(None, None))
    assert "first-token" not in str(error.value)


def test_an_encrypted_kubeconfig_without_a_password_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("ansible_collections.accel.fleet.plugins.plugin_utils._kube.kubeconfig._decrypt", None)
    (tmp_path / "config").write_text("$ANSIBLE_VAULT;1.1;AES256\n3031\n")
    with pytest.raises(FleetError, match=r"is encrypted.*--ask-vault-pass"):
        Connection(Target(str(tmp_path / "config")))


def test_several_files_are_merged_but_must_agree_on_the_current_context(server):
    paths = os.pathsep.join(server.target({"token": f"{name}-token"}, name).kubeconfig for name in ("other", "first"))
    assert ask(Connection(Target(paths, "first"))) == VERSION
    with pytest.raises(FleetError, match="Set accel_context to one of: other, first"):
        Connection(Target(paths))


@pytest.mark.parametrize(
    ("status", "body", "reported"),
    [
        (200, b'{"items": [', 0),
        (200, b"[" * 100_000, 0),
        (200, b"null", 0),
        (200, b"", 0),
        (503, b"<html>", 503),
        (404, b"[]", 404),
        (429, b'{"details": {"retryAfterSeconds": "soon"}}', 429),
        (429, b'{"details": 1}', 429),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_answer_is_an_api_error(server, status, body, reported):
    server.status, server.body = status, body
    with pytest.raises(ApiError) as error:
        ask(Connection(server.target({"token": "first-token"})))
    assert error.value.status == reported


def test_helm_gets_the_same_login_in_a_private_file_that_goes_afterwards(server, awx):
    program = server.folder / "helm"
    program.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        "print('v3.19.0' if 'version' in sys.argv else json.dumps("
        "[sys.argv, dict(os.environ), open(os.environ['KUBECONFIG']).read(), os.stat(os.environ['KUBECONFIG'])[0]]))"
    )
    program.chmod(0o755)
    helm = Helm(Target.parse(None, None), None, str(program), {"HELM_KUBEAPISERVER": f"{server.url}/other"})
    helm._version = "v3.19.0"
    arguments, environment, text, mode = json.loads(helm.run(["list"], "list"))
    config = json.loads(text)
    assert (config["clusters"][0]["cluster"]["server"], config["users"][0]["user"]) == (
        server.url,
        {"token": "first-token"},
    )
    assert "first-token" not in str(arguments) and "HELM_KUBEAPISERVER" not in environment
    assert mode & 0o777 == 0o600 and not Path(environment["KUBECONFIG"]).exists()
