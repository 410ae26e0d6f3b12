"""How long a node is cordoned for a driver upgrade, against apt-get and a reboot by hand on its twin."""

import subprocess
import sys
import time

from tests.bench.measure import Run, compare, in_turns, spread
from tests.lab import Lab
from tests.lab.guest.files import load
from tests.lab.inventory import ssh_options

LAYOUT = {
    "machines": {name: {"type": "pcie-h100", "cluster": "lab"} for name in ("ours", "twin")},
    "clusters": {"lab": {}},
    "vars": {"accel_max_unavailable": 2},
}
BRANCHES = ("570", "580")
# The lines of progress between which the node is out, each with the name of what then begins.
PHASES = {
    "cordoned; draining": "drain",
    "drained; applying": "facts, plan and install",
    "rebooting": "reboot",
    ": verifying": "facts and verification",
    "waiting for its Node": "Node ready, uncordon",
    "changed: [ours]": None,
}


class Upgrades:
    """Each call moves one node to the other branch."""

    def __init__(self, lab):
        self.lab, self.ours, self.twin = lab, lab.node("ours"), lab.node("twin")
        self.phases = {name: [] for name in PHASES.values() if name}
        self.downloads = []
        self.packages = {}
        for branch in BRANCHES:
            run = lab.playbook("playbooks/nodes.yml", "-e", f"accel_driver_version={branch}")
            if run.rc:
                sys.exit(run.out)
            self.packages[branch] = self.twin.packages()
        self.twin.out("rm /etc/apt/preferences.d/accel-fleet-driver; apt-get update")

    @staticmethod
    def _next(node):
        return next(branch for branch in BRANCHES if not node.state["driver"].startswith(branch))

    def by_playbook(self):
        arguments = ("--limit", "ours", "-e", f"accel_driver_version={self._next(self.ours)}")
        waiting, times, lines = list(PHASES), [], []
        with self.lab.start_playbook("playbooks/nodes.yml", *arguments) as process:
            for line in process.stdout:
                lines.append(line)
                if waiting and waiting[0] in line:
                    times.append(time.monotonic())
                    if len(times) == 1:
                        before = len(self.lab.mirror.downloads("ours"))
                    waiting.pop(0)
        if process.returncode or waiting:
            sys.exit("".join(lines))
        self.downloads += self.lab.mirror.downloads("ours")[before:]
        for seconds, start, end in zip(self.phases.values(), times, times[1:], strict=False):
            seconds.append(end - start)
        return Run(times[-1] - times[0])

    def by_hand(self):
        now, wanted = self.twin.packages(), self.packages[self._next(self.twin)]
        words = [f"{name}={version}" for name, version in wanted.items() if now.get(name) != version]
        words += [f"{name}-" for name in now.keys() - wanted.keys()]
        install = "DEBIAN_FRONTEND=noninteractive apt-get install -qy --allow-downgrades --allow-change-held-packages "
        self.twin.out(f"{install} --download-only {' '.join(words)}")
        port = load(self.lab.folder / "ports.json")["ssh"]["twin"]
        ssh = ["ssh", *ssh_options(self.lab.folder), "-p", str(port), "root@127.0.0.1"]
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True}
        start, boots = time.monotonic(), self.twin.boots
        subprocess.run([*ssh, install + " ".join(words)], check=True, **quiet)
        subprocess.run([*ssh, "shutdown -r now"], check=False, **quiet)
        self.twin.wait_up(boots + 1)
        subprocess.run([*ssh, "nvidia-smi -L"], check=True, **quiet)
        return Run(time.monotonic() - start)


def cordon(options):
    lab = Lab("bench")
    lab.down()
    try:
        upgrades = Upgrades(lab.up(LAYOUT))
        runs = in_turns(options.rounds, upgrades.by_playbook, upgrades.by_hand)
    finally:
        lab.down()
    compare("Cordoned against install and reboot", *runs)
    for name, seconds in upgrades.phases.items():
        print(f"  {name}: {spread(seconds, 's')}")
    print(f"  downloads while cordoned: {len(upgrades.downloads)}")
