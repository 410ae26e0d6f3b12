"""What the rails write on a host, and what they refuse to take over, beneath a scratch root."""

import shutil

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError

RAILS = {"subnets": ["10.10.0.0/24", "10.10.1.0/24"], "mtu": 9000}
NCCL = "/etc/nccl.conf"
NM = "/etc/NetworkManager/system-connections"


def settings(image, path=NCCL):
    return [line for line in image.read(path).splitlines() if not line.startswith("#")]


@pytest.mark.parametrize("manager", ["netplan", "networkd", "networkmanager"])
def test_check_apply_again_and_uninstall(image, manager):
    host = image(manager)
    before = host.files()
    planned = host.run(RAILS, check=True)
    assert host.files() == before
    assert host.run(RAILS)["plan"] == planned["plan"]
    assert f"give 10.10.1.5/24, MTU 9000, through {manager}" in [row["change"] for row in planned["plan"]]
    assert not host.run(RAILS)["changed"]
    host.uninstall()
    assert host.files() == before and host.read("/var/lib/accel-fleet/state.json") is None


def test_netplan_gets_a_table_and_a_rule_and_no_default_route_in_the_main_table(image):
    host = image("netplan")
    host.run({**RAILS, "gateway": 254})
    rail = yaml.safe_load(host.read("/etc/netplan/90-accel-fleet-enp41s0np0.yaml"))["network"]["ethernets"][
        "enp41s0np0"
    ]
    assert rail["routes"] == [
        {"to": "10.10.1.0/24", "scope": "link", "table": 102},
        {"to": "0.0.0.0/0", "via": "10.10.1.254", "table": 102},
    ]
    assert rail["routing-policy"] == [{"from": "10.10.1.5/32", "table": 102, "priority": 1002}]


def test_ipoib(image):
    host = image("networkmanager", link_layer="InfiniBand")
    with pytest.raises(FleetError, match="IPoIB carries at most 4092"):
        host.run(RAILS)
    host.run({"subnets": ["10.10.0.0/21"]})
    assert "type=infiniband\n" in host.read(f"{NM}/accel-fleet-ibp41s0.nmconnection")
    assert "ib_ipoib" in host.read("/etc/modules-load.d/accel-fleet-rails.conf")


def test_true_needs_no_manager_and_addresses_do(image):
    host = image(None)
    assert host.recipe(True)["caveat"] == host.recipe(None)["caveat"] == "2 of 2 RoCE rails have no address"
    assert host.recipe(False)["caveat"] == ""
    host.run(True)
    assert settings(host) == ["NCCL_IB_HCA==mlx5_0,mlx5_1"]
    with pytest.raises(FleetError, match="none is running"):
        host.run(RAILS)


THEIRS = {
    "netplan-by-name": ("/etc/netplan/60-a.yaml", "network:\r\n  ethernets:\r\n    enp41s0np0:\r\n      mtu: 1500\r\n"),
    "netplan-by-mac": (
        "/etc/netplan/60-a.yaml",
        "network: {ethernets: {x: {match: {macaddress: 'B8:3F:D2:00:00:01'}}}}",
    ),
    "netplan-by-pattern": ("/run/systemd/network/10-netplan-all.network", "[Match]\nName=enp4*\n"),
    "networkd": ("/etc/systemd/network/a.network", "\ufeff[Match]\r\nName = eno1 enp41s0np0\r\n"),
    "networkd-negated": ("/etc/systemd/network/a.network", "[Match]\nName=!enp25*\nType=ether\n"),
    "keyfile": (f"{NM}/a.nmconnection", "[connection]\ninterface-name=enp41s0np0\n"),
    "keyfile-by-mac": (f"{NM}/a", "[connection]\nid=a\n[ethernet]\nmac-address=B8:3F:D2:00:00:01\n"),
    "ifcfg": ("/etc/sysconfig/network-scripts/ifcfg-fabric", 'DEVICE="enp41s0np0"\nONBOOT=yes\n'),
    "ifupdown": ("/etc/network/interfaces.d/a", "auto enp41s0np0\niface enp41s0np0 inet static\n"),
}


@pytest.mark.parametrize(("path", "text"), THEIRS.values(), ids=THEIRS)
def test_an_interface_that_the_site_configures_is_refused_before_any_change(image, path, text):
    host = image()
    host.put(path, text)
    before = host.files()
    with pytest.raises(FleetError, match=rf"rail 1 \(enp41s0np0\) is configured by {path}\."):
        host.run(RAILS)
    assert host.files() == before


