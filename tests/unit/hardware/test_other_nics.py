"""RDMA cards of other vendors, Mellanox's old ones, and its functions that are no cards."""

import re

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.census import census
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.devices import is_rdma
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import read_node

from tests.unit.health.helpers import port

H100, MI300X, CX7, THOR2, E810 = "10de:2330", "1002:74a1", "15b3:1021", "14e4:1760", "8086:1592"
OTHERS = {
    "broadcom": (THOR2, "bnxt_re"),
    "intel": (E810, "irdma"),
    "pensando": ("1dd8:1002", "ionic_"),
    "other": ("abcd:0001", "new_"),
}


@pytest.fixture
def server(server):
    server.more_facts["engine"] = {"name": "containerd", "unit": "containerd.service"}
    return server


@pytest.mark.parametrize("vendor", OTHERS)
def test_any_nic_with_an_rdma_device_gets_locked_memory_and_a_note(server, vendor):
    server.add(MI300X, "1200")
    nic = server.add_rdma(*OTHERS[vendor])
    recipe, node = server.recipe(), server.node()
    assert (recipe["memlock"]["value"], "login_memlock" in recipe) == ("infinity", True)
    assert f"The NICs from {vendor} have RDMA devices" in recipe["said"]
    assert server.facts()["accelerators"][0]["closest_nic"] == nic
    assert (node.record["rdma"], node.record["nics"], node.mellanox) == ("roce", 1, False)
    assert census(server.result())["active RDMA ports"] == 1


@pytest.mark.parametrize(
    "variables",
    [{}, {"rdma_stack": "doca"}, {"rdma_stack": "inbox"}, {"rdma_owner": "operator"}, {"disable_acs": True}],
    ids=str,
)
def test_such_a_nic_adds_nothing_that_drains_a_host_whatever_the_fleets_variables(server, variables):
    server.add(H100)
    before = server.recipe(**variables)["resources"]
    server.add_rdma(E810, "irdma")
    added = [resource for resource in server.recipe(**variables)["resources"] if resource not in before]
    assert "memlock" in [resource["id"] for resource in added]
    for resource in added:
        assert resource["type"] in ("file", "limit", "service", "probe")
        assert resource.get("defer") or not (resource["type"] == "limit" or resource.get("reboot"))


@pytest.mark.parametrize("variables", [{"rdma_stack": "none"}, {"rdma_owner": "image"}, {"driver_owner": "image"}])
def test_the_limit_is_left_out_where_rdma_is_not_ours_to_touch(server, variables):
    server.add(H100)
    server.add_rdma(THOR2, "bnxt_re")
    assert not {"memlock", "login_memlock"} & set(server.recipe(**variables))


def test_acs_is_turned_off_above_another_vendors_fabric(server):
    server.add(MI300X, "1200")
    server.add_rdma(THOR2, "bnxt_re")
    assert "0000:00:00.0 0000:00:01.0" in server.recipe(disable_acs=True)["acs_unit"]["content"]


def test_soft_roce_a_gaudis_own_ports_and_plain_ethernet_are_no_rdma_cards(server):
    server.add_rdma("1da3:1060", "hbl_", pci_class="1200")
    server.add(THOR2, "0200", driver="bnxt_en")
    server.write(port("rxe0", layer="Ethernet"))
    assert (server.facts()["nics"], "memlock" in server.recipe()) == ([], False)


def test_doca_is_not_laid_over_another_vendors_fabric(server):
    server.add(MI300X, "1200")
    server.add_rdma(THOR2, "bnxt_re", count=8)
    server.add_rdma(CX7, "mlx5_")
    assert (server.recipe()["choices"]["rdma_stack"], server.node().mellanox) == ("inbox", True)
    assert "lose their RDMA devices" not in server.recipe()["said"]
    assert "the NICs from broadcom lose their RDMA devices" in server.recipe(rdma_stack="doca")["said"]


def test_the_boards_own_ethernet_changes_nothing_beside_a_mellanox_fabric(server):
    server.add(H100)
    server.add_rdma(CX7, "mlx5_", count=2, layer="InfiniBand")

    def seen():
        return server.recipe(disable_acs=True)["resources"], server.raw_node(), census(server.result())

    before = seen()
    server.add_rdma(E810, "irdma")
    assert seen() == before
    assert "the NICs from intel lose their RDMA devices" in server.recipe()["said"]


