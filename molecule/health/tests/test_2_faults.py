"""Each test starts where the one before it ended."""

import json

TAINT = "accel.fleet/quarantine"


def quarantined(lab):
    nodes = lab.cluster.api.items("/api/v1/nodes")
    return {node["metadata"]["name"] for node in nodes if TAINT in [t["key"] for t in node["spec"].get("taints", [])]}


def offers(lab, name, count):
    def offered():
        return lab.cluster.api.get(f"/api/v1/nodes/{name}")["status"]["allocatable"].get("nvidia.com/gpu")

    lab.cluster.wait(lambda: offered() == str(count), f"{name} to offer {count} GPUs")


def test_f41_f42_each_fault_is_found_and_named_and_nothing_else_is(lab, reports):
    lab.node("gpu-1").fault("gpu_off_bus", 2)
    lab.node("gpu-2").fault("port_half_rate", "mlx5_3")
    lab.node("gpu-3").fault("smi_hangs")
    offers(lab, "gpu-1", 7)
    done = reports.run("report", accel_health_timeout=10)
    assert reports.faults == {
        "gpu-1": ("failed", {("xid-79", "0000:38:00.0"), ("count-bus", ""), ("allocatable", "")}),
        "gpu-2": ("degraded", {("rdma-rate", "mlx5_3:1")}),
        "gpu-3": ("unknown", {("query", "")}),
    }
    assert "gpu-3: unknown: nvidia-smi -q -x hangs" in done.out
    assert (sum(done.changed.values()), quarantined(lab)) == (0, set())


def test_f43_quarantine_stops_at_the_cap_and_an_unreachable_host_is_reported(lab, reports):
    lab.node("gpu-2").clear_faults()
    lab.node("gpu-2").out("echo 1 > /proc/sys/net/ipv4/conf/all/arp_announce")
    lab.node("gpu-3").power_off()
    lab.cluster.set_node("far-5", healthy_gpus=7)
    offers(lab, "far-5", 7)
    variables = {"accel_quarantine": True, "accel_quarantine_max": 1, "ansible_ssh_timeout": 20}
    done = reports.run("report", **variables)
    assert quarantined(lab) == {"far-5"}
    assert "gpu-1 failed and stay schedulable" in done.out
    assert reports.nodes["gpu-3"]["state"] == "unreachable"
    assert reports.faults["gpu-2"] == ("degraded", {("drift", "")})
    assert "arp_announce" in " ".join(reports.nodes["gpu-2"]["pending"])


def test_f42_a_node_is_released_after_its_repair_and_not_after_a_plugin_restart(lab, reports):
    def run(*arguments):
        reports.run("report", "-l", "lab,gpu-1", *arguments, accel_quarantine=True, accel_quarantine_max="25%")
        return quarantined(lab)

    assert run("--check") == {"far-5"}
    assert run() == {"far-5", "gpu-1"}
    assert "Xid 79" in reports.nodes["gpu-1"]["quarantine"]["reason"]
    lab.cluster.set_node("far-5", healthy_gpus=8)
    lab.node("gpu-1").clear_faults()
    lab.node("gpu-1").reboot()
    for name in ("far-5", "gpu-1"):
        offers(lab, name, 8)
    assert run() == {"far-5"}


def test_report_and_recipe_work_from_a_snapshot(lab, reports, tmp_path):
    reports.run("report", "-l", "lab,gpu-2")
    online, runs = reports.data, lab.node("gpu-2").module_runs()
    (tmp_path / "report.json").unlink()
    reports.run("report", accel_snapshot=str(tmp_path / "snapshot.json"), accel_kubeconfig=str(tmp_path / "none"))
    assert (reports.data, lab.node("gpu-2").module_runs()) == (online, runs)

    recipe = "{{ lookup('accel.fleet.snapshot', folder)['gpu-2'] | accel.fleet.recipe(intent='inference') }}"
    play = {"hosts": "localhost", "gather_facts": False, "vars": {"folder": str(tmp_path)}}
    (tmp_path / "play.yml").write_text(json.dumps([play | {"tasks": [{"debug": {"msg": recipe}}]}]))
    done = lab.playbook(tmp_path / "play.yml")
    assert done.rc == 0, done.out
    assert "hugepages=8192" in done.out
