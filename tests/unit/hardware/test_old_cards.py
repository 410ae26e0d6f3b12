"""Cards that the tables lack, or that a stack has dropped."""

import re

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.documents import data_file
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import read_node
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.gpu_driver import driver_version, gpudirect
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

from tests.lab import PROJECT
from tests.unit.health.helpers import check, faults, links, put, smi
from tests.unit.recipe.machines import accelerator, facts

GTX_1070_TI, M60, K80, GT_710, T400 = "10de:1b82", "10de:13f2", "10de:102d", "10de:128b", "10de:1fb2"
V100, H100, B200, RTX_4090, RTX_5090 = "10de:1db5", "10de:2330", "10de:2901", "10de:2684", "10de:2b85"
MI210, GAUDI2, CX7, VGA = "1002:740f", "1da3:1020", "15b3:1021", "0300"
OPERATOR = data_file(PROJECT / "plugins/plugin_utils/_operators/data/gpu_operator.yml")


def outcome(pci_id, **settings):
    """The kernel module that a host with only this GPU gets, or its refusal."""
    try:
        recipe = resolve(facts(accelerators=[accelerator("unknown", pci_id=pci_id)]), Settings(**settings))
    except FleetError as error:
        return str(error)
    return recipe["choices"]["driver_module"]


CHIPS = {
    r"NV\d|G[789]\d|GT2\d\d|GF\d|GK\d": "Kepler GPU or older",
    r"GM\d|GP\d|GV\d": "proprietary",
    r"TU\d|GA\d|AD\d|GH\d": "open",
}


@pytest.mark.parametrize(("chips", "expected"), CHIPS.items(), ids=CHIPS.values())
def test_every_named_gpu_gets_a_module_that_drives_it_or_a_refusal(pci_names, chips, expected):
    gpus = [
        pci_id
        for pci_id, name in pci_names.items()
        if pci_id.startswith("10de:") and re.match(rf"({chips})\w* \[(?!.*NVSwitch)", name)
    ]
    assert len(gpus) > 150
    assert [pci_id for pci_id in gpus if expected not in outcome(pci_id)] == []


@pytest.mark.parametrize("beside", [None, H100, RTX_4090], ids=["alone", "h100", "rtx-4090"])
def test_a_pascal_card_that_the_table_lacks_gets_the_proprietary_module(server, beside):
    server.add(GTX_1070_TI, VGA)
    if beside:
        server.add(beside, count=2)
    server.add(CX7, "0207")
    recipe = server.recipe(rdma_stack="inbox")
    assert (recipe["choices"]["driver_module"], recipe["choices"]["gpudirect"]) == ("proprietary", "none")
    assert "datacenter-gpu-manager-4-cuda12" in recipe["dcgm"]["packages"]
    assert len(recipe["gpus"]["addresses"]) == (3 if beside else 1)
    assert f"does not drive a card with the id {GTX_1070_TI}" in server.refusal(driver_module="open")
    assert f"last driver branch for a card with the id {GTX_1070_TI}" in server.refusal(driver_version="595")


def test_an_ada_card_that_the_table_lacks_shares_the_proprietary_module_with_a_v100(server):
    server.add(V100)
    server.add(RTX_4090, VGA)
    assert server.recipe()["choices"]["driver_module"] == "proprietary"


def test_a_blackwell_card_that_the_table_lacks_needs_the_open_module_and_570(server):
    server.add(RTX_5090, VGA)
    assert "works only with the open kernel module" in server.refusal(driver_module="proprietary")
    assert "needs driver 570 or later" in server.refusal(driver_version="565")


def test_compute_cards_that_need_both_modules_are_refused_by_name(server):
    server.add(M60)
    server.add(B200)
    assert f"Take the card with the id {M60} or the b200 out" in server.refusal()


def test_a_pascal_console_card_does_not_stop_a_blackwell_server(server):
    console, gpu = server.add(GTX_1070_TI, VGA), server.add(B200)
    recipe = server.recipe()
    assert (recipe["choices"]["driver_module"], recipe["gpus"]["addresses"]) == ("open", [gpu])
    assert f"display cards, so not set up or checked: {GTX_1070_TI} at {console}" in recipe["said"]


