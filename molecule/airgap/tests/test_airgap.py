"""The procedure of docs/air-gap.md, step by step, with its own commands and the real tools."""

import base64
import json
from urllib.parse import quote

import pytest

from tests.lab.mirror import GATEWAY
from tests.lab.repos import distribution

HOSTS = ["ubuntu", "rocky", "sles"]
REGISTRY = "registry.site.example/fleet"


def shows_the_password(site, text):
    password = site.gateway.password
    forms = [password, quote(password, safe=""), base64.b64encode(site.gateway.url().encode()).decode()]
    return any(form in text for form in forms)


def test_a_bare_fleet_is_listed_with_nothing_reachable_and_the_gap_is_named(lab, site):
    run = site.play("playbooks/mirror.yml")
    assert run.rc == 2, run.out
    assert "The images of gpu_operator are named in its chart" in " ".join(run.out.split())
    assert set(run.changed.values()) == {0}
    assert (lab.mirror.requests(), site.gateway.served, lab.cluster.writes()) == ([], [], [])


def test_with_its_charts_mirrored_the_list_is_whole(site):
    site.follow("Charts")
    run = site.play("playbooks/mirror.yml")
    assert run.rc == 0, run.out
    assert "as written" not in run.out
    assert "nvcr.io/nvidia/driver:580.173.02-ubuntu24.04" in (site.lists / "images.txt").read_text().split()


def test_the_tools_build_the_mirror_and_all_else_goes_away(lab, site):
    site.follow("Packages and keys")
    lab.cluster.admit_only([f"{REGISTRY}/{image}" for image in (site.lists / "images.txt").read_text().split()])
    hosts = {request["path"].partition("/")[0] for request in lab.mirror.requests()}
    assert len(hosts) >= 4 and distribution.HOST not in hosts
    for host in hosts:
        lab.mirror.fail(403, f"{host}/*")


@pytest.mark.parametrize(
    ("wrong", "remedy"),
    [
        ({"accel_ca_file": ""}, "name it in accel_ca_file"),
        ({"accel_proxy": "{{ right | replace('fleet:', 'other:') }}"}, "check the user and password in accel_proxy"),
    ],
    ids=["no-ca", "wrong-login"],
)
def test_a_wrong_setting_is_named_before_any_change(site, wrong, remedy):
    extra = json.dumps({**wrong, "right": site.gateway.url(GATEWAY)})
    run = site.play("playbooks/nodes.yml", "--limit=rocky", "-e", extra)
    assert (run.rc, run.changed) == (2, {"rocky": 0}), run.out
    assert remedy in " ".join(run.out.split())
    assert not shows_the_password(site, run.out)


def test_the_lab_converges_and_no_password_shows(lab, site, vendors):
    asked_outside = len(vendors.served)
    run = site.play("site.yml", "-vvv", "--diff")
    assert (run.rc, run.states) == (0, dict.fromkeys([*HOSTS, "site"], "verified")), run.out[-6000:]
    assert not shows_the_password(site, run.out)
    assert len(vendors.served) == asked_outside
    assert {item["path"].partition("/")[0] for item in lab.mirror.requests() if item["node"]} == {distribution.HOST}

    listed = {line.split("\t")[2] for line in (site.lists / "packages.tsv").read_text().splitlines()}
    assert len(listed) > 10 and listed <= {name for node in lab.nodes for name in node.packages()}


def test_a_second_run_changes_nothing_and_downloads_nothing(site):
    before = len(site.gateway.served)
    run = site.play("site.yml")
    assert (run.rc, set(run.changed.values()), site.gateway.served[before:]) == (0, {0}, []), run.out


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_trusts_the_ca_and_keeps_no_password(lab, site, name):
    node = lab.node(name)
    assert site.gateway.ca_file.read_text() in node.read("/etc/ssl/certs/ca-certificates.crt")
    tail = site.gateway.password.partition("/")[2]
    assert node.out(f"grep -rlF {tail} /etc /var /tmp /root /run/log || true").strip() == ""


def test_the_driver_pods_get_the_proxy_from_a_secret_and_the_ca(lab, site):
    api = lab.cluster.api
    (gpu,) = api.items("/apis/nvidia.com/v1/clusterpolicies")
    (nic,) = api.items("/apis/mellanox.com/v1alpha1/nicnodepolicies")
    driver, ofed = gpu["spec"]["driver"], nic["spec"]["ofedDriver"]
    reference = next(item["valueFrom"]["secretKeyRef"] for item in ofed["env"] if item["name"] == "HTTPS_PROXY")
    for namespace, secret, section in [
        ("gpu-operator", driver["secretEnv"], driver),
        ("nvidia-network-operator", reference["name"], ofed),
    ]:
        data = api.get(f"/api/v1/namespaces/{namespace}/secrets/{secret}")["data"]
        assert base64.b64decode(data["HTTPS_PROXY"]).decode() == site.gateway.url()
        certificates = api.get(f"/api/v1/namespaces/{namespace}/configmaps/{section['certConfig']['name']}")["data"]
        assert list(certificates.values()) == [site.gateway.ca_file.read_text()]
    assert not shows_the_password(site, json.dumps([gpu, nic]))
