"""Lab files are typed by users: the ways of saving one, and the mistakes in one."""

import pytest

from tests.lab import Lab, prerequisites
from tests.lab.errors import LabError
from tests.lab.machines import DEFAULT_LAB, Layout, machine, table

TEXT = "# Zürich\nmachines:\n  gpu-1: {type: hgx-h100, gpus: 2}\n  cpu-1:\n"
SAVED = {
    "plain": TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "byte-order-mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "no-final-newline": TEXT.rstrip().encode(),
}
MISTAKES = {
    "empty": ("", "names no machine"),
    "a-list": ("- gpu-1", "must be a mapping"),
    "broken-yaml": ("machines: {a", "Could not read the lab file"),
    "tab": ("machines:\n\ta: {}", "Could not read the lab file"),
    "misspelt-section": ("machine: {a: {}}", "Unknown key of a lab file 'machine'"),
    "misspelt-type": ("machines: {a: {type: h100}}", "Known: .*hgx-h100"),
    "misspelt-key": ("machines: {a: {gpu_count: 1}}", "Unknown key of machine a 'gpu_count'"),
    "number-as-key": ("machines: {a: {8: gpus}}", "Unknown key of machine a '8'"),
    "unknown-os": ("machines: {a: {os: ubuntu}}", "Known: .*ubuntu-24.04"),
    "count-as-text": ("machines: {a: {type: v100, gpus: eight}}", "must be of type int"),
    "too-many": ("machines: {a: {type: v100, gpus: 99}}", "from 0 to 12"),
    "count-without-model": ("machines: {a: {gpus: 1}}", "Unknown gpu of machine a"),
    "undeclared-cluster": ("machines: {a: {cluster: lab}}", "Unknown cluster 'lab'"),
    "misspelt-cluster-option": ("clusters: {lab: {shap: eks}}", "Known: .*shape"),
    "path-as-name": ("machines: {../a: {}}", "can't name a machine"),
    "one-name-twice": ("machines: {a: {}}\nclusters: {a: {}}", "both a machine and a cluster"),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_lab_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "lab.yml").write_bytes(data)
    machines = Layout.read(tmp_path / "lab.yml").machines
    assert {name: len(found["gpu_slots"]) for name, found in machines.items()} == {"gpu-1": 2, "cpu-1": 0}


@pytest.mark.parametrize(("text", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "lab.yml").write_text(text)
    with pytest.raises(LabError, match=message):
        Layout.read(tmp_path / "lab.yml")


def test_a_lab_name_cannot_leave_the_labs_folder():
    with pytest.raises(LabError, match="can't name a lab"):
        Lab("..")


def test_the_default_lab_is_two_h100_nodes_and_a_cpu_node_in_one_cluster():
    machines = Layout.read(DEFAULT_LAB).machines.values()
    assert [(len(found["gpu_slots"]), found["cluster"]) for found in machines] == [(8, "lab"), (8, "lab"), (0, "lab")]


def test_every_type_is_complete():
    for kind in table("machines")["types"]:
        found = machine("a", type=kind)
        assert bool(found["gpu_slots"]) == bool(found["gpu"]) == (kind != "cpu")


def test_missing_system_packages_are_listed_where_they_cannot_be_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LabError, match=r"createrepo-c .*podman .*Install them"):
        prerequisites.install("nodes", "rpm")
