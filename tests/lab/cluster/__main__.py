"""Start or stop one lab cluster from the shell."""

import argparse

import yaml

from . import LabCluster
from .shapes import SHAPES


def node(text):
    pairs = (part.split("=", 1) for part in text.split(","))
    return {key: yaml.safe_load(value) for key, value in pairs}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.lab.cluster", description=__doc__)
    parser.add_argument("command", choices=["up", "down"])
    parser.add_argument("folder")
    parser.add_argument("--shape", choices=SHAPES, default="metal")
    parser.add_argument("--node", type=node, action="append", default=[], help="name=gpu,count=2,accelerator=h100")
    parser.add_argument("--helm", type=int, choices=[3, 4], default=3)
    parser.add_argument("--no-mutating-policies", action="store_true")
    options = parser.parse_args()
    cluster = LabCluster(options.folder)
    if options.command == "down":
        cluster.down()
        return
    cluster.up(options.shape, options.node, mutating_policies=not options.no_mutating_policies, helm=options.helm)
    print(f"export KUBECONFIG={cluster.kubeconfig} PATH={cluster.bin}:$PATH")


main()
