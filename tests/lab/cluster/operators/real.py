"""Run an operator's real controller, given by its path, in place of the stand-in.

The program runs for as long as its operator's Deployment has a ready pod, with that Deployment's environment, the lab's
kubeconfig and listeners on loopback. The lab goes on simulating the pods that it makes.
"""

import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import control_plane, operands
from ..outcome import initializing
from ..processes import Process, free_ports
from ..world import dig, digest, labels
from . import gpu, network

LISTENERS = ["--metrics-bind-address={metrics}", "--health-probe-bind-address={probes}"]
MOUNTS = 'mount --bind "$0" /opt && mount --bind "$0/run" /var/run && exec "$@"'


@dataclass(frozen=True)
class Controller:
    variable: str  # Names the program. With _SOURCE after it, the checkout that has its `files`.
    image: str
    arguments: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)  # Folder of the checkout: where it appears under /opt.
    roles: Mapping[str, str] = field(default_factory=dict)  # Pattern of a DaemonSet's name: the operand's role.
    config: str = ""  # The text of /opt/config.yaml.


CONTROLLERS = {
    "gpu": Controller(
        "LAB_GPU_OPERATOR",
        "gpu-operator",
        LISTENERS,
        {"OPERATOR_NAMESPACE": "{namespace}"},
        {"assets": "gpu-operator", "manifests": "gpu-operator/manifests"},
        {name: gate for gate, (name, _, _) in (gpu.OPERANDS | gpu.DRA_OPERANDS).items()}
        | {"nvidia-driver-daemonset.*|nvidia-v?gpu-driver-.*": "driver"},
    ),
    "network": Controller(
        "LAB_NETWORK_OPERATOR",
        "network-operator",
        LISTENERS,
        {"POD_NAMESPACE": "{namespace}", "STATE_MANIFEST_BASE_DIR": "/opt/manifests", "ENABLE_WEBHOOKS": "false"},
        {"manifests": "manifests"},
        {f"{name}.*": role for role, name, _, _ in network.OPERANDS.values()},
    ),
    "amd": Controller(
        "LAB_AMD_OPERATOR",
        "amd-gpu-operator",
        ["--config=/opt/config.yaml"],
        {"OPERATOR_NAMESPACE": "{namespace}"},
        roles={f".*-{role}": role for role in ("device-plugin", "node-labeller", "metrics-exporter", "dra-driver")},
        config="healthProbeBindAddress: {probes}\nmetricsBindAddress: {metrics}\n",
    ),
    "nodewright": Controller(
        "LAB_NODEWRIGHT",
        "(skyhook|nodewright)/operator",
        environment={
            "NAMESPACE": "{namespace}",
            "METRICS_PORT": "{metrics}",
            "PROBE_PORT": "{probes}",
            "ENABLE_WEBHOOKS": "false",
            "LEADER_ELECTION": "false",
        },
    ),
}


def chosen():
    """The names of the controllers that the environment gives a program for."""
    return [name for name, controller in CONTROLLERS.items() if os.environ.get(controller.variable)]


def check():
    """Raise ValueError for a path that cannot work."""
    for controller in (CONTROLLERS[name] for name in chosen()):
        program = Path(os.environ[controller.variable])
        if not (program.is_absolute() and program.is_file() and os.access(program, os.X_OK)):
            raise ValueError(f"{controller.variable} is {program}. Set it to the absolute path of the program.")
        source = Path(os.environ.get(f"{controller.variable}_SOURCE", ""))
        if not all(source.is_absolute() and (source / folder).is_dir() for folder in controller.files):
            folders = " and ".join(controller.files)
            raise ValueError(f"Set {controller.variable}_SOURCE to the absolute path of the checkout with {folders}.")


def replaces(world, name):
    """Whether the real controller has the stand-in's job. Not on OpenShift, whose own APIs the lab lacks."""
    return name in chosen() and world.shape != "openshift"


