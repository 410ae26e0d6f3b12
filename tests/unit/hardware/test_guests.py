"""Devices that the site keeps for virtual machines, as every part of the product sees them."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _hotplug
from ansible_collections.accel.fleet.plugins.module_utils._engine.probes import probe_steps
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._users import accelerator_users
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.census import census, losses
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve
from ansible_collections.accel.fleet.plugins.plugin_utils._report.model import _layout
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.status import hardware

from tests.unit.health.helpers import Scripted, check, faults, links, smi

A40, V100, H100, B200, NVSWITCH, CX7 = "10de:2235", "10de:1db5", "10de:2330", "10de:2901", "10de:22a3", "15b3:1021"
KEPT = {
    "vfio-pci": {"driver": "vfio-pci"},
    "a-variant-driver": {"driver": "nvgrace_gpu_vfio_pci"},
    "pci-stub": {"driver": "pci-stub"},
    "xen": {"driver": "pciback"},
    "an-override-before-its-driver-loads": {"override": "vfio-pci"},
    "an-override-to-no-driver": {"override": "none"},
    "an-override-while-nouveau-has-it": {"driver": "nouveau", "override": "vfio-pci"},
}


@pytest.mark.parametrize("kept", KEPT.values(), ids=KEPT)
def test_a_gpu_that_is_kept_for_a_guest_is_left_alone_everywhere(server, kept):
    own, guests = server.add(A40, driver="nvidia"), server.add(A40, **kept)
    recipe, facts = server.recipe(), server.facts()
    assert recipe["bound"]["addresses"] == recipe["gpus"]["addresses"] == [own]
    assert f"so not set up or checked: a40 at {guests}." in recipe["said"]
    health = check(server.root, facts, xml=smi(1), expect={"accelerators": 2})
    assert (health["status"], health["counts"]) == ("healthy", {"expected": 2, "bus": 2, "driver": 1})
    assert (server.node().count, server.node().full_count) == (1, 0)
    assert hardware(facts) == "1 x a40, 1 x left alone"
    assert [device["address"] for device in _layout(facts)["accelerators"]] == [own]
    assert [device["address"] for device in facts["accelerators"]] == [own, guests]


@pytest.mark.parametrize(
    "state", [{}, {"driver": "nouveau"}, {"override": "nvidia"}, {"driver": "nvidia", "override": "vfio-pci"}], ids=str
)
def test_a_gpu_that_the_driver_has_or_may_take_is_the_hosts(server, state):
    address = server.add(A40, **state)
    assert server.recipe()["gpus"]["addresses"] == [address]


def test_facts_that_an_earlier_release_stored_are_judged_alike(server):
    own = server.add(A40, driver="nvidia")
    server.add(A40, driver="vfio-pci")
    stored = {key: value for key, value in server.facts().items() if key != "left_alone"}
    assert [r["addresses"] for r in resolve(stored, Settings())["resources"] if "addresses" in r] == [[own], [own]]


def test_a_guests_gpu_has_no_say_in_the_driver(server):
    server.add(V100, driver="vfio-pci", count=2)
    server.add(B200)
    assert (server.recipe()["choices"]["driver_module"], server.node().model) == ("open", "b200")


@pytest.mark.parametrize(("pci_id", "driver"), [(H100, "vfio-pci"), ("1002:74a1", "gim")])
def test_a_host_whose_gpus_are_all_the_guests_is_neither_changed_nor_undone_and_keeps_its_owners(
    server, pci_id, driver
):
    server.add(pci_id, driver=driver, count=2)
    recipe, node = server.recipe(), server.node()
    assert (recipe["resources"], recipe["scopes"]) == ([], [])
    assert "no accelerator of its own" in recipe["said"]
    assert node.record["owners"] == {"driver": "host", "rdma": "none", "toolkit": "host", "tuning": "host"}
    assert (node.count, node.all_left_alone) == (None, True)


def test_another_vendors_driver_does_not_replace_ours_while_guests_have_our_gpus(server):
    server.add(A40, driver="vfio-pci", count=2)
    server.add("1002:740f", "0380", driver="amdgpu")
    server.set_up_with({"nvidia-open-580": "580.178.04-1"}, {"packages:driver": {}})
    assert (server.recipe()["resources"], server.recipe()["scopes"]) == ([], [])


def test_a_recipe_from_before_the_guest_still_verifies(server):
    addresses = [server.add(A40, driver="nvidia"), server.add(A40, driver="vfio-pci")]
    (server.root / "sys/bus/pci/drivers/nvidia").mkdir(parents=True)
    host = Scripted(server.root, {"nvidia-smi -q": smi(1)})
    run = SimpleNamespace(host=host, settled=True, check_mode=False, restart=False, versions={})
    for probe in ("bound", "nvidia"):
        resource = {"id": probe, "component": "driver", "probe": probe, "driver": "nvidia", "addresses": addresses}
        assert [finding.text for step in probe_steps(run, resource) for finding in step.verify()] == []


def test_nvswitches_that_a_guest_has_get_no_fabric_manager(server):
    server.add(H100, driver="nvidia")
    server.add(H100, driver="vfio-pci", count=7)
    server.add(NVSWITCH, "0680", driver="vfio-pci", count=4)
    recipe = server.recipe()
    assert "fabric_manager" not in recipe
    assert "the host gets no Fabric Manager" in recipe["said"]
    assert server.node().record["nvswitches"] == 0


def test_nvlink_management_nics_that_a_guest_has_get_no_subnet_manager(server):
    server.add(B200)
    server.add(CX7, "0207", driver="vfio-pci", vpd=b"SMDL=SW_MNG")
    assert not {"nvlsm", "fabric_manager"} & set(server.recipe())


def test_a_shared_board_is_not_held_to_a_whole_fabric_but_misses_a_lost_gpu(server):
    server.add(H100, driver="nvidia", count=2)
    server.add(H100, driver="vfio-pci", count=5)
    server.add(NVSWITCH, "0680", driver="nvidia", count=4)
    assert "FABRIC_MODE" in server.recipe()["said"]
    result = check(server.root, server.facts(), xml=smi(2), nvlink=links(0, 0))
    assert faults(result["findings"]) == {("count-bus", "")}


def test_nics_that_guests_have_get_no_stack(server):
    server.add(H100)
    nic = server.add(CX7, "0207", driver="mlx5_vfio_pci")
    recipe = server.recipe()
    assert (recipe["owners"]["rdma"], "rdma" in recipe, server.node().mellanox) == ("none", False, False)
    assert f"connectx-7 at {nic}" in recipe["said"]
    assert server.facts()["accelerators"][0]["closest_nic"] is None


def test_a_stack_that_we_installed_stays_while_guests_have_its_cards(server):
    server.add(H100)
    nic = server.add(CX7, "0207", driver="mlx5_core")
    server.set_up_with({"doca-ofed": "3.2.3-1"}, {"packages:rdma": {"edition": "3.2.3"}})
    before = server.recipe(disable_acs=True)["resources"]
    server.bind(nic, "vfio-pci")
    assert server.recipe(disable_acs=True)["resources"] == before


def test_a_nics_virtual_functions_come_and_go_unremarked(server):
    server.add(H100)
    nic = server.add(CX7, "0207", driver="mlx5_core")
    before = server.recipe(), server.raw_node()
    server.device(nic[:-1] + "2", "15b3:101e", "0207", parents=["0000:00:01.0"], physfn=nic, driver="vfio-pci")
    assert (server.recipe(), server.raw_node()) == before


def test_a_new_guest_does_not_rewrite_the_acs_unit_and_the_user_hears_of_the_risk(server):
    server.add(H100, driver="nvidia")
    second = server.add(H100, driver="nvidia")
    server.add(CX7, "0207")
    before = server.recipe(disable_acs=True)
    server.bind(second, "vfio-pci")
    after = server.recipe(disable_acs=True)
    assert after["acs_unit"] == before["acs_unit"]
    assert "ends the isolation" in after["said"]


def test_the_user_hears_that_the_operator_takes_gpus_from_guests(server):
    server.add(A40)
    server.add(A40, driver="vfio-pci")
    assert "unbinds every GPU from vfio-pci" in server.recipe(driver_owner="operator")["said"]


def recorded(**fields):
    return {"metadata": {"name": "gpu", "annotations": {"accel.fleet/node": json.dumps({"format": 1, **fields})}}}


@pytest.mark.parametrize(
    ("earlier", "should_have"),
    [({"accelerators": 3}, 0), ({"accelerators": 2, "left_alone": 1}, 0), ({"accelerators": 4}, 3)],
    ids=["counted-with-the-guests", "as-before", "one-has-left-the-bus-too"],
)
def test_a_gpu_that_went_to_a_guest_is_not_recorded_as_lost(server, earlier, should_have):
    server.add(A40, driver="nvidia", count=2)
    server.add(A40, driver="vfio-pci")
    node = server.node(recorded(**earlier))
    assert (node.count, node.full_count) == (2, should_have)


def test_a_rollout_misses_a_gpu_that_its_reboot_gave_to_vfio(server):
    server.add(A40, driver="nvidia")
    second = server.add(A40, driver="nvidia")
    before = census(server.result())
    server.bind(second, "vfio-pci")
    assert list(losses(before, server.result()).values()) == ["1 of its 2 accelerators that no guest had"]
    assert losses(census(server.result()), server.result()) == {}
    # The census that an earlier release left on a cordoned Node.
    assert losses({"accelerators": 2, "NVSwitches": 0, "active RDMA ports": 0}, server.result()) == {}


@pytest.mark.parametrize(
    ("opened", "busy"), [("/dev/vfio/31", True), ("/dev/vfio/devices/vfio0", True), ("/dev/vfio/32", False)]
)
def test_a_guest_with_a_gpu_is_work_that_a_reboot_would_end(server, opened, busy):
    gpu, nic = server.add(A40, driver="vfio-pci"), server.add(CX7, "0200", driver="vfio-pci")
    for address, group in ((gpu, 31), (nic, 32)):
        server.link(f"/sys/bus/pci/devices/{address}/iommu_group", f"../../../kernel/iommu_groups/{group}")
    server.write({f"/sys/bus/pci/devices/{gpu}/vfio-dev/vfio0/dev": "", opened: "", "/proc/42/comm": "qemu-system-x86"})
    server.link("/proc/42/fd/9", opened)
    assert [user["pid"] for user in accelerator_users(Host(str(server.root)))] == ([42] if busy else [])


def test_a_move_of_a_guests_gpu_is_refused_with_the_cause(server):
    server.add(A40, driver="nvidia")
    guests = server.add(A40, driver="vfio-pci")
    host = Scripted(server.root, {"nvidia-smi -q": smi(1), "nvidia-smi --query": "", "systemctl": ""})
    with pytest.raises(FleetError, match=f"kept from it: {guests} by vfio-pci"):
        _hotplug.admit(host, ["GPU-1"], timeout=-1)
