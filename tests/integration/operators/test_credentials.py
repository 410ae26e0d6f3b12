"""Logins and secrets, through Ansible, real Helm and a real API server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.lab import PROJECT

PASSWORD = b"password of the test"


def encrypted(text):
    return VaultLib([("default", VaultSecret(PASSWORD))]).encrypt(text).decode()


@pytest.fixture(scope="module", autouse=True)
def cluster(bench):
    nodes = [{"name": "gpu", "accelerator": "h100", "gpus": 8}]
    bench.variables = {"gpu_operator_timeout": 60}
    return bench.cluster.up("eks", nodes, users={"viewer": []})


@pytest.fixture(scope="module")
def vault(bench):
    (bench.folder / "password").write_bytes(PASSWORD)
    return ["--vault-password-file", str(bench.folder / "password")]


@pytest.fixture
def config(cluster):
    return yaml.safe_load(cluster.kubeconfig.read_text())


def upgrade(bench, mark, *arguments, role="gpu_operator", **variables):
    """Have Helm write a value that marks this run."""
    values = {"devicePlugin": {"env": [{"name": "MARK", "value": mark}]}}
    run = bench.play("-vvv", *arguments, role=role, gpu_operator_values=values, **variables)
    assert run.rc == 0
    assert mark in bench.helm("get", "values", "gpu-operator", "-n", "gpu-operator")
    assert bench.cluster.settings["users"]["admin"]["token"] not in run.out


def test_an_encrypted_kubeconfig_with_files_beside_it(bench, config, vault):
    (bench.folder / "token").write_text(config["users"][0]["user"]["token"] + "\n")
    config["users"][0]["user"] = {"tokenFile": "token"}
    server = config["clusters"][0]["cluster"]["server"]
    config["clusters"][0]["cluster"] = {"server": server, "certificate-authority": "cluster/server.crt"}
    path = bench.folder / "encrypted"
    path.write_text(encrypted(json.dumps(config)))

    refused = bench.play(role="gpu_operator", accel_kubeconfig=str(path))
    assert refused.rc and "--ask-vault-pass" in refused.out and not refused.writes
    upgrade(bench, "by-vault", *vault, accel_kubeconfig=str(path))
    pools = [{"name": "all", "select": {}}]
    assert bench.play("--check", *vault, playbook="pools", accel_kubeconfig=str(path), accel_pools=pools).rc == 0

    source = bench.folder / "lab.cluster.yml"
    source.write_text(json.dumps({"plugin": "accel.fleet.cluster", "name": "lab", "kubeconfig": "encrypted"}))
    assert hosts(source, *vault) == ["gpu"]


def hosts(source, *arguments):
    command = [Path(sys.executable).with_name("ansible-inventory"), "-i", source, "--list", *arguments]
    done = subprocess.run(command, cwd=PROJECT, input="", capture_output=True, text=True)
    return json.loads(done.stdout).get("accel_nodes", {}).get("hosts")


@pytest.mark.parametrize("verify", [True, False])
def test_awxs_own_credential(bench, config, monkeypatch, verify):
    monkeypatch.setenv("K8S_AUTH_HOST", config["clusters"][0]["cluster"]["server"])
    monkeypatch.setenv("K8S_AUTH_API_KEY", config["users"][0]["user"]["token"])
    monkeypatch.setenv("K8S_AUTH_VERIFY_SSL", str(verify))
    if verify:
        monkeypatch.setenv("K8S_AUTH_SSL_CA_CERT", str(bench.cluster.folder / "server.crt"))
    upgrade(bench, f"by-awx-{verify}", accel_kubeconfig="")

    source = bench.folder / "awx.cluster.yml"
    source.write_text(json.dumps({"plugin": "accel.fleet.cluster", "name": "lab"}))
    assert hosts(source) == ["gpu"]


@pytest.mark.parametrize("place", ["process", "play"])
def test_helm_follows_the_kubeconfig_and_not_another_credential(bench, config, monkeypatch, place):
    token = bench.cluster.settings["users"]["viewer"]["token"]
    other = {"K8S_AUTH_HOST": config["clusters"][0]["cluster"]["server"], "K8S_AUTH_API_KEY": token}
    play = {"hosts": "lab", "connection": "local", "gather_facts": False, "roles": ["accel.fleet.gpu_operator"]}
    if place == "play":
        play["environment"] = other
    else:
        for name, value in other.items():
            monkeypatch.setenv(name, value)
    (bench.folder / "own.yml").write_text(json.dumps([play]))
    upgrade(bench, f"despite-the-{place}", role=None, playbook=bench.folder / "own")


def test_a_login_program_that_gives_a_token_serves_helm_too(bench, config):
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]}
    (bench.folder / "answer").write_text(json.dumps(answer))
    program = bench.folder / "login"
    program.write_text('#!/bin/sh\ncat "${0%/*}/answer"\n')
    program.chmod(0o755)
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "./login", "interactiveMode": "Never"}}
    (bench.folder / "by-program").write_text(json.dumps(config))
    upgrade(bench, "by-program", accel_kubeconfig=str(bench.folder / "by-program"))


def test_an_impersonated_user_has_only_its_own_rights(bench, config):
    config["users"][0]["user"]["as"] = "viewer"
    (bench.folder / "as-viewer").write_text(json.dumps(config))
    run = bench.play(role="gpu_operator", accel_kubeconfig=str(bench.folder / "as-viewer"))
    assert run.rc and "answered 403" in run.out and 'User "viewer" cannot' in run.out and not run.writes


def test_a_diff_shows_no_vaulted_value_old_or_new(bench, vault):
    def run(age):
        inline = {name: encrypted(f"{age}-{name}-value").replace("\n", "\n  ") for name in ("inline", "part")}
        (bench.folder / "inline.yml").write_text("".join(f"{k}: !vault |\n  {v}\n" for k, v in inline.items()))
        (bench.folder / "whole.yml").write_text(encrypted(f"filed: {age}-filed-value"))
        env = {
            "A": "{{ inline }}",
            "B": "{{ filed }}",
            "C": "{{ part | upper }}",
            "SECRET": f"{age}-named-value",
            "DB_PASS": f"{age}-pass-value",
            "PLAIN": f"{age}-shown",
        }
        values = {"devicePlugin": {"env": [{"name": name, "value": value} for name, value in env.items()]}}
        files = [f"-e@{bench.folder}/{name}.yml" for name in ("inline", "whole")]
        return bench.play("--diff", "-v", *vault, *files, role="gpu_operator", gpu_operator_values=values)

    for age in ("old", "new"):
        done = run(age)
        assert done.rc == 0 and f"{age}-shown" in done.out and "old-shown" in done.out
        assert [word for word in done.out.lower().split() if "-value" in word and word[:4] in ("old-", "new-")] == []
        assert f"{age}-filed-value" in bench.helm("get", "values", "gpu-operator", "-n", "gpu-operator")
