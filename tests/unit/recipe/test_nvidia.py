"""What NVIDIA's packages need beside their names, and which branches there are."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.package_sets import expand

from tests.unit.recipe.machines import facts

DCGM = "datacenter-gpu-manager-4-"


@pytest.mark.parametrize(
    ("model", "branch", "cudas"), [("a100", 580, ["13"]), ("a100", 570, ["12"]), ("v100", 580, ["12", "13"])]
)
def test_dcgm_comes_with_its_proprietary_parts(recipe, model, branch, cudas):
    parts = ["proprietary", *(f"{kind}cuda{cuda}" for cuda in cudas for kind in ("", "proprietary-"))]
    assert set(recipe(facts(model=model), driver_version=branch)["dcgm"]["packages"]) == {DCGM + p for p in parts}


@pytest.mark.parametrize("system", ["rhel-9", "rhel-10", "amazon-2023", "sles-15"])
def test_nvidia_modprobe_is_in_the_set_of_rpms(recipe, system):
    assert "nvidia-modprobe" in recipe(facts(system))["driver"]["packages"]


def test_nvidias_repository_for_ubuntu_24_04_has_no_535(recipe, refusal):
    assert "has no branch 535" in refusal(facts(), driver_version=535)
    assert recipe(facts(), driver_version=535, driver_source="distribution")["driver"]["version"] == "535"


def test_headers_come_with_the_kernels_that_apt_brings_later(recipe):
    resolved = recipe(facts(stack={"kernel_flavour": "generic-hwe-24.04"}))
    assert resolved["later_headers"]["packages"] == ["linux-headers-generic-hwe-24.04"]
    assert "later_headers" not in recipe(facts())


@pytest.mark.parametrize(
    ("system", "found", "wanted", "going", "staying"),
    [
        ("rhel-9", "proprietary", "open", "kmod-nvidia-latest-dkms", "libnvidia-ml"),
        ("rhel-9", "open", "proprietary", "kmod-nvidia-open-dkms", "libnvidia-ml"),
        ("ubuntu-24.04", "proprietary", "open", "nvidia-dkms", "libnvidia-compute"),
        ("debian-12", "proprietary", "open", "nvidia-kernel-dkms", "libcuda1"),
    ],
)
def test_the_other_module_does_not_come_along_to_a_new_version(recipe, system, found, wanted, going, staying):
    stack = {"driver": {"version": "595.91.07", "source": "vendor", "module": found}}
    [one] = expand(recipe(facts(system, stack=stack), driver_version=610, driver_module=wanted)["driver"], [], {})
    installed = {going: ["595.91.07-1"], staying: ["595.91.07-1"]}
    change = one.choose(installed, {}, {name: ["610.57.04-1"] for name in [*one.names, *installed]}, "")
    assert (change.remove, staying in change.install) == ([going], True)
