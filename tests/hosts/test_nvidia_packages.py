"""NVIDIA's RPMs as they are packaged, on one RHEL host. Each test starts where the last one ended."""

import json

import pytest

DROP_IN = "/etc/systemd/system/nvidia-persistenced.service.d/zz-accel-fleet.conf"
PERSISTENCE = "nvidia-smi --query-gpu=persistence_mode --format=csv,noheader"


@pytest.fixture(scope="module")
def lab(start_lab):
    machine = {"type": "pcie-h100", "os": "rocky-9", "gpus": 1, "nics": 0}
    return start_lab({"machines": {"gpu": machine}, "vars": {"accel_tuning": False, "accel_dcgm": False}})


@pytest.fixture(scope="module")
def node(lab):
    return lab.node("gpu")


def play(lab, name="nodes", **variables):
    return lab.playbook(f"playbooks/{name}.yml", "--extra-vars", json.dumps(variables))


def converge(lab, name="nodes", **variables):
    run = play(lab, name, **variables)
    assert (run.rc, run.states) == (0, {"gpu": "verified"}), run.out
    return run


def driver_versions(node):
    versions = [version for name, version in node.packages().items() if "nvidia" in name and "container" not in name]
    return {version.rpartition(":")[2].partition("-")[0] for version in versions}


def test_an_exclude_that_hides_the_headers_is_named(lab, node):
    settings, before = node.read("/etc/dnf/dnf.conf"), node.packages()
    node.write("/etc/dnf/dnf.conf", f"{settings}exclude=php* kernel*\n")
    run = play(lab)
    node.write("/etc/dnf/dnf.conf", settings)
    assert run.rc != 0 and "exclude=php* kernel* in /etc/dnf/dnf.conf" in " ".join(run.out.split())
    assert node.packages() == before


def test_branch_535_gets_the_library_that_nothing_requires(lab, node):
    converge(lab, accel_driver_version=535)
    assert "nvidia-driver-NVML" in node.packages()


def test_the_daemon_runs_under_a_unit_that_names_a_user(lab, node):
    converge(lab, accel_driver_version=580, accel_driver_module="open")
    assert "User=nvidia-persistenced" in node.out("systemctl cat nvidia-persistenced")
    assert node.out(PERSISTENCE).strip() == "Enabled"
    assert driver_versions(node) == {"580.178.04"}


def test_the_daemon_starts_before_there_are_device_files(node):
    node.out("systemctl stop nvidia-persistenced && modprobe -r nvidia_uvm nvidia")
    assert node.run("ls /dev/nvidia*").returncode != 0
    node.out("systemctl start nvidia-persistenced")
    assert node.out("systemctl is-active nvidia-persistenced").strip() == "active"
    node.out("modprobe nvidia_uvm")


def test_a_daemon_that_an_earlier_drop_in_broke_is_mended(lab, node):
    node.out(f"sed -i '/^User=\\|^Group=\\|^Condition/d' {DROP_IN} && systemctl daemon-reload")
    assert node.run("systemctl restart nvidia-persistenced").returncode != 0
    assert "Failed to change ownership" in node.out("journalctl --unit=nvidia-persistenced")
    boots = node.boots
    converge(lab)
    assert (node.out(PERSISTENCE).strip(), node.boots) == ("Enabled", boots)


def test_libraries_that_a_branch_merges_go_and_come_back(lab, node):
    converge(lab, accel_driver_version=620)
    assert driver_versions(node) == {"620.70.06"} and "libnvidia-ml" not in node.packages()
    converge(lab, "rollback")
    assert driver_versions(node) == {"580.178.04"} and node.state["driver"] == "580.178.04"
    assert "libnvidia-ml-3:580.178.04" in node.read("/etc/dnf/plugins/versionlock.list")


def test_uninstall_takes_the_libraries_and_their_locks(lab, node):
    converge(lab, "uninstall")
    assert driver_versions(node) == set()
    assert "nvidia" not in node.read("/etc/dnf/plugins/versionlock.list")
