"""Security updates, and the move from others' drivers to packages, with real package managers."""

import json

import pytest

from tests.lab.repos.installers import RUNFILE_VERSION, runfile
from tests.lab.repos.nvidia.ubuntu import DESKTOP

ENDED, OLD, FIXED = "570.172.08", "580.105.08", "580.178.04"
GPU = {"type": "pcie-h100", "gpus": 1, "nics": 0}
SMALL = {"accel_tuning": False, "accel_dcgm": False}


def play(lab, name="nodes", rc=0, **variables):
    run = lab.playbook(f"playbooks/{name}.yml", "-e", json.dumps(variables))
    assert run.rc == rc, run.out
    return run


def drivers(lab):
    return [node.state["driver"] for node in lab.nodes]


def test_a_security_update_moves_only_the_hosts_that_it_mends(start_lab, tmp_path):
    first = {"ended": (ENDED, "ubuntu-24.04"), "old": (OLD, "rocky-9"), "fixed": (FIXED, "sles-15")}
    machines = {name: {**GPU, "os": system, "vars": {"first": version}} for name, (version, system) in first.items()}
    lab = start_lab({"machines": machines, "vars": {**SMALL, "accel_report_dir": str(tmp_path)}})
    play(lab, accel_driver_version="{{ first }}")
    play(lab, "report", accel_quarantine=True)
    report = json.loads((tmp_path / "report.json").read_text())
    found = {each["version"]: each for each in report["versions"] if each["component"] == "driver"}
    assert (found[ENDED]["security"], found[ENDED]["support"]) == ("vulnerable", "out of support")
    assert [found[version]["offered"] for version in (ENDED, OLD, FIXED)] == [[ENDED], [FIXED], [FIXED]]
    assert report["summary"]["healthy"] == 3

    boots = [node.boots for node in lab.nodes]
    assert "no repository has the fixed driver 570.211.01" in play(lab, accel_driver_update="security").out
    assert drivers(lab) == [ENDED, FIXED, FIXED]
    assert [node.boots - before for node, before in zip(lab.nodes, boots, strict=True)] == [0, 1, 0]
    assert not any(play(lab, accel_driver_update="latest").changed.values())
    run = lab.playbook("playbooks/rollback.yml", "--limit", "old", "-e", "accel_driver_update=security")
    assert "the next run upgrades again" in run.out and drivers(lab) == [ENDED, OLD, FIXED], run.out
    assert play(lab, rc=2, accel_driver_version=575).out.partition("NAME ")[2].count(f"{FIXED}, 595.91.07") == 3


@pytest.fixture(scope="module")
def foreign(start_lab):
    lab = start_lab({"machines": {"runfile": GPU, "desktop": GPU}, "vars": SMALL})
    for node in lab.nodes:
        node.out("apt-get update -q && apt-get install -qy dkms linux-headers-$(cat /proc/sys/kernel/osrelease)")
        node.write("/etc/modprobe.d/site.conf", "blacklist nouveau\n")
    lab.node("runfile").write("/root/driver.run", runfile(grid=False))
    lab.node("runfile").out("sh /root/driver.run --silent --no-nouveau-check")
    lab.node("desktop").out(f"apt-get install -qy nvidia-headless-{DESKTOP[:3]}-open nvidia-utils-{DESKTOP[:3]}")
    for node in lab.nodes:
        node.out("update-initramfs -u")
        node.reboot()
        node.wait_up()
        node.out("modprobe nvidia && nvidia-smi -L")
    return lab


def test_others_drivers_stay_until_a_move_is_asked_for_and_may_drain(foreign):
    assert play(foreign, rc=2).out.partition("NAME ")[2].count("accel_replace_driver") == 2
    assert set(play(foreign, accel_replace_driver=True, accel_reboot="never").states.values()) == {"pending"}
    foreign.node("runfile").out("test -x /usr/bin/nvidia-uninstall && nvidia-smi -L")
    assert "nvidia-headless-570-open" in foreign.node("desktop").packages()


def test_the_move_keeps_the_version_and_takes_one_reboot(foreign):
    boots = [node.boots for node in foreign.nodes]
    assert set(play(foreign, accel_replace_driver=True).states.values()) == {"verified"}
    assert (drivers(foreign), [node.boots - 1 for node in foreign.nodes]) == ([RUNFILE_VERSION, DESKTOP], boots)
    assert foreign.node("runfile").run("test -e /usr/bin/nvidia-uninstall").returncode
    assert not any("0ubuntu0" in version for version in foreign.node("desktop").packages().values())
    assert not any(play(foreign).changed.values())
    states = play(foreign, "rollback").states
    assert states == {"runfile": "pending", "desktop": "verified"} and drivers(foreign) == [RUNFILE_VERSION, DESKTOP]
    assert "0ubuntu0" in foreign.node("desktop").packages()["nvidia-dkms-570-open"]
