"""The playbook plan for 500 hosts against 50. They are names of three lab nodes, each of which is really asked."""

import json
import sys
from functools import partial

from tests.bench.measure import compare, in_turns, playbook
from tests.lab import Lab
from tests.lab.guest.files import load

SIZES = (500, 50)
KINDS = {"a": "ubuntu-24.04", "b": "ubuntu-22.04", "c": "debian-12"}
LAYOUT = {
    "machines": {name: {"type": "pcie-h100", "os": system, "cluster": "lab"} for name, system in KINDS.items()},
    "clusters": {"lab": {"nodes": [{"name": "cpu"}]}},
}
CHANGE = {"accel_kernel_arguments": ["lab.round=1"], "accel_pools": [{"name": "all", "select": {}}], "accel_teams": []}


def inventory_of(lab, size):
    own = load(lab.folder / "inventory.json")
    common = {**own["all"].get("vars", {}), **own["cluster_lab"]["vars"]}
    hosts = {
        f"{kind}-{number:03}": own["_meta"]["hostvars"][kind] for number in range(size) for kind in ["abc"[number % 3]]
    }
    groups = {"accel_nodes": {"hosts": hosts, "vars": own["accel_nodes"].get("vars", {})}}
    groups["accel_clusters"] = {"hosts": {"lab": own["_meta"]["hostvars"].get("lab")}}
    path = lab.folder / f"{size}.json"
    path.write_text(json.dumps({"all": {"vars": common, "children": groups}}))
    return path


def write_plan(lab, size):
    variables = json.dumps({**CHANGE, "accel_report_dir": str(lab.folder)})
    run = playbook("-i", inventory_of(lab, size), "playbooks/plan.yml", "-e", variables, env=lab.environment())
    page = (lab.folder / "plan.md").read_text()
    if f"Of {size} hosts: {size} to change" not in page:
        sys.exit(page)
    print(f"plan.md for {size} hosts: {len(page.splitlines())} lines")
    return run


def plan(options):
    lab = Lab("bench-plan")
    lab.down()
    try:
        playbook("-i", lab.up(LAYOUT).inventory, "site.yml", env=lab.environment())
        runs = in_turns(1, *(partial(write_plan, lab, size) for size in SIZES))
        compare("Plan for 500 hosts against 50", *runs)
    finally:
        lab.down()
