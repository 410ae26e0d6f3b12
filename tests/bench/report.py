"""The report for 5,000 hosts against 500.

The hosts are made up. A play of ours fills the ledger as the survey would, and the stage after it runs alone.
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
STAGE = "tests/bench/surveyed.yml"


def inventory_of(snapshot):
    return {
        "all": {"vars": {"ansible_connection": "local"}},
        "accel_nodes": {"hosts": dict.fromkeys(snapshot["hosts"])},
        "accel_clusters": {"hosts": dict.fromkeys(snapshot["clusters"])},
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
            seen = fleets.fleet(folder, size)
            (folder / "surveyed.json").write_text(json.dumps(seen))
            (folder / "inventory.json").write_text(json.dumps(inventory_of(seen)))
        for way, from_snapshot in (("the survey", False), ("a snapshot", True)):
            plays = (partial(write_report, folder, size, from_snapshot) for size, folder in folders.items())
            runs = in_turns(min(options.rounds, 3), *plays)
            compare(f"Report for 5,000 hosts against 500, from {way}", *runs)
