import re

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._facts.system import read_system
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe import layers

from tests.docs import support
from tests.unit.recipe.machines import CONNECTX, EFA, SYSTEMS, accelerator, facts

# Written from the vendors' tables, not from the recipe data.
BRANCHES_OF_MODEL = {
    "v100": {"535", "570", "580"},
    "a100": {"535", "570", "580", "595", "610", "620"},
    "h100": {"535", "570", "580", "595", "610", "620"},
    "gh200": {"535", "570", "580", "595", "610", "620"},
    "b200": {"570", "580", "595", "610", "620"},
    "gb200": {"570", "580", "595", "610", "620"},
    "b300": {"580", "595", "610", "620"},
    "gb300": {"580", "595", "610", "620"},
}
MISSING_FROM_SYSTEM = {"debian-13": {"535", "570", "580"}, "sles-15": {"535"}, "ubuntu-24.04": {"535"}}
GAUDI_SYSTEMS = {"ubuntu-22.04", "ubuntu-24.04", "rhel-9"}
AMD_SYSTEMS = {"ubuntu-22.04", "ubuntu-24.04", "debian-12", "rhel-8", "rhel-9", "rhel-10", "sles-15"}


def supported(system, model, branch):
    if branch not in BRANCHES_OF_MODEL[model] or branch in MISSING_FROM_SYSTEM.get(system, ()):
        return False
    if system == "rhel-10" and (model == "v100" or branch == "535"):
        return False
    return not (model == "gh200" and branch == "535" and not system.startswith(("ubuntu", "azurelinux")))


def well_formed(resolved):
    text = str([resolved["resources"], resolved["notes"]])
    assert not re.search(r"\{(?!kernel\}|kernel_version\})\w+\}|None", text), text


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_nvidia_combination_resolves_or_says_why_not(recipe, refusal, system):
    for model in BRANCHES_OF_MODEL:
        for branch in support.BRANCHES:
            machine = facts(system, model, arch="aarch64" if model[0] == "g" else "x86_64", nics=CONNECTX)
            if supported(system, model, branch):
                resolved = recipe(machine, driver_version=branch)
                assert resolved["driver"]["version"] == branch
                assert resolved["driver"]["packages"]
                well_formed(resolved)
            else:
                assert re.search(r"\. (Set|Use|Leave) ", refusal(machine, driver_version=branch)), (model, branch)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize(
    ("model", "systems"), [("gaudi", GAUDI_SYSTEMS), ("gaudi3", GAUDI_SYSTEMS), ("mi300x", AMD_SYSTEMS)]
)
def test_other_vendors_resolve_where_they_have_packages(recipe, refusal, system, model, systems):
    if system in systems:
        well_formed(recipe(facts(system, model)))
    else:
        assert "confirmed only for" in refusal(facts(system, model))
    assert "confirmed only for" in refusal(facts(system, model, arch="aarch64"))


SAMPLES = {
    "alma_9": "el 9", "amazon_2": None, "amazon_2023": "amzn 2023", "arch": None, "azurelinux_3": "azurelinux 3",
    "cbl-mariner_2": None, "centos_7": None, "centos_stream_9": "el 9", "cos_97": "immutable 97",
    "debian_12": "debian 12", "debian_13": "debian 13", "opensuseleap_15": "sles 15", "photon_3": None,
    "redhat_10": "el 10", "redhat_8": "el 8", "redhat_9": "el 9", "rocky10": "el 10", "rocky_8": "el 8",
    "rocky_9": "el 9", "sles_15": "sles 15", "ubuntu2604": "ubuntu 26.04", "ubuntu_2004": None,
    "ubuntu_2204": "ubuntu 22.04", "ubuntu_2404": "ubuntu 24.04",
}  # fmt: skip


@pytest.mark.parametrize(("sample", "expected"), SAMPLES.items())
def test_real_os_release_files(shared, tmp_path, recipe, refusal, sample, expected):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/os-release").write_bytes((shared / "samples/os-release" / sample).read_bytes())
    machine = facts(os=read_system(Host(str(tmp_path)))["os"])
    if expected:
        assert "{system} {release}".format(**recipe(machine)["choices"]) == expected
    else:
        assert "is not supported. Use Ubuntu" in refusal(machine)


@pytest.mark.parametrize(
    ("fields", "repository"),
    [
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian", "VERSION_ID": "22", "UBUNTU_CODENAME": "noble"}, "ubuntu2404"),
        ({"ID": "ol", "ID_LIKE": "fedora", "VERSION_ID": "9.6"}, "rhel9"),
        ({"ID": "almalinux", "ID_LIKE": "rhel centos fedora", "VERSION_ID": "8.10"}, "rhel8"),
    ],
)
def test_derivatives_count_as_their_parent(recipe, fields, repository):
    assert f"/repos/{repository}/x86_64/" in recipe(facts((fields, "6.8.0")))["cuda"]["url"]


def test_the_layers_fit_their_schema():
    layers.validate(layers.built_in(), "layers", "data")
    assert all("component" in layer for layer in layers.built_in() if "resources" in layer)


def test_the_resources_fit_their_schema(recipe):
    """Any layer of the user's has every resource checked."""
    engine = {"name": "docker", "unit": "docker.service"}
    everything = {
        "layers": [{"name": "none"}],
        "disable_acs": True,
        "aws_chrony": True,
        "imex_peers": "a b",
        "kernel": "latest",
    }
    for machine in (
        facts("rhel-9", "b200", nics=CONNECTX, nvlink_management_nics=4, engine=engine, acs={"state": "on"}),
        facts(model="gb200", nics=EFA, platform="aws"),
        facts(model="gaudi3", kubelet={"present": True}, engine=engine),
        facts(model="mi300x", engine=engine),
    ):
        assert recipe(machine, **everything)["resources"]
    guest = facts(accelerators=[accelerator("l4", vgpu=True)])
    assert recipe(guest, **everything, vgpu_driver="NVIDIA-Linux-x86_64-580.1.2-grid.run", vgpu_token="t")["token"]
    with pytest.raises(FleetError, match="resource nvidia"):
        recipe(facts(), layers=[{"resources": {"nvidia": {"blacklisted": True}}}])


def test_the_support_page_is_current():
    assert support.PAGE.read_text() == support.page(), "Run make generate"
