"""Operators that fail, and secrets that must not show."""

import base64
import json
import secrets
from functools import partial
from pathlib import Path

import pytest

from molecule.clusters.look import offers

VENDORS = Path(__file__).parents[1] / "vendors.yml"
ROLES = {"nvidia": "gpu_operator", "gaudi": "gaudi_operator", "amd": "amd_operator"}


def run(lab, folder, *arguments, **variables):
    """The run, and the message of each role on each cluster."""
    (folder / "variables.json").write_text(json.dumps({"folder": str(folder), **variables}))
    done = lab.playbook(VENDORS, "-e", f"@{folder}/variables.json", *arguments)
    assert done.rc == 0, done.out
    return done, {name: json.loads((folder / f"{name}.json").read_text()) for name in lab.clusters}


def break_nodes(lab, metal, openshift, amd_driver):
    for name, faults in (("metal", metal), ("openshift", openshift)):
        for node in ROLES:
            lab.clusters[name].set_node(node, faults=faults)
    lab.clusters["openshift"].set_node("amd", driver=amd_driver)


def offers_no_accelerator(cluster):
    return all("rdma" in name for node in ROLES for name in offers(cluster, node))


@pytest.fixture(scope="module")
def messages(lab, tmp_path_factory):
    """On bare metal every plugin finds no device. On OpenShift no driver comes up."""
    break_nodes(lab, ["no-devices"], ["driver-build"], None)
    for cluster in lab.clusters.values():
        cluster.wait(partial(offers_no_accelerator, cluster), "the devices to go")
    _, found = run(lab, tmp_path_factory.mktemp("troubles"), **{f"{role}_timeout": 1 for role in ROLES.values()})
    break_nodes(lab, [], [], "6.16.6")
    return found


@pytest.mark.parametrize("node", ROLES)
def test_ready_with_no_devices_fails_with_the_node_and_its_plugin(messages, node):
    message = messages["metal"][ROLES[node]]
    assert f"{node} offers " in message
    assert f"Node {node}, pod " in message
    assert "device-plugin" in message


@pytest.mark.parametrize(
    ("node", "pod", "event"),
    [
        ("nvidia", "nvidia-gpu-operator/nvidia-driver-daemonset-", "Back-off restarting failed container"),
        ("gaudi", "habana-ai-operator/habana-ai-driver-ds-", "Back-off restarting failed container"),
        ("amd", "openshift-amd-gpu/default-device-plugin-", "driver-init: amdgpu driver is not loaded"),
    ],
)
def test_never_ready_fails_with_the_node_the_pod_and_its_events(messages, node, pod, event):
    message = messages["openshift"][ROLES[node]]
    assert f"Node {node}, pod {pod}" in message
    assert f"Warning BackOff: {event}" in message


def test_no_key_token_or_password_shows(lab, tmp_path, messages):
    password, own, key, token = (secrets.token_hex(12) for _ in range(4))
    servers = [{"node": "gaudi", "hostname": "bmc-1.example.com", "password": f'{own}"\\'}]
    kind = "{{ 'ConfigMap' if inventory_hostname == 'openshift' else 'Secret' }}"
    done, said = run(
        lab,
        tmp_path,
        "-vvv",
        "--diff",
        gaudi_operator_bmc={"username": "monitor", "password": password, "servers": servers, "kind": kind},
        gpu_operator_ngc_api_key=key,
        gpu_operator_vgpu_token=token,
        gpu_operator_vgpu_image="vgpu-guest-driver-5",
        gpu_operator_vgpu_version="580.105.08",
    )
    assert {message for roles in said.values() for message in roles.values()} == {""}
    path = "/api/v1/namespaces/habana-ai-operator/{}/bmc-metric-conf"
    stored = lab.clusters["metal"].api.get(path.format("secrets"))["data"]["config.json"]
    plain = lab.clusters["openshift"].api.get(path.format("configmaps"))["data"]["config.json"]
    assert json.loads(base64.b64decode(stored))["password"] == json.loads(plain)["password"] == password
    assert "config.json: (hidden)" in done.out
    tokens = [cluster.settings["users"]["admin"]["token"] for cluster in lab.clusters.values()]
    held = [item for cluster in lab.clusters.values() for item in cluster.api.items("/api/v1/secrets")]
    encoded = [
        value for item in held if "helm" not in item["type"] for value in item["data"].values() if len(value) > 20
    ]
    assert base64.b64encode(token.encode()).decode() in encoded
    assert [text for text in (password, own, key, token, *tokens, *encoded) if text in done.out] == []
