"""What an administrator has set or begun by hand, on one Ubuntu host. Each test starts where the last one ended."""

import json
import tomllib

import pytest

CONFIG = "/etc/containerd/config.toml"
RUNTIMES = 'plugins."io.containerd.grpc.v1.cri".containerd.runtimes'
UNPACK = """cd /tmp && mkdir -p agent/DEBIAN
printf 'Package: site-agent\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n' > agent/DEBIAN/control
printf '#!/bin/sh\\nsystemctl restart containerd\\n' > agent/DEBIAN/postinst && chmod 755 agent/DEBIAN/postinst
dpkg-deb --build agent && dpkg --unpack agent.deb"""


@pytest.fixture(scope="module")
def lab(start_lab):
    machine = {"type": "pcie-h100", "gpus": 1, "nics": 0}
    return start_lab({"machines": {"gpu": machine}, "vars": {"accel_tuning": False, "accel_dcgm": False}})


@pytest.fixture(scope="module")
def node(lab):
    return lab.node("gpu")


def play(lab, name="nodes", **variables):
    """The host's state in the table, and the output on one line."""
    run = lab.playbook(f"playbooks/{name}.yml", "--extra-vars", json.dumps(variables))
    return run.states["gpu"], " ".join(run.out.split())


def test_someones_unfinished_package_is_named_and_its_script_is_not_run(lab, node):
    node.out(UNPACK)
    starts = node.unit_starts("containerd")
    state, out = play(lab, accel_reboot="never")
    node.out("dpkg --purge site-agent")
    assert (state, node.unit_starts("containerd")) == ("failed", starts), out
    assert "site-agent 1 is unfinished" in out


def test_a_banned_version_is_passed_over(lab, node):
    node.write("/etc/apt/preferences.d/site", "Package: *nvidia*\nPin: version 580.178*\nPin-Priority: -1\n")
    state, out = play(lab, accel_driver_version=580)
    assert state == "verified", out
    assert not [version for version in node.packages().values() if "580.178" in version]


def test_a_working_host_without_our_blacklist_is_not_rebooted(lab, node):
    node.out("rm /etc/modprobe.d/accel-fleet-driver.conf")
    boots = node.boots
    state, out = play(lab, accel_driver_version=580)
    assert (state, node.boots) == ("verified", boots), out
    assert "blacklist nouveau" in node.read("/etc/modprobe.d/accel-fleet-driver.conf")


def test_a_slip_before_a_pending_restart_stays_and_stops_no_engine(lab, node):
    assert play(lab, accel_default_runtime=True, accel_reboot="never")[0] == "pending"
    ours = node.read(CONFIG)
    node.write(CONFIG, f'oom_score = "low"\n{ours}')
    starts = node.unit_starts("containerd")
    state, out = play(lab, accel_default_runtime=True)
    edited = node.read(CONFIG)
    node.write(CONFIG, edited.replace('oom_score = "low"\n', ""))
    assert state != "verified" and edited.startswith('oom_score = "low"\n'), out
    assert (node.unit_starts("containerd"), node.run("systemctl is-active containerd").returncode) == (starts, 0), out
    state, out = play(lab, accel_default_runtime=True)
    assert state == "verified", out


def test_uninstall_keeps_the_sites_setting_and_leaves_an_engine_that_runs(lab, node):
    header, setting = f"[{RUNTIMES}.nvidia.options]\n", "  SystemdCgroup = true\n"
    node.write(CONFIG, node.read(CONFIG).replace(header, header + setting) + f"[{RUNTIMES}.runc.options]\n{setting}")
    state, out = play(lab, "uninstall")
    assert state == "verified", out
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}
    settings = tomllib.loads(node.read(CONFIG))["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]
    assert settings == {"runtimes": {"runc": runc}}
    assert node.out("systemctl is-active containerd").strip() == "active"
    assert node.out("find /etc /run /var/lib -maxdepth 3 -name '*accel-fleet*'") == ""
