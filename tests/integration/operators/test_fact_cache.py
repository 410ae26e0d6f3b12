"""A fact cache outlives a run, so nothing in it may steer the next one."""

import json

from ansible_collections.accel.fleet.plugins.plugin_utils._kube.record import COMPONENTS, record_patch


def test_owners_that_an_earlier_check_planned_do_not_count(bench, monkeypatch):
    bench.cluster.up("eks", [{"name": "gpu", "accelerator": "h100", "gpus": 8}])
    monkeypatch.setenv("ANSIBLE_CACHE_PLUGIN", "jsonfile")
    monkeypatch.setenv("ANSIBLE_CACHE_PLUGIN_CONNECTION", str(bench.folder / "facts"))
    hosts = bench.folder / "hosts"
    hosts.write_text("[accel_nodes]\ngpu ansible_connection=local\n")

    def plan():
        run = bench.play("-i", hosts, "--check", "--diff")
        assert run.rc == 0
        return run.out

    fresh = plan()
    # What the first release's --check left among a host's facts, and the survey of a cluster that has since changed.
    record = {"owners": dict.fromkeys(COMPONENTS, "operator"), "vendor": "nvidia", "model": "h100", "state": "verified"}
    planned = {"name": "gpu", **record_patch({"metadata": {}}, {**record, "accelerators": 8})["metadata"]}
    stale = {"agenda": [], "operators": {"gpu_operator": {}}, "nfd": "network_operator"}
    task = {"ansible.builtin.set_fact": {"cacheable": True, "__accel_node_record": planned, "fleet_cluster": stale}}
    (bench.folder / "earlier.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task]}]))
    assert bench.play("-i", hosts, playbook=bench.folder / "earlier").rc == 0
    assert any("driver-owner" in file.read_text() for file in (bench.folder / "facts").iterdir())

    assert plan() == fresh
