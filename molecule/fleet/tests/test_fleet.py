"""What one run left on each kind of host, read over SSH."""

import pytest

# The driver that has the accelerators, the runtime that containerd gained, and the boots so far.
HOSTS = {
    "h100": ("nvidia", "nvidia", 2),
    "b200": ("nvidia", "nvidia", 2),
    "v100": ("nvidia", "nvidia", 2),
    "gb200": ("nvidia", "nvidia", 2),
    "vgpu": ("nvidia", "nvidia", 2),
    "aws": ("nvidia", "nvidia", 2),
    "mi300x": ("amdgpu", "amd", 2),
    "gaudi3": ("habanalabs", "habana", 1),
}


@pytest.mark.parametrize(("name", "expected"), HOSTS.items(), ids=HOSTS)
def test_the_accelerators_have_their_driver_and_runtime(lab, ssh, name, expected):
    node, (driver, runtime, boots) = lab.node(name), expected
    cards = [device["address"] for device in node.state["pci"] if device["id"] == node.machine["gpu"]["id"]]
    links = ssh(name).check_output(
        "cd /sys/bus/pci/devices && readlink " + " ".join(f"{card}/driver" for card in cards)
    )
    assert [link.rpartition("/")[2] for link in links.split()] == [driver] * len(node.machine["gpu_slots"])
    assert node.state["driver"] and runtime in node.state["runtimes"]
    assert node.boots == boots
    assert ssh(name).check_output("systemctl --failed --no-legend") == ""


def test_rocky_got_rpms_that_dnf_does_not_move(lab, ssh):
    host = ssh("b200")
    assert "Open Kernel Module" in host.file("/proc/driver/nvidia/version").content_string
    assert "kmod-nvidia-open-dkms" in host.check_output("dnf --cacheonly --disablerepo='*' versionlock list")
    assert "kmod-nvidia-open-dkms" in " ".join(lab.mirror.downloads("b200"))


def test_the_v100_got_the_last_branch_with_the_proprietary_module(lab, ssh):
    host = ssh("v100")
    assert "Open" not in host.file("/proc/driver/nvidia/version").content_string
    assert lab.node("v100").packages()["nvidia-driver-G06"].startswith("580.")
    assert "nvidia-driver-G06" in host.check_output("zypper locks")


def test_the_gb200_got_arm_packages_imex_and_its_profile(lab, ssh):
    host, packages = ssh("gb200"), lab.node("gb200").packages()
    assert "nvidia-imex" in packages and "nvidia-fabricmanager" not in packages
    served = [request["path"] for request in lab.mirror.requests() if request["node"] == "gb200"]
    assert any("/sbsa/" in path for path in served) and not any("/x86_64/" in path for path in served)
    assert host.sysctl("vm.nr_hugepages") == 5128
    assert host.check_output("awk '/stack/ {print $4}' /proc/$(pidof containerd)/limits") == "67108864"


def test_gaudi_has_its_ports_up_and_its_huge_pages(ssh):
    host = ssh("gaudi3")
    assert len(host.check_output("hl-smi -Q bus_id -f csv,noheader").split()) == 8
    assert set(host.check_output("cat /sys/class/net/enp*/operstate").split()) == {"up"}
    assert host.sysctl("vm.nr_hugepages") == 110 * 1024 * 8 * 2 // 2048 + 1


def test_the_mi300x_runs_amds_module_and_profile(ssh):
    host = ssh("mi300x")
    assert host.file("/sys/module/amdgpu/version").exists, "the kernel's own amdgpu has no version"
    assert host.file("/etc/cdi/amd.json").contains("/dev/dri/renderD135")
    assert host.sysctl("kernel.numa_balancing") == 0
    assert host.check_output("cat /sys/devices/system/cpu/cpu7/cpuidle/state2/disable") == "1"


def test_the_vgpu_guest_is_licensed_and_has_no_data_centre_driver(lab, ssh):
    assert ": Licensed" in ssh("vgpu").check_output("nvidia-smi -q")
    assert not [name for name in lab.node("vgpu").packages() if "dkms" in name and "nvidia" in name]


def test_the_aws_machine_runs_the_installers_efa_module(ssh):
    host = ssh("aws")
    assert host.file("/sys/module/efa/version").exists, "the kernel's own efa has no version"
    assert len(host.check_output("/opt/amazon/efa/bin/fi_info").split()) == 8
    assert host.file("/etc/ld.so.conf.d/000_ofi_aws.conf").contains("/opt/amazon/ofi-nccl/lib")


def test_cos_was_left_alone(lab, ssh):
    assert lab.node("cos").boots == 1
    assert ssh("cos").check_output("find /etc /var/lib -name '*accel-fleet*'") == ""
    assert [request for request in lab.mirror.requests() if request["node"] == "cos"] == []
