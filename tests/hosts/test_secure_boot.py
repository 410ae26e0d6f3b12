"""Ubuntu under Secure Boot, where a kernel's signed modules fit one driver version. The tests are one host's life."""

import pytest

NODES, KERNEL = "playbooks/nodes.yml", "playbooks/kernel.yml"
OLD_KERNEL, NEW_KERNEL = "6.8.0-51-generic", "6.8.0-52-generic"
OLD, NEW = "580.105.08", "580.178.04"
# What the archive lacks before it moves on, and after.
EARLIER, LATER = ["*=6.8.0-52*", f"*={NEW}*"], [f"*={OLD}*"]


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab({"machines": {"signed": {"type": "pcie-h100", "secure_boot": True}}, "withdrawn": LATER})


@pytest.fixture
def node(lab):
    return lab.node("signed")


def converge(lab, *arguments):
    run = lab.playbook(*arguments)
    assert run.rc == 0 and run.states == {"signed": "verified"}, run.out
    return run


def running(node):
    return node.state["kernel"], node.state["driver"]


def test_a_kernel_whose_driver_has_left_the_archive_is_refused_with_the_way_out(lab, node):
    before = node.packages()
    run = lab.playbook(NODES)
    assert run.rc != 0 and node.packages() == before
    assert f"kernel {OLD_KERNEL} fit only driver {OLD}" in run.out and "kernel playbook" in run.out, run.out


def test_the_sites_upgrade_and_a_plain_reboot_leave_the_host_its_gpus(lab, node):
    lab.mirror.publish(EARLIER)
    converge(lab, NODES)
    lab.mirror.publish(LATER)
    node.out("apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -y dist-upgrade")
    assert f"linux-image-{NEW_KERNEL}" in node.packages()
    node.reboot()
    assert running(node) == (OLD_KERNEL, OLD) and "H100" in node.out("nvidia-smi -L")


def test_the_next_run_names_the_kernel_that_waits_and_changes_nothing(lab, node):
    run = converge(lab, NODES)
    assert run.changed["signed"] == 0 and f"Kernel {NEW_KERNEL} is installed and will not boot" in run.out, run.out


def test_a_host_that_is_about_to_boot_without_modules_is_made_safe_under_its_work(lab, node):
    node.out("rm -f /etc/default/grub.d/zz-accel-fleet-guard.cfg && update-grub")
    node.hold_gpu()
    boots = node.boots
    converge(lab, NODES, "-e", "accel_reboot=never")
    assert node.boots == boots
    node.reboot()
    assert running(node) == (OLD_KERNEL, OLD)


def test_the_kernel_playbook_moves_kernel_and_driver_together_and_a_rollback_both_back(lab, node):
    lab.mirror.publish()
    boots = node.boots
    converge(lab, KERNEL)
    assert running(node) == (NEW_KERNEL, NEW) and node.boots == boots + 1
    assert converge(lab, NODES).changed["signed"] == 0
    converge(lab, "playbooks/rollback.yml")
    assert running(node) == (OLD_KERNEL, OLD)


def test_uninstall_gives_the_choice_of_kernel_back(lab, node):
    converge(lab, "playbooks/uninstall.yml")
    assert node.out("find /etc -name '*accel-fleet*'") == ""
    assert node.state["kernel"] == NEW_KERNEL
