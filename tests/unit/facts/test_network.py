import pytest

ROUTES = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n"
DEFAULT = "{}\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\n"
SUBNET = "ib0\t0000A8C0\t00000000\t0001\t0\t0\t0\t0000FFFF\n"  # 192.168.0.0/16
NOWHERE = "0" * 32


@pytest.fixture
def links(tree):
    for name, driver in {"eno1": "igb", "ens1": "mlx5_core", "ib0": "mlx5_core"}.items():
        tree.link(f"/sys/class/net/{name}/device/driver", f"../../bus/pci/drivers/{driver}")
    for upper, lower in {"bond0.7": "bond0", "bond0": "ens1"}.items():
        tree.link(f"/sys/class/net/{upper}/lower_{lower}", f"../{lower}")
    return tree


def session(port, state="01"):
    return f"sl local_address rem_address st\n0: 0200A8C0:{port:04X} 0900A8C0:D431 {state}\n"


ETHERNET = {"/proc/net/route": ROUTES + DEFAULT.format("eno1") + SUBNET}
MAPPED = "0000000000000000FFFF00000900A8C0"
CASES = {
    "own-port": (ETHERNET, ["igb"]),
    "vlan-on-a-bond": ({"/proc/net/route": ROUTES + DEFAULT.format("bond0.7")}, ["mlx5_core"]),
    "ssh-over-ipoib": ({**ETHERNET, "/proc/net/tcp": session(22)}, ["igb", "mlx5_core"]),
    "other-traffic": ({**ETHERNET, "/proc/net/tcp": session(443)}, ["igb"]),
    "closed-session": ({**ETHERNET, "/proc/net/tcp": session(22, "06")}, ["igb"]),
    "ssh-on-another-port": (
        {**ETHERNET, "/proc/net/tcp": session(2222), "/etc/ssh/sshd_config.d/a.conf": "Port 2222\r\n"},
        ["igb", "mlx5_core"],
    ),
    "dual-stack-socket": ({**ETHERNET, "/proc/net/tcp6": f"0: {MAPPED}:0016 {MAPPED}:D431 01"}, ["igb", "mlx5_core"]),
    "ipv6-default": (
        {"/proc/net/ipv6_route": f"{NOWHERE} 00 {NOWHERE} 00 {NOWHERE} 00000400 00000001 00000000 00000003 ens1"},
        ["mlx5_core"],
    ),
    "open-vswitch": (
        {"/proc/net/route": ROUTES + DEFAULT.format("br-ex"), "/sys/class/net/ovs-system/lower_bond0": ""},
        ["mlx5_core"],
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_drivers_under_the_management_link(links, files, expected):
    assert links.write(files).facts()["management_drivers"] == expected


def test_rdma_storage_modules_and_their_mounts(tree):
    mounts = r"""/dev/nvme0n1p2 / ext4 rw 0 0
nas:/home /home nfs4 rw,proto=tcp 0 0
nas:/sets /data\040sets nfs rw,proto=rdma,port=20049 0 0
10.0.0.1@o2ib:/fs /lustre lustre rw 0 0
/dev/nvme1n1p1 /fast xfs rw 0 0
"""
    files = {f"/sys/module/{name}/refcnt": "1" for name in ("rpcrdma", "nvme_rdma", "nvme", "ib_core")}
    files |= {"/sys/class/nvme/nvme0/transport": "pcie", "/sys/class/nvme/nvme0/nvme0n1/size": "1"}
    files |= {"/sys/class/nvme/nvme2/transport": "rdma", "/sys/class/nvme/nvme2/nvme1c2n1/size": "1"}
    storage = tree.write({**files, "/proc/mounts": mounts}).facts()["rdma_storage"]
    assert storage["modules"] == ["nvme_rdma", "rpcrdma"]
    assert [mount["path"] for mount in storage["mounts"]] == ["/data sets", "/lustre", "/fast"]
