import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._report import model, omissions

from tests.unit.health import fleets
from tests.unit.health.helpers import node, smi


@pytest.fixture
def report(tmp_path):
    def build(*nodes):
        hosts = {name: fleets.host(tmp_path, name, xml=smi(8, failure="Yes")) for name in ("inside", "outside")}
        hosts["sound"] = fleets.host(tmp_path, "sound")
        return model.build(fleets.snapshot(hosts, [node(name) for name in nodes]))

    return build


def test_hosts_with_a_kubelet_and_no_node_are_named_as_not_validated(report):
    seen = {
        "hosts": {name: {"facts": {"kubelet": {"running": name != "sound"}}} for name in ("inside", "outside", "sound")}
    }
    (line,) = omissions.of_validation(report("inside"), seen)
    assert line.startswith("validation of outside: ")
    assert "--limit" in omissions.of_validation(report(), seen)[0]
    assert omissions.of_validation(report("inside", "outside"), seen) == []


def test_failed_hosts_without_a_node_are_named_as_not_quarantined(report):
    (line,) = omissions.of_quarantine(report("inside"), surveyed=True)
    assert line.endswith(": outside")
    assert omissions.of_quarantine(report("inside", "outside"), surveyed=True) == []


def test_a_report_from_a_snapshot_says_that_it_quarantines_nothing(report):
    assert "accel_snapshot" in omissions.of_quarantine(report("inside", "outside"), surveyed=False)[0]
