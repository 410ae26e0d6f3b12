"""Undo of our edits in files that the site has changed since."""

import json
import tomllib
from pathlib import Path

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _state as state
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import sha256
from ansible_collections.accel.fleet.plugins.plugin_utils._container_engines.configure import engine_resources

from tests.unit.engines.helpers import CRI, DAEMON, MAIN, NVIDIA

PLUGIN = f'plugins."{CRI[2]}"'
RUNTIMES = f"{PLUGIN}.containerd.runtimes"
THEIRS = f'# Ours.\nversion = 2\n\n[{PLUGIN}.cni]\n  bin_dir = "/usr/lib/cni"  # Debian\n'
RUNC = {"runtime_type": "io.containerd.runc.v2"}
CGROUP = "  SystemdCgroup = true\n"


def install(scratch, path, text, name="containerd", runtime=NVIDIA, files=None, **engine):
    """Add the runtime to an engine whose file has this text. Returns the new text."""
    if text is not None:
        scratch.put(path, text)
    resources = engine_resources({"name": name, "version": "1.6.20", **engine}, {path: text, **(files or {})}, runtime)
    scratch.run(*({**resource, "sha256": sha256(text)} for resource in resources))
    return scratch.read(path)


def uninstall(scratch):
    planned = scratch.remove(check=True)
    result = scratch.remove()
    assert (result["verified"], result["notes"]) == (True, planned["notes"])
    assert scratch.read(state.PATH) is None
    assert not scratch.remove()["changed"]
    return result


def containerd(scratch):
    return tomllib.loads(scratch.read(MAIN))["plugins"][CRI[2]].get("containerd")


def test_our_runtime_goes_and_the_sites_setting_for_runc_stays(scratch):
    ours = install(scratch, MAIN, THEIRS)
    header = f"[{RUNTIMES}.nvidia.options]\n"
    scratch.put(MAIN, ours.replace(header, header + CGROUP) + f"\n[{RUNTIMES}.runc.options]\n{CGROUP}")
    result = uninstall(scratch)
    assert containerd(scratch) == {"runtimes": {"runc": {**RUNC, "options": {"SystemdCgroup": True}}}}
    assert scratch.read(MAIN).startswith(THEIRS)
    assert "nvidia.options.SystemdCgroup" in " ".join(result["notes"])


def test_a_key_in_our_table_does_not_move_into_the_table_above(scratch):
    scratch.put(MAIN, install(scratch, MAIN, THEIRS) + CGROUP)
    uninstall(scratch)
    assert scratch.read(MAIN) == THEIRS


def test_runc_stays_listed_beside_a_runtime_that_the_site_added(scratch):
    scratch.put(MAIN, install(scratch, MAIN, THEIRS) + f'[{RUNTIMES}.kata]\nruntime_type = "io.containerd.kata.v2"\n')
    uninstall(scratch)
    assert containerd(scratch) == {"runtimes": {"runc": RUNC, "kata": {"runtime_type": "io.containerd.kata.v2"}}}


def test_a_runtime_that_the_site_gave_its_own_program_stays_whole(scratch):
    scratch.put(MAIN, install(scratch, MAIN, THEIRS).replace(NVIDIA["binary"], "/opt/site/runtime"))
    uninstall(scratch)
    assert containerd(scratch)["runtimes"]["nvidia"] == {**RUNC, "options": {"BinaryName": "/opt/site/runtime"}}


def test_no_default_is_left_that_names_the_removed_runtime(scratch):
    ours = install(scratch, MAIN, THEIRS, runtime={**NVIDIA, "default": False})
    scratch.put(MAIN, f'{ours}[{PLUGIN}.containerd]\ndefault_runtime_name = "nvidia"\n')
    assert "default_runtime_name" in " ".join(uninstall(scratch)["notes"])
    assert containerd(scratch) is None


def test_a_file_that_was_written_anew_in_another_style_loses_our_keys(scratch):
    theirs = f'{THEIRS}[{PLUGIN}.containerd]\ndefault_runtime_name = "runc"\n'
    scratch.put(MAIN, install(scratch, MAIN, theirs).replace('"', "'").replace("  ", "\t"))
    uninstall(scratch)
    assert tomllib.loads(scratch.read(MAIN)) == tomllib.loads(theirs)


def test_an_inline_table_keeps_the_sites_members(scratch):
    theirs = f'version = 2\n[{PLUGIN}.containerd]\nruntimes = {{runc = {{runtime_type = "io.containerd.runc.v2"}}}}\n'
    scratch.put(MAIN, install(scratch, MAIN, theirs).replace("{runc =", '{"a b" = {x = [1, "é"]}, runc ='))
    uninstall(scratch)
    assert containerd(scratch) == {"runtimes": {"runc": RUNC, "a b": {"x": [1, "é"]}}}


