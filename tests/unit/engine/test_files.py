import json
from pathlib import Path

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _state as state
from ansible_collections.accel.fleet.plugins.module_utils._engine.undo.by_line import revert
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, sha256
from ansible_collections.accel.fleet.plugins.plugin_utils._container_engines.configure import engine_resources
from hypothesis import given, settings
from hypothesis import strategies as st

CONFIG = "/etc/engine.toml"
THEIRS = "# caf\udce9\r\npassword = 'hunter2'\r\n\r\n[runtimes]\r\nrunc = 1\r\n\r\n[cni]\r\ndir = '/opt'"
OURS = THEIRS.replace("runc = 1\r\n", "runc = 1\r\nnvidia = 1\r\n")


def edit(before=THEIRS, after=OURS, path=CONFIG):
    return {"type": "edit", "path": path, "content": after, "sha256": sha256(before), "restart": "engine.service"}


def test_a_file_comes_and_goes_with_its_folder(scratch):
    scratch.put("/etc/hostname", "a")
    before = scratch.files()
    scratch.converges({"type": "file", "path": "/etc/new.d/ours", "content": "x\n", "mode": "0600"})
    assert (scratch.root / "etc/new.d/ours").stat().st_mode & 0o777 == 0o600
    assert scratch.remove()["verified"]
    assert scratch.files() == before
    assert not (scratch.root / "etc/new.d").exists()
    assert not scratch.remove()["changed"]


def test_a_file_that_stood_in_the_way_comes_back(scratch):
    theirs = scratch.put("/etc/gridd.conf", "FeatureType=0\n")
    theirs.chmod(0o640)
    scratch.converges({"type": "file", "path": "/etc/gridd.conf", "content": "FeatureType=1\n"})
    scratch.remove()
    assert (theirs.read_text(), theirs.stat().st_mode & 0o777) == ("FeatureType=0\n", 0o640)


def test_an_engines_drop_in_is_known_as_ours_without_its_record(scratch):
    runtime = {"name": "nvidia", "binary": "/usr/bin/nvidia-container-runtime"}
    (earlier,) = engine_resources({"name": "crio"}, {}, runtime)
    scratch.put(earlier["path"], earlier["content"])
    scratch.converges(*engine_resources({"name": "crio"}, {}, {**runtime, "default": True}))
    scratch.remove()
    assert scratch.read(earlier["path"]) is None


def test_what_the_recipe_no_longer_wants_is_undone_within_its_scope_only(scratch):
    scratch.run(
        {"type": "file", "path": "/a", "content": ""},
        {"type": "file", "path": "/b", "content": "", "component": "driver"},
    )
    scratch.converges({"type": "file", "path": "/c", "content": ""})
    assert [scratch.read(path) for path in ("/a", "/b", "/c")] == [None, "", ""]


def test_an_edit_shows_only_its_own_lines_and_is_undone_byte_for_byte(scratch):
    scratch.put(CONFIG, THEIRS).chmod(0o600)
    result = scratch.converges(edit())
    assert result["needs"] == "restart"
    assert "nvidia = 1" in str(result["diff"])
    assert "hunter2" not in str(result)
    assert (scratch.root / "etc/engine.toml").stat().st_mode & 0o777 == 0o600
    assert (scratch.root / state.PATH[1:]).stat().st_mode & 0o777 == 0o600
    assert "hunter2" not in str(scratch.remove())
    assert scratch.read(CONFIG) == THEIRS


def test_an_edit_is_refused_if_the_file_changed_since_it_was_read(scratch):
    scratch.put(CONFIG, THEIRS + "\nlater = 1")
    before = scratch.files()
    with pytest.raises(FleetError, match="changed after it was read"):
        scratch.run({"type": "file", "path": "/first", "content": ""}, edit())
    assert scratch.files() == before


def test_undo_keeps_the_owners_later_edits(scratch):
    scratch.put(CONFIG, THEIRS)
    scratch.run(edit())
    scratch.put(CONFIG, "version = 2\r\n" + OURS.replace("/opt", "/srv"))
    scratch.remove()
    assert scratch.read(CONFIG) == "version = 2\r\n" + THEIRS.replace("/opt", "/srv")


