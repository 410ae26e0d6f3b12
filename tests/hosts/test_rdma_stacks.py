"""DOCA on RHEL 9, and EFA on Amazon Linux: their keys, and the programs that they need."""

import pytest

ONE = {"gpus": 1, "nics": 1, "nvswitches": 0}
MACHINES = {
    "rocky": {"type": "hgx-h100", "os": "rocky-9", **ONE},
    "amazon": {"type": "aws-p5", "os": "amazon-2023", **ONE},
}


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab({"machines": MACHINES, "vars": {"accel_tuning": False}})


def converge(lab, name):
    run = lab.playbook("playbooks/nodes.yml", f"--limit={name}")
    assert (run.rc, run.states) == (0, {name: "verified"}), run.out[-3000:]
    return lab.node(name)


def test_check_mode_names_the_programs_that_steps_will_need(lab):
    node = lab.node("amazon")
    node.out("mv /usr/bin/tar /usr/sbin/modprobe /root")
    try:
        run = lab.playbook("playbooks/nodes.yml", "--limit=amazon", "--check")
    finally:
        node.out("mv /root/tar /usr/bin && mv /root/modprobe /usr/sbin")
    assert run.rc == 2, run.out[-3000:]
    for program in ("tar", "modprobe"):
        assert f"the program {program}, which this host lacks" in " ".join(run.out.split())


def test_efa_is_verified_with_gpg_where_there_is_no_gpgv(lab):
    assert lab.node("amazon").run("command -v gpgv").returncode != 0
    assert converge(lab, "amazon").state["modules"]["efa"] == "3.0.0g"


def test_doca_is_installed_past_a_key_that_rpm_refuses(lab):
    node = converge(lab, "rocky")
    assert node.state["rdma"] == "doca" and "nvidia_peermem" in node.state["modules"]


def test_uninstall_removes_doca_whole_and_leaves_the_nic_driver_until_the_reboot(lab):
    node = lab.node("rocky")
    node.write("/etc/systemd/system/openibd.service.d/watch.conf", "[Service]\nExecStop=/bin/touch /run/stopped\n")
    node.out("systemctl daemon-reload && rmmod nvidia_peermem")
    play = "- hosts: rocky\n  gather_facts: false\n  tasks:\n    - accel.fleet.accel_apply: {state: absent}\n"
    (lab.folder / "absent.yml").write_text(play)
    run = lab.playbook(lab.folder / "absent.yml")
    assert run.rc == 0, run.out[-3000:]
    assert [name for name in node.packages() if name.startswith(("doca", "mlnx", "iser", "srp"))] == []
    assert node.run("test -e /run/stopped").returncode != 0 and "mlx5_core" in node.state["modules"]
