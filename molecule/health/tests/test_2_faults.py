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


def test_a_gpu_off_the_bus_and_a_hung_query_are_named_and_nothing_else_is(lab, reports):
    lab.node("gpu-1").fault("gpu_off_bus", 2)
    lab.node("gpu-2").fault("smi_hangs")
    offers(lab, "gpu-1", 7)
    done = reports.run("report", "--check", accel_health_timeout=10, accel_quarantine=True)
    assert reports.faults == {
        "gpu-1": ("failed", {("xid-79", "0000:38:00.0"), ("count-bus", ""), ("allocatable", "")}),
        "gpu-2": ("unknown", {("query", "")}),
    }
    assert "gpu-2: unknown: nvidia-smi -q -x hangs" in done.out
    assert "quarantine gpu-1: " in done.out and quarantined(lab) == set()


def test_a_port_at_half_rate_and_drift_are_named_and_quarantine_stops_at_the_cap(lab, reports):
    lab.node("gpu-2").clear_faults()
    lab.node("gpu-2").fault("port_half_rate", "mlx5_3")
    lab.node("gpu-2").out("echo 1 > /proc/sys/net/ipv4/conf/all/arp_announce")
    lab.cluster.set_node("far-5", healthy_gpus=7)
    offers(lab, "far-5", 7)
    done = reports.run("report", accel_quarantine=True, accel_quarantine_max=1)
    assert reports.faults.keys() == {"gpu-1", "gpu-2", "far-5"}
    assert reports.faults["gpu-2"] == ("degraded", {("rdma-rate", "mlx5_3:1"), ("drift", "")})
    assert "arp_announce" in " ".join(reports.nodes["gpu-2"]["pending"])
    assert quarantined(lab) == {"far-5"}
    assert "gpu-1 failed and stay schedulable" in done.out


def test_report_and_recipe_work_from_that_snapshot(lab, reports, tmp_path):
    online, runs = reports.data, lab.node("gpu-2").module_runs()
    (reports.folder / "report.json").unlink()
    recipe = "{{ lookup('accel.fleet.snapshot', accel_snapshot)['gpu-2'] | accel.fleet.recipe(intent='inference') }}"
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"debug": {"msg": recipe}}]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    done = reports.run(
        "report", also=tmp_path / "play.yml", accel_snapshot=str(reports.folder), accel_kubeconfig=str(tmp_path / "no")
    )
    for entry in online["todo"]:
        entry["command"] = entry["command"] and entry["command"].replace(str(lab.inventory), "INVENTORY")
    assert (reports.data, lab.node("gpu-2").module_runs()) == (online, runs)
    assert "hugepages=8192" in done.out


def test_a_node_is_released_after_its_repair_and_not_after_a_plugin_restart(lab, reports):
    def run():
        reports.run("report", accel_quarantine=True, accel_quarantine_max="25%", ansible_ssh_timeout=20)
        return quarantined(lab)

    lab.node("gpu-2").power_off()
    assert run() == {"far-5", "gpu-1"}
    assert "Xid 79" in reports.nodes["gpu-1"]["quarantine"]["reason"]
    assert reports.nodes["gpu-2"]["state"] == "unreachable"
    lab.cluster.set_node("far-5", healthy_gpus=8)
    lab.node("gpu-1").clear_faults()
    lab.node("gpu-1").reboot()
    for name in ("far-5", "gpu-1"):
        offers(lab, name, 8)
    assert run() == {"far-5"}
