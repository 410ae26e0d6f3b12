"""The nodes playbook on an emulated machine with a real kernel, GRUB, apt and DKMS.

The machine has no GPU: sysfs only lends an H100's ids to a test device. So the driver has to build and install, and
the playbook has to fail in the end, because the real module finds no silicon.

A run that fails keeps its disk and snapshots in .lab-vm, and the next run goes on from there.
"""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.vm.image import GPU, GPU_PORT, OWN_ARGUMENTS
from tests.vm.machine import Machine

VARIABLES = Path(__file__).with_name("variables.yml")
NEW_ARGUMENTS = ["init_on_alloc=0", "iommu=pt", "pci=realloc=off", "hugepagesz=2M", "hugepages=64"]
SYSCTLS = {
    "net.core.rmem_max": "536870912",
    "net.ipv4.tcp_rmem": "4096\t87380\t268435456",
    "net.ipv4.tcp_congestion_control": "bbr",
    "net.ipv4.conf.all.arp_announce": "2",
}


def nodes_playbook(vm, *arguments):
    return vm.ansible("ansible-playbook", "playbooks/nodes.yml", f"-e@{VARIABLES}", *arguments)


def module(vm, name, *arguments):
    done = vm.ansible("ansible", "vm-1", "-m", f"accel.fleet.{name}", f"-e@{VARIABLES}", *arguments)
    return yaml.safe_load(done.stdout.partition(" =>")[2].removeprefix(" \n"))


def live_sysctls(vm):
    return dict(zip(SYSCTLS, vm.out(f"sysctl -n {' '.join(SYSCTLS)}").splitlines(), strict=True))


def boot_id(vm):
    return vm.out("cat /proc/sys/kernel/random/boot_id")


@pytest.fixture(scope="module")
def vm(request):
    """The machine after a run that may not reboot it. That run holds the DKMS build."""
    machine = Machine()

    def converge():
        # As udev does for a real GPU. Without it the driver needs no reboot, and is loaded at once.
        machine.out("modprobe nouveau")
        done = nodes_playbook(machine, "-eaccel_reboot=never")
        assert re.search(r"vm-1 .* pending", done.stdout), done.stdout[-3000:]

    try:
        machine.up()
        machine.checkpoint("built", converge)
        yield machine
    finally:
        machine.down()
    if not request.session.testsfailed:
        shutil.rmtree(machine.folder)


class TestBeforeTheReboot:
    def test_dkms_built_the_real_module_for_the_running_kernel(self, vm):
        kernel = vm.out("uname -r")
        version = vm.out("dpkg-query -W -f '${source:Upstream-Version}' nvidia-open-kernel-dkms")
        assert f"nvidia-current-open/{version}, {kernel}, x86_64: installed" in vm.out(
            "dkms status -m nvidia-current-open"
        )
        info = vm.out("modinfo nvidia-current-open")
        assert re.search(rf"^version:\s+{version}$", info, re.MULTILINE)
        assert re.search(rf"^vermagic:\s+{kernel} ", info, re.MULTILINE)

    def test_the_set_has_one_version_and_is_held(self, vm):
        names = ["libcuda1", "libnvidia-ml1", "nvidia-open-kernel-dkms", "nvidia-smi"]
        assert len(set(vm.out(f"dpkg-query -W -f '${{source:Upstream-Version}} ' {' '.join(names)}").split())) == 1
        assert set(names) <= set(vm.out("apt-mark showhold").split())

    def test_sysctls_are_live_and_kernel_arguments_wait(self, vm):
        assert live_sysctls(vm) == SYSCTLS
        assert not set(NEW_ARGUMENTS) & set(vm.out("cat /proc/cmdline").split())
        assert vm.out("cat /proc/sys/vm/nr_hugepages") == "0"

    def test_the_facts_come_from_a_real_sysfs(self, vm):
        facts = module(vm, "accel_facts")["ansible_facts"]["accel"]
        (port,) = facts["rdma_ports"]
        assert (port["device"], port["address"], port["state"]) == ("rxe0", None, "active")
        assert port["link_layer"] == "ethernet"
        assert [(gpu["address"], gpu["bridges"]) for gpu in facts["accelerators"]] == [(GPU, [GPU_PORT])]
        assert (facts["platform"], facts["management_drivers"]) == ("vm", ["virtio_net"])
        assert facts["boot_id"] == boot_id(vm)

    def test_acs_is_read_from_real_configuration_space(self, vm):
        vm.out(f"setpci -s {GPU_PORT} ECAP_ACS+0x6.w=001d")
        assert module(vm, "accel_facts")["ansible_facts"]["accel"]["acs"] == {"state": "on", "bridges": [GPU_PORT]}


class TestAfterTheReboot:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def run(cls, vm):
        before = boot_id(vm)
        done = nodes_playbook(vm, "-eaccel_reboot=auto", "-eaccel_rollback=false")
        assert boot_id(vm) != before, done.stdout[-3000:]
        return done

    def test_grub_passed_our_arguments_once_and_kept_the_providers(self, vm):
        words = vm.out("cat /proc/cmdline").split()
        assert [words.count(word) for word in OWN_ARGUMENTS + NEW_ARGUMENTS] == [1] * len(OWN_ARGUMENTS + NEW_ARGUMENTS)

    def test_huge_pages_are_reserved_and_tuning_has_nothing_left_to_do(self, vm):
        assert vm.out("cat /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages") == "64"
        assert live_sysctls(vm) == SYSCTLS
        result = module(vm, "accel_tuning", "--check")
        # The run has failed, so the state file has yet to note that the tuning holds.
        changes = [change for change in result["plan"] if change["component"] != "state"]
        assert (result["needs"], result["pending"], result["problems"], changes) == ("none", [], [], [])

    def test_the_initramfs_has_the_blacklist(self, vm):
        assert "modprobe.d/accel-fleet-driver.conf" in vm.out("lsinitramfs /boot/initrd.img-$(uname -r)")

    def test_the_run_fails_because_the_real_module_finds_no_gpu(self, vm, run):
        assert "NVRM: No NVIDIA GPU found" in vm.out("dmesg")
        assert run.returncode != 0
        assert re.search(r"vm-1 .* failed", run.stdout)
        assert "No such device" in " ".join(run.stdout.split())
