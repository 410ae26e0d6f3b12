"""A site's settings that keep a module from loading at boot."""

import pytest

NODES = "playbooks/nodes.yml"
BLACKLIST = "/etc/modprobe.d/blacklist.conf"


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab({"machines": {"amd": {"type": "mi300x", "gpus": 1, "files": {BLACKLIST: "blacklist amdgpu\n"}}}})


def test_a_blacklisted_driver_has_its_gpu_after_a_plain_reboot(lab):
    node, run = lab.node("amd"), lab.playbook(NODES)
    assert run.states == {"amd": "verified"}, run.out
    node.reboot()
    assert "amdgpu" in node.state["modules"]
    assert BLACKLIST in run.out and node.read(BLACKLIST) == "blacklist amdgpu\n"


def test_a_ban_on_the_next_command_line_stops_the_run_and_is_named(lab):
    node = lab.node("amd")
    node.write("/etc/default/grub.d/site.cfg", 'GRUB_CMDLINE_LINUX="module_blacklist=nouveau,amdgpu"\n')
    node.out("update-grub")
    boots, run = node.boots, lab.playbook(NODES)
    assert run.states == {"amd": "failed"} and node.boots == boots, run.out
    assert "module_blacklist=nouveau,amdgpu" in run.out and "/etc/default/grub.d/site.cfg" in run.out
    node.reboot()
    assert "amdgpu" not in node.state["modules"]
