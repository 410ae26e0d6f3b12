"""python -m tests.lab: start, inspect and remove labs."""

from __future__ import annotations

import argparse
import functools
import os
import sys

from . import prerequisites
from .errors import LabError
from .guest.files import load
from .image import base_image
from .inventory import ssh_options
from .lab import Lab
from .machines import DEFAULT_LAB

say = functools.partial(print, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description="Nodes and clusters with simulated GPUs.")
    named = argparse.ArgumentParser(add_help=False)
    named.add_argument("--name", default="default", help="the lab's name; inventories/lab serves `default`")
    commands = parser.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up", parents=[named], help="start a lab")
    up.add_argument(
        "file", nargs="?", default=DEFAULT_LAB, help="a lab file (default: two H100 nodes, a CPU node, a cluster)"
    )
    down = commands.add_parser("down", parents=[named], help="end a lab and remove its folder")
    down.add_argument("--all", action="store_true", help="every lab of this clone")
    ssh = commands.add_parser("ssh", parents=[named], help="log in to a node")
    ssh.add_argument("node")
    ssh.add_argument("remote", nargs="*", metavar="COMMAND")
    commands.add_parser("status", help="list this clone's labs and their nodes")
    setup = commands.add_parser("setup", help="install system packages, and build the nodes' image")
    setup.add_argument("purposes", nargs="*", default=["nodes", "rpm"], help=f"among: {', '.join(prerequisites.NEEDS)}")
    commands.add_parser("demo", parents=[named], help="start the default lab, run site.yml and schedule a GPU pod")
    return parser


def _status() -> None:
    for lab in Lab.all():
        say(f"{lab.name}: {'up' if lab.is_up else 'not up'}; clusters: {', '.join(lab.clusters) or 'none'}")
        for node in lab.nodes if lab.is_up else ():
            state = node.state
            power = "up" if state.get("booted") else "down"
            say(f"  {node.name}: {power}, boots {node.boots}, {state['os_image']}, driver {state['driver'] or 'none'}")


def _run(args: argparse.Namespace) -> None:
    lab = Lab(getattr(args, "name", "default"), say)
    if args.command == "up":
        lab.up(args.file)
        inventory = lab.inventory_argument
        say(f"Lab {lab.name} is up; its silicon is simulated. Try: .venv/bin/ansible-playbook -i {inventory} site.yml")
    elif args.command == "down":
        for each in Lab.all() if args.all else [lab]:
            each.down()
    elif args.command == "ssh":
        name = lab.node(args.node).name
        port = load(lab.folder / "ports.json")["ssh"][name]
        os.execvp("ssh", ["ssh", *ssh_options(lab.folder), "-p", str(port), "root@127.0.0.1", *args.remote])
    elif args.command == "status":
        _status()
    elif args.command == "setup":
        prerequisites.install(*args.purposes, say=say)
        if "nodes" in args.purposes:
            base_image(say)
    else:
        from .demo import demo

        demo(lab)


def main() -> None:
    try:
        _run(_parser().parse_args())
    except LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
