"""Whether a kubelet lives here, alone or inside a distribution, with its engine's socket and its cgroup driver."""

from __future__ import annotations

import re

from .._host import Host
from .daemons import Process, is_enabled, option, unit_command, unit_file
from .shapes import Kubelet
from .text import assignments, lines, words

PROCESSES = ("kubelet", "kubelite", "k3s", "k3s-server", "k3s-agent", "rke2", "k0s")
RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"
MICROK8S = "/var/snap/microk8s"

# Each distribution's units, and the socket of the containerd that it brings.
_DISTRIBUTIONS = {
    "rke2": (("rke2-server.service", "rke2-agent.service"), RANCHER_SOCKET),
    "k3s": (("k3s.service", "k3s-agent.service"), RANCHER_SOCKET),
    "microk8s": (("snap.microk8s.daemon-kubelite.service",), f"{MICROK8S}/common/run/containerd.sock"),
    "k0s": (("k0sworker.service", "k0scontroller.service"), "/run/k0s/containerd.sock"),
}
_ENDPOINT = "--container-runtime-endpoint"
_KUBEADM_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
_KUBEADM_CONFIG = "/var/lib/kubelet/config.yaml"
_POD_CGROUPS = {"systemd": "kubepods.slice", "cgroupfs": "kubepods"}


def read_kubelet(host: Host, running: list[Process]) -> Kubelet:
    alive = [process for process in running if process.name in PROCESSES]
    own = next((process for process in alive if process.name == "kubelet"), None)
    distribution = _distribution(host, alive)
    if distribution:
        unit = distribution_unit(host, distribution, alive)
        endpoint = _endpoint(host, own.argv) if own else None
        endpoint = endpoint or _embedded_endpoint(host, distribution, unit)
        configured_driver = None
    else:
        unit = "kubelet.service" if unit_file(host, "kubelet.service") else None
        saved = words(assignments(host, _KUBEADM_FLAGS).get("KUBELET_KUBEADM_ARGS", ""))
        argv = own.argv if own else [*saved, *unit_command(host, "kubelet.service")]
        endpoint, configured_driver = _endpoint(host, argv), _configured_cgroup_driver(host, argv)
    return {
        "present": bool(alive or unit or distribution) or any(map(host.exists, (_KUBEADM_FLAGS, _KUBEADM_CONFIG))),
        "running": bool(alive),
        "distribution": distribution,
        "unit": unit,
        "endpoint": endpoint,
        "cgroup_driver": (_cgroup_driver_in_use(host) if alive else None) or configured_driver,
    }


def distribution_unit(host: Host, name: str, running: list[Process]) -> str | None:
    """The unit of a Kubernetes distribution.

    RKE2 installs the units of both roles, so the one that runs wins, then the one that is enabled.
    """
    live = (process.unit for process in running if process.name.startswith(name) and process.unit)
    installed = [unit for unit in _DISTRIBUTIONS[name][0] if unit_file(host, unit)]
    return next(live, None) or max(installed, key=lambda unit: is_enabled(host, unit), default=None)


def rancher_setting(host: Host, name: str, unit: str | None, key: str) -> str | None:
    """A setting of k3s or RKE2: from the unit's flags, since they hide their arguments once they run, else files."""
    argv = unit_command(host, unit) if unit else []
    main = option(argv, "--config", "-c") or f"/etc/rancher/{name}/config.yaml"
    return option(argv, f"--{key}") or _yaml_value(host, [main, *host.glob(f"{main}.d/*.y*ml")], key)


def _distribution(host: Host, alive: list[Process]) -> str | None:
    """The Kubernetes distribution that brings the kubelet, if any. What runs wins over what is only installed."""
    for name, (units, _unused) in _DISTRIBUTIONS.items():
        if any(process.name.startswith(name) or process.unit in units for process in alive):
            return name
    if alive:
        return "microk8s" if any(process.name == "kubelite" for process in alive) else None
    if is_enabled(host, "kubelet.service"):
        return None
    return next((name for name in _DISTRIBUTIONS if distribution_unit(host, name, [])), None)


def _embedded_endpoint(host: Host, name: str, unit: str | None) -> str:
    chosen = None
    if name in ("k3s", "rke2"):
        chosen = rancher_setting(host, name, unit, _ENDPOINT[2:])
        flags = unit_command(host, unit) if unit else []
        if "--docker" in flags or rancher_setting(host, name, unit, "docker") == "true":
            chosen = "/run/k3s/cri-dockerd/cri-dockerd.sock"
    elif name == "microk8s":
        chosen = option(words(" ".join(lines(host, f"{MICROK8S}/current/args/kubelet"))), _ENDPOINT)
        chosen = chosen and chosen.replace("${SNAP_COMMON}", f"{MICROK8S}/common")
    return _url(chosen or _DISTRIBUTIONS[name][1])


def _config_files(host: Host, argv: list[str]) -> list[str]:
    folder = option(argv, "--config-dir")
    return [option(argv, "--config") or _KUBEADM_CONFIG, *(host.glob(f"{folder}/*.conf") if folder else ())]


def _endpoint(host: Host, argv: list[str]) -> str | None:
    found = option(argv, _ENDPOINT) or _yaml_value(host, _config_files(host, argv), "containerRuntimeEndpoint")
    return _url(found) if found else None


def _configured_cgroup_driver(host: Host, argv: list[str]) -> str | None:
    """The cgroup driver in the kubelet's flags or files.

    None where nothing names one: installers write the file late, so the kubelet's default is no evidence.
    """
    found = option(argv, "--cgroup-driver") or _yaml_value(host, _config_files(host, argv), "cgroupDriver")
    return found if found in _POD_CGROUPS else None


def _cgroup_driver_in_use(host: Host) -> str | None:
    """The running kubelet's cgroup driver, by the name of the pods' cgroup.

    Newer kubelets ask the engine for their driver, whatever their file says.
    """
    found = [
        driver
        for driver, group in _POD_CGROUPS.items()
        if host.exists(f"/sys/fs/cgroup/{group}") or host.exists(f"/sys/fs/cgroup/memory/{group}")
    ]
    return found[0] if len(found) == 1 else None


def _url(endpoint: str) -> str:
    return endpoint if "://" in endpoint else f"unix://{endpoint}"


def _yaml_value(host: Host, paths: list[str], key: str) -> str | None:
    """The last plain value of a key in YAML or JSON files. Nodes have no YAML library."""
    pattern = re.compile(rf"""(?:^|[{{,])\s*["']?{re.escape(key)}["']?\s*:[ \t]*["']?([^\s"',}}#]+)""")
    values = [value for path in paths for line in lines(host, path) for value in pattern.findall(line)]
    return values[-1] if values else None
