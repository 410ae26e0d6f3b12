import tomllib

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._container_engines.configure import engine_resources

from tests.unit.engines.helpers import BINARY, CRI, DROP_IN, MAIN, NVIDIA, configured, differences, lost_lines

SAMPLES = ["aks-v2-nvidia", "cloud-native-stack", "default-1.7", "eks-v2-nvidia", "eks-v2", "eks-v3-nvidia"]
SAMPLES += ["microk8s-template", "toolkit-v1"]


def own(version):
    stamp = f"version = {version}\n" if version > 1 else ""
    return f"""# Site settings
{stamp}[plugins."{CRI[version]}".cni]
  bin_dir = "/home/kubernetes/bin"   # not the default
[plugins."{CRI[version]}".containerd]
  default_runtime_name = "runc"  # ask first
[plugins."{CRI[version]}".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options.SystemdCgroup = true
"""


def cri(text):
    data = tomllib.loads(text.removeprefix("\ufeff"))
    return data["plugins"][CRI[data.get("version", 1)]]


@pytest.mark.parametrize("name", SAMPLES)
def test_real_files_change_in_our_keys_only(shared, name):
    before = (shared / f"samples/containerd/{name}.toml").read_text()
    after = configured("containerd", {MAIN: before})[MAIN]
    ours = ("enable_cdi", "containerd.default_runtime_name", "containerd.runtimes.nvidia.")
    if name == "toolkit-v1":
        ours += ("containerd.default_runtime.options.Runtime", "containerd.runtimes.runc.runtime_type")
    changes = differences(tomllib.loads(before), tomllib.loads(after))
    assert [key for key in changes if not ".".join(key[2:]).startswith(ours)] == []
    assert all(line.startswith(("default_runtime_name", "enable_cdi")) for line in lost_lines(before, after))
    assert cri(after)["containerd"]["runtimes"]["nvidia"]["options"]["BinaryName"] == BINARY
    assert cri(after)["containerd"]["default_runtime_name"] == "nvidia"


@pytest.mark.parametrize(
    ("schema", "release", "target"),
    [
        (1, "1.6.20", MAIN), (2, "1.7.24", MAIN), (2, None, MAIN), (3, None, MAIN),
        (4, None, MAIN), (2, "2.3.0", DROP_IN), (3, "2.0.0", DROP_IN), (4, "2.3.0", DROP_IN),
    ],
)  # fmt: skip
def test_the_schema_is_the_main_files_own(schema, release, target):
    files = configured("containerd", {MAIN: own(schema)}, version=release)
    assert set(files) == {MAIN, target}
    assert tomllib.loads(files[target]).get("version", 1) == schema
    assert cri(files[target])["containerd"]["runtimes"]["nvidia"] == {
        "runtime_type": "io.containerd.runc.v2",
        "options": {"SystemdCgroup": True, "BinaryName": BINARY},
    }
    assert "# ask first" in files[MAIN]


def test_every_file_is_validated_before_the_restart():
    engine = {"name": "containerd", "version": "2.1.0", "binary": "/opt/containerd", "unit": "containerd.service"}
    check = ["/opt/containerd", "--config", MAIN, "config", "dump"]
    assert [(r["type"], r["restart"], r["validate"]) for r in engine_resources(engine, {MAIN: own(3)}, NVIDIA)] == [
        (kind, "containerd.service", check) for kind in ("file", "edit")
    ]


def test_a_lost_entry_is_a_difference_again():
    engine = {"name": "containerd", "version": "2.1.0"}
    files = configured("containerd", {MAIN: own(3)}, version="2.1.0")
    rewritten = {r["path"]: r["content"] for r in engine_resources(engine, {**files, MAIN: own(3)}, NVIDIA)}
    assert rewritten[MAIN] == files[MAIN] != own(3)


def test_learning_the_version_later_moves_nothing():
    files = configured("containerd", {MAIN: own(2)})
    assert configured("containerd", files, version="2.1.0") == files


@pytest.mark.parametrize("imports", ['["conf.d/*.toml"]', '["/etc/containerd/conf.d/*.toml"]'])
def test_an_import_that_covers_the_drop_in_is_enough(imports):
    main = f"imports = {imports}\n{own(3)}"
    assert configured("containerd", {MAIN: main}, version="2.1.0")[MAIN] == main


def test_other_imports_stay_with_their_comments():
    main = f'imports = [\n  "/srv/*.toml",  # mirrors\n]\n{own(3)}'
    after = configured("containerd", {MAIN: main}, version="2.1.0")[MAIN]
    assert tomllib.loads(after)["imports"] == ["/srv/*.toml", "/etc/containerd/conf.d/zz-accel-fleet-*.toml"]
    assert lost_lines(main, after) == []


