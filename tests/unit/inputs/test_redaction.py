"""Which chart values count as secret by their names, and the forms in which they are hidden."""

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._base.redaction import (
    redacted,
    replaced_secrets,
    secrets_in,
)
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.objects import text_diff

SECRET = [
    *("SECRET", "DB_PASS", "PGPASS", "MYSQL_PWD", "SECRET_KEY_BASE", "TOKEN_2", "APP_SECRET_ID", "REGISTRY_AUTH"),
    *("SENTRY_DSN", "GPG_PASSPHRASE", "secret", "dbPass", "webhookSecret", "licenseKey", "passphrase", "REPO_PASSWORD"),
]
ORDINARY = ["imagePullSecret", "existingSecret", "secretName", "SECRET_NAME", "topologyKey", "BYPASS", "passthrough"]


def shown(name, value):
    values = {"env": [{"name": name, "value": value}], "extra": {name: value}}
    return redacted(text_diff("values", None, values), secrets_in(values))["after"]


@pytest.mark.parametrize("name", SECRET)
def test_a_value_is_hidden_by_its_name(name):
    text = shown(name, "hunter22")
    assert "hunter22" not in text and text.count("(hidden)") == 2


@pytest.mark.parametrize("name", ORDINARY)
def test_other_values_show(name):
    assert shown(name, "regcred").count("regcred") == 2


def test_switches_and_references_are_no_secrets():
    values = {
        "env": [{"name": "USE_TOKEN", "value": "true"}, {"name": "PASS_DEVICE_SPECS", "value": "auto"}],
        "volumes": [{"name": "tls", "secret": {"secretName": "gpu-operator"}}],
        "tolerations": [{"key": "nvidia.com/gpu"}],
    }
    assert list(secrets_in(values)) == []


@pytest.mark.parametrize("value", ["hunter\u00e422", 'hunter"\t22', "hunter\\\u00e422"])
def test_a_secret_that_yaml_escapes_is_hidden(value):
    assert "hunter" not in shown("password", value)


def test_the_value_that_a_secret_replaces_is_one_too():
    before = {"env": [{"name": "A", "value": "old-a"}, {"name": "B", "value": "old-b"}], "url": "db/old-c", "n": "one"}
    after = {"env": [{"name": "B", "value": "new-b"}, {"name": "A", "value": "new-a"}], "url": "db/new-c", "n": "two"}
    diffs = [text_diff("values", before, after), text_diff("a first install", None, after)]
    assert sorted(replaced_secrets(diffs, ["new-a", "new-c"])) == ["db/old-c", "old-a"]
