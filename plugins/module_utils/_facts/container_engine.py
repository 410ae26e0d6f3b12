"""The container engine that the kubelet uses or, on a plain host, the one that its users do."""

from __future__ import annotations

import os
import re

from .._host import Host
from . import kubelet
from .daemons import Process, option, processes, unit_command, unit_file
from .shapes import ContainerEngine, EngineFacts, Kubelet
from .text import lines

ENGINES = ("containerd", "docker", "crio", "podman", "k3s", "rke2", "microk8s")

# Program, unit, configuration, and the flags that name another configuration.
_DAEMONS = {
    "containerd": ("containerd", "containerd.service", "/etc/containerd/config.toml", ("--config", "-c")),
    "docker": ("dockerd", "docker.service", "/etc/docker/daemon.json", ("--config-file",)),
    "crio": ("crio", "crio.service", "/etc/crio/crio.conf", ("--config", "-c")),
}
_SOCKETS = (
    ("/snap/microk8s/", "microk8s"),
    ("/run/k0s/", "k0s"),
    ("cri-dockerd.sock", "docker"),
    ("dockershim.sock", "docker"),
    ("crio.sock", "crio"),
    ("/run/containerd/containerd.sock", "containerd"),
)
_SNAP_DOCKER = "snap.docker.dockerd.service"


