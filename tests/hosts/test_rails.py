"""Rails on hosts with a history, under the real networkd, netplan and NetworkManager."""

import json
import os
import signal

import pytest

from tests.lab.errors import wait_for
from tests.rails import addresses, differences, files, network, nics, nodes_run, pings, row

SHARED = {"subnets": ["198.19.0.0/21"], "mtu": 9000}
APART = {"subnets": ["198.19.0.0/24", "198.19.1.0/24"], "mtu": 9000}
SMALL = {"type": "pcie-h100", "gpus": 2, "nic": "connectx-7", "nics": 2, "link_layer": "Ethernet"}
HOSTS = {"gpu-1": "netplan", "gpu-2": "networkd", "gpu-3": "networkmanager"}
TRIAL = "/var/lib/accel-fleet/rails-trial"
LEAN = {"accel_rdma_stack": "inbox", "accel_tuning": False, "accel_dcgm": False}


def ready(start_lab, machines):
    """A lab whose hosts have all but rails."""
    lab = start_lab({"machines": machines, "vars": LEAN})
    verified(nodes_run(lab, None, accel_max_unavailable=3))
    return lab


@pytest.fixture(scope="module")
def started(start_lab):
    return ready(start_lab, {name: {**SMALL, "network": kind} for name, kind in HOSTS.items()})


@pytest.fixture
def lab(started):
    """The hosts without rails, as each test must leave them once it has said `false`."""
    before = [(files(node), network(node)) for node in started.nodes]
    yield started
    run = nodes_run(started, False)
    assert set(run.states.values()) == {"verified"}, run.out
    after = [(files(node), network(node)) for node in started.nodes]
    assert list(map(differences, before, after)) == [[], [], []]


def verified(run):
    assert set(run.states.values()) == {"verified"}, run.out
    return run


@pytest.mark.quick
def test_in_a_shared_subnet_each_rail_leaves_by_its_own_nic(lab):
    one, two, three = lab.nodes
    assert [row(verified(run), name) for run in [nodes_run(lab, SHARED)] for name in HOSTS] == [""] * 3
    assert addresses(two) == [["198.19.0.2"], ["198.19.1.2"]]
    # The lab's rails have a switch each, so a frame that left by the wrong NIC would get nowhere.
    assert pings(one, two) == pings(two, three) == pings(three, one) == [True, True]
    assert three.out(
        "cat /proc/sys/net/ipv4/conf/enp41s0np0/arp_ignore /proc/sys/net/ipv4/conf/tap0/arp_ignore"
    ).split() == ["1", "0"]


def test_renumbering_leaves_nothing_of_the_old_addresses(lab):
    verified(nodes_run(lab, {**APART, "gateway": 254}))
    verified(nodes_run(lab, {"subnets": ["198.19.8.0/24", "198.19.9.0/24"], "table": 50}))
    for node in lab.nodes:
        assert not any(text in str(network(node)) for text in ("198.19.0.", "198.19.1.", "9000"))
    assert pings(lab.node("gpu-1"), lab.node("gpu-3"), 1500) == [True, True]


def test_cards_swap_their_rails_and_mending_one_spares_the_other(lab):
    verified(nodes_run(lab, APART))
    swapped = {**APART, "nics": nics(lab.nodes[0])[::-1]}
    verified(nodes_run(lab, swapped))
    assert addresses(lab.node("gpu-1")) == [["198.19.1.1"], ["198.19.0.1"]]
    for node in lab.nodes:
        node.out("ip address flush dev enp25s0np0")
    verified(nodes_run(lab, swapped))
    assert [node.out("ip rule | grep -c 198.19") for node in lab.nodes] == ["2"] * 3


def test_a_gateway_that_is_not_there_is_named(lab):
    run = nodes_run(lab, {**APART, "gateway": 100})
    assert set(run.states.values()) == {"failed"}, run.out
    assert "Rail 1 (enp41s0np0) gets no answer from its gateway 198.19.1.100" in row(run, "gpu-2")


