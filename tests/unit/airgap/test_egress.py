"""The proxy and the private CA: as typed, and on their way to a node's downloads."""

import base64
import json
import os

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine import download, egress
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.egress import Egress
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings

from tests.lab.gateway import Gateway

KEY = "https://vendor.example/key"


def parsed(**variables):
    return Egress.of(Settings.parse({f"accel_{name}": value for name, value in variables.items()}))


def on_a_node(**variables):
    contents = []
    at = parsed(**variables).for_node(contents)
    return egress.applied(json.loads(base64.b64decode(contents[at])))


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), {"vendor.example/key": b"the key"}.get) as gateway:
        yield gateway


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(download, "_PAUSES", (0,))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("proxy.example.com:3128", "http://proxy.example.com:3128"),
        (" HTTP://me:P%40ss@10.0.0.1:80/\r\n", "http://me:P%40ss@10.0.0.1:80"),
        ("http://[fd00::1]:3128", "http://[fd00::1]:3128"),
    ],
)
def test_a_proxy_as_people_type_it(typed, clean):
    assert parsed(proxy=typed).proxy == clean


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("proxy", "http://me:hunter2@proxy"),
        ("proxy", "http://me:hunter2@x@proxy:3128"),
        ("proxy", "http://me:hunter2/x@proxy:3128"),
        ("proxy", "socks5://me:hunter2@proxy:1080"),
        ("proxy", "http://me:hunter2@proxy:99999"),
        ("mirror", "https://me:hunter2@mirror.example.com"),
        ("registry", "me:hunter2@registry.example.com"),
    ],
)
def test_a_refusal_names_the_variable_and_never_the_password(name, typed):
    with pytest.raises(FleetError, match=f"accel_{name} ") as refusal:
        parsed(**{name: typed})
    assert "hunter2" not in str(refusal.value)


def test_exceptions_to_the_proxy_in_one_spelling():
    environment = parsed(proxy="p:1", no_proxy="*.corp.example, 10.0.0.0/8 mirror").environment(["10.96.0.1"])
    assert (
        environment["NO_PROXY"]
        == environment["no_proxy"]
        == "localhost,127.0.0.1,.corp.example,10.0.0.0/8,mirror,10.96.0.1"
    )
    assert parsed(no_proxy="mirror").environment() == {}


def test_only_certificates_leave_the_control_machine(gateway, tmp_path):
    text = gateway.ca_file.read_text()
    key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
    (tmp_path / "both.pem").write_bytes(f"\ufeff{text}{key}".replace("\n", "\r\n").encode())
    assert parsed(ca_file=tmp_path / "both.pem").ca == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        (b"0\x82\x01", "no whole certificate"),
        (b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", "no whole certificate"),
        (b"x" * (1 << 20), "larger than 512 KiB"),
    ],
    ids=["missing", "binary", "garbled", "huge"],
)
def test_a_bad_ca_file_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "ca").write_bytes(content)
    with pytest.raises(FleetError, match=f"accel_ca_file .*{cause}"):
        parsed(ca_file=tmp_path / "ca").for_node([])


def test_a_download_goes_through_the_proxy_under_the_ca(gateway):
    before = dict(os.environ)
    with on_a_node(proxy=gateway.url(), ca_file=gateway.ca_file):
        assert download.fetch(KEY) == b"the key"
    assert dict(os.environ) == before


def test_an_unknown_ca_and_a_wrong_login_each_name_their_variable(gateway):
    with pytest.raises(FleetError, match="name it in accel_ca_file"), on_a_node(proxy=gateway.url()):
        download.fetch(KEY)
    wrong = gateway.url().replace("fleet:", "other:")
    with pytest.raises(FleetError, match="password in accel_proxy"), on_a_node(proxy=wrong):
        download.fetch(KEY)


def test_no_error_of_the_engine_quotes_a_login_or_a_signed_query():
    said = "No http://me:hunter2@proxy:3128 for https://bucket.example/a.run?Signature=hunter2: it answers 403."
    with pytest.raises(FleetError) as error, egress.applied({}):
        raise FleetError(said, stderr=said, cmd=[said])
    hidden = "No http://proxy:3128 for https://bucket.example/a.run it answers 403."
    assert (str(error.value), error.value.details) == (hidden, {"stderr": hidden, "cmd": [hidden]})
