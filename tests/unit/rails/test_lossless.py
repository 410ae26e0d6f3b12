"""The vendors' programs, as their sources print: dcb of iproute2 ee2a4a86, and the table of mlxconfig."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.rails import lossless, proof
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

RAIL = {"interface": "e0", "device": "bnxt_re0", "port": 1, "vendor": "broadcom", "pci": "0000:19:00.1"}
WANTED = {"dscp": 26, "pfc": [3], "cnp_dscp": 48}


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


def test_dcb_is_read_and_each_value_can_be_put_back(program):
    program(
        "dcb",
        'case $1 in pfc) echo "prio-pfc 0:on 1:off 2:off 3:off 4:on 5:off 6:off 7:off " ;; '
        '*) echo "dscp-prio 2:0 46:5 " ;; esac',
    )
    priority, pfc = lossless._controls(Host(), RAIL, WANTED)[:2]
    assert (priority.read(), pfc.read()) == ("", "1,0,0,0,1,0,0,0")
    assert priority.write("") == "dcb app del dev e0 dscp-prio 26:3"
    assert pfc.write(pfc.read()) == "dcb pfc set dev e0 prio-pfc all:off 0:on 4:on"


def test_the_drivers_files(tmp_path):
    values = {
        "infiniband/bnxt_re0/tc/1/traffic_class": "",
        "net/e0/ecn/roce_np/enable/3": "0\n",
        "net/e0/ecn/roce_np/cnp_dscp": "48\n",
    }
    for name, text in values.items():
        (tmp_path / "sys/class" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys/class" / name).write_text(text)
    controls = lossless._controls(Host(str(tmp_path)), RAIL, WANTED)[2:]
    assert [control.read() for control in controls] == ["0", None, "-1", None, None, "48"]
    (tmp_path / "sys/class/infiniband/bnxt_re0/tc/1/traffic_class").write_text("Global tclass=106\n")
    assert controls[2].read() == controls[2].wanted == "106"


def test_firmware_is_only_queried(program):
    table = """Configurations:                   Default         Current         Next Boot
*        LINK_TYPE_P2             IB(1)           ETH(2)          IB(1)
         LINK_TYPE_P1             IB(1)           IB(1)           IB(1)
         CNP_DSCP_P2              48              48              48
The '*' shows parameters with next value different from default/current value."""
    program("mlxconfig", f'[ "$*" = "-d 0000:19:00.1 -e query" ] && cat <<END\n{table}\nEND')
    assert proof._firmware(Host(), RAIL) == "LINK_TYPE_P2=ETH(2) (from the next reset, IB(1)), CNP_DSCP_P2=48"
