"""Kueue: its real controller where LAB_KUEUE names one, and else a stand-in that only calls each queue active.

The real one comes with the chart of its checkout, LAB_KUEUE_SOURCE, whose webhooks are pointed at loopback. It runs
under the chart's service account, with the release's configuration, for as long as its Deployment has a ready pod.
"""

import base64
import os
import re
import shutil
from pathlib import Path

import yaml

from .. import control_plane, operands
from ..processes import Process, free_ports
from ..world import dig, digest
from .real import cut_off

SERVICE = re.compile(r"^( +)service:\n(?: +name(?:space)?: .*\n)+ +path: (\S+)\n", re.MULTILINE)
# It insists on a certificate for its metrics at this path.
MOUNT = 'mount --bind "$0" /etc && exec "$@"'


def is_real():
    return bool(os.environ.get("LAB_KUEUE"))


def real_chart(folder):
    target = folder / "charts/kueue-real"
    source = Path(os.environ.get("LAB_KUEUE_SOURCE", ""), "charts/kueue")
    if not (source.is_absolute() and source.is_dir() and os.access(os.environ["LAB_KUEUE"], os.X_OK)):
        raise ValueError("Set LAB_KUEUE to Kueue's program and LAB_KUEUE_SOURCE to its checkout, as absolute paths.")
    if not target.exists():
        shutil.copytree(source, target)
        (port,), hooks = free_ports(1), target / "templates/webhook/manifests.yaml"
        authority = base64.b64encode((folder / "server.crt").read_bytes()).decode()
        hooks.write_text(
            SERVICE.sub(rf"\1url: https://127.0.0.1:{port}\2\n\1caBundle: {authority}\n", hooks.read_text())
        )
        (folder / "kueue.port").write_text(str(port))
    return target


def reconcile(world):
    deployment = operands.operator(world, "kueue/kueue")
    if is_real():
        _supervise(world, deployment)
    elif deployment:
        for queue in world.list("clusterqueues.kueue.x-k8s.io"):
            active = {"type": "Active", "status": "True", "reason": "Ready", "message": "Can admit new workloads"}
            world.set_status("clusterqueues.kueue.x-k8s.io", queue, {"conditions": [active]})


def _supervise(world, deployment):
    process = Process(world.folder, "kueue-controller")
    revision = deployment and deployment["spec"]["replicas"] and digest(deployment["spec"]["template"])
    if world.memory.get("kueue revision") != revision:
        process.stop()
        world.memory["kueue revision"] = revision
    if revision and not process.pid:
        process.start(_command(world, deployment), world.folder)


def _command(world, deployment):
    home, namespace = world.folder / "controllers/kueue", deployment["metadata"]["namespace"]
    certificates, pod = home / "kueue/metrics/certs", deployment["spec"]["template"]["spec"]
    certificates.mkdir(parents=True, exist_ok=True)
    for suffix in ("crt", "key"):
        shutil.copy(world.folder / f"server.{suffix}", certificates / f"tls.{suffix}")
    text = dig(world.get("configmaps", "kueue-manager-config", namespace), "data")["controller_manager_config.yaml"]
    metrics, probes = (f"127.0.0.1:{port}" for port in free_ports(2))
    port = int((world.folder / "kueue.port").read_text())
    config = yaml.safe_load(text) | {
        "namespace": namespace,
        "health": {"healthProbeBindAddress": probes},
        "metrics": {"bindAddress": metrics},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(certificates)},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
    }
    (home / "config.yaml").write_text(yaml.safe_dump(config))
    account = f"/api/v1/namespaces/{namespace}/serviceaccounts/{pod['serviceAccountName']}"
    token = world.api.post(f"{account}/token", {"spec": {"expirationSeconds": 86400}})["status"]["token"]
    control_plane.write_kubeconfig(home / "kubeconfig", world.api.port, world.folder, token)
    arguments = [word for word in pod["containers"][0]["args"] if not word.startswith("--config")]
    if not any("VisibilityOnDemand=false" in word for word in arguments):
        raise ValueError("Kueue's visibility server would listen on every address.")
    environment = {"KUBECONFIG": home / "kubeconfig", "HOME": home, "USER": "root", **cut_off()}
    return [
        *("unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, home),
        *("setpriv", "--pdeathsig", "KILL", "env", "-i", *(f"{key}={value}" for key, value in environment.items())),
        *(os.environ["LAB_KUEUE"], f"--config={home}/config.yaml", *arguments),
    ]
