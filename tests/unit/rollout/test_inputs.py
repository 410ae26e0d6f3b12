"""Variables, hook files, Node matching and the record."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._shares import portion
from ansible_collections.accel.fleet.plugins.plugin_utils._config.policy import Policy
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.cordon import devices, read_mark
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.schedulers.hook import load_hook
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.record import read_record
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.matching import match
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.table import render


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("max_unavailable", 3, "3"),
        ("max_unavailable", " 10 % ", "10%"),
        ("max_unavailable", "", "1"),
        ("drain_timeout", "90", 90),
        ("drain_timeout", "10m", 600),
        ("protected_timeout", "2 H", 7200),
        ("protected_timeout", 0, 0),
        ("drain_force", "Yes", True),
    ],
)
def test_input_as_people_type_it(name, typed, clean):
    assert getattr(Policy.parse({f"accel_{name}": typed}), name) == clean


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        *(("max_unavailable", value) for value in (0, -1, 0.5, "101%", "all", True)),
        ("drain_timeout", "soon"),
        ("lease_seconds", 1),
        ("batch_label", "rack=1"),
        ("protected_selector", {"tier": "training"}),
    ],
)
def test_bad_input_names_its_variable(name, typed):
    with pytest.raises(FleetError, match=f"accel_{name} is"):
        Policy.parse({f"accel_{name}": typed})


@pytest.mark.parametrize(("share", "nodes", "allowed"), [("10%", 500, 50), ("10%", 19, 1), ("10%", 3, 1), ("4", 2, 4)])
def test_a_percentage_rounds_down_but_not_to_zero(share, nodes, allowed):
    assert portion(share, nodes) == allowed


def test_a_hook_saved_on_windows_runs(tmp_path):
    (tmp_path / "hook").write_bytes(b"\xef\xbb\xbfecho $1\r\nexit 0\r\n")
    assert load_hook(Policy(drain_hook=str(tmp_path / "hook"))) == "echo $1\nexit 0\n"


@pytest.mark.parametrize("content", [None, b"", b"#" * 70000, "exit 0".encode("utf-16"), b"\x7fELF\0"], ids=range(5))
def test_a_hook_that_is_no_script_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "hook").write_bytes(content)
    with pytest.raises(FleetError, match="accel_drain_hook is"):
        load_hook(Policy(drain_hook=str(tmp_path / "hook")))


def node(name, uuid="", boot="boot", **annotations):
    metadata = {"name": name, "annotations": {f"accel.fleet/{key}": value for key, value in annotations.items()}}
    return {"metadata": metadata, "status": {"nodeInfo": {"systemUUID": uuid, "bootID": boot}}}


FACTS = {"system_uuid": "ab", "boot_id": "boot", "hostname": "GPU-1"}
MATCHES = {
    "uuid-beats-name": ([node("gpu-1", "cd", "x"), node("ip-10", "AB")], None, "ip-10"),
    "name-without-uuid": ([node("gpu-1"), node("gpu-2", boot="x")], None, "gpu-1"),
    "clones-by-name": ([node("gpu-2", "ab", "x"), node("gpu-1", "ab")], None, "gpu-1"),
    "clones-by-boot-id": ([node("x", "ab", "x"), node("y", "ab")], None, "y"),
    "override": ([node("gpu-1", "ab"), node("other")], "Other", "other"),
    "our-mark-after-a-reboot": ([node("n", "ab", "old", cordon='{"host": "h.example"}')], None, "n"),
}
REFUSALS = {
    "namesake-in-another-cluster": ([node("gpu-1", "cd", "x")], None, "another boot id"),
    "twins": ([node("x", "ab"), node("y", "ab")], None, "Several Nodes could be this host: x, y"),
    "none": ([node("x")], None, "Set accel_node_name"),
    "misspelt": ([node("gpu-1")], "gpu1", "Did you mean gpu-1"),
}


@pytest.mark.parametrize(("nodes", "name", "expected"), MATCHES.values(), ids=MATCHES)
def test_a_host_finds_its_node(nodes, name, expected):
    assert match(nodes, FACTS, "h.example", name)["metadata"]["name"] == expected


@pytest.mark.parametrize(("nodes", "name", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_doubtful_match_is_no_match(nodes, name, message):
    with pytest.raises(FleetError, match=message):
        match(nodes, FACTS, "h.example", name)


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ("[]", "damaged"), ('{"format": 2}', "newer release")])
def test_a_record_that_cannot_be_read_is_refused(text, message):
    with pytest.raises(FleetError, match=message):
        read_record(node("a", node=text))


def test_a_damaged_mark_does_not_prove_the_cordon_ours():
    assert read_mark(node("a", cordon="{"))["foreign"]


def test_devices_are_the_extended_resources_on_offer():
    allocatable = {"cpu": "8", "hugepages-2Mi": "4Gi", "rdma/ib": "1k", "nvidia.com/gpu": "8", "amd.com/gpu": "0"}
    assert devices({"status": {"allocatable": allocatable}}) == {"rdma/ib": 1000, "nvidia.com/gpu": 8}


def test_the_table_gives_a_long_reason_once():
    long = {"hardware": "", "driver": "", "state": "failed", "reason": "x" * 60}
    fine = {"hardware": "8 x h100", "driver": "580.178.04", "state": "verified", "reason": ""}
    assert render({"gpu-1": fine, "gpu-2": long, "gpu-10": long}).splitlines() == [
        "NAME    HARDWARE  DRIVER      STATE     NOTE",
        "gpu-1   8 x h100  580.178.04  verified",
        "gpu-2   -         -           failed    see [1]",
        "gpu-10  -         -           failed    see [1]",
        "",
        "2 failed, 1 verified",
        "",
        "[1] " + "x" * 60,
    ]
