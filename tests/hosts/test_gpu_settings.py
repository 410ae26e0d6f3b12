"""The GPUs' settings and the watch away from Slurm: on AMD, with the exporter, and on a Node."""

import json
import re

from tests.lab.errors import wait_for

CAP = "cat /sys/bus/pci/devices/0000:18:00.0/hwmon/hwmon*/power1_cap"


def converge(lab, playbook="site.yml", rc=0, **variables):
    run = lab.playbook(playbook, "-e", json.dumps(variables))
    assert run.rc == rc, run.out
    return run


def watts(node):
    return re.findall(r"<requested_power_limit>(\d+)", node.out("nvidia-smi -q -x"))


def test_plain_hosts(start_lab):
    machines = {
        "amd": {"type": "mi300x", "gpus": 1},
        "nvidia": {"type": "pcie-h100", "vars": {"accel_dcgm_exporter": True}},
    }
    lab = start_lab({"machines": machines})
    amd, nvidia = lab.nodes
    converge(lab, accel_power_limit=300, accel_watch=True)
    assert nvidia.out("systemctl is-active nvidia-dcgm-exporter") == "active"
    amd.reboot()
    assert (amd.out(CAP), watts(nvidia), amd.out("accel-fleet-check")) == ("300000000", ["300"], "healthy")

    # None of this disturbs a job, so it needs no consent.
    nvidia.hold_gpu()
    nvidia.out("nvidia-smi -pl 250")
    run = converge(lab, accel_reboot="never", accel_watch=True, accel_watch_interval="1m")
    assert set(run.states.values()) == {"verified"} and watts(nvidia) == ["300"]
    assert "every 60 s" in amd.out("systemctl show --property=Description accel-fleet-check.timer")
    run = converge(lab, accel_reboot="never", accel_power_limit=False, accel_watch=False)
    assert set(run.states.values()) == {"verified"}
    assert (amd.out(CAP), watts(nvidia)) == ("750000000", ["350"])
    assert not nvidia.run("ls /usr/local/sbin /etc/systemd/system | grep -E 'accel-fleet-(gpu|check)'").stdout


def test_a_nodes_xid_reaches_the_cluster_with_no_playbook_running(start_lab, tmp_path):
    machines = {"gpu-1": {"type": "pcie-h100", "cluster": "lab"}}
    lab = start_lab({"machines": machines, "clusters": {"lab": {}}, "vars": {"accel_report_dir": str(tmp_path)}})
    node = lab.node("gpu-1")
    run = converge(lab, accel_watch=True, accel_watch_interval=10, accel_power_limit=300, accel_mig="1g.10gb")
    assert watts(node) == ["300"] and "MIG is the operator's" in run.out

    def seen():
        return lab.cluster.api.get("/api/v1/nodes/gpu-1")

    node.fault("xid", [0, 119])
    wait_for(lambda: "xid-119" in seen()["metadata"]["labels"].values(), "the label", pause=0.5)
    lab.playbook("playbooks/report.yml", "--limit", "accel_clusters", "-e", "accel_quarantine=true")
    assert [taint["key"] for taint in seen()["spec"]["taints"]] == ["accel.fleet/quarantine"]


def test_the_module_alone(start_lab, tmp_path):
    lab = start_lab({"machines": {"gpu-1": {"type": "pcie-h100"}}})
    node = lab.node("gpu-1")
    converge(lab)

    def module(rc=0, **options):
        tasks = [{"accel.fleet.accel_gpu": options, "register": "done"}, {"debug": {"var": "done.needs"}}]
        (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "gpu-1", "gather_facts": False, "tasks": tasks}]))
        return converge(lab, tmp_path / "own.yml", rc)

    assert [module(power_limit=300).changed["gpu-1"] for _ in range(2)] == [1, 0]
    assert "needs: reboot" in module(ecc=False).out and "needs: none" in module(ecc="absent").out
    node.out("cp /usr/bin/nvidia-smi /root && printf '#!/bin/sh\\nexit 255\\n' > /usr/bin/nvidia-smi")
    assert "settings were not checked" in module(rc=2, power_limit=210).out
    node.out("cp /root/nvidia-smi /usr/bin")
    module(state="absent")
    assert not node.run("find /etc/systemd -name 'accel-fleet-gpu*'").stdout
