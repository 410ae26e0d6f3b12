import json
import random

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._cabling.ibnetdiscover import read_listing
from ansible_collections.accel.fleet.plugins.module_utils._cabling.judge import judge
from ansible_collections.accel.fleet.plugins.module_utils._cabling.lldp import read_neighbours
from ansible_collections.accel.fleet.plugins.module_utils._cabling.survey import join, survey
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output

from tests.unit.accept.fabrics import guid, listing, swap, wiring
from tests.unit.health.helpers import Scripted, port, put


@pytest.fixture
def check(tmp_path):
    def run(content):
        (tmp_path / "capture").write_bytes(content if isinstance(content, bytes) else content.encode())
        return survey(Host(str(tmp_path)), {}, "here", "/capture", True)

    return run


def faults(result):
    return {(each["host"], each["check"], each["device"]) for each in result["findings"] if each["severity"] != "note"}


def test_a_sound_fabric_has_no_finding_and_its_groups(check):
    result = check(listing(wiring(3, 4, 2)))
    assert (result["status"], result["findings"]) == ("sound", [])
    assert [(group["hosts"], group["leaves"][0]) for group in result["groups"]] == [
        (["gpu-0", "gpu-1", "gpu-2"], "leaf-0-0"),
        (["gpu-3", "gpu-4", "gpu-5"], "leaf-1-0"),
    ]


def test_crossed_cables_are_named_with_their_swap(check):
    result = check(listing(swap(wiring(), ("gpu-0", 1), ("gpu-0", 3))))
    assert faults(result) == {("gpu-0", "cable-crossed", "mlx5_1:1"), ("gpu-0", "cable-crossed", "mlx5_3:1")}
    assert {each["action"] for each in result["findings"]} == {
        "Swap the cables of gpu-0 mlx5_1:1 and gpu-0 mlx5_3:1, or their other ends: "
        "port 1 of leaf-0-3 and port 1 of leaf-0-1."
    }


@pytest.mark.parametrize("seed", range(40))
def test_any_few_swaps_name_those_cables_and_no_other(check, seed):
    chance = random.Random(seed)
    sound = cables = wiring(8, 8, 3)
    for _ in range(3):
        cables = swap(cables, *chance.sample(sorted(cables), 2))
    wrong = {
        (host, "cable-crossed", f"mlx5_{rail}:1") for (host, rail), leaf in cables.items() if leaf != sound[host, rail]
    }
    result = check(listing(cables))
    assert (faults(result), len(result["groups"])) == (wrong, 3)


def test_of_two_hosts_that_disagree_neither_is_blamed(check):
    result = check(listing(swap(wiring(2), ("gpu-0", 1), ("gpu-0", 3))))
    assert (result["status"], {each["severity"] for each in result["findings"]}) == ("unknown", {"unknown"})


def test_a_missing_cable_and_a_missing_leaf(check):
    cables = {key: leaf for key, leaf in wiring(3, 4, 3).items() if leaf != "leaf-2-1" and key != ("gpu-0", 2)}
    result = check(listing(cables))
    lost = {(f"gpu-{number}", "cable-missing", "mlx5_1:1") for number in (6, 7, 8)}
    assert faults(result) == {("gpu-0", "cable-missing", "mlx5_2:1"), *lost}
    assert {each["action"].split(".")[0] for each in result["findings"]} == {
        "Cable it to leaf-0-2",
        "Check that the leaf of that rail is there, has power, and has its uplinks",
    }


def test_slow_and_narrow_links_to_hosts_and_between_switches(check):
    links = {("gpu-1", 0): "4xHDR", ("gpu-2", 1): "2xNDR", ("leaf-0-3", 1): "1xNDR"}
    found = {(each["host"], each["summary"]) for each in check(listing(wiring(), links))["findings"]}
    assert found == {
        ("gpu-1", "The link of mlx5_0:1 is slow"),
        ("gpu-2", "The link of mlx5_1:1 is narrow"),
        ("", "A link between switches is narrow"),
    }