def reconcile(world):
    for name in CONTROLLERS:
        if replaces(world, name):
            _supervise(world, name)
    if replaces(world, "gpu"):
        _hurry_upgrades(world)
    for pod in world.list("pods"):
        if role := _missing_role(world, pod):
            world.patch("pods", pod, {"metadata": {"labels": {operands.ROLE: role}}})


def _hurry_upgrades(world):
    """The GPU Operator's upgrade controller looks every two minutes, and whenever this label changes on any node."""
    skip, state = "nvidia.com/gpu-driver-upgrade.skip", "nvidia.com/gpu-driver-upgrade-state"
    nodes = [node for node in world.list("nodes") if labels(node).get(skip) != "true"]
    if node := next((each for each in nodes if labels(each).get(state, "upgrade-done") != "upgrade-done"), None):
        world.patch("nodes", node, {"metadata": {"labels": {skip: "false" if int(time.time()) % 2 else None}}})
        operands.look_again(world)


def run(pod, node, world):
    return initializing("the lab is about to take this pod on") if _missing_role(world, pod) else None


def _missing_role(world, pod):
    """The role that a real controller's pod is yet to be labelled with, by which the stand-ins know their pods."""
    owner = next(iter(pod["metadata"].get("ownerReferences", [])), {})
    if owner.get("kind") != "DaemonSet" or operands.ROLE in labels(pod):
        return None
    for name, controller in CONTROLLERS.items():
        if replaces(world, name) and world.memory.get(("real namespace", name)) == pod["metadata"]["namespace"]:
            for pattern, role in controller.roles.items():
                if re.fullmatch(pattern, owner["name"]):
                    return f"{name}.{role}"
    return None


def _supervise(world, name):
    """Start the program, and start it again when it has ended or its Deployment has changed."""
    process = Process(world.folder, f"{name}-controller")
    deployment = operands.operator(world, CONTROLLERS[name].image)
    revision = deployment and digest(deployment["spec"]["template"])
    if world.memory.get(("real revision", name)) != revision:
        process.stop()
        world.memory["real revision", name] = revision
    if deployment and not process.pid:
        check()
        world.memory["real namespace", name] = deployment["metadata"]["namespace"]
        process.start(_command(world, name, deployment), world.folder)


def cut_off():
    """Go never sends loopback through a proxy, so this cuts off all else. The Network Operator would ask a registry."""
    return dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{free_ports(1)[0]}") | {"NO_PROXY": ""}


def _command(world, name, deployment):
    """The program ends with the stand-ins.

    It gets an /opt of its own, where the GPU Operator insists on its files, and a /var/run, where AMD's wants a token.
    """
    controller, opt = CONTROLLERS[name], world.folder / "controllers" / name
    opt.mkdir(parents=True, exist_ok=True)
    for folder, place in controller.files.items():
        shutil.copytree(Path(os.environ[f"{controller.variable}_SOURCE"], folder), opt / place, dirs_exist_ok=True)
    metrics, probes = (f"127.0.0.1:{port}" for port in free_ports(2))
    fields = {"namespace": deployment["metadata"]["namespace"], "metrics": metrics, "probes": probes}
    (opt / "config.yaml").write_text(controller.config.format(**fields))
    account = opt / "run/secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True, exist_ok=True)
    (account / "token").write_text(world.api.token)
    shutil.copy(world.folder / "server.crt", account / "ca.crt")
    containers = dig(deployment, "spec.template.spec.containers")
    container = next(each for each in containers if re.search(controller.image, each["image"]))
    environment = {key: value for key, value in operands.environment(container).items() if value is not None}
    environment |= {key: value.format(**fields) for key, value in controller.environment.items()}
    environment["KUBECONFIG"] = control_plane.kubeconfig(world.folder, "lab")
    environment |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": world.api.port}
    environment |= cut_off()
    return [
        *("unshare", "--map-root-user", "--mount", "sh", "-c", MOUNTS, opt),
        *("setpriv", "--pdeathsig", "KILL", "env", "-i", *(f"{key}={value}" for key, value in environment.items())),
        os.environ[controller.variable],
        *(argument.format(**fields) for argument in controller.arguments),
    ]