def test_undo_never_leaves_broken_json(scratch):
    before, after = '{\n  "a": 1\n}\n', '{\n  "a": 1,\n  "ours": 2\n}\n'
    later = '{\n  "a": 1,\n  "b": 3,\n  "ours": 2\n}\n'
    scratch.put("/daemon.json", before)
    scratch.run(edit(before, after, "/daemon.json"))
    scratch.put("/daemon.json", later)
    scratch.remove()
    assert scratch.read("/daemon.json") == '{\n  "a": 1,\n  "b": 3\n}\n'


def test_undo_lists_a_file_that_it_cannot_untangle(scratch):
    scratch.put(CONFIG, "a\n")
    scratch.run(edit("a\n", "a\n[ours]\nx = 1\n"))
    scratch.put(CONFIG, "a\n[ours]\nx = 2\n")
    assert CONFIG in scratch.remove()["leftovers"][0]
    assert scratch.read(CONFIG) == "a\n[ours]\nx = 2\n"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 6), st.integers(0, 8))
def test_revert_removes_our_lines_wherever_the_owner_added_one(ours, theirs):
    before = [f"line {number}\n" for number in range(6)]
    after = [*before[:ours], "ours 1\n", "ours 2\n", *before[ours:]]
    current = [*after[:theirs], "theirs\n", *after[theirs:]]
    assert revert("".join(before), "".join(after), "".join(current)) == "".join(x for x in current if "ours" not in x)


def test_lines_are_ensured_and_commented_out(scratch):
    scratch.put("/etc/chrony.conf", "pool a iburst\ndriftfile /d")
    scratch.converges({"type": "edit", "path": "/etc/chrony.conf", "lines": ["server b"], "comment_out": r"\s*pool\s"})
    assert scratch.read("/etc/chrony.conf") == "# pool a iburst\ndriftfile /d\nserver b\n"


def test_a_secret_has_no_diff(scratch):
    resource = {"type": "file", "path": "/token", "content": "s3cret", "secret": True}
    assert "s3cret" not in str([scratch.converges(resource), scratch.remove()])


def test_an_absolute_link_stays_beneath_the_root(scratch, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (scratch.root / "etc").symlink_to(outside)
    scratch.run({"type": "file", "path": "/etc/ours", "content": "x"})
    assert list(outside.iterdir()) == []
    assert scratch.read(f"{outside}/ours") == "x"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1, "reco', "is damaged"),
        ("", "is damaged"),
        ("[]", "names no format"),
        ('{"format": 1}', "'records' is missing"),
        ('{"format": 2}', "from a newer accel.fleet"),
    ],
)
def test_a_damaged_or_newer_state_file_is_never_overwritten(scratch, text, cause):
    scratch.put(state.PATH, text)
    before = scratch.files()
    for attempt in (lambda: scratch.run({"type": "file", "path": "/a", "content": ""}), scratch.remove):
        with pytest.raises(FleetError, match=cause):
            attempt()
    assert scratch.files() == before


def test_a_state_file_of_format_1_opens_whole(scratch):
    text = (Path(__file__).parent / "state-format-1.json").read_text()
    scratch.put(state.PATH, text)
    state.State(Host(str(scratch.root))).save()
    assert json.loads(scratch.read(state.PATH)) == json.loads(text)
    plan = scratch.run(check=True, absent=True, scopes=["driver/", "rdma/", "runtime/", "tuning/"])["plan"]
    assert {"/etc/containerd/config.toml", "nvidia-persistenced.service"} <= {change["name"] for change in plan}


def test_a_licence_setting_leaves_the_rest_of_its_file(scratch):
    edit = {"type": "edit", "path": "/etc/gridd.conf", "create": True, "lines": ["FeatureType=1"]}
    edit["comment_out"] = r"\s*FeatureType\s*="
    scratch.converges(edit)
    assert scratch.read("/etc/gridd.conf") == "FeatureType=1\n"
    scratch.remove()
    scratch.put("/etc/gridd.conf", "FeatureType=0\nProxyServerPort=3128\n")
    scratch.converges(edit)
    assert scratch.read("/etc/gridd.conf") == "# FeatureType=0\nProxyServerPort=3128\nFeatureType=1\n"


def test_a_larger_reservation_of_huge_pages_stays(scratch):
    scratch.put("/proc/sys/vm/nr_hugepages", "900\n")
    scratch.run({"type": "sysctl", "settings": {"vm.nr_hugepages": "100"}, "at_least": ["vm.nr_hugepages"]})
    assert "vm.nr_hugepages = 900" in scratch.read("/etc/sysctl.d/zz-accel-fleet-tuning.conf")