def test_a_list_loses_only_our_item(scratch):
    ours = install(scratch, MAIN, 'version = 3\nimports = ["/a.toml"]\n', version="2.1.0")
    scratch.put(MAIN, ours.replace('"/a.toml"', '"/a.toml", "/b.toml"'))
    uninstall(scratch)
    assert scratch.read(MAIN) == 'version = 3\nimports = ["/a.toml", "/b.toml"]\n'


def test_a_file_that_we_began_keeps_its_version_for_the_sites_settings(scratch):
    scratch.put(MAIN, install(scratch, MAIN, None) + f'[{PLUGIN}.cni]\nbin_dir = "/opt"\n')
    uninstall(scratch)
    assert tomllib.loads(scratch.read(MAIN)) == {"version": 2, "plugins": {CRI[2]: {"cni": {"bin_dir": "/opt"}}}}


def test_a_template_keeps_its_base_and_loses_our_table(scratch):
    generated = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
    runtime = {"name": "habana", "binary": "/usr/bin/habana-container-runtime"}
    ours = install(scratch, f"{generated}.tmpl", None, "k3s", runtime, {generated: THEIRS})
    scratch.put(f"{generated}.tmpl", f"{ours}{CGROUP}[debug]\nlevel = 'warn'\n")
    uninstall(scratch)
    assert scratch.read(f"{generated}.tmpl") == """{{ template "base" . }}\n[debug]\nlevel = 'warn'\n"""


@pytest.mark.parametrize("indent", [None, 2, 4])
def test_docker_loses_our_runtime_however_its_file_was_written_since(scratch, indent):
    data = json.loads(install(scratch, DAEMON, '{\n  "debug": true\n}\n', "docker", version="26.1.0"))
    data["runtimes"]["nvidia"]["runtimeArgs"] = ["--debug"]
    data["features"]["buildkit"] = True
    scratch.put(DAEMON, json.dumps(data, indent=indent, sort_keys=True))
    uninstall(scratch)
    assert scratch.read(DAEMON) == json.dumps({"debug": True, "features": {"buildkit": True}}, indent=indent)


@pytest.mark.parametrize(("path", "text", "name"), [(MAIN, THEIRS, "containerd"), (DAEMON, "{}\n", "docker")])
def test_a_file_that_does_not_parse_stops_the_undo_until_it_is_mended(scratch, path, text, name):
    ours = install(scratch, path, text, name)
    scratch.put(path, f"{ours}password hunter2\n")
    before = scratch.files()
    with pytest.raises(FleetError, match=f"{path} is not valid") as refusal:
        scratch.remove()
    assert scratch.files() == before
    assert "hunter2" not in str(refusal.value)
    scratch.put(path, ours)
    uninstall(scratch)
    assert scratch.read(path) == text


def test_an_edit_that_could_not_be_undone_is_remembered(scratch):
    scratch.put("/etc/plain", "a\n")
    scratch.run({"type": "edit", "path": "/etc/plain", "lines": ["x 1", "y 1"]})
    scratch.put("/etc/plain", "a\nx 1\ny 2\n")
    assert "/etc/plain" in scratch.remove()["leftovers"][0]
    again = scratch.remove()
    assert (again["changed"], len(again["leftovers"])) == (False, 1)
    scratch.put("/etc/plain", "a\ny 2\n")
    assert uninstall(scratch)["leftovers"] == []


def test_our_kernel_arguments_leave_a_line_that_the_site_added_to(scratch):
    scratch.put("/etc/default/grub", 'GRUB_CMDLINE_LINUX="quiet"\n')
    scratch.run({"type": "kernel_arguments", "arguments": ["iommu=pt", "pci=realloc"]}, boot="defaults")
    scratch.put("/etc/default/grub", scratch.read("/etc/default/grub").replace('realloc"', 'realloc audit=1"'))
    scratch.remove()
    assert scratch.read("/etc/default/grub") == 'GRUB_CMDLINE_LINUX="quiet audit=1"\n'


def test_an_edit_that_the_first_release_recorded_is_undone_by_structure(scratch):
    stored = json.loads((Path(__file__).parent / "state-format-1.json").read_text())
    (edit,) = stored["records"][f"edit:{MAIN}"]["edits"]
    scratch.put(state.PATH, json.dumps(stored))
    scratch.put(MAIN, edit["after"] + CGROUP)
    scratch.run(absent=True, scopes=["runtime/"])
    assert scratch.read(MAIN) == edit["before"]
    assert f"edit:{MAIN}" not in json.loads(scratch.read(state.PATH))["records"]