def test_kepler_alone_is_refused_unless_the_site_brings_the_driver(server):
    gpu = server.add(K80)
    assert "Kepler GPU or older" in server.refusal()
    assert server.recipe(driver_owner="image")["gpus"]["addresses"] == [gpu]


@pytest.mark.parametrize(("old", "pci_class"), [(GT_710, VGA), (K80, "0302")])
def test_kepler_beside_a_newer_gpu_is_left_alone(server, old, pci_class):
    gpu = server.add(H100, driver="nvidia")
    server.add(old, pci_class)
    recipe = server.recipe()
    assert (recipe["gpus"]["addresses"], recipe["choices"]["driver_module"]) == ([gpu], "open")
    assert f"Too old for the vendor's current drivers, so not set up or checked: {old}" in recipe["said"]
    assert check(server.root, server.facts(), xml=smi(1))["status"] == "healthy"
    assert server.node().count == 1


def test_kepler_under_the_sites_old_driver_is_the_hosts(server):
    gpus = [server.add(V100, driver="nvidia"), server.add(K80, driver="nvidia")]
    assert server.recipe(driver_owner="image")["gpus"]["addresses"] == gpus


def test_a_host_with_only_an_old_console_card_is_not_changed(server):
    server.add(GT_710, VGA, driver="nouveau")
    recipe = server.recipe()
    assert (recipe["resources"], recipe["scopes"]) == ([], [])
    assert "Too old" in recipe["said"]


@pytest.mark.parametrize(("card", "vendor"), [(MI210, "amd"), (GAUDI2, "intel")])
def test_a_display_card_does_not_decide_the_vendor(server, card, vendor):
    server.add(T400, VGA, driver="nouveau")
    address = server.add(card, "1200")
    recipe = server.recipe()
    assert (recipe["choices"]["vendor"], recipe["bound"]["addresses"]) == (vendor, [address])
    assert "those from nvidia are left alone" in recipe["said"]
    assert (server.node().vendor, server.node().count) == (vendor, 1)


def test_a_host_keeps_the_vendor_whose_driver_we_installed(server):
    server.add(RTX_4090, VGA, count=2)
    server.add(MI210, "0380", driver="amdgpu")
    server.set_up_with({"nvidia-open-580": "580.178.04-1"}, {"packages:driver": {}})
    assert server.recipe()["choices"]["vendor"] == "nvidia"


def test_a_small_card_does_not_name_the_host_or_choose_its_tuning(server):
    server.add(T400, VGA)
    server.add(H100)
    assert (server.recipe()["choices"]["profile"], server.node().model, server.node().count) == ("h100", "h100", 2)


@pytest.mark.parametrize(("model", "profile"), [("unknown", "generic"), ("h100", "h100")])
def test_a_host_with_a_small_card_keeps_the_tuning_that_it_was_verified_with(server, model, profile):
    server.add(T400, VGA)
    server.add(H100)
    earlier = resolve(facts(model=model), Settings(intent="multiNodeTraining"))
    server.set_up_with({}, {}, earlier["resources"])
    assert server.recipe()["choices"]["profile"] == profile


def test_a_small_card_neither_lacks_nvlinks_nor_stands_in_for_a_lost_gpu(server):
    server.add(H100, count=7, driver="nvidia")
    server.add(T400, VGA, driver="nvidia")
    server.add("10de:22a3", "0680", count=4)
    result = check(server.root, server.facts(), xml=smi(8), nvlink=links(*[18] * 7, 0))
    assert faults(result["findings"]) == {("count-bus", "")}


def test_only_an_nvswitchs_own_function_counts(server):
    for pci_id in ("10de:1ac2", "10de:1af1", "10de:22a3", "10de:22ac", "10de:0373"):
        server.add(pci_id, "0680")
    assert server.facts()["nvswitches"] == 3


