"""accel-fleet-check on a Slurm node with eight GPUs and eight NICs, against the commands that it runs."""

import json
import sys

from tests.bench.measure import Run, compare, spread
from tests.lab import Lab

LAYOUT = {"machines": {"gpu": {"type": "hgx-h100", "slurm": "controller"}}, "vars": {"accel_watch": True}}
# It runs on the node. One run under an audit hook tells which commands the check starts.
MEASURE = r"""
import json, os, runpy, subprocess, sys, time

CHECK, commands = "/usr/local/sbin/accel-fleet-check", []
rounds, sys.argv = int(sys.argv[1]), [CHECK]
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and sys.argv[0] == CHECK and commands.append(args[1]))
os._exit = sys.exit
try:
    runpy.run_path(CHECK, run_name="__main__")
except SystemExit as end:
    assert not end.code
sys.argv = [""]

def timed(*several):
    start = time.monotonic()
    for command in several:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start

def mebibytes():
    # A child of this process would begin with this one's size.
    script = "import os, runpy, sys\nos._exit = sys.exit\ntry: runpy.run_path(sys.argv.pop(), run_name='__main__')\n"
    script += "finally: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    return int(subprocess.check_output([sys.executable, "-IS", "-c", script, CHECK]).split()[-1]) / 1024

python = [sys.executable, "-c", "pass"]
print(json.dumps([commands, [[timed([CHECK]), timed(python, *commands), mebibytes()] for _ in range(rounds)]]))
"""


def check(options):
    lab = Lab("bench-check")
    lab.down()
    try:
        lab.up(LAYOUT)
        if (run := lab.playbook("site.yml")).rc:
            sys.exit(run.out)
        said = lab.node("gpu").out(f"python3 - {options.rounds}", MEASURE)
    finally:
        lab.down()
    commands, rounds = json.loads(said.splitlines()[-1])
    print("It runs:", "; ".join(" ".join(command[:3]) for command in commands))
    ours, theirs = [Run(each[0]) for each in rounds], [Run(each[1]) for each in rounds]
    compare("The check against its commands and Python's start", ours, theirs)
    sizes = [each[2] for each in rounds]
    print(f"Its memory: {spread(sizes, 'MiB')}")
