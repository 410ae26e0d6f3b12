"""The report for 5,000 hosts against 500.

The hosts are made up. What the survey would register is given as their variables, and the stage after it runs alone.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.bench.measure import compare, in_turns, playbook
from tests.lab import PROJECT

sys.path.insert(0, str(PROJECT / "collections"))

from tests.unit.health import fleets

SIZES = (5000, 500)
STAGE = "playbooks/stages/report.yml"


def inventory_of(snapshot):
    def registered(host):
        if "facts" not in host:
            return {"unreachable": True, "msg": host["error"]}
        return {**host["health"], "ansible_facts": {"accel": host["facts"]}}

    hosts = {name: {"__accel_health": registered(host)} for name, host in snapshot["hosts"].items()}
    clusters = {name: {"__accel_cluster_health": cluster} for name, cluster in snapshot["clusters"].items()}
    return {
        "all": {"vars": {"ansible_connection": "local"}},
        "accel_nodes": {"hosts": hosts},
        "accel_clusters": {"hosts": clusters},
    }


def write_report(folder, size, from_snapshot):
    variables = {"accel_report_dir": str(folder), **({"accel_snapshot": str(folder)} if from_snapshot else {})}
    what = ["playbooks/report.yml"] if from_snapshot else ["-i", folder / "inventory.json", STAGE]
    run = playbook(*what, "-e", json.dumps(variables))
    if len(json.loads((folder / "report.json").read_text())["nodes"]) != size:
        sys.exit(f"The report lacks some of the {size} hosts.")
    (folder / "report.json").unlink()
    return run


def report(options):
    with tempfile.TemporaryDirectory() as top:
        folders = {size: Path(top, str(size)) for size in SIZES}
        for size, folder in folders.items():
            folder.mkdir()
            (folder / "inventory.json").write_text(json.dumps(inventory_of(fleets.fleet(folder, size))))
        for way, from_snapshot in (("the survey", False), ("a snapshot", True)):
            plays = (partial(write_report, folder, size, from_snapshot) for size, folder in folders.items())
            runs = in_turns(min(options.rounds, 3), *plays)
            compare(f"Report for 5,000 hosts against 500, from {way}", *runs, most=12)
