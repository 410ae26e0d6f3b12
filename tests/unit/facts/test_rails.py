"""Which cards are rails."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts.rails import rails_of

ROUTES = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n"
CX7, CX6 = "15b3:1021", "15b3:101b"


def switch(number):
    return [f"0000:{number}0:01.0", f"0000:{number}1:00.0"]


def gpu(tree, behind, bus=2):
    tree.device(f"0000:{behind}{bus}:00.0", "10de:2330", "0302", parents=switch(behind), numa=0)


def card(tree, name, behind, bus, pci_id=CX7, ports=1, layer="Ethernet"):
    for port in range(ports):
        interface = name + "b" * port
        folder = tree.device(f"0000:{behind}{bus}:00.{port}", pci_id, "0200", parents=switch(behind), numa=0)
        (folder / "net" / interface).mkdir(parents=True)
        tree.link(f"/sys/class/infiniband/rdma_{interface}/device", f"../../../{folder.relative_to(tree.root / 'sys')}")
        tree.write({f"/sys/class/infiniband/rdma_{interface}/ports/1/link_layer": layer})


def found(tree):
    return [link["interface"] + "?" * link["doubtful"] for link in rails_of(tree.facts())]


@pytest.fixture
def two(tree):
    """Two GPUs, each behind a switch of its own with a card. The names sort against the bus."""
    for behind, name in ((1, "z"), (2, "a")):
        gpu(tree, behind)
        card(tree, name, behind, 5)
    return tree


def test_rails_follow_the_gpus_and_not_the_names(two):
    assert found(two) == ["z", "a"]


@pytest.mark.parametrize(
    "storage",
    [{"behind": 1, "ports": 2}, {"behind": 1, "pci_id": CX6}, {"behind": 1, "layer": "InfiniBand"}, {"behind": 7}],
    ids=["two-ports", "another-model", "another-link-layer", "far-away"],
)
def test_a_storage_card_is_no_rail_even_where_it_comes_first(two, storage):
    card(two, "storage", bus=3, **storage)
    assert found(two) == ["z", "a"]


def test_a_card_that_only_its_mount_tells_apart(two):
    card(two, "storage", 1, 3)
    assert found(two) == ["storage?", "a"]
    two.write({"/proc/net/route": ROUTES + "storage\t0000A8C0\t00000000\t0001\t0\t0\t0\t0000FFFF\n"})
    two.write({"/proc/mounts": "nas:/sets /sets nfs rw,clientaddr=10.9.9.9,addr=192.168.0.9 0 0\n"})
    assert found(two) == ["z", "a"]


def test_storage_over_the_compute_fabric_costs_no_rail(two):
    two.write({"/proc/net/route": ROUTES + "z\t0000A8C0\t00000000\t0001\t0\t0\t0\t0000FFFF\n"})
    assert found(two.write({"/proc/mounts": "192.168.0.9@o2ib:/fs /fs lustre rw 0 0\n"})) == ["z", "a"]


def test_the_management_card_is_never_one_and_its_gpu_takes_no_other(two):
    two.write({"/proc/net/route": ROUTES + "bond0\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\n"})
    two.link("/sys/class/net/bond0/lower_z", "../z")
    card(two, "far", 7, 3)
    assert found(two) == ["a"]


def test_gpus_behind_one_switch_take_a_card_each_or_share_one(tree):
    for behind in (1, 2):
        gpu(tree, behind, 2)
        gpu(tree, behind, 3)
    for name, behind, bus in (("a", 1, 5), ("b", 1, 6), ("c", 2, 5)):
        card(tree, name, behind, bus)
    assert found(tree) == ["a", "b", "c"]


def test_a_port_has_an_address_if_it_has_a_gid_that_is_not_link_local(two):
    for name, gid in (
        ("z", "0000:0000:0000:0000:0000:ffff:0a0a:0005"),
        ("a", "fe80:0000:0000:0000:0000:0000:0000:0001"),
    ):
        port = f"/sys/class/infiniband/rdma_{name}/ports/1"
        two.write({f"{port}/gids/3": gid, f"{port}/gid_attrs/types/3": "RoCE v2"})
    assert [link["addressed"] for link in rails_of(two.facts())] == [True, False]