def test_in_1x_the_import_that_masks_the_main_file_is_the_one_edited():
    files = {MAIN: f'imports = ["/srv/*.toml"]\n{own(2)}', "/srv/a.toml": own(2), "/srv/b.toml": "version = 2\n"}
    after = configured("containerd", files, version="1.7.24")
    assert [path for path in files if after[path] != files[path]] == ["/srv/a.toml"]


@pytest.mark.parametrize("text", [None, "", "# all defaults\n"])
def test_without_settings_runc_survives(text):
    after = configured("containerd", {MAIN: text}, {**NVIDIA, "default": False}, version="1.6.20")[MAIN]
    assert tomllib.loads(after)["version"] == 2
    assert list(cri(after)) == ["containerd"]
    assert list(cri(after)["containerd"]) == ["runtimes"]
    assert list(cri(after)["containerd"]["runtimes"]) == ["runc", "nvidia"]


def test_a_sandbox_runtime_is_no_model():
    kata = f'[plugins."{CRI[2]}".containerd.runtimes.kata]\nruntime_type = "io.containerd.kata.v2"\n'
    after = configured("containerd", {MAIN: own(2).replace('"runc"', '"kata"') + kata})[MAIN]
    assert cri(after)["containerd"]["runtimes"]["nvidia"]["runtime_type"] == "io.containerd.runc.v2"


RUNC = 'runtime_type = "io.containerd.runc.v2"'
SPELLINGS = {
    "crlf": own(2).replace("\n", "\r\n"),
    "byte-order-mark": "\ufeff" + own(2),
    "no-last-newline": own(2).rstrip(),
    "latin-1-comment": "# caf\udce9\n" + own(2),
    "header-in-a-string": own(2) + f'note = """\n[plugins."{CRI[2]}".containerd]\n"""\n',
    "array-of-tables": own(2) + "[[extra]]\na = 1\n[[extra]]\na = 2\n",
    "dotted": f'version = 2\n[plugins."{CRI[2]}"]\ncontainerd.runtimes.runc.{RUNC}\n',
    "all-dotted": f'version = 2\nplugins."{CRI[2]}".containerd.runtimes.runc.{RUNC}\n',
    "inline": f'version = 2\n[plugins."{CRI[2]}".containerd]\nruntimes = {{ runc = {{ {RUNC} }} }} # short\n',
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_however_the_file_is_spelt(text):
    after = configured("containerd", {MAIN: text})[MAIN]
    runtimes = cri(after)["containerd"]["runtimes"]
    assert runtimes["nvidia"]["options"]["BinaryName"] == BINARY
    assert runtimes["runc"] == cri(text)["containerd"]["runtimes"]["runc"]
    assert after.startswith(text[:11])
    assert after.count("#") == text.count("#")
    assert after.count("\r\n") == (after.count("\n") if "\r" in text else 0)


REFUSALS = {
    "broken": ({MAIN: 'password = "hunter2\n'}, {}, "not valid TOML.*line 1"),
    "future": ({MAIN: "version = 5"}, {}, "versions 1 to 4"),
    "quoted-version": ({MAIN: 'version = "2"'}, {}, "version '2'"),
    "too-new-for-the-program": ({MAIN: own(3)}, {"version": "1.7.24"}, "containerd 1.7 can't read"),
    "too-old-for-the-program": ({MAIN: own(1)}, {"version": "2.1.9"}, "containerd 2 ignores"),
    "forgotten-version": ({MAIN: own(2).replace("version = 2", "")}, {}, "version = 2"),
    "cri-off": ({MAIN: 'disabled_plugins = ["cri"]'}, {"for_kubelet": True}, "disables the CRI plugin"),
    "no-table": ({MAIN: "version = 2\nplugins = 1"}, {}, "plugins is not a table"),
    "imports": ({MAIN: 'version = 2\nimports = "/a"'}, {}, "not a list"),
    "overridden": (
        {MAIN: 'version = 3\nimports = ["conf.d/*.toml", "/late.toml"]', "/late.toml": own(3)},
        {"version": "2.1.0"},
        "reads /late.toml after",
    ),
}


@pytest.mark.parametrize(("files", "engine", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(files, engine, message):
    with pytest.raises(FleetError, match=message) as caught:
        configured("containerd", files, **engine)
    assert "hunter2" not in str(caught.value)
