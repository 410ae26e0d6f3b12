import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output
from ansible_collections.accel.fleet.plugins.module_utils._hotplug import list_gpus

REPORT = """<?xml version="1.0" ?>
<nvidia_smi_log><gpu id="00000000:18:00.0"><uuid>GPU-1</uuid><minor_number>0</minor_number></gpu></nvidia_smi_log>
"""


def gpus(tmp_path, text):
    host = Host(str(tmp_path))
    host.which = lambda program: program
    host.run = lambda *_given: Output(0, text, "")
    return list_gpus(host)


def test_warnings_around_the_report_are_passed_over(tmp_path):
    assert gpus(tmp_path, f"WARNING: one\n{REPORT}WARNING: two\n") == {
        "GPU-1": {"address": "0000:18:00.0", "minor": "0"}
    }


def test_a_report_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(FleetError, match="no whole report"):
        gpus(tmp_path, REPORT[:-10])
