"""The converged `nodes` playbook against two pings, against a peer's playbook, and on 100 nodes against 10."""

import contextlib
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import yaml

from tests.bench.measure import compare, in_turns, playbook
from tests.lab import Lab

NODES, PINGS = "playbooks/nodes.yml", "tests/bench/pings.yml"
PEER = "peer"


@contextlib.contextmanager
def fleet(size, spare=()):
    """Converged 8 x H100 nodes, and `spare` bare ones. The first is converged, and the rest get a copy of its disk."""
    names = [f"gpu-{number}" for number in range(size)]
    lab = Lab("bench")
    lab.down()
    try:
        lab.up({"machines": {name: {"type": "hgx-h100"} for name in (*names, *spare)}})
        first, *others = map(lab.node, names)
        playbook("-i", inventory(lab, names[:1]), NODES)
        changed = "find /boot /etc /opt /usr /var/lib -xdev -cnewer /.lab/provisioned ! -path '/opt/lab*'"
        own = "! -path '/var/lib/containerd/*' ! -path /etc/hostname ! -path /etc/machine-id"
        first.out(f"{changed} {own} | tar -cf /.lab/disk.tar --no-recursion -T -")

        def copy(node):
            shutil.copy(first.shared / "disk.tar", node.shared)
            node.out("tar -xf /.lab/disk.tar -C /")
            node.reboot()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(copy, others))
        if others:
            playbook("-i", inventory(lab, names), NODES)
        yield lab, names
    finally:
        lab.down()


def inventory(lab, names):
    """Of these nodes alone: under --limit, the others would still cost."""
    whole = yaml.safe_load(lab.inventory.read_text())
    group = whole["all"]["children"]["accel_nodes"]
    group["hosts"] = {name: group["hosts"][name] for name in names}
    file = lab.folder / f"inventory-{names[0]}-{len(names)}.yml"
    file.write_text(yaml.safe_dump(whole))
    return file


def converged(hosts, file):
    run = playbook("-i", hosts, file)
    if re.search(r"changed=[1-9]|\d+ pending", run.output):
        sys.exit(f"{file} was not converged:\n{run.output}")
    return run


def against_pings(options):
    with fleet(20, [PEER] * bool(options.peer)) as (lab, names):
        for size in (1, 20):
            ours, pings = (partial(converged, inventory(lab, names[:size]), file) for file in (NODES, PINGS))
            ours()  # Opens the SSH connections, which both then find.
            runs = in_turns(options.rounds, ours, pings)
            compare(f"Converged nodes against two pings, {size}", *runs, most=1.5)
            compare("The same, the controller's processor time", *runs, most=1.5, field="processor_seconds")
        if options.peer:
            hosts = inventory(lab, [PEER])
            # As on an installed system. A lab node starts without either.
            lab.node(PEER).out("apt-get update && mkdir -p /etc/modprobe.d")
            playbook("-i", hosts, options.peer)
            peer, ours = partial(converged, hosts, options.peer), partial(converged, inventory(lab, names[:1]), NODES)
            ours()  # Its connection has closed meanwhile.
            compare("The peer against converged nodes, 1", *in_turns(options.rounds, peer, ours), least=3)


def at_scale(options):
    with fleet(100) as (lab, names):
        sizes = (partial(converged, inventory(lab, names[:size]), NODES) for size in (100, 10))
        runs = in_turns(min(options.rounds, 2), *sizes)
        for field in ("seconds", "mebibytes"):
            compare(f"100 nodes against 10, {field} for each host", *runs, most=1.2, per=10, field=field)
