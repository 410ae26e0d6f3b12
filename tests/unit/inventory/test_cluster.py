"""The inventory plugin through ansible-inventory, against a server that only lists Nodes."""

import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.lab import PROJECT


def node(name, address="192.0.2.1", image="Ubuntu 24.04.1 LTS", **labels):
    status = {"nodeInfo": {"osImage": image}, "addresses": [{"type": "InternalIP", "address": address}]}
    return {"metadata": {"name": name, "labels": labels}, "spec": {}, "status": status}


NODES = {
    "own": [
        node("gpu", "192.0.2.7", "Ubuntu {{ 6 * 7 }}", **{"node.kubernetes.io/instance-type": "p5.48xlarge"}),
        node("rtx", **{"accel.fleet/model": "rtx-pro-6000", "rack": "b"}),
        node("plain"),
        node("cos", image="Container-Optimized OS from Google"),
        node("windows", **{"kubernetes.io/os": "windows"}),
    ],
    "odd": [node("odd", "-not an address")],
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        kinds = [{"name": "nodes", "kind": "Node", "namespaced": False}]
        body = json.dumps({"resources": kinds, "items": NODES[self.path.split("/")[1]]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def listing(folder, **files):
    """The inventory and the warnings that some plugin files give together."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        config = {
            "clusters": [{"name": name, "cluster": {"server": f"{url}/{name}"}} for name in NODES],
            "contexts": [{"name": name, "context": {"cluster": name}} for name in NODES],
            "current-context": "own",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        command = [Path(sys.executable).with_name("ansible-inventory"), "--list"]
        for name, options in files.items():
            path = folder / f"{name}.cluster.yml"
            path.write_text(
                json.dumps({"plugin": "accel.fleet.cluster", "name": name, "kubeconfig": "kubeconfig", **options})
            )
            command += ["-i", path]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("K8S_AUTH")}
        environment["ANSIBLE_INVENTORY_ENABLED"] = "auto"
        done = subprocess.run(command, cwd=PROJECT, env=environment, input="", capture_output=True, text=True)
        server.shutdown()
    return json.loads(done.stdout), " ".join(done.stderr.split())


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return listing(
        tmp_path_factory.mktemp("inventory"),
        first={"keyed_groups": [{"key": "kube_node.labels.rack", "prefix": "rack"}]},
        second={"prefix": "b-", "accelerators_only": True, "address": "name", "context": "own"},
        clash={},
        unnamed={"kubeconfig": ""},
        typo={"selecter": "a=b"},
        external={"prefix": "e-", "address": "ExternalIP"},
        garbled={"context": "odd"},
    )


def test_nodes_are_grouped_and_those_without_ssh_left_out(result):
    groups = {name: sorted(group.get("hosts", [])) for name, group in result[0].items()}
    assert groups["accel_clusters"] == ["first", "second"]
    assert groups["accel_nodes"] == ["b-gpu", "b-rtx", "gpu", "plain", "rtx"]
    assert groups["vendor_nvidia"] == ["b-gpu", "b-rtx", "gpu", "rtx"]
    assert groups["model_h100"] == ["b-gpu", "gpu"]
    assert groups["model_rtx_pro_6000"] == ["b-rtx", "rtx"]
    assert groups["cluster_second"] == ["b-gpu", "b-rtx", "second"]
    assert groups["rack_b"] == ["rtx"]


def test_a_node_and_its_cluster_see_the_same_kubeconfig(result):
    hosts = result[0]["_meta"]["hostvars"]
    assert hosts["gpu"]["accel_kubeconfig"] == hosts["first"]["accel_kubeconfig"]


@pytest.mark.parametrize(
    ("host", "key", "value"),
    [
        ("gpu", "ansible_host", "192.0.2.7"),
        ("b-gpu", "ansible_host", "gpu"),
        ("b-gpu", "accel_node_name", "gpu"),
        ("b-gpu", "accel_cluster", "second"),
        ("b-gpu", "accel_context", "own"),
    ],
)
def test_a_host_keeps_its_address_node_name_and_cluster(result, host, key, value):
    assert result[0]["_meta"]["hostvars"][host][key] in (value, {"__ansible_unsafe": value})


def test_what_a_node_says_of_itself_is_never_a_template(result):
    assert result[0]["_meta"]["hostvars"]["gpu"]["kube_node"]["os"]["name"] == {
        "__ansible_unsafe": "Ubuntu {{ 6 * 7 }}"
    }


@pytest.mark.parametrize(
    "message",
    [
        "Cluster first already uses the name gpu. Set prefix",
        "current context is never assumed",
        "selecter is not an option of accel.fleet.cluster. Did you mean selector?",
        "Node gpu has no usable ExternalIP",
        "Node odd has no usable InternalIP",
    ],
)
def test_a_bad_file_is_refused_with_its_cause(result, message):
    assert message in result[1]


def test_real_node_lists(shared, tmp_path, monkeypatch):
    for name, file in (("eks", "eks-8-nodes.json"), ("gke", "gke-4-nodes.json")):
        monkeypatch.setitem(NODES, name, json.loads((shared / "samples/k8s-nodes" / file).read_text())["items"])
    inventory, _ = listing(tmp_path, eks={"context": "eks"}, gke={"context": "gke"})
    assert len(inventory["model_v100"]["hosts"]) == 8
    assert inventory["accel_nodes"]["hosts"] == inventory["model_v100"]["hosts"]
    assert inventory["cluster_gke"]["hosts"] == ["gke"]