def test_storage_other_names_and_nameless_adapters_raise_no_alarm(check):
    def describe(host, rail):
        odd = {"gpu-0": f"gpu-0 HCA-{rail + 1}", "gpu-1": "MT4129 ConnectX7 Mellanox Technologies"}
        return odd.get(host, f"ubuntu mlx5_{rail}" if host in ("gpu-2", "gpu-3") else f"{host} mlx5_{rail}")

    result = check(listing({**wiring(8), ("store-90", 0): "leaf-0-2"}, {("store-90", 0): "2xHDR"}, describe))
    assert [each["summary"] for each in result["findings"]] == [
        "Some hosts have other ports than most, and are not judged",
        "Adapters with no host name of their own: 12",
    ]
    assert result["groups"][0]["hosts"] == ["gpu-0", "gpu-4", "gpu-5", "gpu-6", "gpu-7"]


def test_a_fabric_without_rails_is_not_known(check):
    result = check(listing({(host, rail): f"leaf-{int(host[4:]) // 2}" for host, rail in wiring()}))
    assert (result["status"], faults(result), len(result["groups"])) == ("unknown", set(), 2)


def own_ports(host, rails=4):
    return [{"host": host, "port": f"mlx5_{n}:1", "rail": n, "guid": guid(host, n), "up": True} for n in range(rails)]


def test_one_host_is_found_by_its_guids_and_held_to_hosts_outside_the_inventory():
    def describe(host, rail):
        return f"{'localhost' if host == 'gpu-2' else host} HCA-{rail + 1}"

    seen = read_listing(listing(swap(wiring(), ("gpu-2", 0), ("gpu-2", 1)), describe=describe))
    found = judge(join(own_ports("gpu-2"), seen.cables)).findings
    assert {(each["host"], each["device"]) for each in found} == {("gpu-2", "mlx5_0:1"), ("gpu-2", "mlx5_1:1")}


def without(cables, host, *rails):
    return {key: leaf for key, leaf in cables.items() if key[0] != host or key[1] not in rails}


@pytest.mark.parametrize("lost", [0, 2, 7])
def test_a_card_that_leaves_the_bus_is_a_missing_rail_and_moves_no_cable(check, lost):
    def renamed(host, rail):
        return f"{host} mlx5_{rail - (host == 'gpu-1' and rail > lost)}"

    text = listing(without(wiring(4, 8), "gpu-1", lost), describe=renamed)
    left = [port for port in own_ports("gpu-1", 8) if port["rail"] != lost]
    ports = [port for n in (0, 2, 3) for port in own_ports(f"gpu-{n}", 8)]
    ports += [{**port, "rail": rail} for rail, port in enumerate(left)]
    for found in (check(text)["findings"], judge(join(ports, read_listing(text).cables)).findings):
        assert [(each["host"], each["summary"]) for each in found] == [("gpu-1", f"Rail {lost} is missing")]


@pytest.mark.parametrize("count", [4, 7])
def test_a_node_that_has_lost_most_cables_is_no_storage_server(check, count):
    result = check(listing(without(wiring(4, 8), "gpu-1", *range(count))))
    assert faults(result) == {("gpu-1", "cable-missing", f"mlx5_{rail}:1") for rail in range(count)}


def test_a_dead_leaf_under_most_hosts(check):
    cables = {(host, rail): leaf for (host, rail), leaf in wiring(8, 4, 2).items() if int(host[4:]) < 11}
    result = check(listing({key: leaf for key, leaf in cables.items() if leaf != "leaf-0-2"}))
    assert faults(result) == {(f"gpu-{number}", "cable-missing", "mlx5_2:1") for number in range(8)}


def test_storage_ports_and_servers_in_a_listing_raise_no_alarm(check):
    storage = {(f"gpu-{number}", 4): f"store-leaf-{number // 5}" for number in range(8)}
    servers = {(f"store-{number}", rail): f"leaf-0-{rail}" for number in (90, 91) for rail in range(3)}
    assert check(listing({**wiring(8), **storage, **servers}, dict.fromkeys(storage, "4xHDR")))["status"] == "sound"


