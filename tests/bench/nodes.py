"""The converged `nodes` playbook against two pings, against a peer's playbook, and on 100 nodes against 10."""

import contextlib
import re
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import yaml

from tests.bench.measure import Run, compare, in_turns, playbook
from tests.lab import Lab

NODES, PINGS = "playbooks/nodes.yml", "tests/bench/pings.yml"
PEER = "peer"


@contextlib.contextmanager
def fleet(size, spare=(), machine="hgx-h100", variables=()):
    """Converged nodes, and `spare` bare ones. The first is converged, and the rest get a copy of its disk."""
    names = [f"gpu-{number}" for number in range(size)]
    lab = Lab("bench")
    lab.down()
    try:
        lab.up({"machines": {name: {"type": machine} for name in (*names, *spare)}, "vars": dict(variables)})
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
            compare(f"Converged nodes against two pings, {size}", *runs)
            compare("The same, the controller's processor time", *runs, field="processor_seconds")
        if options.peer:
            hosts = inventory(lab, [PEER])
            # As on an installed system. A lab node starts without either.
            lab.node(PEER).out("apt-get update && mkdir -p /etc/modprobe.d")
            playbook("-i", hosts, options.peer)
            peer, ours = partial(converged, hosts, options.peer), partial(converged, inventory(lab, names[:1]), NODES)
            ours()  # Its connection has closed meanwhile.
            compare("The peer against converged nodes, 1", *in_turns(options.rounds, peer, ours))


def at_scale(options):
    with fleet(100) as (lab, names):
        large, small = (inventory(lab, names[:size]) for size in (100, 10))
        runs = in_turns(min(options.rounds, 2), *(partial(converged, each, NODES) for each in (large, small)))
        compare("100 nodes against 10, time for each host", *runs, per=10)
        for name, file in (("nodes", NODES), ("two pings", PINGS)):
            peaks = in_turns(min(options.rounds, 2), *(partial(weighed, lab, each, file) for each in (large, small)))
            for part in ("all", "Ansible's", "SSH's"):
                runs = ([Run(0, peak[part] / 1024) for peak in side] for side in peaks)
                compare(f"100 nodes against 10 at 10 forks, {name}, {part} processes", *runs, field="mebibytes")


def weighed(lab, hosts, file):
    """The peaks of a run's memory, in KiB. It opens connections of its own, so that their masters are counted too."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        marked = {**lab.environment(), "ANSIBLE_SSH_CONTROL_PATH_DIR": folder}
        run, peaks = pool.submit(playbook, "-i", hosts, "--forks", "10", file, env=marked), Counter()
        while not wait([run], 0.1).done:
            now = sum((_kibibytes(process, folder) for process in Path("/proc").glob("[0-9]*")), Counter())
            peaks |= now
        run.result()
        return peaks


def _kibibytes(process, mark):
    """A process's share of the memory that it maps, if it has the mark. A master has it in its title alone."""
    try:
        if not any(mark.encode() in (process / part).read_bytes() for part in ("cmdline", "environ")):
            return Counter()
        size = int(re.search(r"Pss: +(\d+)", (process / "smaps_rollup").read_text())[1])
        part = "SSH's" if (process / "comm").read_text() == "ssh\n" else "Ansible's"
    except (OSError, TypeError):
        return Counter()
    return Counter({"all": size, part: size})
