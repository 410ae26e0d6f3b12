import base64
import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts.foreign import read_foreign
from ansible_collections.accel.fleet.plugins.module_utils._host import Host


def process(pid, command, unit, name=None):
    argv = command.split()
    return {
        f"/proc/{pid}/comm": (name or argv[0].rpartition("/")[2]) + "\n",
        f"/proc/{pid}/cmdline": "\0".join(argv) + "\0",
        f"/proc/{pid}/cgroup": f"0::/system.slice/{unit}\n",
    }


def unit(name, command):
    return {f"/lib/systemd/system/{name}": f"[Service]\nExecStart={command}\n"}


def kubelet(flags=""):
    return process(90, f"/usr/bin/kubelet {flags}", "kubelet.service")


def at(socket):
    return kubelet(f"--container-runtime-endpoint=unix://{socket}")


DOCKER = {
    **process(10, "/usr/bin/containerd", "containerd.service"),
    **process(11, "/usr/bin/dockerd -H fd://", "docker.service"),
}
K3S = {**process(20, "k3s server", "k3s.service", "k3s-server"), **process(21, "containerd", "k3s.service")}
CRIO_CONFIG = "kind: KubeletConfiguration\r\ncontainerRuntimeEndpoint: 'unix:///var/run/crio/crio.sock' # ours\r\n"
CONTAINERD = ("containerd", "containerd.service")
CASES = {
    "no-kubelet": ({}, ("docker", "docker.service")),
    "kubelet-with-its-default": (kubelet(), CONTAINERD),
    "flag": (at("/run/containerd/containerd.sock"), CONTAINERD),
    "cri-dockerd": (at("/var/run/cri-dockerd.sock"), ("docker", "docker.service")),
    "yaml-file": ({**kubelet("--config /k.yaml"), "/k.yaml": "\ufeff" + CRIO_CONFIG}, ("crio", "crio.service")),
    "json-file": (
        {**kubelet("--config=/k.json"), "/k.json": '{"a":1,"containerRuntimeEndpoint":"unix:///run/crio/crio.sock"}'},
        ("crio", "crio.service"),
    ),
    "flag-beats-file": (
        {**at("/run/containerd/containerd.sock"), "/var/lib/kubelet/config.yaml": CRIO_CONFIG},
        CONTAINERD,
    ),
    "stopped-kubelet": (
        {"/var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=/crio.sock"'},
        ("crio", "crio.service"),
    ),
    "moved-socket": (
        {**at("/run/a.sock"), "/etc/containerd/config.toml": "[grpc]\naddress = '/run/a.sock'"},
        CONTAINERD,
    ),
    "foreign-socket": (at("/run/isulad.sock"), ("unknown", None)),
    "k3s": (K3S, ("k3s", "k3s.service")),
    "k3s-on-docker": (
        {**K3S, **unit("k3s.service", "/usr/local/bin/k3s \\\n  server \\\n\t'--docker' \\\n")},
        ("docker", "docker.service"),
    ),
    "k3s-on-the-hosts-containerd": (
        {**K3S, "/etc/rancher/k3s/config.yaml": "container-runtime-endpoint: /run/containerd/containerd.sock"},
        CONTAINERD,
    ),
    "rke2": (
        {**process(30, "rke2 agent", "rke2-agent.service"), **at("/run/k3s/containerd/containerd.sock")},
        ("rke2", "rke2-agent.service"),
    ),
    "stopped-rke2": (
        {
            **unit("rke2-server.service", "rke2 server"),
            **unit("rke2-agent.service", "rke2 agent"),
            "/etc/systemd/system/multi-user.target.wants/rke2-agent.service": "",
        },
        ("rke2", "rke2-agent.service"),
    ),
    "microk8s": (
        process(40, "kubelite", "snap.microk8s.daemon-kubelite.service"),
        ("microk8s", "snap.microk8s.daemon-containerd.service"),
    ),
    "k0s": ({**process(50, "k0s worker", "k0sworker.service"), **at("/run/k0s/containerd.sock")}, ("k0s", None)),
    "leftover-k3s": ({**unit("k3s.service", "k3s server"), **kubelet()}, CONTAINERD),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_beside_docker_the_kubelets_engine_is_found(tree, files, expected):
    engine = tree.write({**DOCKER, **files}).facts()["engine"]
    assert (engine["name"], engine["unit"]) == expected


def test_a_kubelet_inside_a_container_is_not_the_hosts(tree):
    tree.write({**DOCKER, **kubelet()})
    tree.link("/proc/1/ns/pid", "pid:[1]")
    tree.link("/proc/90/ns/pid", "pid:[2]")
    facts = tree.facts()
    assert (facts["kubelet"]["present"], facts["engine"]["name"]) == (False, "docker")


def test_a_chosen_engine_wins_and_podman_is_the_last_resort(tree):
    tree.write({"/usr/bin/podman": ""})
    (tree.root / "usr/bin/podman").chmod(0o755)
    assert tree.facts()["engine"]["name"] == "podman"
    assert tree.facts("crio")["engine"]["config"] == "/etc/crio/crio.conf"


def test_dockers_flags_come_from_drop_ins_and_environment_files_without_their_values(tree):
    drop_in = "[Service]\r\nEnvironmentFile=-/etc/default/docker\r\nExecStart=\r\n"
    drop_in += "ExecStart=/usr/bin/dockerd \\\r\n  --default-runtime=nvidia $OPTS\r\n"
    facts = tree.write(
        {
            **unit("docker.service", "/usr/bin/dockerd -H fd://"),
            "/etc/systemd/system/docker.service.d/dgx.conf": drop_in,
            "/etc/default/docker": 'OPTS="--config-file /srv/d.json --http-proxy=http://u:hunter2@proxy"',
        }
    ).facts()
    assert facts["engine"]["flags"] == ["--default-runtime", "--config-file", "--http-proxy"]
    assert facts["engine"]["files"] == ["/srv/d.json"]
    assert "hunter2" not in json.dumps(facts)


def test_containerds_files_travel_with_their_imports_and_outside_the_facts(tree):
    main = 'version = 2\nimports = [\n  "conf.d/*.toml", # ours\n  # "/off.toml",\n  "/none/*.toml"\n]\n# hunter2\n'
    files = {"/srv/c.toml": main, "/srv/conf.d/a.toml": "imports = ['/b.toml']", "/b.toml": "imports=['/srv/c.toml']"}
    facts = tree.write({**unit("containerd.service", "containerd -c /srv/c.toml"), **files, "/off.toml": ""}).facts()
    found = read_foreign(Host(str(tree.root)), facts)
    assert {path: base64.b64decode(data).decode() for path, data in found.items() if data is not None} == files
    absent = dict.fromkeys(["/etc/docker/daemon.json", "/etc/nvidia-container-runtime/config.toml"])
    assert read_foreign(Host(str(tree.root)), tree.facts("docker")) == absent
    assert "hunter2" not in json.dumps(facts)
