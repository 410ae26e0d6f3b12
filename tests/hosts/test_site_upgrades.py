"""After our install the repositories move on, and the site patches the host with its own commands."""

import json

import pytest

from tests.lab import machines

OLD = "580.105.08"
UPGRADES = {
    "apt": "apt-get update && apt-get dist-upgrade -y",
    "dnf": "dnf upgrade -y --refresh",
    "zypper": "zypper --non-interactive refresh && zypper --non-interactive update",
}
INSTALLS = {
    "apt": "apt-get update && apt-get install -y",
    "dnf": "dnf install -y",
    "zypper": "zypper --non-interactive --gpg-auto-import-keys install",
}
# A newer driver in each branch, a newer branch, a newer toolkit and DCGM, and a patch to something else.
LATER = ["*=570.172.08*", "*=580.178.04*", "*=620.*", "*nvidia-container*=1.20.*", "datacenter*=4.6.*", "logrotate=*-2"]
DROP_IN = "/etc/systemd/system/nvidia-persistenced.service.d/zz-accel-fleet.conf"
# What release 0.1.0 put on a host, where that differs from today.
EARLIER_RELEASE = {
    "component": "driver",
    "resources": {
        "persistence_mode": {
            "content": "[Unit]\nStopWhenUnneeded=false\n\n[Service]\nExecStart=\n"
            "ExecStart=/usr/bin/nvidia-persistenced --user root --persistence-mode --verbose\n"
        },
        "dcgm": {"packages": {f"datacenter-gpu-manager-4-proprietary{end}": False for end in ("", "-cuda12")}},
    },
}


@pytest.fixture
def bare_host(start_lab):
    """A function that gives a lab and its one node, with repositories that have yet to move on."""
    labs = []

    def start(system):
        machine = {"type": "hgx-h100", "os": system, "gpus": 1, "nics": 0}
        facts = machines.machine("gpu", **machine)["os"]
        withdrawn = [*LATER, *(f"*={version}" for version in list(facts["kernels"].values())[1:])]
        labs.append(start_lab({"machines": {"gpu": machine}, "withdrawn": withdrawn, "vars": {"accel_tuning": False}}))
        node = labs[-1].node("gpu")
        node.out(f"{INSTALLS[facts['manager']]} logrotate")
        return labs[-1], node

    yield start
    for lab in labs:
        lab.down()


def converge(lab, **variables):
    run = lab.playbook("playbooks/nodes.yml", "--extra-vars", json.dumps(variables))
    assert (run.rc, run.states) == (0, {"gpu": "verified"}), run.out
    return run


def nvidia_packages(node):
    return {name: version for name, version in node.packages().items() if "nvidia" in name or "libcuda" in name}


def patch_and_reboot(lab, node, driver):
    """The site's upgrade must patch all but our sets, and the next boot must have the GPUs."""
    system, before = node.machine["os"], nvidia_packages(node)
    lab.mirror.publish()
    upgrade = node.run(UPGRADES[system["manager"]])
    assert upgrade.returncode == 0, upgrade.stdout + upgrade.stderr
    assert node.packages()["logrotate"] == "3.21.0-2"
    assert nvidia_packages(node) == before
    node.reboot()
    assert node.state["kernel"] == list(system["kernels"])[-1]
    query = "nvidia-smi --query-gpu=driver_version,persistence_mode,fabric.state --format=csv,noheader"
    assert node.out(query).strip() == f"{driver}, Enabled, Completed"


@pytest.mark.parametrize("system", ["rocky-9", "ubuntu-24.04", "debian-12", "sles-15"])
def test_the_sites_upgrade_patches_the_rest_and_the_gpus_survive_the_reboot(bare_host, system):
    lab, node = bare_host(system)
    converge(lab)
    driver = {name: version for name, version in nvidia_packages(node).items() if "container" not in name}
    assert "nvidia-modprobe" in driver
    assert {name: version for name, version in driver.items() if OLD not in version} == {}
    patch_and_reboot(lab, node, OLD)
    assert "4.6.0" in node.packages()["datacenter-gpu-manager-4-proprietary"]
    boots = node.boots
    converge(lab)
    assert node.boots == boots


def test_a_busy_host_of_the_earlier_release_is_taken_over_undisturbed_and_can_then_be_patched(bare_host):
    lab, node = bare_host("rocky-9")
    converge(lab, accel_driver_version=570, accel_layers=[EARLIER_RELEASE])
    # That release locked no library.
    node.out("sed -i '/^libnvidia-ml\\|^libnvidia-cfg\\|cuda-libs\\|kmod-common/d' /etc/dnf/plugins/versionlock.list")
    node.hold_gpu()

    def observed():
        reloaded = node.out("systemctl show --property=UnitsLoadTimestampMonotonic")
        return node.boots, node.unit_starts("nvidia-persistenced"), node.packages(), reloaded

    before = observed()
    run = converge(lab)
    assert observed() == before
    patch_and_reboot(lab, node, "570.133.20")
    assert "User=root" in node.read(DROP_IN)
    assert "datacenter-gpu-manager-4-proprietary" in run.out, "what waits is named"

    boots = node.boots
    converge(lab)
    assert "datacenter-gpu-manager-4-proprietary-cuda12" in node.packages()
    assert node.boots == boots
