"""The alert rules and the dashboard's queries, evaluated by Prometheus's own promtool."""

import json
import subprocess

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import finding
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._watch import publish
from ansible_collections.accel.fleet.plugins.plugin_utils._monitoring.monitoring import exporters, rule_group

from tests.integration.debian import debian_program
from tests.lab import PROJECT

# For each vendor: a series, its values when sound and when faulty, and the alert that the latter raises.
CASES = {
    "nvidia": [
        ("DCGM_FI_DEV_XID_ERRORS", "31x60", "79x60", "AccelHardwareXid"),
        ("DCGM_FI_DEV_ROW_REMAP_FAILURE", "0x60", "1x60", "AccelRowRemapFailed"),
        ("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "2x60", "2x30 3x30", "AccelUncorrectableMemory"),
        ("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "120x60", "0+5x60", "AccelPcieReplays"),
        ("DCGM_FI_DEV_GPU_TEMP", "70x60", "91x60", "AccelHot"),
    ],
    "amd": [("gpu_ecc_uncorrect_total", "0x60", "1x60", "AccelUncorrectableMemory")],
    "intel": [
        ("habanalabs_pending_rows_with_double_bit_ecc_errors", "0x60", "1x60", "AccelUncorrectableMemory"),
        ("habanalabs_pending_rows_state", "0x60", "1x60", "AccelRowRemapPending"),
    ],
}


@pytest.mark.parametrize("vendor", exporters())
def test_each_rule_fires_on_its_fault_alone(vendor, tmp_path):
    group = rule_group(vendor, "gpus", ["exporter"])
    cases = [*CASES[vendor], ("up", "1x60", "0x60", "AccelExporterDown")]
    assert {case[3] for case in cases} | {"AccelMetricsAbsent"} == {rule["alert"] for rule in group["rules"]}
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f'{metric}{{namespace="gpus",service="exporter",gpu="{gpu}"}}', "values": values}
                for gpu, values in (("sound", sound), ("faulty", faulty))
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname, gpu) (ALERTS{alertstate="firing",gpu!=""})',
                    "eval_time": "55m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}",gpu="faulty"}}', "value": 1}],
                }
            ],
        }
        for metric, sound, faulty, alert in cases
    ]
    evaluate(group, tests, tmp_path)


@pytest.mark.parametrize("vendor", exporters())
def test_an_alert_fires_when_the_exporters_metrics_are_absent(vendor, tmp_path):
    metric, sound = CASES[vendor][0][:2]
    cases = [({}, 1), ({"up": "1x60"}, 1), ({metric: "0x20"}, 1), ({metric: sound, "up": "1x60"}, 0)]
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f'{name}{{namespace="gpus",service="exporter"}}', "values": values}
                for name, values in series.items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "55m",
                    "exp_samples": [{"labels": '{alertname="AccelMetricsAbsent"}', "value": 1}] if fires else [],
                }
            ],
        }
        for series, fires in cases
    ]
    evaluate(rule_group(vendor, "gpus", ["exporter"]), tests, tmp_path)


def evaluate(group, tests, tmp_path):
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [group]}))
    (tmp_path / "tests.yml").write_text(yaml.safe_dump({"rule_files": ["rules.yml"], "tests": tests}))
    promtool = debian_program("bookworm", "prometheus", "promtool")
    done = subprocess.run([promtool, "test", "rules", "tests.yml"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_panel_of_the_dashboard_has_data_from_a_plain_host_and_from_a_cluster(tmp_path):
    """The exporter's label is Hostname in its older releases, and hostname in the newer."""
    panels = json.loads((PROJECT / "extensions/grafana/accel-fleet.json").read_text())["panels"]
    gauges = ("GPU_TEMP", "GPU_UTIL", "FB_USED", "POWER_USAGE", "XID_ERRORS", "UNCORRECTABLE_REMAPPED_ROWS")
    series = []
    for job, label in (("hosts", "Hostname"), ("cluster", "hostname")):
        folder = tmp_path / job
        failed = finding("xid-79", "failed", "Xid 79", "a line", "Reboot.", "0000:18:00.0")
        verdict = {"status": "failed", "findings": [failed], "counts": {"bus": 7}, "counters": {"time": 0}}
        publish.everywhere(Host(str(tmp_path)), {"textfile": f"/{job}"}, verdict)
        for line in (line for line in folder.read_text().splitlines() if line[0] != "#"):
            name, _, labels = line.split()[0].rstrip("}").partition("{")
            series.append((f'{name}{{job="{job}",instance="{job}",{labels}}}', f"{line.split()[1]}x10"))
        for name in (*gauges, "PCIE_REPLAY_COUNTER"):
            series.append((f'DCGM_FI_DEV_{name}{{job="{job}",{label}="{job}",gpu="0",UUID="{job}"}}', "1+1x10"))
    queries = [panel["targets"][0]["expr"].replace("$top", "16") for panel in panels]
    expected = {"eval_time": "9m", "exp_samples": [{"labels": "{}", "value": 1}]}
    asked = [
        {"expr": f"count({each.replace('$job', job)})", **expected} for each in queries for job in ("hosts", "cluster")
    ]
    inputs = [{"series": name, "values": values} for name, values in series]
    evaluate(
        {"name": "none", "rules": []}, [{"interval": "1m", "input_series": inputs, "promql_expr_test": asked}], tmp_path
    )
