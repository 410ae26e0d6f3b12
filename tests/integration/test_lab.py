"""The lab itself, without the collection: its stand-ins can say no, its faults bite, and it leaves nothing behind."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.lab import Lab, cgroups, prerequisites
from tests.lab.errors import LabError, wait_for

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or bool(prerequisites.missing("nodes")), reason="needs root and `python -m tests.lab setup`"
)

CUDA = "developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/x86_64"
DOCA = "linux.mellanox.com/public/repo/doca"
OLD, NEW = "580.105.08", "580.178.04"
KERNEL, NEXT_KERNEL = "6.8.0-51-generic", "6.8.0-52-generic"
SMALL = {"type": "hgx-h100", "gpus": 2, "nics": 2}


def add_source(lab, node, name, place, key):
    node.out(f"curl -fsS {lab.mirror.url}/{key} -o /etc/apt/{name}.asc")
    node.write(
        f"/etc/apt/sources.list.d/{name}.list", f"deb [signed-by=/etc/apt/{name}.asc] {lab.mirror.url}/{place} /\n"
    )
    return node.run("apt-get update")


def install_driver(node, version):
    node.out(f"apt-get install -y nvidia-driver-pinning-{version}")
    return node.run(
        f"apt-get install -y --allow-downgrades linux-headers-{KERNEL} nvidia-open-580 nvidia-fabricmanager"
    )


@pytest.fixture
def lab():
    lab = Lab(f"self-test-{os.getpid()}").up({"machines": {"a": SMALL}})
    yield lab
    lab.down()


@pytest.fixture
def node(lab):
    """A node with the older driver loaded."""
    node = lab.node("a")
    add_source(lab, node, "cuda", CUDA, f"{CUDA}/3bf863cc.pub")
    assert install_driver(node, OLD).returncode == 0
    node.out("rmmod nouveau && modprobe nvidia && systemctl enable --now nvidia-fabricmanager")
    assert node.state["driver"] == OLD
    return node


def test_the_driver_follows_the_rules_of_a_real_one(node):
    assert "Module nvidia is in use" in node.run("modprobe -r nvidia").stderr
    assert "Invalid argument" in node.run("modprobe nvidia_peermem").stderr

    assert install_driver(node, NEW).returncode == 0
    assert "Driver/library version mismatch" in node.run("nvidia-smi").stdout
    assert node.run("systemctl restart nvidia-fabricmanager").returncode != 0
    assert f"{NEW} don't match with driver version {OLD}" in node.out("journalctl -u nvidia-fabricmanager")

    node.reboot()
    assert "nouveau" in node.state["modules"], "the blacklist is not in the initramfs yet"
    node.out("update-initramfs -u")
    node.reboot()
    assert (node.state["driver"], node.state["fabric"], node.boots) == (NEW, "Completed", 3)

    node.fault("build_fails", NEXT_KERNEL)
    assert "Bad return status" in node.run("apt-get install -y linux-generic 2>&1").stdout


def test_boot_settings_show_only_after_a_reboot(lab):
    node = lab.node("a")
    node.write("/etc/default/grub.d/x.cfg", 'GRUB_CMDLINE_LINUX="hugepagesz=2M hugepages=7"\n')
    node.write("/etc/sysctl.d/99-ours.conf", "vm.swappiness = 1\nvm.max_map_count = 9\n")
    node.write("/etc/sysctl.d/cloud.conf", "vm.swappiness = 30\n")
    node.write("/etc/systemd/system/containerd.service.d/x.conf", "[Service]\nLimitMEMLOCK=infinity\n")
    node.out(f"apt-get update && apt-get install -y linux-image-{NEXT_KERNEL} && systemctl daemon-reload")
    look = "uname -r; sysctl -n vm.nr_hugepages vm.swappiness vm.max_map_count"
    look += "; awk '/locked/ {print $4}' /proc/$(pidof containerd)/limits"
    assert node.out(look).split() == [KERNEL, "0", "60", "65530", "8388608"]
    assert node.run("echo 1 > /proc/sys/kernel/sched_latency_ns").returncode != 0
    before = node.state["boot_id"]
    node.reboot()
    assert node.out(look).split() == [NEXT_KERNEL, "7", "30", "9", "unlimited"]
    assert node.state["boot_id"] != before


def test_the_mirror_is_signed_and_can_fail(lab):
    node, place = lab.node("a"), f"{DOCA}/3.2.3/ubuntu24.04/x86_64"
    assert "NO_PUBKEY" in add_source(lab, node, "doca", place, f"{DOCA}/GPG-KEY-Mellanox.pub").stderr
    add_source(lab, node, "doca", place, f"{DOCA}/public_keys/nvidia-doca-rpm-gpg-public-key.asc")

    lab.mirror.fail(429, "*.deb", times=1)
    assert "429" in node.run("apt-get -o Acquire::Retries=0 install -y ofed-scripts").stderr
    node.out("apt-get install -y ofed-scripts")
    assert [name.partition("_")[0] for name in lab.mirror.downloads("a")] == ["ofed-scripts"]

    lab.mirror.withdraw("doca-ofed")
    assert "Unable to locate" in node.run("apt-get update && apt-get install -s doca-ofed").stderr
    lab.mirror.publish()
    node.out("apt-get update && apt-get install -s doca-ofed")


def test_hardware_faults_come_and_go(node):
    def gpus():
        return node.out("nvidia-smi --query-gpu=pci.bus_id --format=csv,noheader").split()

    both = gpus()
    node.fault("gpu_off_bus", 0)
    node.fault("port_half_rate", "mlx5_1")
    assert gpus() == both[1:]
    assert "Xid (PCI:0000:18:00): 79" in node.out("dmesg")
    assert node.out("cut -d' ' -f1 /sys/class/infiniband/*/ports/1/rate").split() == ["400", "200"]
    node.fault("smi_hangs")
    assert node.run("timeout 1 nvidia-smi").returncode == 124
    node.clear_faults()
    assert gpus() == both

    address = node.attach_gpu()
    assert len(gpus()) == 3
    node.detach_gpu(address)
    assert gpus() == both

    node.out("systemctl stop nvidia-fabricmanager")
    node.hold_gpu()
    assert node.run("modprobe -r nvidia").returncode != 0
    node.release_gpu()
    node.out("modprobe -r nvidia")


def test_system_faults_come_and_go(lab):
    node = lab.node("a")
    node.out("apt-get update")
    for fault, symptom in {"disk_full": "space", "package_lock": "Could not get lock"}.items():
        node.fault(fault)
        assert symptom in node.run("apt-get install -y gcc").stderr
        node.clear_faults()

    node.fault("install_hangs", "gcc")
    node.out("systemd-run apt-get install -y gcc")
    node.kill_installer()
    node.clear_faults()
    assert "dpkg was interrupted" in node.run("apt-get install -y make").stderr

    node.fault("never_returns")
    node.reboot(wait=False)
    wait_for(lambda: not node.state["booted"] and node._init() is None, "the node to go down")
    with pytest.raises(LabError, match="not running"):
        node.run("true")
    assert node.boots == 1
    node.clear_faults()
    node.reset()
    node.power_off()
    node.power_on()
    assert node.boots == 4


def test_ansible_reboots_a_node_and_its_modules_are_counted(lab, tmp_path):
    (tmp_path / "play.yml").write_text("[{hosts: a, gather_facts: false, tasks: [reboot: , ping: ]}]")
    run = lab.playbook(tmp_path / "play.yml")
    assert (run.rc, run.changed) == (0, {"a": 1}), run.out
    assert (lab.node("a").boots, lab.node("a").module_runs()[-1]) == (2, "ping")


def test_down_leaves_no_process_mount_or_cgroup(lab):
    def namespace(pid):
        return os.readlink(f"/proc/{pid}/ns/mnt")

    lab.node("a").reboot()
    group = cgroups.group_name(lab.folder)
    ours = {namespace(lab._supervisor()), namespace(lab.node("a")._init())}
    listed = subprocess.check_output(["ps", "-eo", "pid=,mntns="], text=True).splitlines()
    pids = [pid for pid, mounts in map(str.split, listed) if f"mnt:[{mounts}]" in ours]
    assert len(pids) > 5
    assert str(lab.folder) not in Path("/proc/self/mountinfo").read_text()
    lab.down()
    states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True).stdout
    assert [state for state in states.split() if state[0] != "Z"] == []
    assert not (cgroups.TOP / group).exists() and not list(cgroups.TOP.glob(f"*/{group}"))
    assert not lab.folder.exists()
