"""What a recipe asks for because of the host's kernel."""

import pytest

from tests.unit.recipe.machines import CONNECTX, EFA, SYSTEMS, facts


def on(kernel, model="h100", system="ubuntu-24.04", **more):
    return facts((SYSTEMS[system][0], kernel), model, **more)


def packages(resolved):
    return {name for resource in resolved["resources"] for name in resource.get("packages", [])}


@pytest.mark.parametrize(
    ("machine", "variables"),
    [
        ({"model": "h100"}, {}),
        ({"model": "mi300x"}, {}),
        ({"model": "gaudi3"}, {}),
        ({"nics": CONNECTX}, {"driver_owner": "operator", "rdma_stack": "doca"}),
        ({"nics": CONNECTX}, {"driver_owner": "operator", "rdma_stack": "mlnx-ofed"}),
        ({"nics": EFA}, {"driver_owner": "operator"}),
    ],
)
def test_whatever_builds_modules_on_ubuntu_22_04s_later_kernels_gets_gcc_12(recipe, machine, variables):
    assert "gcc-12" in packages(recipe(on("6.8.0-1060-aws", system="ubuntu-22.04", **machine), **variables))
    assert "gcc-12" not in packages(recipe(on("5.15.0-185-generic", system="ubuntu-22.04", **machine), **variables))


@pytest.mark.parametrize(
    ("machine", "variables"),
    [
        ({"nics": CONNECTX}, {"rdma_stack": "inbox"}),
        ({"nics": EFA}, {}),
        ({"model": "mi300x"}, {}),
        ({"model": "gaudi3"}, {}),
        ({"model": "b200", "nvlink_management_nics": 4}, {}),
    ],
)
def test_extra_modules_are_asked_for_on_kernel_6_17(recipe, machine, variables):
    assert "linux-modules-extra-{kernel}" in packages(recipe(on("6.17.0-1019-aws", **machine), **variables))


def test_amds_default_follows_the_kernel(recipe):
    assert recipe(on("6.14.0-37-generic", "mi300x"))["choices"]["driver_version"] == "30.10.1"
    assert recipe(on("6.17.0-1019-aws", "mi300x"))["choices"]["driver_version"] == "30.30.4"


@pytest.mark.parametrize(
    ("machine", "variables", "first"),
    [
        ({"model": "mi300x"}, {"amd_version": "30.10.1"}, "6.15"),
        ({"model": "mi300x"}, {"amd_version": "30.30.4"}, "6.19"),
        ({"model": "mi300x"}, {"amd_version": "31.30"}, None),
        ({"nics": CONNECTX}, {"rdma_version": "3.1.0"}, "6.17"),
        ({"nics": CONNECTX}, {"rdma_version": "3.2.2"}, "7.0"),
        ({"nics": CONNECTX}, {"rdma_version": "3.2.3"}, None),
        ({"nics": CONNECTX}, {"rdma_version": "3.3.0"}, "7.0"),
        ({"nics": CONNECTX}, {"rdma_version": "3.5.0"}, None),
        ({"nics": CONNECTX}, {"rdma_stack": "mlnx-ofed"}, "6.17"),
        ({"nics": EFA}, {"rdma_version": "1.48.0"}, "7.0"),
        ({"nics": EFA}, {"rdma_version": "1.51.0"}, None),
    ],
)
def test_each_stack_names_the_first_kernel_that_it_does_not_support(recipe, machine, variables, first):
    resources = recipe(on("6.8.0-51-generic", **machine), **variables)["resources"]
    assert next((one["unsupported_from"] for one in resources if one["type"] == "kernel_limit"), None) == first


@pytest.mark.parametrize(("model", "module"), [("h100", "nvidia"), ("mi300x", "amdgpu"), ("gaudi3", "habanalabs")])
def test_the_images_modules_are_watched(recipe, model, module):
    resources = recipe(facts(model=model, nics=CONNECTX), driver_owner="image", rdma_owner="image")["resources"]
    watched = {one["module"] for one in resources if one.get("probe") == "next_boot"}
    assert watched == {module, "mlx5_core", "mlx5_ib"}
