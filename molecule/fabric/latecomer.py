"""A machine that is racked from the start, but joins the cluster and the inventory only when a test says so."""

import sys

import yaml

from tests.lab import Lab

NAME = "gpu-2"


def withhold(lab):
    whole = lab.inventory.read_text()
    (lab.folder / "whole-inventory").write_text(whole)
    inventory = yaml.safe_load(whole)
    for group in inventory["all"]["children"].values():
        group["hosts"].pop(NAME, None)
    lab.inventory.write_text(yaml.safe_dump(inventory))
    lab.node(NAME).out("systemctl stop kubelet")
    lab.cluster.remove_node(NAME)
    lab.cluster.wait(lambda: not lab.cluster.api.get(f"/api/v1/nodes/{NAME}"), "the Node to go")


def join(lab):
    lab.inventory.write_text((lab.folder / "whole-inventory").read_text())
    lab.node(NAME).out("systemctl start kubelet")
    lab.cluster.admit(lab.node(NAME))


if __name__ == "__main__":
    withhold(Lab(sys.argv[1]))
