"""The report for 500 and for 5,000 hosts: `python -m tests.bench.report`. It fails if the bar is missed.

No host is reached. What the survey would register is given as host variables, and the playbook starts after it.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.bench.pools import CHECKOUT, SIZES, run

sys.path.insert(0, str(CHECKOUT / "collections"))

from tests.unit.health import fleets

REPEATS = 3


def inventory_of(snapshot):
    def registered(host):
        if "facts" not in host:
            return {"unreachable": True, "msg": host["error"]}
        return {**host["health"], "ansible_facts": {"accel": host["facts"]}}

    hosts = {name: {"__accel_health": registered(host)} for name, host in snapshot["hosts"].items()}
    clusters = {name: {"__accel_cluster_health": cluster} for name, cluster in snapshot["clusters"].items()}
    return {"accel_nodes": {"hosts": hosts}, "accel_clusters": {"hosts": clusters}}


def measure(folder):
    for size in SIZES:
        inventory = folder / "inventory.json"
        inventory.write_text(json.dumps(inventory_of(fleets.fleet(folder, size))))
        common = ["playbooks/report.yml", "-e", json.dumps({"accel_report_dir": str(folder)})]
        ways = {
            "from the survey": ["-i", inventory, "--start-at-task", "Write the report"],
            "from a snapshot": ["-e", json.dumps({"accel_snapshot": str(folder)})],
        }
        times, memory = {}, 0
        for way, arguments in ways.items():
            runs = [run(*common, *arguments) for _ in range(REPEATS)]
            times[way], memory = sorted(seconds for seconds, _ in runs), max(memory, *(used for _, used in runs))
            if len(json.loads((folder / "report.json").read_text())["nodes"]) != size:
                sys.exit(f"The report {way} lacks some of the {size} hosts.")
            (folder / "report.json").unlink()
        yield {"hosts": size, "times": times, "memory": memory, "page": (folder / "report.html").stat().st_size}


def main():
    with tempfile.TemporaryDirectory() as folder:
        small, large = measure(Path(folder))
    for row in (small, large):
        times = ", ".join(
            f"{way} {each[1]:.1f} s ({each[0]:.1f} to {each[-1]:.1f})" for way, each in row["times"].items()
        )
        print(f"{row['hosts']} hosts: {times}, {row['memory']:.0f} MiB, a page of {row['page'] / 2**20:.1f} MiB")
    ratios = {way: large["times"][way][1] / each[1] for way, each in small["times"].items()}
    print("5,000 against 500: " + ", ".join(f"{way} {ratio:.1f} x" for way, ratio in ratios.items()))
    if max(ratios.values()) > 12:
        sys.exit("The bar is missed: at most 12 x.")


if __name__ == "__main__":
    main()
