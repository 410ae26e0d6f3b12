"""Three hosts from bare cards to rails and back. The tests run in order, each on what the one before has left."""

import itertools
import re

import pytest

from tests.lab.errors import wait_for
from tests.rails import SUBNETS, addresses, differences, files, network, nics, nodes_run, pings, row

RAILS = {"subnets": SUBNETS, "gateway": 254, "mtu": 9000}
VERIFIED = dict.fromkeys(("gpu-1", "gpu-2", "gpu-3"), "verified")
SITE_NCCL = "# The site's\nNCCL_IB_TIMEOUT=22\nNCCL_SOCKET_IFNAME=lab0"
# It drops what sshd sends, and changes no route that the host could notice itself.
HARM = "[RoutingPolicyRule]\nIPProtocol=tcp\nSourcePort=22\nType=blackhole\nPriority=10\n"


@pytest.fixture(scope="module")
def before():
    """What the hosts were like at earlier stages, by the stage's name."""
    return {}


def look(lab):
    return {node.name: (files(node), network(node)) for node in lab.nodes}


def changes(lab, earlier):
    return [(name, each) for name, now in look(lab).items() for each in differences(earlier[name], now)]


def all_rails_work(lab):
    return all(pings(one, other) == [True] * 8 for one, other in itertools.combinations(lab.nodes, 2))


def test_unaddressed_rails_get_a_note_and_no_change(lab, before):
    lab.node("gpu-1").write("/etc/nccl.conf", SITE_NCCL)
    before["bare"] = look(lab)
    run = nodes_run(lab, None, playbook="site.yml")
    assert run.states == VERIFIED, run.out
    assert [row(run, host) for host in VERIFIED] == ["8 of 8 RoCE rails have no address"] * 3
    assert all(addresses(node) == [[]] * 8 for node in lab.nodes)
    before["no rails"] = look(lab)


def test_the_plan_names_each_address_and_changes_nothing(lab, before):
    run = nodes_run(lab, RAILS, "--check", "--diff")
    for host, manager in enumerate(("netplan", "networkd", "networkmanager"), 1):
        assert (
            f"rail 7 (enp137s0np0): give 198.19.7.{host}/24, MTU 9000, gateway 198.19.7.254, through {manager}"
            in run.out
        )
    assert changes(lab, before["no rails"]) == []


def test_every_rail_carries_full_frames_with_no_reboot_and_the_management_link_untouched(lab):
    boots = [node.boots for node in lab.nodes]
    for node in lab.nodes:
        # netplan's generator now makes every file of networkd's anew, as it has on any host that is in use.
        node.out("systemctl daemon-reload")
        node.out("systemd-run --unit=watch sh -c 'ip monitor link address route dev tap0 >/run/tap0.log'")
    run = nodes_run(lab, RAILS, playbook="site.yml", accel_reboot="never")
    assert run.states == VERIFIED, run.out
    assert [row(run, host) for host in VERIFIED] == [""] * 3
    assert addresses(lab.node("gpu-3")) == [[f"198.19.{rail}.3"] for rail in range(8)]
    assert all_rails_work(lab)
    assert [node.boots for node in lab.nodes] == boots
    for node in lab.nodes:
        assert "tap0" not in node.read("/run/tap0.log")
        assert "198.19" not in node.out("ip route show default")
        assert "via 198.19.5.254 dev enp105s0np0" in node.out(f"ip route get 198.19.99.1 from {addresses(node)[5][0]}")
        assert node.out("ls /var/lib/accel-fleet") == "state.json"


def test_nccl_gets_the_exact_list_and_the_site_keeps_its_keys(lab):
    text = lab.node("gpu-1").read("/etc/nccl.conf")
    assert f"NCCL_IB_HCA=={','.join(f'mlx5_{n}' for n in range(8))}\n" in text
    assert text.endswith(SITE_NCCL) and text.count("NCCL_SOCKET_IFNAME=") == 1
    assert "NCCL_IB_HCA==bnxt_re0,bnxt_re1," in lab.node("gpu-2").read("/etc/nccl.conf")


