"""python -m tests.bench: docs/performance.md has the method and the figures."""

import argparse
from pathlib import Path

from tests.bench import cabling, check, cordon, nodes, operator, plan, pools, report, rollout

MEASURES = {
    "nodes": nodes.against_pings,
    "scale": nodes.at_scale,
    "cordon": cordon.cordon,
    "rollout": rollout.rollout,
    "operator": operator.operator,
    "pools": pools.pools,
    "plan": plan.plan,
    "report": report.report,
    "cabling": cabling.cabling,
    "check": check.check,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description="Run it on an idle machine.")
    parser.add_argument("measures", nargs="*", help=f"among: {', '.join(MEASURES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--peer", type=lambda path: Path(path).resolve(), help="a playbook that installs a driver on accel_nodes"
    )
    parser.add_argument("--chart", type=lambda path: Path(path).resolve(), help="NVIDIA's chart, in place of the lab's")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"unknown: {', '.join(unknown)}")
    for name in options.measures or MEASURES:
        MEASURES[name](options)


if __name__ == "__main__":
    main()
