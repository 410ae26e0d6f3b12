"""From a host's files to its engine's: what else a container needs to get its GPUs, and what keeps it from them."""

import json
import tomllib
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.converge import converge
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._facts.foreign import read_foreign
from ansible_collections.accel.fleet.plugins.module_utils._facts.gather import gather
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._container_engines.configure import engine_resources
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

from tests.lab.guest.files import put
from tests.lab.guest.trees import build_root
from tests.lab.machines import machine
from tests.unit.engines.helpers import BINARY, CRI, MAIN, NVIDIA, Running, configured

KUBELET = "/var/lib/kubelet/config.yaml"
TOOLKIT = "/etc/nvidia-container-runtime/config.toml"
K3S = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
UNITS = "/usr/lib/systemd/system"
CONTAINERD = {f"{UNITS}/containerd.service": "", KUBELET: "cgroupDriver: systemd\n"}
DOCKER = {f"{UNITS}/docker.service": ""}
RUNTIMES = f'plugins."{CRI[2]}".containerd.runtimes'


def runtime_table(name, **options):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    return f'[{RUNTIMES}.{name}]\nruntime_type = "io.containerd.runc.v2"\n[{RUNTIMES}.{name}.options]\n{lines}'


def runtimes(text):
    return tomllib.loads(text)["plugins"][CRI[2]]["containerd"]["runtimes"]


@pytest.fixture
def host(tmp_path):
    """`recipe` lays files on a GPU host and resolves its runtime; `apply` converges that, without packages."""
    build_root(tmp_path, machine("a", type="pcie-h100"))
    (tmp_path / "var/lib").mkdir(parents=True)
    scratch = Host(str(tmp_path))

    def recipe(files, version=None, **variables):
        for path, text in files.items():
            if text is not None:
                put(tmp_path / path[1:], text, 0o755)
        facts = gather(scratch)
        facts["engine"]["version"] = version
        texts = {path: scratch.read(path) for path in read_foreign(scratch, facts)}
        return resolve(facts, Settings.parse(variables), texts, ["runtime"])

    def apply(*arguments, **variables):
        whole = {**recipe(*arguments, **variables), "install": False, "kernel": "6.8.0-51-generic", "lock_seconds": 0}
        return converge(scratch, whole, check_mode=False, safe=False, restart=False)

    return SimpleNamespace(root=tmp_path, read=scratch.read, recipe=recipe, apply=apply)


def running_kubelet(pods_cgroup):
    return {
        "/proc/7/comm": "kubelet\n",
        "/proc/7/cmdline": "kubelet\0",
        f"/sys/fs/cgroup/{pods_cgroup}/cgroup.procs": "",
    }


@pytest.mark.parametrize(
    ("files", "systemd"),
    [
        ({}, True),
        ({KUBELET: '\ufeff{"kind": "KubeletConfiguration", "cgroupDriver": "systemd"}\r\n'}, True),
        ({MAIN: "version = 2\n" + runtime_table("runc", SystemdCgroup=False)}, True),
        (
            {MAIN: "version = 2\n" + runtime_table("nvidia", SystemdCgroup=True), KUBELET: "cgroupDriver: cgroupfs"},
            False,
        ),
        ({KUBELET: "# cgroupDriver: systemd\n"}, False),
        ({KUBELET: "", **running_kubelet("kubepods.slice")}, True),
        (running_kubelet("kubepods"), False),
    ],
    ids=["no-file", "json", "runc-differs", "ours-differs", "unnamed", "seen-running", "running-beats-its-file"],
)
def test_our_runtime_has_the_kubelets_cgroup_driver(host, files, systemd):
    host.apply({**CONTAINERD, **files})
    assert runtimes(host.read(MAIN))["nvidia"]["options"].get("SystemdCgroup", False) is systemd


def test_a_runc_that_we_write_has_it_too(host):
    host.apply(CONTAINERD)
    assert runtimes(host.read(MAIN))["runc"]["options"] == {"SystemdCgroup": True}