DROPPED = {
    "connectx-3": "15b3:1003",
    "connectx-3-pro": "15b3:1007",
    "connect-ib": "15b3:1011",
    "connectx-4": "15b3:1013",
}


@pytest.mark.parametrize("pci_id", DROPPED.values(), ids=DROPPED)
@pytest.mark.parametrize("beside", [0, 4], ids=["alone", "beside-connectx-7"])
def test_a_card_that_doca_has_dropped_gets_the_kernels_own_driver(server, pci_id, beside):
    server.add(H100)
    server.add(pci_id, "0280")
    if beside:
        server.add(CX7, "0207", count=beside)
    assert server.recipe()["choices"]["rdma_stack"] == "inbox"
    assert "does not support this host's ConnectX-" in server.refusal(rdma_stack="doca")
    assert "no longer supports ConnectX-4, ConnectX-3" in server.recipe(rdma_owner="operator")["said"]


@pytest.mark.parametrize(
    ("pci_id", "stack", "version", "served"),
    [
        ("15b3:1003", "mlnx-ofed", None, False),
        ("15b3:1003", "mlnx-ofed", "4.9-7.1.0.0", True),
        ("15b3:1013", "mlnx-ofed", None, True),
        ("15b3:1013", "doca", "2.9.3", True),
        ("15b3:1013", "doca", "2.10.0", False),
        ("15b3:1015", "doca", None, True),
        ("15b3:1023", "doca", "2.9.3", False),
        ("15b3:a2dc", "mlnx-ofed", None, False),
        ("1d0f:efa1", "doca", None, False),
    ],
)
def test_each_stack_serves_the_cards_of_its_release(server, pci_id, stack, version, served):
    server.add(H100)
    server.add(pci_id, "0200")
    if served:
        assert server.recipe(rdma_stack=stack, rdma_version=version)["choices"]["rdma_stack"] == stack
    else:
        assert "does not support this host's" in server.refusal(rdma_stack=stack, rdma_version=version)


def test_a_doca_that_is_installed_over_a_dropped_card_is_kept_with_a_note(server):
    server.add(H100)
    server.add("15b3:1013", "0207")
    server.set_up_with({"doca-ofed": "3.2.3-1"}, {"packages:rdma": {"edition": "3.2.3"}})
    for variables in ({}, {"rdma_stack": "doca", "rdma_version": "3.2.3"}):
        recipe = server.recipe(**variables)
        assert recipe["rdma"]["edition"] == "3.2.3"
        assert "The installed doca 3.2.3 does not support this host's ConnectX-4 cards" in recipe["said"]


def test_no_switch_chip_or_management_function_of_mellanox_is_an_rdma_card(server, pci_names):
    mellanox = {pci_id: name for pci_id, name in pci_names.items() if pci_id.startswith("15b3:")}
    working = {pci_id: name for pci_id, name in mellanox.items() if not re.search("(?i)recovery|RMA|Bridge", name)}
    others = [pci_id for pci_id, name in working.items() if re.search("(?i)spectrum|quantum|switch-ib|SoC man", name)]
    cards = [pci_id for pci_id, name in working.items() if re.search(r"Family \[Connect|network controller", name)]
    cards = [pci_id for pci_id in cards if pci_id.startswith(("15b3:10", "15b3:a2"))]
    assert len(others) > 5 and len(cards) > 15
    for number, pci_id in enumerate(others + cards):
        server.device(f"0000:{number:02x}:00.0", pci_id, "0200")
    assert [nic["pci_id"] for nic in server.facts()["nics"]] == cards


@pytest.mark.parametrize(("count", "has_card"), [("1", True), ("0", False)])
def test_a_node_that_offers_a_shared_hca_has_a_card(count, has_card):
    offers = {"nvidia.com/gpu": "8", "mellanox.com/shared_hca_rdma": count}
    node = read_node({"metadata": {"name": "aks"}, "status": {"allocatable": offers, "capacity": offers}})
    assert node.mellanox is has_card
    assert [name for name in offers if is_rdma(name)] == ["mellanox.com/shared_hca_rdma"]
