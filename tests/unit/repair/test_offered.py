"""The report offers the playbook repair only for what that acts on."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import finding, unanswered
from ansible_collections.accel.fleet.plugins.module_utils._host import Output
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.remedies import faults_among
from ansible_collections.accel.fleet.plugins.plugin_utils._report.todo import entries

CASES = {
    "a-lost-gpu": (finding("xid-79", "failed", "Xid 79 once", "", ""), True),
    "fabric-manager": (finding("daemon", "degraded", "nvidia-fabricmanager does not run", "", ""), True),
    "another-daemon": (finding("daemon", "degraded", "nvidia-dcgm does not run", "", ""), False),
    "a-query-that-hangs": (unanswered("nvidia-smi", Output(None, "", "no answer")), False),
    "a-query-that-fails": (unanswered("nvidia-smi", Output(9, "", "no driver")), False),
}


@pytest.mark.parametrize(("item", "repairs"), CASES.values(), ids=CASES)
def test_the_report_and_the_repair_agree(item, repairs):
    row = {"name": "gpu-1", "state": item["severity"], "in_inventory": True, "findings": [item], "versions": []}
    [entry] = entries([row], [], ["fleet.yml"])
    assert bool(faults_among([item])) == repairs
    assert ("accel.fleet.repair" in entry["command"]) == repairs
    assert entry["afterwards"] != repairs