@pytest.mark.parametrize(("version", "listed"), [("1.6.20", ["io.site/*", "cdi.k8s.io/*"]), ("1.7.27", ["io.site/*"])])
def test_a_containerd_without_cdi_passes_a_device_plugins_annotations_on(version, listed):
    before = f'version = 2\n[{RUNTIMES}.runc]\nruntime_type = "io.containerd.runc.v2"\n'
    before += 'container_annotations = ["io.site/*"]\n'
    after = configured("containerd", {MAIN: before}, version=version, for_kubelet=True)[MAIN]
    assert runtimes(after)["nvidia"]["container_annotations"] == listed
    assert runtimes(after)["runc"]["container_annotations"] == ["io.site/*"]


@pytest.mark.parametrize(
    ("options", "cgroup_v1", "waits"),
    [
        ({"BinaryName": BINARY, "SystemdCgroup": True}, False, True),
        ({"BinaryName": BINARY}, True, True),
        ({"BinaryName": BINARY}, False, False),
        ({"BinaryName": "/opt/gone", "SystemdCgroup": True}, False, False),
    ],
    ids=["annotations", "mismatch-that-runs", "mismatch-that-kills", "wrong-path"],
)
def test_the_restart_waits_only_where_containers_work_without_it(options, cgroup_v1, waits):
    text = f'version = 2\n[plugins."{CRI[2]}".containerd]\ndefault_runtime_name = "nvidia"\n'
    engine = {"name": "containerd", "version": "1.6.20", "for_kubelet": True, "cgroup_driver": "systemd"}
    files = {MAIN: text + runtime_table("nvidia", **options)}
    (edit,) = engine_resources({**engine, "cgroup_v1": cgroup_v1}, files, NVIDIA)
    assert edit["content"] != files[MAIN]
    assert edit.get("defer", False) is waits


NO_CGROUPS = "[nvidia-container-cli]\nno-cgroups = true\n"
DEFEATED = {
    "docker": (DOCKER, NO_CGROUPS, {}, "no-cgroups = true"),
    "as-windows-saves-it": (DOCKER, "\ufeff[ nvidia-container-cli ]\r\n  no-cgroups=true # old\r\n", {}, "no-cgroups"),
    "dotted": (DOCKER, "nvidia-container-cli.no-cgroups = true\n", {}, "no-cgroups"),
    "old-toolkit": (CONTAINERD, NO_CGROUPS, {"accel_toolkit_version": "1.17.8"}, "no-cgroups"),
    "legacy-mode": (CONTAINERD, NO_CGROUPS + '[nvidia-container-runtime]\nmode = "legacy"\n', {}, "no-cgroups"),
    "operators-root": (CONTAINERD, '[nvidia-container-cli]\nroot = "/run/nvidia/driver"\n', {}, "/run/nvidia/driver"),
    "tegra": (CONTAINERD, '[nvidia-container-runtime]\nmode = "csv"\n', {}, 'mode = "csv"'),
    "no-runc": (CONTAINERD, '[nvidia-container-runtime]\nruntimes = ["/opt/runc"]\n', {}, "/opt/runc"),
    "no-cli": (DOCKER, '[nvidia-container-cli]\npath = "/opt/cli"\n', {}, "/opt/cli"),
}


@pytest.mark.parametrize(("files", "toolkit", "variables", "named"), DEFEATED.values(), ids=DEFEATED)
def test_a_toolkit_setting_that_defeats_the_engine_stops_the_run_before_any_change(
    host, files, toolkit, variables, named
):
    with pytest.raises(FleetError, match=f"{TOOLKIT} has .*{named}"):
        host.apply({**files, TOOLKIT: toolkit}, **variables)
    assert not host.read(MAIN) and not host.read("/etc/docker/daemon.json")


def test_one_that_does_not_is_a_note_and_a_comment_is_nothing(host):
    assert "no-cgroups" in " ".join(host.apply({**CONTAINERD, TOOLKIT: NO_CGROUPS})["notes"])
    assert "no-cgroups" not in " ".join(host.apply({TOOLKIT: NO_CGROUPS.replace("no-", "#no-")})["notes"])


