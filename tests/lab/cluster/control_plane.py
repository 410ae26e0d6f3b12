"""The files and command lines of etcd, the API server, the scheduler and the controller manager."""

import base64
import datetime
import ipaddress
import json
import os
import sys

from .. import PROJECT
from . import tools
from .shapes import SHAPES

# No node lifecycle controller: the stand-in kubelet sends no heartbeats, and sets that controller's taints itself.
CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,endpointslice,garbagecollector,job,namespace,"
    "podgc,replicaset,resource-claim-controller,resourcequota,root-ca-cert-publisher,"
    "serviceaccount,statefulset,ttl-after-finished"
)
INTERNAL_USERS = ["lab", "system:kube-scheduler", "system:kube-controller-manager"]


def write_files(folder, settings):
    write_certificate(folder)
    users = settings["users"]
    rows = [f'{user["token"]},{name},{name},"{",".join(user["groups"])}"\n' for name, user in users.items()]
    (folder / "tokens.csv").write_text("".join(rows))
    for name, user in users.items():
        write_kubeconfig(kubeconfig(folder, name), settings["ports"]["apiserver"], folder, user["token"])
    rules = [
        {"level": "None", "users": [*INTERNAL_USERS, "system:apiserver"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
    (folder / "audit-policy.json").write_text(json.dumps(policy))
    admission = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": SHAPES[settings["shape"]].get("admission", []),
    }
    (folder / "admission.json").write_text(json.dumps(admission))
    _write_egress(folder)


def _write_egress(folder):
    """With container nodes, all that the API server dials in the cluster goes through the lab's tunnel."""
    tunnel, selections = folder / "tunnel.sock", []
    if tunnel.exists():
        # A socket's path holds 108 bytes.
        transport = {"uds": {"udsName": os.path.relpath(tunnel.resolve(), PROJECT)}}
        selections = [{"name": "cluster", "connection": {"proxyProtocol": "HTTPConnect", "transport": transport}}]
    kind = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
    (folder / "egress.json").write_text(json.dumps({**kind, "egressSelections": selections}))


def kubeconfig(folder, user):
    return folder / ("kubeconfig" if user == "admin" else f"kubeconfig-{user.replace(':', '-')}")


def commands(folder, settings):
    """Every process of a cluster, in starting order."""
    programs, ports = tools.programs(), settings["ports"]
    etcd, peer = (f"http://127.0.0.1:{ports[name]}" for name in ("etcd", "peer"))
    mutating = [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]
    client = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"]
    return {
        "etcd": [
            programs / "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--log-level=error",
        ],
        "apiserver": [
            programs / "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={ports['apiserver']}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--tls-cert-file={folder}/server.crt",
            f"--tls-private-key-file={folder}/server.key",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={folder}/server.crt",
            f"--service-account-signing-key-file={folder}/server.key",
            "--allow-privileged",
            "--kubelet-preferred-address-types=InternalIP",
            f"--admission-control-config-file={folder}/admission.json",
            f"--egress-selector-config-file={folder}/egress.json",
            f"--audit-policy-file={folder}/audit-policy.json",
            f"--audit-log-path={folder}/logs/audit.log",
            "--enable-priority-and-fairness=false",
            "--enable-aggregator-routing",  # So that no webhook dials a Service address.
            "--profiling=false",
            *(mutating if settings["mutating_policies"] else []),
        ],
        "scheduler": [programs / "kube-scheduler", f"--kubeconfig={kubeconfig(folder, INTERNAL_USERS[1])}", *client],
        "controller-manager": [
            programs / "kube-controller-manager",
            f"--kubeconfig={kubeconfig(folder, INTERNAL_USERS[2])}",
            f"--root-ca-file={folder}/server.crt",
            f"--controllers={CONTROLLERS}",
            *client,
        ],
        "standins": [sys.executable, "-u", "-m", f"{__package__}.standins", folder],
    }


def write_kubeconfig(path, port, folder, token):
    authority = base64.b64encode((folder / "server.crt").read_bytes()).decode()
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": authority}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "lab", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    }
    path.touch(mode=0o600)
    path.write_text(json.dumps(config, indent=1))


def write_certificate(folder):
    """One self-signed key pair serves the API, the kubelet's logs and service account tokens."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    if (folder / "server.crt").exists():
        return
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "lab")])
    now = datetime.datetime.now(datetime.UTC)
    signing = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(signing, True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    (folder / "server.key").touch(mode=0o600)
    (folder / "server.key").write_bytes(private)
    (folder / "server.crt").write_bytes(certificate.public_bytes(pem))