def test_a_slow_leaf_is_no_storage_and_nodes_without_gpus_lack_no_rail(check):
    cables = {**wiring(3, 4, 2), ("gpu-90", 0): "leaf-0-0", ("gpu-91", 0): "leaf-0-0"}
    slow = [key for key, leaf in cables.items() if leaf == "leaf-1-2"]
    result = check(listing(cables, dict.fromkeys(slow, "4xHDR")))
    assert faults(result) == {(host, "cable-slow", "mlx5_2:1") for host, _rail in slow}


def test_hosts_that_number_their_ports_otherwise_raise_no_alarm(check):
    def describe(host, rail):
        return f"{host} mlx5_{(0, 3, 4, 5, 6, 9, 10, 11)[rail] if host in ('gpu-6', 'gpu-7') else rail}"

    result = check(listing(wiring(8, 8), describe=describe))
    assert (result["findings"], len(result["groups"][0]["hosts"])) == ([], 8)


def test_a_fabric_that_refuses_is_not_known(tmp_path):
    put(tmp_path, {**port("mlx5_0"), "/sys/class/infiniband/mlx5_0/node_guid": "a088:c200:0000:0000"})
    host = Scripted(tmp_path, {"ibnetdiscover": Output(255, "", "discover failed")})
    facts = {"rdma_links": [{"device": "mlx5_0", "port": 1, "rail": 0, "link_layer": "infiniband"}]}
    result = survey(host, facts, "here", None, True)
    assert (result["status"], [each["severity"] for each in result["findings"]]) == ("unknown", ["unknown"])
    assert "discover failed" in result["findings"][0]["evidence"]


def test_frames_that_do_not_fit():
    def cable(host, rail, **more):
        place = {"switch": f"s{rail}", "switch_name": f"s{rail}", "switch_port": host}
        return {"host": host, "port": f"p{rail}", "rail": rail, "mtu": 9000, "switch_mtu": 9216, **place, **more}

    cables = [cable(host, rail) for host in "abc" for rail in range(2)]
    cables += [cable("d", 0, switch_mtu=1518), cable("d", 1, mtu=1500)]
    assert [(each["host"], each["check"]) for each in judge(cables).findings] == [("d", "cable-mtu")] * 2


def test_every_truncation_is_unknown_and_blames_no_cable(check):
    text = listing(wiring(3, 2))
    for end in range(0, len(text.rstrip()) - 2, 7):
        result = check(text[:end])
        assert (result["status"], {each["check"] for each in result["findings"]}) == ("unknown", {"cabling"}), end


def test_a_capture_as_windows_saves_it(check):
    text = listing(swap(wiring(), ("gpu-0", 1), ("gpu-0", 3)))
    assert check(text.replace("\n", "\r\n").replace("\t", "  ").encode("utf-8-sig")) == check(text)
    with pytest.raises(FleetError, match="UTF-16"):
        check(text.encode("utf-16"))


def test_a_switchs_name_is_no_command_to_a_terminal_and_makes_a_label(check):
    result = check(listing(wiring()).replace("leaf-0-0", 'MF0;<b>\x1b[2J"é=1:MQM9701/U1'))
    assert result["groups"][0]["leaves"][0] == 'MF0;<b>?[2J"é=1:MQM9701/U1'
    assert result["groups"][0]["name"].startswith("b-2j-1-")


def test_a_bridge_wins_over_a_cards_own_agent_in_json0():
    def neighbour(name, bridge):
        chassis = {
            "id": [{"value": name}],
            "name": [{"value": name}],
            "capability": [{"type": "Bridge", "enabled": bridge}],
        }
        own = {"id": [{"type": "mac", "value": "02:00"}], "descr": [{"value": "swp7"}], "mfs": [{"value": "9216"}]}
        return {"name": "eth0", "chassis": [chassis], "port": [own]}

    (cable,) = read_neighbours(
        json.dumps({"lldp": [{"interface": [neighbour("leaf", True), neighbour("nic", False)]}]})
    ).cables
    assert (cable["switch_name"], cable["switch_port"], cable["switch_mtu"]) == ("leaf", "swp7", 9216)