def test_a_reboot_brings_the_same_back_and_a_second_run_changes_nothing(lab):
    earlier = look(lab)
    for node in lab.nodes:
        node.reboot()
    wait_for(lambda: all(all(addresses(node)) for node in lab.nodes), "the rails to come back", timeout=60)
    assert changes(lab, earlier) == []
    assert all_rails_work(lab)
    run = nodes_run(lab, RAILS, playbook="site.yml")
    assert run.states == VERIFIED, run.out
    assert set(run.changed.values()) == {0}


def test_a_small_switch_port_a_dead_rail_and_crossed_cables_are_each_named(lab):
    lab.node("gpu-1").fault("rail_mtu", [1])
    lab.node("gpu-2").fault("rail_dead", [3])
    lab.node("gpu-3").fault("rails_crossed", [5, 6])
    run = nodes_run(lab, RAILS)
    lab.node("gpu-1").clear_faults()
    lab.node("gpu-2").clear_faults()
    assert run.rc != 0 and set(run.states.values()) == {"failed"}, run.out
    named = {host: re.findall(r"Rail (\d)", row(run, host)) for host in VERIFIED}
    assert named == {"gpu-1": ["1"], "gpu-2": ["3"], "gpu-3": ["5", "6"]}
    assert "none of 9000 bytes. Raise the MTU of its switch port" in row(run, "gpu-1")
    assert "Rail 3 (enp73s0np0) has no link" in row(run, "gpu-2")
    assert "Rail 5 (enp105s0np0) is cabled to the switch of rail 6" in row(run, "gpu-3")
    assert set(run.changed.values()) == {0}

    alone = nodes_run(lab, RAILS, "--limit", "gpu-3", "--check")
    lab.node("gpu-3").clear_faults()
    assert "Rail 6 (enp121s0np0) is cabled to the switch of rail 5" in row(alone, "gpu-3")


def test_drift_is_reported_and_mended(lab):
    lab.node("gpu-1").out("ip rule del priority 1003")
    lab.node("gpu-2").out("ip link set enp25s0np0 mtu 1500")
    lab.node("gpu-3").out("nmcli connection down accel-fleet-enp41s0np0")
    drift = nodes_run(lab, RAILS, "--check")
    for text in ("it lacks its rule for table 103", "its MTU is 1500, not 9000", "it lacks its address 198.19.1.3/24"):
        assert text in drift.out
    assert nodes_run(lab, RAILS).states == VERIFIED
    assert all_rails_work(lab)


def test_a_host_that_is_inserted_moves_no_other_and_a_duplicate_is_refused_under_limit(lab, tmp_path):
    def with_first(name):
        (tmp_path / "first.ini").write_text(f"[accel_nodes]\n{name} ansible_connection=local\n")
        process = lab.start_playbook(
            "playbooks/nodes.yml",
            "-e",
            str({"accel_rails": RAILS}),
            "--limit",
            ",".join(VERIFIED),
            first=tmp_path / "first.ini",
        )
        return process.communicate()[0], process.returncode

    earlier = look(lab)
    out, status = with_first("gpu-9")
    assert status == 0 and not re.search(r"changed=[1-9]", out), out
    out, status = with_first("dgx-02")
    assert status != 0 and "dgx-02 and gpu-2 would have the same address 198.19.0.2" in " ".join(out.split())
    assert changes(lab, earlier) == []


def test_a_forgotten_declaration_leaves_the_rails(lab):
    run = nodes_run(lab, None)
    assert run.states == VERIFIED and set(run.changed.values()) == {0}
    assert "accel_rails is unset, so the rails are left as they are" in run.out