def test_a_slip_takes_neither_the_addresses_nor_the_sites_routes(lab):
    verified(nodes_run(lab, APART))
    for node in lab.nodes:
        node.out("ip route add 198.19.200.0/24 via 198.19.0.254")
    earlier = list(map(network, lab.nodes))
    slips = {"it needs the subnets too": {"mtu": 9000}, "a route to 198.19.200.0/24": {**APART, "mtu": 4200}}
    for words, slip in slips.items():
        run = nodes_run(lab, slip)
        assert all(words in row(run, name) for name in HOSTS), run.out
    assert list(map(network, lab.nodes)) == earlier
    assert "and with it your route to 198.19.200.0/24" in nodes_run(lab, False, "--check").out


def test_the_site_takes_the_rails_over_and_keeps_them(lab):
    verified(nodes_run(lab, APART))
    one, two, three = lab.nodes
    for rail, name in enumerate(nics(one)):
        stanza = f"{name}: {{addresses: [198.19.{rail}.1/24], mtu: 9000}}"
        one.write(f"/etc/netplan/95-site{rail}.yaml", f"network: {{version: 2, ethernets: {{{stanza}}}}}\n")
        two.write(
            f"/etc/systemd/network/01-site{rail}.network",
            f"[Match]\nName={name}\n[Link]\nMTUBytes=9000\n[Network]\nAddress=198.19.{rail}.2/24\n",
        )
        three.out(
            f"nmcli connection add type ethernet con-name site{rail} ifname {name} mtu 9000 ip4 198.19.{rail}.3/24 "
            f"ipv6.method disabled; nmcli connection up site{rail}"
        )
    two.out("networkctl reload")
    assert [row(verified(run), name) for run in [nodes_run(lab, True)] for name in HOSTS] == [""] * 3
    assert pings(one, two) == pings(two, three) == [True, True]
    assert not any("accel-fleet-enp" in path for node in lab.nodes for path in files(node))

    one.out("rm /etc/netplan/95-site* /run/systemd/network/10-netplan-enp*; ip rule flush protocol kernel table 101")
    one.out("ip rule flush protocol kernel table 102")
    two.out("rm /etc/systemd/network/01-site*; networkctl reload")
    three.out("nmcli connection delete site0 site1")
    for node in lab.nodes:
        state = "up" if node is three else "down"
        node.out("; ".join(f"ip address flush dev {name}; ip link set {name} {state} mtu 1500" for name in nics(node)))


def test_point_to_point_addresses_and_the_module_in_a_users_play(lab, tmp_path):
    ends = {"gpu-1": ["198.19.0.0/31", "198.19.1.0/31"], "gpu-3": ["198.19.0.1/31", "198.19.1.1/31"]}
    options = {"rails": {"mtu": 9000}, "rail_addresses": "{{ ends[inventory_hostname] }}"}
    tasks = [{"accel.fleet.accel_rails": options}, {"accel.fleet.accel_rails": {**options, "prove": True}}]
    (tmp_path / "play.yml").write_text(
        json.dumps([{"hosts": list(ends), "gather_facts": False, "vars": {"ends": ends}, "tasks": tasks}])
    )
    run = lab.playbook(tmp_path / "play.yml")
    assert run.rc == 0 and run.changed == {"gpu-1": 1, "gpu-3": 1}, run.out
    assert pings(lab.node("gpu-1"), lab.node("gpu-3")) == [True, True]
    lab.node("gpu-3").fault("rail_dead", [1])
    run = lab.playbook(tmp_path / "play.yml", "--limit=gpu-3")
    lab.node("gpu-3").clear_faults()
    assert run.rc != 0 and "Rail 1 (enp41s0np0) has no link" in " ".join(run.out.split())


def test_a_rail_that_is_dead_from_the_start_is_named_and_works_once_it_is_mended(lab):
    for node in (lab.node("gpu-1"), lab.node("gpu-3")):
        node.fault("rail_dead", [0])
    run = nodes_run(lab, SHARED)
    assert run.states == {"gpu-1": "failed", "gpu-2": "verified", "gpu-3": "failed"}, run.out
    assert "Rail 0 (enp25s0np0) has no link" in row(run, "gpu-3")
    assert row(run, "gpu-2") == "no peer to prove rail 0 against"
    for node in lab.nodes:
        node.clear_faults()
    wait_for(lambda: all(addresses(lab.node("gpu-3"))), "NetworkManager to see the link")
    assert set(verified(nodes_run(lab, SHARED)).changed.values()) == {0}