def test_files_that_configure_nothing_are_no_obstacle(image):
    host = image()
    host.put(f"{NM}/enp41s0np0.nmconnection", "[connection]\ninterface-name=enp41s0np0\nautoconnect=false\n")
    host.put("/etc/sysconfig/network-scripts/ifcfg-enp41s0np0", "ONBOOT=no\n")
    host.put("/etc/netplan/a.yaml", "# enp41s0np0\nnetwork: {ethernets: {enp41s0np01: {}}}  # enp25s0np0\n")
    host.put("/etc/systemd/network/a.network", "[Match]\nName=enp*\nDriver=igb\n")
    assert host.run(RAILS)["verified"]


@pytest.mark.parametrize("theirs", ["", "NCCL_DEBUG=WARN", "\ufeff# site\r\nNCCL_DEBUG=WARN\r\n", "# caf\udce9\n"])
def test_nccl_keeps_the_sites_bytes_and_its_later_lines(image, theirs):
    host = image()
    host.put(NCCL, theirs)
    host.run({**RAILS, "nccl": {"NCCL_IB_TIMEOUT": 22}})
    assert settings(host)[:3] == ["NCCL_IB_HCA==mlx5_0,mlx5_1", "NCCL_CROSS_NIC=0", "NCCL_IB_TIMEOUT=22"]
    host.put(NCCL, host.read(NCCL) + "\nNCCL_CROSS_NIC=1\n")
    notes = host.run(RAILS)["notes"]
    assert [line for line in settings(host) if "CROSS" in line or "TIMEOUT" in line] == ["NCCL_CROSS_NIC=1"]
    assert any("sets NCCL_CROSS_NIC=1, which stays" in note for note in notes)
    host.run(False)
    assert host.read(NCCL) == theirs + "\nNCCL_CROSS_NIC=1\n"


def test_an_images_own_file_is_left_alone(image):
    host = image()
    host.put(NCCL, "NCCL_TOPO_FILE=/opt/topo.xml\n")
    assert f"{NCCL} is the image's own, and is left so." in host.run(True, accel_rdma_owner="image")["notes"]
    assert host.read(NCCL) == "NCCL_TOPO_FILE=/opt/topo.xml\n"


def test_rccl_and_lossless(image):
    host = image(type="mi300x", nic="bcm57608")
    host.run({**RAILS, "gateway": 1, "lossless": {"dscp": 26, "priority": [3, 4]}})
    assert settings(host, "/etc/rccl.conf") == settings(host) == ["NCCL_IB_HCA==mlx5_0,mlx5_1", "NCCL_IB_TC=106"]
    script = host.read("/etc/accel-fleet/lossless.sh")
    assert "dcb pfc set dev enp41s0np0 prio-pfc all:off 3:on 4:on" in script
    assert "dcb app replace dev enp41s0np0 dscp-prio 26:3" in script


def test_the_user_names_the_cards_in_any_way_and_order(image):
    host = image()
    for names in (["mlx5_1", "enp25s0np0"], "29:00.0 0000:19:00.0"):
        rails = host.run({**RAILS, "nics": names}, check=True)["rails"]["rails"]
        assert [(rail["device"], rail["address"]) for rail in rails] == [
            ("mlx5_1", "10.10.0.5/24"),
            ("mlx5_0", "10.10.1.5/24"),
        ]
    for names, message in (
        (["mlx5_1", "enp41s0np0"], "one port twice"),
        (["mlx5_1", "enp25s0"], "Did you mean enp25s0np0"),
    ):
        with pytest.raises(FleetError, match=message):
            host.run({**RAILS, "nics": names})


@pytest.mark.parametrize("lost", ["0000:18:00.0", "0000:19:00.0"], ids=["gpu", "card"])
def test_a_device_that_falls_off_the_bus_renumbers_no_rail(image, lost):
    host, shared = image(), {"subnets": ["10.10.0.0/21"]}
    earlier = host.run(shared)["rails"]
    entry = host.root / "sys/bus/pci/devices" / lost
    shutil.rmtree(entry.resolve())
    entry.unlink()
    later = host.run(shared, check=True)
    assert later["rails"] == earlier and not later["changed"]