def test_a_rail_in_use_waits_for_the_gate_and_a_rollback_takes_the_change_back(lab):
    busy, smaller = lab.node("gpu-2"), {**RAILS, "mtu": 8000}
    busy.hold_gpu()
    earlier = network(busy)
    for consent in ("never", "auto"):
        run = nodes_run(lab, smaller, accel_reboot=consent)
        assert run.states == {**VERIFIED, "gpu-2": "pending"}, run.out
        assert network(busy) == earlier
    busy.release_gpu()
    assert nodes_run(lab, smaller).states == VERIFIED
    assert pings(busy, lab.node("gpu-1")) == [False] * 8
    assert nodes_run(lab, smaller, playbook="playbooks/rollback.yml").states == VERIFIED
    assert all_rails_work(lab)


def test_a_harmful_route_undoes_itself_and_the_run_says_so(lab):
    """The site has a drop-in for one rail, which takes effect when that is next set up. The undo drops it again."""
    node = lab.node("gpu-2")
    assert nodes_run(lab, False, "--limit", node.name).states == {node.name: "verified"}
    drop_in = "/etc/systemd/network/05-accel-fleet-enp25s0np0.network.d"
    earlier = network(node)
    harms = {
        HARM: "cut the controller's connection. After 15 s the host undid it by itself",
        "[Route]\nDestination=10.0.2.2/32\nGateway=198.19.0.254\n": "changed the way to the controller",
    }
    for harm, words in harms.items():
        node.write(f"{drop_in}/harm.conf", harm)
        run = nodes_run(lab, {**RAILS, "undo_after": 15}, "--limit", node.name, ansible_ssh_timeout=10)
        assert run.states == {node.name: "failed"}, run.out
        assert words in row(run, node.name)
        assert network(node) == earlier
        assert node.out("ls /etc/systemd/network/*.network /var/lib/accel-fleet/*").split() == [
            "/etc/systemd/network/10-uplink.network",
            "/var/lib/accel-fleet/state.json",
        ]
    node.out(f"rm -r {drop_in}")
    assert nodes_run(lab, RAILS).states == VERIFIED


def test_lossless_settings_hold_across_a_reboot_and_a_card_without_dcb_is_refused(lab):
    lossless, node = {**RAILS, "lossless": {"dscp": 26, "priority": 3}}, lab.node("gpu-1")

    def state():
        return re.findall(r"trust state: (\w+)|enabled +([01 ]+?) *$", node.out("mlnx_qos -i enp137s0np0"), re.M)

    refused = nodes_run(lab, lossless)
    assert "can't be made lossless" in row(refused, "gpu-2")
    untouched = state()
    assert untouched == [("pcp", ""), ("", "0   0   0   0   0   0   0   0")]
    assert nodes_run(lab, lossless, "--limit", node.name).states == {node.name: "verified"}
    node.reboot()
    assert state() == [("dscp", ""), ("", "0   0   0   1   0   0   0   0")]
    assert "NCCL_IB_TC=106\n" in node.read("/etc/nccl.conf")
    assert nodes_run(lab, lossless, "--limit", node.name).changed == {node.name: 0}
    assert nodes_run(lab, RAILS, "--limit", node.name).states == {node.name: "verified"}
    assert state() == untouched


def test_false_restores_every_byte(lab, before):
    run = nodes_run(lab, False)
    assert run.states == VERIFIED, run.out
    assert changes(lab, before["no rails"]) == []


def test_so_does_the_uninstall(lab, before):
    assert nodes_run(lab, RAILS).states == VERIFIED
    run = nodes_run(lab, RAILS, playbook="playbooks/uninstall.yml")
    assert run.states == VERIFIED, run.out
    ours = re.compile(r"network|netplan|nccl|sysctl|udev|accel|/proc/sys/net", re.I)
    for node in lab.nodes:
        bare_files, bare_network = before["bare"][node.name]
        assert {path: text for path, text in files(node).items() if ours.search(path)} == {
            path: text for path, text in bare_files.items() if ours.search(path)
        }
        assert network(node) == bare_network
        assert addresses(node) == [[]] * len(nics(node))
