"""What NVIDIA's packages need beside their names, and which branches there are."""

import pytest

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


@pytest.mark.parametrize(("branch", "ended"), [(535, True), (570, True), (580, False), (610, True), (620, False)])
def test_a_branch_out_of_support_is_installed_with_a_note(recipe, branch, ended):
    notes = " ".join(recipe(facts("ubuntu-22.04"), driver_version=branch)["notes"])
    assert (f"support for driver branch {branch} has ended" in notes) == ended


def test_nvidias_repository_for_ubuntu_24_04_has_no_535(recipe, refusal):
    assert "has no branch 535" in refusal(facts(), driver_version=535)
    assert recipe(facts(), driver_version=535, driver_source="distribution")["driver"]["version"] == "535"


def test_headers_come_with_the_kernels_that_apt_brings_later(recipe):
    resolved = recipe(facts(stack={"kernel_flavour": "generic-hwe-24.04"}))
    assert resolved["later_headers"]["packages"] == ["linux-headers-generic-hwe-24.04"]
    assert "later_headers" not in recipe(facts())