@pytest.mark.parametrize(
    ("do", "undo"),
    [
        ("ip rule add priority 9 fwmark 7 table 77", "ip rule del priority 9"),
        (
            "echo Address=198.19.99.1/24 >>/etc/systemd/network/10-uplink.network",
            "sed -i /198.19/d /etc/systemd/network/10-uplink.network",
        ),
    ],
    ids=["a-cni-plugins-rule", "an-edit-that-was-never-applied"],
)
def test_networkd_is_not_reloaded_where_that_would_do_more(lab, do, undo):
    node = lab.node("gpu-2")
    node.out(do)
    before = network(node)
    verified(nodes_run(lab, SHARED))
    assert pings(node, lab.node("gpu-1")) == [True, True]
    verified(nodes_run(lab, False, "--limit", node.name))
    assert network(node) == before
    node.out(f"{undo}; networkctl reload")


def test_the_sites_own_addresses_are_proved_too(lab):
    pair, limit = lab.nodes[:2], ("--limit", "gpu-1,gpu-2")
    for number, node in enumerate(pair, 1):
        for rail, name in enumerate(nics(node)):
            node.out(f"ip link set {name} up; ip address add 198.19.{rail}.{number}/24 dev {name}")
    assert row(verified(nodes_run(lab, True, *limit)), "gpu-1") == ""
    pair[0].fault("rails_crossed", [0, 1])
    assert "Rail 0 (enp25s0np0) is cabled to the switch of rail 1" in row(nodes_run(lab, True, *limit), "gpu-1")
    pair[0].clear_faults()
    for node in pair:
        node.out("; ".join(f"ip address flush dev {name}; ip link set {name} down" for name in nics(node)))


def test_an_address_that_a_stranger_has_is_not_taken(lab):
    stranger, node = lab.node("gpu-2"), lab.node("gpu-1")
    stranger.out("ip link set enp41s0np0 up; ip address add 198.19.1.1/21 dev enp41s0np0")
    run = nodes_run(lab, SHARED, "--limit", node.name)
    assert "The card 02:00:00:00:02:02 already has 198.19.1.1, on rail 1" in row(run, node.name)
    assert addresses(node) == [[], []]
    stranger.out("ip address flush dev enp41s0np0")
    verified(nodes_run(lab, SHARED, "--limit", node.name))
    stranger.out("ip address add 198.19.1.1/21 dev enp41s0np0")
    assert "shares its address 198.19.1.1/21" in row(nodes_run(lab, SHARED, "--limit", node.name), node.name)
    stranger.out("ip address flush dev enp41s0np0; ip link set enp41s0np0 down")


HISTORIES = {
    "an-address-by-hand": (
        "ip address add 198.19.77.1/24 dev enp41s0np0",
        "ip address flush dev enp41s0np0",
        "has the address 198.19.77.1/24, which is not ours",
    ),
    "the-very-address-by-hand": (
        "ip address add 198.19.1.2/21 dev enp41s0np0",
        "ip address flush dev enp41s0np0",
        "has the address 198.19.1.2/21, which is not ours",
    ),
    "our-table": ("ip route add 198.19.99.0/24 dev lab0 table 102", "ip route flush table 102", "table 102 is in use"),
    "a-route-inside": (
        "ip route add 198.19.3.0/24 dev lab0",
        "ip route del 198.19.3.0/24",
        "holds 198.19.3.0/24, which this host reaches by lab0",
    ),
}


def test_what_the_site_has_on_one_host_stops_all_before_any_change(lab):
    node = lab.node("gpu-2")
    for do, undo, words in HISTORIES.values():
        node.out(do)
        run = nodes_run(lab, SHARED)
        node.out(undo)
        assert words in row(run, node.name) and set(run.changed.values()) == {0}, run.out
    for subnet, words in (
        ("10.0.0.0/16", "that this run connects from"),
        ("198.18.0.0/20", "which this host has on lab0"),
    ):
        assert words in row(nodes_run(lab, {"subnets": [subnet]}, "--check"), node.name)


