"""Docker, CRI-O, Podman, k3s, RKE2 and MicroK8s."""

import json
import tomllib

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._container_engines.configure import engine_resources

from tests.unit.engines.helpers import BINARY, CRI, DAEMON, NVIDIA, configured, differences, lost_lines, only_added

HABANA = {"name": "habana", "binary": "/usr/bin/habana-container-runtime", "default": False, "cdi": False}
OURS = {("runtimes", "nvidia", "path"): BINARY, ("default-runtime",): "nvidia", ("features", "cdi"): True}


def check_docker(before):
    after = configured("docker", {DAEMON: before})[DAEMON]
    old, new = (json.loads(text.removeprefix("\ufeff").strip() or "{}") for text in (before, after))
    assert differences(old, new).items() <= OURS.items() <= differences({}, new).items()
    assert only_added(before, after)
    return after


@pytest.mark.parametrize("name", ["aks-nvidia", "minikube", "soperator", "toolkit"])
def test_real_daemon_json_is_merged(shared, name):
    before = (shared / f"samples/docker/{name}-daemon.json").read_text()
    assert lost_lines(before, check_docker(before)) == []


@pytest.mark.parametrize(
    "text",
    ["", "{}", "{\n}\n", '{"a":"}{,","features":{"buildkit":true}}', '\ufeff{"runtimes": { }}', '{"é": 1.50}'],
)
def test_daemon_json_however_it_is_spelt(text):
    check_docker(text)


def test_new_keys_follow_the_files_indentation_and_line_ends():
    after = configured("docker", {DAEMON: '{\r\n\t"debug": true\r\n}'}, HABANA)[DAEMON]
    wanted = {"runtimes": {"habana": {"path": HABANA["binary"]}}, "debug": True}
    assert after == json.dumps(wanted, indent="\t").replace("\n", "\r\n")


@pytest.mark.parametrize(("indent", "hidden"), [(None, True), (2, False)])
def test_a_password_never_shares_a_shown_line_with_our_keys(indent, hidden):
    text = json.dumps({"proxies": {"http-proxy": "http://u:hunter2@proxy"}}, indent=indent)
    (resource,) = engine_resources({"name": "docker"}, {DAEMON: text}, NVIDIA)
    assert resource["secret"] is hidden is bool(lost_lines(text, resource["content"]))


def test_what_the_toolkit_wrote_costs_no_restart():
    text = '{"runtimes": {"nvidia": {"args": [], "path": "nvidia-container-runtime"}}, "default-runtime": "nvidia"}'
    assert configured("docker", {DAEMON: text}, version="24.0.7") == {DAEMON: text}


@pytest.mark.parametrize(
    ("flag", "key"), [("--default-runtime", "default-runtime"), ("--add-runtime", "runtimes"), ("-H", "hosts")]
)
def test_a_key_that_is_also_a_flag_is_refused(flag, key):
    with pytest.raises(FleetError, match=f'docker.service passes {flag} .*"{key}"'):
        configured("docker", {DAEMON: '{"hosts": []}'}, unit="docker.service", flags=["--containerd", flag])


@pytest.mark.parametrize(("version", "validated"), [("20.10.24", False), ("26.1.5", True)])
def test_docker_validates_where_it_can(version, validated):
    (resource,) = engine_resources({"name": "docker", "binary": "dockerd", "version": version}, {}, NVIDIA)
    assert resource["validate"] == (["dockerd", "--validate", "--config-file", DAEMON] if validated else None)


CRIO = "/etc/crio/crio.conf"


@pytest.mark.parametrize(
    ("name", "path", "inherited"),
    [
        ("10-crio.conf", f"{CRIO}.d/10-crio.conf", {"monitor_path": "/usr/libexec/crio/conmon"}),
        ("minikube-02-crio.conf", f"{CRIO}.d/02-crio.conf", {}),
        ("minikube-crio.conf", CRIO, {"runtime_root": "/run/runc"}),
    ],
)
def test_real_crio_files_are_left_alone(shared, name, path, inherited):
    text = (shared / "samples/crio" / name).read_text()
    after = configured("crio", {path: text})
    assert after.pop(path) == text
    runtime = tomllib.loads(after[f"{CRIO}.d/zz-accel-fleet-nvidia.conf"])["crio"]["runtime"]
    assert runtime["default_runtime"] == "nvidia"
    assert runtime["runtimes"]["nvidia"].items() >= {**inherited, "runtime_path": BINARY}.items()


