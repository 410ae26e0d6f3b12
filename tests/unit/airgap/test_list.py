"""The mirror list: what recipes download, which images objects name, and the tools' forms."""

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.images import joined, relocated, split, uses
from ansible_collections.accel.fleet.plugins.plugin_utils._mirror.forms import combined, forms
from ansible_collections.accel.fleet.plugins.plugin_utils._mirror.hosts import host_needs, recipe_of
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

from tests.unit.recipe.machines import CONNECTX, EFA, facts

MIRROR = "https://mirror.example.com/vendors"
MACHINES = {
    "doca": facts(nics=CONNECTX),
    "efa": facts(nics=EFA),
    "rhel": facts("rhel-9", nics=CONNECTX),
    "sles": facts("sles-15", "v100"),
    "gaudi": facts(model="gaudi3"),
    "amd": facts("rhel-9", "mi300x"),
}


def needs_of(machine, **settings):
    return host_needs(machine, recipe_of(machine, Settings(mirror=MIRROR, **settings)), settings.get("kernel"))


@pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)
def test_every_address_that_a_host_asks_the_mirror_for_is_listed(machine):
    needs = needs_of(machine)
    listed = [*needs["files"], *(item["url"] for item in needs["repositories"])]
    asked = [
        url.rstrip("/")
        for resource in resolve(machine, Settings(mirror=MIRROR))["resources"]
        for url in filter(None, [resource.get("url"), resource.get("signing_key"), *resource.get("keys", ())])
    ]
    assert len(asked) >= 2, "a repository and its key"
    assert set(asked) <= {url.replace("https://", f"{MIRROR}/") for url in listed}


def test_an_installers_signature_and_both_kernels_headers_are_listed():
    needs = needs_of(MACHINES["efa"], kernel="6.8.0-60-generic")
    assert any(url.endswith(".tar.gz.sig") for url in needs["files"])
    names = {item["name"] for item in needs["packages"]}
    assert {"linux-headers-6.8.0-51-generic", "linux-headers-6.8.0-60-generic"} <= names


@pytest.mark.parametrize(
    ("values", "moved"),
    [
        ({"relatedImageBuild": "gcr.io/k/executor:v1"}, {"relatedImageBuild": "R/gcr.io/k/executor:v1"}),
        ({"initContainerImage": "busybox:1.36"}, {"initContainerImage": "R/docker.io/library/busybox:1.36"}),
        ({"repository": "docker.io/ubuntu", "tag": "24.04"}, {"repository": "R/docker.io/library/ubuntu"}),
        ({"repository": "docker.io/rocm", "image": "plugin"}, {"repository": "R/docker.io/rocm"}),
        ({"repository": "bitnami/kubectl"}, {"repository": "R/docker.io/bitnami/kubectl"}),
        ({"registry": "quay.io", "repository": "jetstack/webhook"}, {"registry": "R/quay.io"}),
        ({"baseImageRegistry": "docker.io/library"}, {"baseImageRegistry": "R/docker.io/library"}),
        ({"image": "mine.example/driver", "imagePullPolicy": "Always"}, {}),
    ],
)
def test_each_spelling_of_an_image_moves_to_where_skopeo_puts_it(values, moved):
    assert relocated(values, "R", keep=["mine.example/driver"]) == moved


def test_images_are_found_in_pods_variables_and_policies_but_not_in_what_is_off():
    obj = {
        "containers": [{"image": "a.io/pod:1@sha256:ab", "env": [{"name": "AGENT_IMAGE", "value": "a.io/agent:2"}]}],
        "toolkit": {"repository": "a.io/k8s", "image": "toolkit", "version": "3"},
        "loader": {"image": {"repository": "ubuntu", "tag": "24.04"}},
        "gds": {"enabled": False, "repository": "a.io", "image": "fs", "version": "4"},
    }
    assert [joined(*split(use.reference)) for use in uses(obj, ("Kind",))] == [
        "a.io/pod@sha256:ab",
        "a.io/agent:2",
        "a.io/k8s/toolkit:3",
        "docker.io/library/ubuntu:24.04",
    ]


def test_the_forms_name_each_thing_once():
    cluster = {
        "images": ["a.io/x/y:1", "a.io/x/y:2.10", "b.io/z@sha256:ab"],
        "charts": [{"chart": "oci://a.io/c", "repository": None, "version": "1"}],
        "operators": [{"catalog": "a.io/index:v4.21", "name": "op", "channel": "v1", "version": "1.2"}],
    }
    host = needs_of(MACHINES["doca"])
    files = forms(combined({"a": host, "b": host, "c": cluster, "d": cluster}))
    assert files == forms(combined({"d": cluster, "a": host}))
    assert (
        "deb-amd64 https://linux.mellanox.com/public/repo/doca/3.2.3/ubuntu24.04/x86_64 ./\n"
        in files["apt-mirror.list"]
    )
    assert files["helm-pull.args"] == "oci://a.io/c --version=1\n"
    assert yaml.safe_load(files["skopeo-sync.yml"]) == {
        "a.io": {"images": {"x/y": ["1", "2.10"]}},
        "b.io": {"images": {"z": ["sha256:ab"]}},
    }
    (catalog,) = yaml.safe_load(files["imageset-config.yml"])["mirror"]["operators"]
    assert catalog["packages"] == [
        {"name": "op", "defaultChannel": "v1", "channels": [{"name": "v1", "minVersion": "1.2"}]}
    ]
