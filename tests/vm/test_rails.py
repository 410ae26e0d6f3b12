"""Two emulated machines with a real kernel, udev and networkd, and soft-RoCE on two rails between them.

Both rails are in one subnet and on one link, where the wrong NIC would answer ARP and carry the packets.
"""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import PROJECT
from tests.lab.errors import wait_for
from tests.vm.machine import Machine

FOLDER = PROJECT / ".lab-vm" / "rails"
RAILS = {"subnets": ["198.19.0.0/21"], "mtu": 9000, "nics": ["eth1", "eth2"]}
# What a card's driver would do by itself.
SOFT_ROCE = """[Unit]
After=vm-hardware.service
Before=ssh.service
[Service]
Type=oneshot
ExecStart=/bin/sh -ec 'rdma link add rxe1 type rxe netdev eth1; rdma link add rxe2 type rxe netdev eth2'
[Install]
WantedBy=multi-user.target
"""
# A virtual NIC has no DCB. This keeps what it is told, and shows it as iproute2's does.
DCB = """#!/bin/sh
[ "$1" = -N ] && shift
case $1:$2 in
app:show) cat "/run/dcb-app-$4" 2>/dev/null ;;
app:replace) echo "dscp-prio $6 " >"/run/dcb-app-$4" ;;
app:del) rm "/run/dcb-app-$4" ;;
pfc:set) echo "$*" >"/run/dcb-pfc-$4" ;;
pfc:show) printf prio-pfc; for n in 0 1 2 3 4 5 6 7; do
    grep -qs " $n:on" "/run/dcb-pfc-$4" && printf " $n:on" || printf " $n:off"; done; echo ;;
esac
exit 0
"""


def machine(number):
    """A hub joins its two NICs and the socket to the other machine. They come after eth0 on the bus."""
    cable = f"stream,id=cable,addr.type=unix,addr.path={FOLDER}/cable,server={'on' if number == 1 else 'off'}"
    devices = ["-netdev", cable, "-netdev", "hubport,id=uplink,hubid=0,netdev=cable"]
    for rail in (0, 1):
        nic = f"virtio-net-pci,netdev=rail{rail},romfile=,addr={0x11 + rail:#x},mac=02:00:00:00:0{number}:0{rail}"
        devices += ["-netdev", f"hubport,id=rail{rail},hubid=0", "-device", nic]
    return Machine(FOLDER / str(number), f"vm-{number}", devices)


def on_each(machines, work):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, machines))


@pytest.fixture(scope="module")
def pair():
    shutil.rmtree(FOLDER, ignore_errors=True)
    machines = [machine(1), machine(2)]
    try:
        for each in machines:
            each.start()
        on_each(machines, Machine.up)
        unit = "/etc/systemd/system/soft-roce.service"
        prepare = f"cat >{unit} <<'END'\n{SOFT_ROCE}END\ncat >/usr/local/sbin/dcb <<'END'\n{DCB}END\n"
        on_each(machines, lambda vm: vm.out(f"{prepare}chmod +x /usr/local/sbin/dcb; systemctl enable --now soft-roce"))
        yield machines
    finally:
        on_each(machines, Machine.down)
        shutil.rmtree(FOLDER, ignore_errors=True)


def module(pair, **options):
    one, two = pair
    done = one.ansible(
        "ansible", "-i", two.inventory, "all", "-m", "accel.fleet.accel_rails", "-a", json.dumps(options)
    )
    assert done.returncode == 0 and done.stdout.count("verified: true") == 2, re.findall(r"msg: .*", done.stdout, re.S)
    return done.stdout


def sent(vm):
    return [int(count) for count in vm.out("cat /sys/class/net/eth[12]/statistics/tx_bytes").split()]


def write_over(pair, rail):
    """RDMA writes from the second machine to the first. Returns perftest's report, and the bytes that each NIC sent."""
    server, client = pair
    types, earlier = f"/sys/class/infiniband/rxe{rail + 1}/ports/1/gid_attrs/types", sent(client)

    def command(vm):
        # The last slot is that of the newest address.
        index = max(int(path.rpartition("/")[2]) for path in vm.out(f"grep -ls 'RoCE v2' {types}/* || true").split())
        return f"ib_write_bw --ib-dev=rxe{rail + 1} --gid-index={index} --size=65536 --iters=20 --CPU-freq"

    server.out(f"systemd-run --collect {command(server)}")
    wait_for(lambda: "18515" in server.out("ss -ltn"), "perftest to listen")
    report = client.out(f"timeout 300 {command(client)} 198.19.{rail}.1")
    return report, [now - then for now, then in zip(sent(client), earlier, strict=True)]


def carries_rdma(pair):
    for rail in (0, 1):
        report, counts = write_over(pair, rail)
        assert re.search(r"^ *65536 +20 ", report, re.M), report
        assert re.search(r"Mtu +: 4096", report) and f"255:255:198:19:0{rail}:01" in report
        assert counts[rail] > 20 * 65536 > 10 * counts[1 - rail]


def test_rdma_writes_cross_each_rail_by_its_own_nic(pair):
    module(pair, rails=RAILS)
    assert "no peer" not in module(pair, rails=RAILS, prove=True)
    assert "NCCL_IB_HCA==rxe1,rxe2\n" in pair[0].out("cat /etc/nccl.conf")
    carries_rdma(pair)


def test_all_holds_after_a_reboot_with_rdma_cms_class(pair):
    lossless = {**RAILS, "lossless": {"dscp": 26, "priority": 3}}
    on_each(pair, lambda vm: vm.out("modprobe rdma_cm"))
    module(pair, rails=lossless)

    def reboot(vm):
        boot = vm.out("cat /proc/sys/kernel/random/boot_id")
        vm.run("systemctl reboot")
        ended = "systemctl is-system-running --wait >/dev/null; cat /proc/sys/kernel/random/boot_id"
        wait_for(lambda: vm.run(ended).stdout.strip() not in ("", boot), "the reboot", timeout=1800, pause=5)

    on_each(pair, reboot)
    folder = "/sys/kernel/config/rdma_cm/rxe2"
    assert pair[0].out(f"mkdir {folder} && cat {folder}/ports/1/default_roce_tos && rmdir {folder}") == "106"
    assert "CHANGED" not in module(pair, rails=lossless, prove=True)
    carries_rdma(pair)
