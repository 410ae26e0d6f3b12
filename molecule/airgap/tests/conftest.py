"""Two worlds behind two proxies: the vendors' sites, which only the mirroring tools reach, and the site's mirror."""

import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest

from tests.lab import PROJECT, prerequisites
from tests.lab.gateway import Gateway
from tests.lab.guest.files import load
from tests.lab.mirror import GATEWAY

MANUAL = PROJECT / "docs/air-gap.md"
CHARTS = {
    "helm.ngc.nvidia.com/nvidia": ["gpu-operator", "network-operator"],
    "helm.ngc.nvidia.com/nvidia/skyhook": ["skyhook-operator"],
}


def file_under(folder):
    return lambda path: (folder / path).read_bytes() if (folder / path).is_file() else None


@pytest.fixture(scope="session")
def vendors(lab, tmp_path_factory):
    folder, helm = tmp_path_factory.mktemp("vendors"), lab.cluster.bin / "helm"
    for path, names in CHARTS.items():
        subprocess.run([helm, "package", *map(lab.cluster.chart, names), "-d", folder / path], check=True)
        subprocess.run([helm, "repo", "index", folder / path], check=True)
    server = f"http://127.0.0.1:{load(lab.folder / 'ports.json')['mirror']}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def content(path):
        try:
            return file_under(folder)(path) or direct.open(f"{server}/{path}").read()
        except urllib.error.HTTPError:
            return None

    with Gateway(folder / "tls", content) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def site(lab, vendors, tmp_path_factory):
    """`play` runs a playbook inside the site. `follow` runs one of the manual's blocks of commands, outside."""
    prerequisites.install("mirroring")
    folder = tmp_path_factory.mktemp("site")
    served = folder / "www/mirror.site.example"
    served.mkdir(parents=True)
    with Gateway(folder / "tls", file_under(folder / "www")) as gateway:
        shared = {"accel_ca_file": str(gateway.ca_file), "accel_report_dir": str(folder)}
        groups = {
            "accel_nodes": {"vars": {**shared, "accel_proxy": gateway.url(GATEWAY)}},
            "accel_clusters": {"vars": {**shared, "accel_proxy": gateway.url()}},
        }
        (folder / "site.json").write_text(json.dumps(groups))
        (folder / "wgetrc").write_text(f"ca_certificate = {vendors.ca_file}\n")
        (folder / "dnf.conf").write_text(f"[main]\nsslcacert={vendors.ca_file}\nreposdir=\ncachedir={folder}/dnf\n")
        outside = {
            "PATH": f"{lab.cluster.bin}:{os.environ['PATH']}",
            "HOME": str(folder),
            "LISTS": str(folder / "mirror"),
            **dict.fromkeys(("http_proxy", "https_proxy"), vendors.url()),
            "SSL_CERT_FILE": str(vendors.ca_file),
            "WGETRC": str(folder / "wgetrc"),
        }

        def follow(heading):
            commands = re.search(rf"(?s)### {heading}\n.*?```sh\n(.*?)```", MANUAL.read_text())[1]
            script = commands.replace("dnf ", f"dnf --config={folder}/dnf.conf ")
            done = subprocess.run(["bash", "-ec", script], cwd=served, env=outside, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        yield SimpleNamespace(
            gateway=gateway,
            lists=folder / "mirror",
            follow=follow,
            play=lambda *arguments: lab.playbook("-i", folder / "site.json", *arguments),
        )