@pytest.mark.parametrize("comment", ["", '# was: template "base"\n', "{{/* .NodeConfig.DefaultRuntime */}}\n"])
def test_a_k3s_template_that_never_reads_the_default_runtime_is_refused(comment):
    template = comment + "{{range $k, $v := .ExtraRuntimes}}{{end}}\n"
    with pytest.raises(FleetError, match="never reads k3s's setting default-runtime"):
        engine_resources({"name": "k3s"}, {f"{K3S}.tmpl": template}, NVIDIA)
    assert engine_resources({"name": "k3s"}, {f"{K3S}.tmpl": template}, {**NVIDIA, "default": False})


def problems(host, files, answer=""):
    """What the proofs of the runtime's recipe find, as problems and as notes."""
    recipe = host.recipe({BINARY: "", "/usr/bin/containerd": "", **files})
    probes = [resource for resource in recipe["resources"] if resource["type"] == "probe"]
    whole = {**recipe, "resources": probes, "install": False, "kernel": "6.8.0-51-generic", "lock_seconds": 0}
    result = converge(Running(host.root, answer), whole, check_mode=True, safe=False, restart=False)
    return " ".join(result["problems"]), " ".join(result["notes"])


def generated(default, *tables):
    return f'version = 2\n[plugins."{CRI[2]}".containerd]\n  default_runtime_name = "{default}"\n' + "".join(tables)


OURS = runtime_table("nvidia", BinaryName=BINARY, SystemdCgroup=True)


@pytest.mark.parametrize(
    ("text", "problem"),
    [(generated("runc", OURS), "default runtime is runc"), (generated("runc"), "has no runtime nvidia")],
)
def test_what_k3s_made_of_its_template_is_read_back(host, text, problem):
    unit = {"/etc/systemd/system/k3s.service": ""}
    assert problem in problems(host, {**unit, K3S: text})[0]
    assert problems(host, {K3S: generated("nvidia", OURS)}) == ("", "")


def test_each_registered_runtime_must_exist_and_have_the_kubelets_cgroup_driver(host):
    kata = runtime_table("kata", BinaryName="/opt/kata", SystemdCgroup=True)
    found, notes = problems(host, CONTAINERD, generated("nvidia", OURS, kata, runtime_table("runc")))
    assert not found and "/opt/kata, which does not exist" in notes and "runc has the cgroup driver cgroupfs" in notes
    moved = OURS.replace("/usr/bin", "/usr/local/bin")
    assert (
        "/usr/local/bin/nvidia-container-runtime, which does not" in problems(host, {}, generated("nvidia", moved))[0]
    )
    (host.root / BINARY[1:]).unlink()
    assert f"{BINARY}, which does not exist" in problems(host, {BINARY: None}, generated("nvidia", OURS))[0]


def test_a_runtimes_shim_must_be_where_containerd_looks(host):
    files = {**CONTAINERD, "/usr/bin/containerd": ""}
    dump = generated("nvidia", OURS.replace("io.containerd.runc.v2", "io.containerd.other.v2"))
    assert "needs the shim io.containerd.other.v2" in problems(host, files, dump)[0]
    assert problems(host, {"/opt/containerd/bin/containerd-shim-other-v2": ""}, dump) == ("", "")


def test_a_toolkit_configuration_that_is_no_toml_is_refused(host):
    with pytest.raises(FleetError, match=f"{TOOLKIT} is not valid TOML"):
        host.recipe({**CONTAINERD, TOOLKIT: "[[[\n"})


def test_docker_is_asked_which_runtimes_it_has(host):
    def info(**paths):
        return json.dumps({"DefaultRuntime": "runc", "Runtimes": {name: {"path": to} for name, to in paths.items()}})

    assert "has no runtime nvidia" in problems(host, DOCKER, info(runc="runc"))[0]
    assert problems(host, DOCKER, info(runc="runc", nvidia=BINARY)) == ("", "")