@pytest.mark.parametrize("pci_id", ["1da3:0001", "1da3:0030"], ids=["goya", "greco"])
def test_goya_and_greco_are_no_gaudi(server, pci_id):
    server.add(pci_id, "1200")
    assert "is a Goya or a Greco" in server.refusal()
    gaudi = server.add(GAUDI2, "1200")
    assert (server.recipe()["bound"]["addresses"], server.recipe()["cards"]["count"]) == ([gaudi], 1)


def test_the_first_gaudi_gets_its_last_release_unless_it_has_a_later_one(server):
    server.add("1da3:1000", "1200")
    assert server.recipe()["driver"]["version"] == server.recipe()["toolkit"]["version"] == "1.21"
    assert "first Gaudi" not in server.recipe()["said"]
    server.set_up_with({"habanalabs-dkms": "1.23.0-695"}, {"packages:driver": {}})
    assert server.recipe()["driver"]["version"] == "1.23.0-695"
    assert "no longer support the first Gaudi" in server.recipe()["said"]


def test_a_processors_neural_unit_is_no_gaudi_card(server):
    server.add(GAUDI2, "1200", driver="habanalabs")
    cards = {"accel0/device/vendor": "0x8086", "accel1/device/vendor": "0x1da3", "accel1/device/status": "Operational"}
    put(server.root / "sys/class/accel", cards)
    result = check(server.root, server.facts())
    assert (result["status"], result["counts"]["driver"]) == ("healthy", 1)


@pytest.mark.parametrize("pci_id", ["1002:66a1", "1002:6860"], ids=["mi50", "mi25"])
def test_an_instinct_that_rocm_has_dropped_is_set_up_with_a_note(server, pci_id):
    server.add(pci_id, "0380")
    assert "current ROCm releases do not support it" in server.recipe()["said"]
    assert server.recipe()["driver"]["packages"] == ["amdgpu-dkms"]


def test_no_second_function_of_an_old_radeon_gets_amdgpu(pci_names):
    old = [pci_id for pci_id, name in pci_names.items() if pci_id.startswith("1002:") and "(Secondary)" in name]
    assert len(old) > 50
    hosts = {pci_id: facts(accelerators=[accelerator("unknown", vendor="amd", pci_id=pci_id)]) for pci_id in old}
    assert [pci_id for pci_id, host in hosts.items() if resolve(host, Settings())["resources"]] == []


def test_every_named_instinct_is_set_up(pci_names):
    cards = [pci_id for pci_id, name in pci_names.items() if pci_id.startswith("1002:") and "Instinct" in name]
    assert len(cards) > 5
    hosts = {pci_id: facts(accelerators=[accelerator("unknown", vendor="amd", pci_id=pci_id)]) for pci_id in cards}
    assert [pci_id for pci_id, host in hosts.items() if not resolve(host, Settings())["resources"]] == []


def test_a_radeon_is_not_passed_over_in_silence(server):
    server.add("1002:515e", VGA)
    address = server.add("1002:744c", VGA, driver="amdgpu")
    assert server.recipe()["notes"] == [f"Taken for display cards, so not set up or checked: 1002:744c at {address}."]


def labelled(family):
    labels = {"nvidia.com/gpu.present": "true", "nvidia.com/gpu.family": family}
    return read_node({"metadata": {"name": "gpu", "labels": labels}})


def test_the_operator_gets_no_driver_that_has_dropped_a_nodes_gpu(server):
    server.add(H100, count=2)
    server.add(GTX_1070_TI, VGA)
    for node in (server.node(driver_owner="operator"), labelled("pascal")):
        with pytest.raises(FleetError, match=r"maxwell-to-volta GPU of gpu\. Set accel_driver_version to 580"):
            driver_version(OPERATOR["driver"], "595", None, [node])
        assert gpudirect(OPERATOR, "auto", "535.309.01", [node], host_ofed=False) == {}
    with pytest.raises(FleetError, match="Set accel_driver_version to 470"):
        driver_version(OPERATOR["driver"], None, None, [labelled("kepler")])
    assert driver_version(OPERATOR["driver"], "595", None, [labelled("ampere")]).startswith("595.")