def read_engine(host: Host, chosen: str | None = None) -> EngineFacts:
    """The facts `kubelet` and `engine`. An engine that the user chose is described even if it is not installed."""
    running = processes(host, [*kubelet.PROCESSES, *(daemon[0] for daemon in _DAEMONS.values())])
    agent = kubelet.read_kubelet(host, running)
    detected = (
        _behind(host, agent, agent["endpoint"], running)
        if agent["endpoint"]
        else _installed(host, agent["present"], running)
    )
    name = detected if chosen in (None, "auto") else chosen
    if name is None:
        return {"kubelet": agent, "engine": None}
    for_kubelet = agent["present"] and name == detected
    engine: ContainerEngine = {
        "name": name,
        "version": None,
        "unit": None,
        "binary": None,
        "config": None,
        "files": [],
        "flags": [],
        "for_kubelet": for_kubelet,
        "socket": agent["endpoint"] if for_kubelet else None,
        "cgroup_driver": agent["cgroup_driver"] if for_kubelet else None,
        "cgroup_v1": host.exists("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
    }
    if name in _DAEMONS:
        engine.update(_daemon(host, name, running))
    elif name in ("k3s", "rke2"):
        engine.update(_rancher(host, name, running))
    elif name == "microk8s":
        template = f"{kubelet.MICROK8S}/current/args/containerd-template.toml"
        engine.update({"unit": "snap.microk8s.daemon-containerd.service", "config": template, "files": [template]})
    elif name == "podman":
        binary = host.which("podman")
        engine.update({"binary": binary, "version": _version(host, binary)})
    return {"kubelet": agent, "engine": engine}


def _behind(host: Host, agent: Kubelet, endpoint: str, running: list[Process]) -> str:
    socket = endpoint.partition("://")[2]
    if socket.endswith(kubelet.RANCHER_SOCKET):
        return "rke2" if agent["distribution"] == "rke2" else "k3s"
    known = next((name for mark, name in _SOCKETS if mark in socket), None)
    if known:
        return known
    for name in ("containerd", "crio"):
        argv = _command(host, name, running)
        config = option(argv, *_DAEMONS[name][3]) or _DAEMONS[name][2]
        quoted = re.findall(r"""["']([^"']*)["']""", " ".join(lines(host, config)))
        if socket in (*quoted, option(argv, "--address", "-a", "--listen")):
            return name
    return "unknown"


def _installed(host: Host, has_kubelet: bool, running: list[Process]) -> str | None:
    """The engine that is running, or else installed, where no kubelet names one.

    Docker brings a containerd of its own, which only a kubelet would use directly.
    """
    order = ("containerd", "crio", "docker") if has_kubelet else ("docker", "crio", "containerd")
    for name in order:
        if _process(name, running):
            return name
    for name in order:
        program, unit, _first, _unused = _DAEMONS[name]
        if unit_file(host, unit) or host.which(program) or (name == "docker" and unit_file(host, _SNAP_DOCKER)):
            return name
    # A tree beneath `root` may hold the configuration alone.
    configured = (name for name in order if not host.live and any(map(host.exists, _configuration(name))))
    return "podman" if host.which("podman") else next(configured, None)


def _configuration(name: str) -> tuple[str, str]:
    return _DAEMONS[name][2], f"{_DAEMONS[name][2]}.d"


def _process(name: str, running: list[Process]) -> Process | None:
    """An engine's running daemon, other than a containerd that Docker, k3s or their kin start for themselves."""
    program = _DAEMONS[name][0]
    owners = ("k3s", "rke2", "k0s", "snap.", "docker") if name == "containerd" else ()
    return next((p for p in running if p.name == program and not (p.unit or "").startswith(owners)), None)


def _command(host: Host, name: str, running: list[Process]) -> list[str]:
    """What a restart will run: the unit's command, unless that is a wrapper and the process shows more."""
    program, unit, _first, _unused = _DAEMONS[name]
    process = _process(name, running)
    argv = unit_command(host, (process and process.unit) or unit)
    if argv and os.path.basename(argv[0]) == program:
        return argv
    return process.argv if process else []


def _daemon(host: Host, name: str, running: list[Process]) -> ContainerEngine:
    program, unit, config, config_flags = _DAEMONS[name]
    process = _process(name, running)
    argv = _command(host, name, running)
    binary = (argv and host.which(argv[0])) or host.which(program)
    config = option(argv, *config_flags) or config
    if name == "docker" and not unit_file(host, unit) and unit_file(host, _SNAP_DOCKER):
        unit = _SNAP_DOCKER
    found: ContainerEngine = {
        "version": _version(host, binary),
        "unit": (process and process.unit) or unit,
        "binary": binary,
        "config": config,
        "files": _with_imports(host, config) if name == "containerd" else [config],
        # Only the names: a value may be a proxy's password.
        "flags": [word.partition("=")[0] for word in argv[1:] if word.startswith("-")],
    }
    if name == "crio":
        found["drop_ins"] = folder = option(argv, "--config-dir", "-d") or _configuration(name)[1]
        found["files"] += [path for path in host.glob(f"{folder}/*") if os.path.isfile(host.path(path))]
    return found


def _rancher(host: Host, name: str, running: list[Process]) -> ContainerEngine:
    unit = kubelet.distribution_unit(host, name, running)
    argv = unit_command(host, unit) if unit else []
    data = kubelet.rancher_setting(host, name, unit, "data-dir") or f"/var/lib/rancher/{name}"
    config = f"{data}/agent/etc/containerd/config.toml"
    return {
        "unit": unit,
        "config": config,
        "files": [config, f"{config}.tmpl", f"{os.path.dirname(config)}/config-v3.toml.tmpl"],
        "drop_ins": (option(argv, "--config", "-c") or f"/etc/rancher/{name}/config.yaml") + ".d",
        "default_runtime_flag": option(argv, "--default-runtime"),
    }


def _with_imports(host: Host, main: str) -> list[str]:
    """containerd's files. Nodes have no TOML parser: the controller decides what these mean."""
    found = [main]
    for path in found:
        listed = re.search(
            r"""^["']?imports["']?\s*=\s*\[(.*?)\]\s*(#.*?)?$""", "\n".join(lines(host, path)), re.M | re.S
        )
        for pattern in re.findall(r"""["']([^"'\n]+)["']""", listed.group(1) if listed else ""):
            matches = host.glob(os.path.normpath(os.path.join(os.path.dirname(path), pattern)))
            found.extend(match for match in matches if match not in found and os.path.isfile(host.path(match)))
    return found


def _version(host: Host, binary: str | None) -> str | None:
    """The version that an engine's program reports. A program beneath `root` is never run."""
    if not binary or not host.live:
        return None
    number = re.search(r"\sv?(\d+\.\d+\.\d+)", host.run([binary, "--version"], timeout=60).out)
    return number.group(1) if number else None