def test_crio_takes_the_vendors_name_and_the_last_files_runtime():
    runc = '[crio.runtime.runtimes.runc]\r\nmonitor_path = "{}"\r\n'
    files = {CRIO: runc.format("/old"), f"{CRIO}.d/10.conf": runc.format("/new")}
    after = configured("crio", files, {**HABANA, "crio_name": "habana-ai", "crio_monitor_env": ["PATH=/bin"]})
    table = {"monitor_path": "/new", "runtime_path": HABANA["binary"], "runtime_type": "oci"}
    assert tomllib.loads(after[f"{CRIO}.d/zz-accel-fleet-habana-ai.conf"]) == {
        "crio": {"runtime": {"runtimes": {"habana-ai": {**table, "monitor_env": ["PATH=/bin"]}}}}
    }


@pytest.mark.parametrize("name", ["k3s", "rke2"])
@pytest.mark.parametrize("default", [True, False])
def test_k3s_and_rke2_get_their_own_file_and_unit(name, default):
    engine = {"name": name, "unit": f"{name}-agent.service"}
    (resource,) = engine_resources(engine, {}, {**NVIDIA, "default": default})
    assert resource["path"] == f"/etc/rancher/{name}/config.yaml.d/zz-accel-fleet-nvidia.yaml"
    assert resource["restart"] == engine["unit"]
    assert yaml.safe_load(resource["content"]) == ({"default-runtime": "nvidia"} if default else {})


K3S = "/var/lib/rancher/k3s/agent/etc/containerd"


@pytest.mark.parametrize(("schema", "template"), [(2, "config.toml.tmpl"), (3, "config-v3.toml.tmpl")])
def test_k3s_gets_other_runtimes_through_its_template(schema, template):
    generated = (
        f'version = {schema}\n[plugins."{CRI[schema]}".containerd.runtimes.runc.options]\nSystemdCgroup = true\n'
    )
    after = configured("k3s", {f"{K3S}/config.toml": generated}, HABANA)
    assert after[f"{K3S}/config.toml"] == generated
    filled = tomllib.loads(after[f"{K3S}/{template}"].replace('{{ template "base" . }}', generated))
    options = filled["plugins"][CRI[schema]]["containerd"]["runtimes"]["habana"]["options"]
    assert options == {"SystemdCgroup": True, "BinaryName": HABANA["binary"]}


def test_microk8s_has_its_template_edited():
    path = "/var/snap/microk8s/current/args/containerd-template.toml"
    text = f'version = 2\n[plugins."{CRI[2]}".containerd.runtimes.runc]\nruntime_type = "${{RUNTIME_TYPE}}"\n'
    after = tomllib.loads(configured("microk8s", {path: text})[path])
    assert after["plugins"][CRI[2]]["containerd"]["runtimes"]["nvidia"] == {
        "runtime_type": "${RUNTIME_TYPE}",
        "options": {"BinaryName": BINARY},
    }


def test_podman_needs_no_file():
    assert configured("podman", {}) == {}


REFUSALS = {
    "k0s": ("k0s", {}, NVIDIA, {"socket": "unix:///run/k0s/containerd.sock"}, r"k0s \(unix:///run/k0s"),
    "unknown": ("unknown", {}, NVIDIA, {}, "not recognised"),
    "podman-without-cdi": ("podman", {}, HABANA, {}, "CDI"),
    "docker-comment": ("docker", {DAEMON: "{\n// ours\n}"}, NVIDIA, {}, "not valid JSON.*line 2"),
    "docker-list": ("docker", {DAEMON: "[]"}, NVIDIA, {}, "JSON object"),
    "docker-runtimes-list": ("docker", {DAEMON: '{"runtimes": []}'}, NVIDIA, {}, "runtimes is not an object"),
    "docker-snap": ("docker", {}, NVIDIA, {"unit": "snap.docker.dockerd.service"}, "snap"),
    "crio-overridden": ("crio", {f"{CRIO}.d/zzz": "crio.runtime.default_runtime = 'runc'"}, NVIDIA, {}, "zzz after"),
    "k3s-whole-template": ("k3s", {f"{K3S}/config.toml.tmpl": "version = 2"}, NVIDIA, {}, "replaces the whole"),
    "k3s-flag": ("k3s", {}, NVIDIA, {"default_runtime_flag": "crun"}, "--default-runtime crun"),
    "k3s-other-default": ("k3s", {}, {**HABANA, "default": True}, {}, "does not start with habana"),
    "k3s-never-started": ("k3s", {}, HABANA, {}, "Start it once"),
    "microk8s-missing": ("microk8s", {}, NVIDIA, {}, "missing or empty"),
}


@pytest.mark.parametrize(("name", "files", "runtime", "engine", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(name, files, runtime, engine, message):
    with pytest.raises(FleetError, match=message):
        configured(name, files, runtime, **engine)
