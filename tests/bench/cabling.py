"""The cabling check on a saved listing of 4,000 hosts against one of 400, each with eight rails."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.bench.measure import compare, in_turns, playbook, spread, timed
from tests.lab import PROJECT
from tests.unit.accept.fabrics import listing, swap, wiring

SIZES, IN_A_GROUP = (4000, 400), 40
# The module's work with no Ansible around it, whose start would flatter the ratio.
ALONE = f"""import sys; sys.path.insert(0, "{PROJECT}/collections")
from ansible_collections.accel.fleet.plugins.module_utils._cabling.survey import survey
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
sys.exit(len(survey(Host(), {{}}, "here", sys.argv[1], True)["findings"]) != int(sys.argv[2]))
"""


def prepare(folder, size):
    """One host in a hundred has two cables crossed."""
    cables = wiring(IN_A_GROUP, 8, size // IN_A_GROUP)
    for number in range(0, size, 100):
        cables = swap(cables, (f"gpu-{number}", 2), (f"gpu-{number}", 5))
    capture = folder / f"{size}.txt"
    capture.write_text(listing(cables, uplinks=IN_A_GROUP))
    task = {"accel.fleet.accel_cabling": {"capture": str(capture)}, "register": "seen"}
    task["failed_when"] = f"seen.findings | length != {size // 50}"
    capture.with_suffix(".yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))
    return capture


def cabling(options):
    with tempfile.TemporaryDirectory() as top:
        captures = {size: prepare(Path(top), size) for size in SIZES}
        ways = {
            "the check alone": [
                partial(timed, sys.executable, "-c", ALONE, file, str(n // 50)) for n, file in captures.items()
            ],
            "as a task": [partial(playbook, file.with_suffix(".yml")) for file in captures.values()],
        }
        for way, contenders in ways.items():
            large, small = in_turns(options.rounds, *contenders)
            compare(f"Cabling of 4,000 hosts against 400, {way}", large, small)
            sizes = [run.mebibytes for run in large]
            print(f"Its largest process: {spread(sizes, 'MiB')}")
