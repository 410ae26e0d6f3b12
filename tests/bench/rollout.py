"""An upgrade of 16 nodes, four at a time, against the best schedule of the same turns. Every fourth drains slowly."""

import itertools
import json

from tests.bench.measure import Run, compare, playbook
from tests.bench.nodes import NODES, fleet, inventory

SIZE, BUDGET, DRAIN_SECONDS = 16, 4, 5
HOOK = """date +%s.%N >> /var/log/turn
[ "$1" = resume ] || sleep "$(cat /etc/drain-seconds)"
"""


def best_schedule(turns):
    """A bound that no schedule beats: the shortest turn alone as the canary, and then no place is ever idle."""
    canary, *rest = sorted(turns)
    return canary + max(rest[-1], sum(rest) / BUDGET)


def upgrade(lab, names, branch):
    (lab.folder / "hook").write_text(HOOK)
    for number, node in enumerate(map(lab.node, names), 1):
        node.out(f"rm -f /var/log/turn; echo {DRAIN_SECONDS * (1 if number % 4 else 5)} > /etc/drain-seconds")
    variables = {"driver_version": branch, "max_unavailable": BUDGET, "drain_hook": str(lab.folder / "hook")}
    playbook(
        "-i", inventory(lab, names), NODES, "-e", json.dumps({f"accel_{key}": variables[key] for key in variables})
    )
    spans = [[float(line) for line in node.read("/var/log/turn").split()] for node in lab.nodes]
    times = list(itertools.chain(*spans))
    return Run(max(times) - min(times)), Run(best_schedule([end - start for start, end in spans]))


def rollout(options):
    with fleet(SIZE, machine="pcie-h100") as (lab, names):
        branches = itertools.islice(itertools.cycle(("570", "580")), min(options.rounds, 3))
        runs = zip(*[upgrade(lab, names, branch) for branch in branches], strict=True)
        compare(f"Upgrading {SIZE} nodes with a budget of {BUDGET} against the best schedule", *runs)