@pytest.mark.parametrize("name", HOSTS)
def test_a_controller_that_dies_confirms_nothing_and_a_boot_undoes_it_too(lab, name):
    node = lab.node(name)
    verified(nodes_run(lab, SHARED, "--limit", name))

    def interrupted(seconds):
        moved = {"accel_rails": {"subnets": ["198.19.8.0/21"], "undo_after": seconds}}
        process = lab.start_playbook("playbooks/nodes.yml", "-e", json.dumps(moved), "--limit", name)
        node.out(f"until [ -e {TRIAL}/pending ]; do sleep 0.05; done")
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        wait_for(lambda: "198.19.8." in str(addresses(node)), "the new addresses")

    def is_back():
        return network(node) == earlier and node.run(f"test -e {TRIAL}/undone").returncode == 0

    node.reboot()
    wait_for(lambda: all(addresses(node)), "the rails after the boot")
    verified(nodes_run(lab, SHARED, "--limit", name))
    earlier = network(node)
    interrupted(10)
    wait_for(is_back, "the timer's undo", timeout=90)
    interrupted(3000)
    node.reset()
    wait_for(is_back, "the boot's undo", timeout=90)
    assert "so the host undid it" in verified(nodes_run(lab, SHARED, "--limit", name)).out
    verified(nodes_run(lab, False, "--limit", name))
    node.reboot()


def test_an_address_that_networkd_brings_back_under_netplan_is_foretold_and_is_drift(lab):
    node, limit = lab.node("gpu-1"), ("--limit", "gpu-1")
    moved = {**APART, "subnets": ["198.19.8.0/24", "198.19.9.0/24"]}
    verified(nodes_run(lab, APART, *limit))
    node.reboot()
    wait_for(lambda: all(addresses(node)), "the rails after the boot")
    assert "earlier settings in networkd's memory" in verified(nodes_run(lab, moved, *limit)).out
    node.fault("rail_dead", [0])
    node.clear_faults()
    wait_for(lambda: len(addresses(node)[0]) == 2, "the earlier address")
    run = nodes_run(lab, moved, *limit, "--check")
    assert "it has its earlier address 198.19.0.1/24" in run.out
    verified(nodes_run(lab, moved, *limit))
    assert addresses(node) == [["198.19.8.1"], ["198.19.9.1"]]
    verified(nodes_run(lab, False, *limit))
    node.reboot()


def test_a_change_that_the_switches_cannot_carry_stops_at_the_second_drained_host(lab, tmp_path):
    verified(nodes_run(lab, {**SHARED, "mtu": 1500}))
    for node in lab.nodes:
        node.fault("rail_mtu", [1])
        node.out("mkdir -p /dev/infiniband; systemd-run --unit=job sh -c 'exec sleep 9999 </dev/infiniband/uverbs1'")
    assert set(nodes_run(lab, SHARED).states.values()) == {"pending"}
    (tmp_path / "hook").write_text("#!/bin/sh\nsystemctl stop job || true\n")
    run = nodes_run(lab, SHARED, accel_drain_hook=str(tmp_path / "hook"))
    assert run.states == {"gpu-1": "verified", "gpu-2": "failed", "gpu-3": "pending"}, run.out
    assert "none of 9000 bytes" in row(run, "gpu-2") and "rolled back" in row(run, "gpu-2")
    assert lab.node("gpu-3").out("systemctl is-active job; systemctl stop job") == "active"
    for node in lab.nodes:
        node.clear_faults()


def test_ipoib_gets_its_module_and_its_addresses_in_one_run(start_lab):
    machines = {name: {**SMALL, "link_layer": "InfiniBand", "network": kind} for name, kind in list(HOSTS.items())[:2]}
    lab = ready(start_lab, machines)
    one, two = lab.nodes
    boots = one.boots
    assert row(verified(nodes_run(lab, True)), "gpu-1") == ""
    assert addresses(one) == [[], []]
    verified(nodes_run(lab, {**SHARED, "mtu": 4092}))
    assert pings(one, two, 4092) == [True, True] and one.boots == boots
