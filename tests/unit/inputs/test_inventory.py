import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._ansible.inventory import refuse_misread

from tests.lab import PROJECT

INI = "[accel_nodes]\na\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["hosts", "hosts.ini"])
def test_an_ini_file_with_a_byte_order_mark_is_named_also_in_a_folder(tmp_path, name, encoding):
    (tmp_path / name).write_text(INI, encoding)
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(FleetError, match=f"{name} starts with a byte-order mark"):
            refuse_misread([str(source)], ["all", "accel_clusters"])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["accel_node", "accel_clusters"], "a group accel_node and no group accel_nodes"),
        (["accel_nodes", "Accel-Clusters"], "a group Accel-Clusters and no group accel_clusters"),
        (["all", "gpus"], "neither of the groups"),
    ],
)
def test_a_group_that_would_be_passed_over_is_named(groups, message):
    with pytest.raises(FleetError, match=message):
        refuse_misread(["a,b"], groups)


def test_yaml_with_a_mark_one_group_alone_and_no_inventory_pass(tmp_path):
    (tmp_path / "hosts").write_text("accel_nodes:\n  hosts:\n    a:\n", "utf-8-sig")
    refuse_misread([str(tmp_path)], ["accel_nodes", "accel_nodes_east", "cluster"])
    refuse_misread([], ["all", "ungrouped"])


def test_a_list_of_hosts_longer_than_a_files_name_is_no_file():
    hosts = ",".join(f"gpu-{number}" for number in range(100))
    refuse_misread([hosts], ["accel_nodes"])
    with pytest.raises(FleetError, match="neither of the groups"):
        refuse_misread([hosts], ["all", "ungrouped"])


def site(inventory, *arguments):
    command = [Path(sys.executable).with_name("ansible-playbook"), "-i", inventory, "site.yml", *arguments]
    done = subprocess.run(command, cwd=PROJECT, input="", capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


def test_the_playbook_stops_on_it(tmp_path):
    (tmp_path / "hosts.ini").write_text(INI, "utf-8-sig")
    status, errors = site(tmp_path / "hosts.ini")
    assert status != 0 and "starts with a byte-order mark" in errors


@pytest.mark.parametrize(("sliced", "refused"), [("false", True), ("true", False)])
def test_only_a_slice_may_lack_both_groups(sliced, refused):
    status, errors = site("a,", "--list-hosts", "-e", f"accel_sliced={sliced}")
    assert (status != 0, "neither of the groups" in errors) == (refused, refused)
