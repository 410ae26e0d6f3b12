"""Run a test in the vendor's image, with the host's own Docker, Podman or containerd."""

from __future__ import annotations

from typing import Mapping

from .._facts.shapes import Facts
from .._hardware.vendors import VENDORS
from .._host import Host, Output

NAME = "accel-fleet-test"
_CLIENTS = {"docker": "docker", "podman": "podman", "containerd": "ctr"}
# The runtimes that give a container the devices and the driver's libraries. AMD's devices need none.
_RUNTIMES = {"nvidia": "nvidia", "intel": "habana"}
_SHARED_MEMORY = "8g"
_CAPABILITIES = ("IPC_LOCK", "SYS_CHROOT")


def client_of(host: Host, facts: Facts) -> str | None:
    engine = facts.get("engine")
    client = _CLIENTS.get(engine["name"]) if engine else None
    return client if client and host.which(client) else None


class Containers:
    def __init__(self, host: Host, client: str) -> None:
        self.host, self.client = host, client

    def has(self, image: str) -> bool:
        if self.client == "ctr":
            return image in self.host.run(["ctr", "images", "list", "--quiet"]).out.split()
        return self.host.run([self.client, "image", "inspect", image]).ok

    def pull(self, image: str, seconds: float) -> Output:
        verb = ["images", "pull", "--hosts-dir", "/etc/containerd/certs.d"] if self.client == "ctr" else ["pull"]
        # ctr draws its progress anew many times a second.
        return self.host.run(["sh", "-c", '"$@" >/dev/null', "sh", self.client, *verb, image], seconds)

    def remove_image(self, image: str) -> None:
        self.host.run([self.client, *(["images", "rm", "--sync"] if self.client == "ctr" else ["rmi"]), image], 600)

    def remove_container(self) -> None:
        """A container is the engine's child, so it outlives the client that started it."""
        if self.client == "ctr":
            self.host.run(["ctr", "tasks", "rm", "--force", NAME])
            self.host.run(["ctr", "containers", "rm", NAME])
        else:
            self.host.run([self.client, "rm", "--force", NAME])

    def command(self, image: str, vendor: str, env: Mapping[str, str], mounts: Mapping[str, str]) -> list[str]:
        """A command that runs bash there, on the host's network. Its arguments follow. Mounts are read-only."""
        patterns = ["/dev/infiniband/*", *(["/dev/kfd", "/dev/dri/*"] if vendor == "amd" else [])]
        devices = [path for each in patterns for path in self.host.glob(each) if not self.host.glob(f"{path}/")]
        variables = {**env, VENDORS[vendor].visible_devices: "all"} if vendor in _RUNTIMES else env
        argv = [self.client, "run", "--rm", *(f"--device={path}" for path in devices), *self._accelerators(vendor)]
        argv += [f"--env={name}={value}" for name, value in variables.items()]
        if self.client == "ctr":
            argv += [
                f"--mount=type=bind,src={source},dst={target},options=rbind:ro" for source, target in mounts.items()
            ]
            argv += [f"--mount=type=tmpfs,src=shm,dst=/dev/shm,options=rw:size={_SHARED_MEMORY}", "--net-host"]
            return [*argv, *(f"--cap-add=CAP_{name}" for name in _CAPABILITIES), image, NAME, "bash"]
        argv += [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
        argv += [f"--shm-size={_SHARED_MEMORY}", "--network=host", "--security-opt=label=disable", f"--name={NAME}"]
        return [*argv, *(f"--cap-add={name}" for name in _CAPABILITIES), "--entrypoint=bash", image]

    def _accelerators(self, vendor: str) -> list[str]:
        runtime = _RUNTIMES.get(vendor)
        if runtime is None:
            return []
        program = self.host.which(f"{runtime}-container-runtime") or f"{runtime}-container-runtime"
        if self.client == "ctr":
            return [f"--runc-binary={program}"]
        if self.client == "podman":
            return ["--device=nvidia.com/gpu=all"] if vendor == "nvidia" else [f"--runtime={program}"]
        known = f'"{runtime}"' in self.host.run(["docker", "info", "--format={{json .Runtimes}}"], 60).out
        return [f"--runtime={runtime}"] if known or vendor != "nvidia" else ["--gpus=all"]
