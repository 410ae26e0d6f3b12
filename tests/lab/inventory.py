"""A running lab as an Ansible inventory."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path

import yaml

from .guest.files import Data, load, put, save
from .machines import Layout
from .mirror import Mirror
from .repos.publish import sites_for
from .repos.signing import fingerprint


def ssh_options(folder: Path) -> list[str]:
    def quoted(name: str) -> str:
        return '"{}"'.format(str(folder / name).replace("%", "%%"))

    options = [
        f"IdentityFile={quoted('user_key')}",
        f"UserKnownHostsFile={quoted('known_hosts')}",
        "IdentitiesOnly=yes",
    ]
    return ["-F", "/dev/null", *(word for option in options for word in ("-o", option))]


def _mirror_variables(folder: Path, layout: Layout) -> Data:
    """The mirror signs with keys of its own. An earlier release is told to pass over the variable that lists them."""
    sites = [site for machine in layout.machines.values() for site in sites_for(machine)]
    owners = {site.signer for site in sites} | {owner for site in sites for owner in site.keys.values()}
    return {
        "accel_mirror": Mirror(folder).url,
        "accel_trusted_keys": [fingerprint(owner) for owner in sorted(owners)],
        "accel_own_variables": ["accel_trusted_keys"],
    }


def _host_variables(machine: Data) -> Data:
    """A baseboard that a test has cut down to save time has not lost its other GPUs, so its inventory says so."""
    gpus = len(machine["gpu_slots"])
    instance = machine["dmi"].get("product_name") == "p5.48xlarge"
    cut_down = (machine["nvswitches"] or machine["nvlink_management_nics"] or instance) and gpus < 8
    return {**({"accel_health_expect": {"accelerators": gpus}} if cut_down else {}), **machine["vars"]}


def write_inventory(folder: Path, layout: Layout, clusters: Mapping[str, Data]) -> None:
    """Write inventory.yml, and the same as inventory.json for the script in inventories/lab."""
    ports = load(folder / "ports.json").get("ssh", {})
    nodes = {
        name: {"ansible_port": ports[name], **_host_variables(machine)} for name, machine in layout.machines.items()
    }
    connection = {
        "ansible_host": "127.0.0.1",
        "ansible_user": "root",
        "ansible_ssh_common_args": shlex.join(ssh_options(folder)),
        "ansible_pipelining": True,
        "ansible_ssh_timeout": 120,
    }
    groups: Data = {
        "accel_nodes": {"hosts": nodes, "vars": connection},
        "accel_clusters": {"hosts": {name: {} for name in clusters}},
    }
    for name, variables in clusters.items():
        members = [name, *(node for node, machine in layout.machines.items() if machine["cluster"] == name)]
        own = {key: value for key, value in {"accel_cluster": name, **variables}.items() if key not in layout.vars}
        groups[f"cluster_{name.replace('-', '_')}"] = {"hosts": {member: {} for member in members}, "vars": own}
    shared = {"accel_reboot": "auto", **(_mirror_variables(folder, layout) if nodes else {}), **layout.vars}
    put(
        folder / "inventory.yml",
        yaml.safe_dump({"all": {"vars": shared, "children": groups}}, sort_keys=False, width=999),
    )
    listed = {name: {**group, "hosts": list(group["hosts"])} for name, group in groups.items()}
    save(
        folder / "inventory.json",
        {"all": {"vars": shared, "children": list(groups)}, **listed, "_meta": {"hostvars": nodes}},
    )
