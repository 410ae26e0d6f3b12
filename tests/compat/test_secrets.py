"""No secret shows in the most verbose output, under the newest ansible-core and under the pinned one.

Hiding them leans on Ansible's internals, which any release may change.
"""

import base64
import json
import re
import secrets
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from ansible.release import __version__ as pinned
from packaging.version import Version

from tests.compat import controllers, package
from tests.lab import Lab
from tests.lab.gateway import Gateway
from tests.lab.mirror import GATEWAY

CONTAINERD = "/etc/containerd/config.toml"
REGISTRY_LOGIN = """
[plugins."io.containerd.grpc.v1.cri".registry.configs."registry.example.com".auth]
  password = "{}"
"""
LAYOUT = {
    "machines": {"guest": {"type": "vgpu", "gpus": 1}},
    "clusters": {
        "lab": {
            "nodes": [
                {"name": "nvidia", "accelerator": "h100", "gpus": 1},
                {"name": "gaudi", "accelerator": "gaudi3", "gpus": 8},
            ],
        }
    },
    "vars": {"nodewright_state": "absent"},
}
ROTATED = ("the host's licence", "the operator's licence", "NGC key", "chart value", "BMC password")

pytestmark = pytest.mark.quick


def forms(secret):
    """The secret as typed, in a URL, and wherever it may start inside a longer text in base64."""
    shifted = [secret.encode()[skip:] for skip in range(3)]
    encoded = [base64.b64encode(data[: len(data) // 3 * 3]).decode() for data in shifted]
    return [secret, quote(secret, safe=""), *encoded]


def inventory(folder, given, proxy):
    (folder / "licence.tok").write_text(given["the host's licence"])
    hosts = {
        "accel_proxy": proxy.url(GATEWAY),
        "accel_no_proxy": [GATEWAY],
        "accel_vgpu_driver": "{{ accel_mirror }}/files.lab.invalid/NVIDIA-Linux-x86_64-580.105.08-grid.run",
        "accel_vgpu_token": str(folder / "licence.tok"),
    }
    clusters = {
        "accel_proxy": proxy.url(),
        "accel_no_proxy": ["127.0.0.1"],
        "gpu_operator_vgpu_image": "vgpu-guest-driver-5",
        "gpu_operator_vgpu_version": "580.105.08",
        "gpu_operator_vgpu_token": given["the operator's licence"],
        "gpu_operator_ngc_api_key": given["NGC key"],
        "gpu_operator_values": {"driver": {"env": [{"name": "REPO_PASSWORD", "value": given["chart value"]}]}},
        "gaudi_operator_bmc": {
            "username": "monitor",
            "password": given["BMC password"],
            "servers": [{"node": "gaudi", "hostname": "bmc-1.example.com"}],
        },
    }
    file = folder / "secrets.json"
    file.write_text(json.dumps({"accel_nodes": {"vars": hosts}, "accel_clusters": {"vars": clusters}}))
    return file


@pytest.fixture(scope="module")
def lab():
    lab = Lab("secrets")
    lab.down()
    try:
        yield lab.up(LAYOUT)
    finally:
        lab.down()


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    """Runs of the installed collection's site playbook: one that stores secrets, and two that plan to rotate them."""
    folder, newest = tmp_path_factory.mktemp("secrets"), controllers.newest()
    package.install(package.tarball(folder), folder, newest)
    environment = package.outside(PWD=folder, ANSIBLE_COLLECTIONS_PATH=folder / "collections")
    stored, rotated = ({name: secrets.token_hex(12) for name in ROTATED} for _ in range(2))
    stored["registry login"] = secrets.token_hex(12)
    node = lab.node("guest")
    node.write(CONTAINERD, node.read(CONTAINERD) + REGISTRY_LOGIN.format(stored["registry login"]))

    with Gateway(folder / "tls", lambda path: None) as proxy:

        def play(tools, given, *options):
            sources = ["-i", lab.inventory, "-i", inventory(folder, given, proxy)]
            command = [tools / "ansible-playbook", *sources, "accel.fleet.site", "-vvvv", "--diff", *options]
            run = package.run(command, folder, environment)
            assert run.rc == 0, run.out[-6000:]
            return run

        stored |= {"proxy password": proxy.password, "cluster token": lab.cluster.api.token}
        runs = {
            "newest": play(newest, stored),
            "newest-check": play(newest, rotated, "--check"),
            "pinned-check": play(package.TOOLS, rotated, "--check"),
        }
    return SimpleNamespace(stored=stored, rotated=rotated, runs=runs)


def test_the_newest_core_converges_a_host_and_a_cluster(site):
    run = site.runs["newest"]
    assert Version(re.search(r"ansible-playbook \[core (\S+)\]", run.out)[1]) > Version(pinned)
    assert run.states == {"guest": "verified", "lab": "verified"}


def test_each_secret_arrives_where_it_is_needed(lab, site):
    node, api = lab.node("guest"), lab.cluster.api
    in_secrets = [
        base64.b64decode(value).decode()
        for secret in api.items("/api/v1/secrets?labelSelector=owner!%3Dhelm")
        for value in secret["data"].values()
    ]
    places = {
        "the host's licence": node.out("cat /etc/nvidia/ClientConfigToken/*"),
        "registry login": node.read(CONTAINERD),
        "chart value": json.dumps(api.items("/apis/nvidia.com/v1/clusterpolicies")),
        **dict.fromkeys(("the operator's licence", "NGC key", "proxy password"), " ".join(in_secrets)),
        "BMC password": json.dumps(api.items("/api/v1/configmaps?fieldSelector=metadata.name%3Dbmc-metric-conf")),
    }
    assert [name for name, text in places.items() if not any(form in text for form in forms(site.stored[name]))] == []


@pytest.mark.parametrize("run", ["newest", "newest-check", "pinned-check"])
def test_no_secret_shows(site, run):
    out = site.runs[run].out
    assert "ClientConfigToken" in out and "config.json: (hidden" in out, "The run did not get to the secrets."
    every = [*site.stored.items(), *site.rotated.items()]
    assert [name for name, secret in every if any(form in out for form in forms(secret))] == []
