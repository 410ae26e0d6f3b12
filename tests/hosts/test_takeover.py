"""A fleet that the last release set up is taken over with no drain, reboot or restart. The tests run in order."""

import pytest
import yaml

from tests.lab.errors import wait_for
from tests.lab.machines import DEFAULT_LAB
from tests.lab.pods.work import PODS, gpus_seen, pod_spec
from tests.released import Release

SMALL = {"gpus": 2, "nics": 1}
# Where the release can't set up today's default packages, the host asks for older ones.
MACHINES = {
    "member": {"type": "hgx-h100", "cluster": "lab"},
    "rocky": {"type": "pcie-h100", "os": "rocky-9", "vars": {"accel_driver_version": 570}},
    "sles": {"type": "v100", "os": "sles-15", "vars": {"accel_driver_version": 570}},
    "signed": {"type": "pcie-h100", "secure_boot": True, "vars": {"accel_driver_version": "580.105.08"}},
    "gaudi": {"type": "gaudi3", "os": "ubuntu-22.04", "gpus": 2},
    "amd": {"type": "mi300x", "os": "debian-12", "gpus": 2},
    "efa": {"type": "aws-p5", "nvswitches": 0, **SMALL},
}
UNITS = ("containerd", "kubelet", "nvidia-persistenced", "nvidia-fabricmanager", "openibd")


@pytest.fixture(scope="module")
def lab(start_lab, tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("release"))
    layout = yaml.safe_load(DEFAULT_LAB.read_text())
    lab = start_lab({**layout, "machines": MACHINES, "vars": {**layout["vars"], "accel_max_unavailable": "100%"}})
    run = release.playbook(lab, "site.yml")
    assert run.rc == 0, run.out
    return lab


def disturbances(lab):
    """What a reboot, a restart, a reload of systemd or a change of driver would alter."""
    return {
        node.name: {
            "boots": node.boots,
            "starts": {unit: node.unit_starts(unit) for unit in UNITS},
            "reloaded": node.out("systemctl show --property=UnitsLoadTimestampMonotonic"),
            "modules": node.state["modules"],
        }
        for node in lab.nodes
    }


def test_nothing_is_drained_rebooted_or_restarted(lab):
    def job():
        return lab.node("member").run("pgrep --full --exact 'sleep 86399'").stdout.split()

    def cordons():
        events = lab.cluster.api.items("/api/v1/events?fieldSelector=reason=NodeNotSchedulable")
        return sum(event["count"] for event in events)

    lab.cluster.api.post(PODS, {"metadata": {"name": "training"}, "spec": pod_spec(2, "exec sleep 86399")})
    process, before, cordoned = wait_for(job, "the pod's process"), disturbances(lab), cordons()
    run = lab.playbook("site.yml")
    assert (run.rc, run.states) == (0, dict.fromkeys([*MACHINES, "lab"], "verified")), run.out
    assert (job(), disturbances(lab)) == (process, before), run.out
    assert cordons() == cordoned > 0


def test_a_new_pod_gets_its_gpus_before_the_engine_has_restarted(lab):
    assert len(gpus_seen(lab.cluster, 2)) == 2


def test_after_the_next_boot_every_host_has_its_devices_and_little_is_left_to_do(lab):
    for node in lab.nodes:
        node.reboot()
    lab.cluster.wait_ready("member")
    before = disturbances(lab)
    run = lab.playbook("site.yml")
    assert (run.rc, disturbances(lab)) == (0, before), run.out
    assert "next boot" not in run.out
    assert set(lab.playbook("playbooks/nodes.yml").changed.values()) == {0}


def test_uninstall_undoes_what_the_release_recorded(lab):
    run = lab.playbook("playbooks/uninstall.yml", "--limit=rocky,signed,amd,gaudi")
    assert run.rc == 0, run.out
    for name in ("rocky", "signed", "amd", "gaudi"):
        assert lab.node(name).out("find /etc /usr/bin -name '*accel-fleet*' -o -name amd-container-runtime") == ""
