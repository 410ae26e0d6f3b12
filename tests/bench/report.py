"""The report for 5,000 hosts against 500.

No host is reached. What the survey would register is given as host variables, and the playbook starts after it.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.bench.measure import CHECKOUT, compare, in_turns, playbook

sys.path.insert(0, str(CHECKOUT / "collections"))

from tests.unit.health import fleets

SIZES = (5000, 500)


def inventory_of(snapshot):
    def registered(host):
        if "facts" not in host:
            return {"unreachable": True, "msg": host["error"]}
        return {**host["health"], "ansible_facts": {"accel": host["facts"]}}

    hosts = {name: {"__accel_health": registered(host)} for name, host in snapshot["hosts"].items()}
    clusters = {name: {"__accel_cluster_health": cluster} for name, cluster in snapshot["clusters"].items()}
    return {"accel_nodes": {"hosts": hosts}, "accel_clusters": {"hosts": clusters}}


def write_report(folder, size, from_snapshot):
    variables = {"accel_report_dir": str(folder), **({"accel_snapshot": str(folder)} if from_snapshot else {})}
    start = [] if from_snapshot else ["-i", folder / "inventory.json", "--start-at-task", "Write the report"]
    run = playbook("playbooks/report.yml", "-e", json.dumps(variables), *start)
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
