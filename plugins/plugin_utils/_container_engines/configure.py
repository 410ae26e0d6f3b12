"""The files that give a container engine a vendor's runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import ContainerEngine
from ...module_utils._resources import Resource
from . import containerd, crio, docker, rancher
from .request import RuntimeRequest


def _podman(request: RuntimeRequest) -> list[Resource]:
    """Return no resources, since Podman reads CDI specifications by itself. Refuses a runtime without CDI."""
    if not request.cdi:
        raise FleetError(
            f"Podman gets accelerators through CDI, which is off or not offered for {request.name}. "
            "Use containerd, Docker or CRI-O."
        )
    return []


_ENGINES: dict[str, Callable[[RuntimeRequest], list[Resource]]] = {
    "containerd": containerd.configure,
    "docker": docker.configure,
    "crio": crio.configure,
    "podman": _podman,
    "k3s": rancher.configure,
    "rke2": rancher.configure,
    "microk8s": containerd.configure_microk8s,
}


def engine_resources(engine: ContainerEngine, files: Mapping[str, str | None], runtime: Resource) -> list[Resource]:
    """The resources that add a runtime to a container engine.

    They are of the types `file` (ours) and `edit` (someone else's), each with its whole new text.

    `engine` is the fact of that name, and `files` the text of the paths in its `files`. `runtime` has `name`, `binary`,
    `default` and `cdi`, and for CRI-O optionally `crio_name` and `crio_monitor_env`.
    """
    if engine["name"] not in _ENGINES:
        which = "an engine that was not recognised" if engine["name"] == "unknown" else engine["name"]
        raise FleetError(
            f"The kubelet starts containers through {which} ({engine.get('socket') or 'socket unknown'}), and "
            f"accel.fleet configures {', '.join(_ENGINES)}. Name one of these with the option engine, "
            "or set accel_toolkit_owner: operator."
        )
    return _ENGINES[engine["name"]](RuntimeRequest(engine, files, runtime))


def engine_probe(engine: ContainerEngine, runtime: Resource) -> Resource:
    """The resource that reads back from the engine whether it has the runtime."""
    request = RuntimeRequest(engine, {}, runtime)
    return {
        "type": "probe",
        "probe": "runtime",
        "runtime": request.name,
        "binary": request.binary,
        "default": request.default,
        "engine": engine["name"],
        "program": engine.get("binary"),
        "unit": engine.get("unit"),
        "config": engine.get("config"),
        "socket": engine.get("socket"),
        "cgroup_driver": engine.get("cgroup_driver"),
        "mismatch_runs": request.cgroup_mismatch_runs,
    }
