"""Real containerd and dockerd read the files that we write. They are Debian's builds, and no daemon is started."""

import json
import os
import subprocess
import tomllib

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._trials.containers import Containers

from tests.integration.debian import debian_program
from tests.lab.errors import must
from tests.unit.engines.helpers import BINARY, CRI, DAEMON, NVIDIA, configured, differences
from tests.unit.health.helpers import Scripted

SUITES = {"1.6": "bookworm", "1.7": "trixie", "2": "forky"}


class Containerd:
    def __init__(self, series, folder):
        self.program = debian_program(SUITES[series], "containerd", "containerd")
        self.version = must(self.program, "--version").split()[2].lstrip("v")
        self.main = str(folder / "config.toml")

    def dump(self, files):
        for path, text in files.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w", newline="") as file:
                file.write(text)
        return tomllib.loads(must(self.program, "--config", self.main, "config", "dump"))

    def check(self, files, runtime=NVIDIA):
        """The CRI settings as containerd sees them afterwards. Nothing but runtime keys may have moved."""
        before = self.dump(files)
        after = self.dump(configured("containerd", files, runtime, version=self.version, config=self.main))
        plugin = CRI[after["version"]]
        ours = ("enable_cdi", "containerd.default_runtime_name", "containerd.runtimes.nvidia.")
        ours += ("containerd.default_runtime.options.Runtime",)
        moved = {key: value for key, value in differences(before, after).items() if key != ("imports",)}
        # A runc table that we have to spell out loses the defaults that only repeat zero values.
        assert {
            key: value
            for key, value in moved.items()
            if not (key[:2] == ("plugins", plugin) and ".".join(key[2:]).startswith(ours))
            and not (key[2:5] == ("containerd", "runtimes", "runc") and not value)
        } == {}
        cri = after["plugins"][plugin]["containerd"]
        assert cri["runtimes"]["nvidia"]["options"]["BinaryName"] == BINARY
        assert cri["runtimes"][cri["default_runtime_name"]]["runtime_type"]
        return cri


SAMPLES = ["aks-v2-nvidia", "cloud-native-stack", "default-1.7", "eks-v2-nvidia", "eks-v2", "microk8s-template"]
PAIRS = [(name, series) for name in SAMPLES for series in SUITES]
PAIRS += [("toolkit-v1", "1.6"), ("toolkit-v1", "1.7"), ("eks-v3-nvidia", "2")]


@pytest.mark.parametrize(("name", "series"), PAIRS)
def test_containerd_accepts_every_sample(shared, tmp_path, name, series):
    containerd = Containerd(series, tmp_path)
    cri = containerd.check({containerd.main: (shared / f"samples/containerd/{name}.toml").read_text()})
    assert cri["default_runtime_name"] == "nvidia"


@pytest.mark.parametrize("series", SUITES)
@pytest.mark.parametrize("text", ["", "version = 2\r\n"], ids=["empty", "crlf"])
def test_runc_stays_the_default_unless_asked(tmp_path, series, text):
    containerd = Containerd(series, tmp_path)
    assert containerd.check({containerd.main: text}, {**NVIDIA, "default": False})["default_runtime_name"] == "runc"


@pytest.mark.parametrize("series", SUITES)
def test_settings_from_an_import_carry_over(tmp_path, series):
    containerd = Containerd(series, tmp_path)
    site = f'version = 2\n[plugins."{CRI[2]}".containerd.runtimes.runc]\n'
    site += 'runtime_type = "io.containerd.runc.v2"\noptions.SystemdCgroup = true\n'
    files = {containerd.main: f'version = 2\nimports = ["{tmp_path}/a/*.toml"]\n', f"{tmp_path}/a/site.toml": site}
    assert containerd.check(files)["runtimes"]["nvidia"]["options"]["SystemdCgroup"] is True


def test_containerd_2_does_ignore_the_version_1_file_that_we_refuse(tmp_path):
    containerd = Containerd("2", tmp_path)
    files = configured("containerd", {containerd.main: "oom_score = 0\n"}, config=containerd.main)
    assert "nvidia" not in containerd.dump(files)["plugins"][CRI[3]]["containerd"]["runtimes"]


def dockerd_says(folder, text, *flags):
    (folder / "daemon.json").write_text(text)
    argv = [debian_program("trixie", "docker.io", "dockerd"), "--validate", "--config-file", folder / "daemon.json"]
    return subprocess.run(
        [*argv, "--userland-proxy-path=/bin/true", *flags], capture_output=True, text=True, check=False
    ).stderr


@pytest.mark.parametrize("name", ["aks-nvidia", "minikube", "soperator", "toolkit"])
def test_dockerd_accepts_every_sample(shared, tmp_path, name):
    after = configured("docker", {DAEMON: (shared / f"samples/docker/{name}-daemon.json").read_text()})[DAEMON]
    assert json.loads(after)["default-runtime"] == "nvidia"
    assert "configuration OK" in dockerd_says(tmp_path, after)


@pytest.mark.parametrize("flag", ["--default-runtime=runc", "--host=fd://"])
def test_dockerd_does_refuse_what_we_refuse(tmp_path, flag):
    assert "both as a flag" in dockerd_says(tmp_path, configured("docker", {DAEMON: '{"hosts": []}'})[DAEMON], flag)


@pytest.mark.parametrize("vendor", ["nvidia", "amd", "intel"])
def test_dockers_client_takes_the_command_that_starts_a_test(tmp_path, vendor):
    host = Scripted(tmp_path, {"docker info": "{}"})
    _client, *words = Containers(host, "docker").command("image:1", vendor, {"A": "b c,d=e"}, {"/keys": "/ssh"})
    argv = [debian_program("trixie", "docker-cli", "docker"), f"--host=unix://{tmp_path}/no", f"--config={tmp_path}"]
    done = subprocess.run([*argv, *words, "-c", "true"], capture_output=True, text=True)
    assert "Cannot connect to the Docker daemon" in done.stderr
