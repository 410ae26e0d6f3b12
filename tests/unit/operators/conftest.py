"""A cluster that is only a list of objects, for the decisions that need no server."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._base import scratch
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import Change
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.guard import Guard
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.converge import OperatorRun
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.installer import InstallPlan
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.site import Site

SERVICES = {
    "eks": {"eks.amazonaws.com/nodegroup": "a", "node.kubernetes.io/instance-type": "p5.48xlarge"},
    "gke": {"cloud.google.com/gke-nodepool": "a", "cloud.google.com/gke-accelerator": "nvidia-h100-80gb"},
    "aks": {"kubernetes.azure.com/cluster": "a", "node.kubernetes.io/instance-type": "Standard_ND96isr_H100_v5"},
    "oke": {"oke.oraclecloud.com/pool.name": "a", "node.kubernetes.io/instance-type": "BM.GPU.H100.8"},
}
SYSTEMS = {"gke": "Container-Optimized OS from Google", "oke": "Oracle Linux Server 8.10"}


class Objects:
    check_mode = False
    target = "the cluster"

    def __init__(self, objects):
        self.objects, self.guard = list(objects), Guard()

    def version(self):
        return "v1.34.3"

    def serves(self, api_version, kind):
        return bool(self.list(api_version, kind))

    def each(self, api_version, kind, namespace=None, **filters):
        return iter(self.list(api_version, kind, **filters))

    def list(self, api_version, kind, namespace=None, **filters):
        found = [obj for obj in self.objects if (obj["apiVersion"], obj["kind"]) == (api_version, kind)]
        # Several features keep ConfigMaps, and each knows its own by a label.
        key = (filters.get("labels") or "").partition(",")[0].partition("=")[0] if kind == "ConfigMap" else ""
        return [obj for obj in found if not key or key in obj["metadata"].get("labels", {})]

    def get(self, api_version, kind, name, namespace=None):
        return next((obj for obj in self.list(api_version, kind) if obj["metadata"]["name"] == name), None)

    def live(self, obj):
        return self.get(obj["apiVersion"], obj["kind"], obj["metadata"]["name"])


def node(name="gpu", service=None, model="h100", system=None, owner=None, nics=False, labels=None, offers=None):
    """With `owner`, a node that the nodes playbook has recorded."""
    own = dict(SERVICES.get(service) or ({"nvidia.com/gpu.product": model} if model else {}))
    annotations = {}
    if owner:
        own |= {f"accel.fleet/{part}-owner": owner for part in ("driver", "toolkit", "rdma")}
        own["accel.fleet/tuning-owner"] = "host"
        annotations["accel.fleet/node"] = json.dumps({"format": 1, "accelerators": 8, "state": "verified"})
    if nics:
        own["feature.node.kubernetes.io/pci-15b3.present"] = "true"
    info = {
        "osImage": system or SYSTEMS.get(service, "Ubuntu 24.04.1 LTS"),
        "kubeletVersion": f"v1.34.1+{service}1" if service in ("rke2", "k3s", "k0s") else "v1.34.1",
        "kernelVersion": "6.8.0-51-generic",
        "containerRuntimeVersion": "containerd://2.0.6",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": own | (labels or {}), "annotations": annotations},
        "status": {"nodeInfo": info, "allocatable": offers or {}, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def site(*objects, ssh_hosts=None, check_mode=False, **variables):
    cluster = Objects(objects)
    cluster.check_mode = check_mode
    return Site(cluster, variables, helm=None, ssh_host=(ssh_hosts or {}).get)


def job(on="gpu", **metadata):
    container = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
    metadata = {"name": "train", "namespace": "team", **metadata}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": on, "containers": [container]},
    }


def withheld(operator, before, after):
    """Why the gate withholds this change of an object, or None."""
    run = OperatorRun(operator)
    return operator.site.gate.withholds(run._disruptions([Change(before, after)]))


@pytest.fixture(autouse=True)
def own_ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "constants", SimpleNamespace(DEFAULT_LOCAL_TMP=str(tmp_path)))


@pytest.fixture
def make():
    return SimpleNamespace(node=node, site=site, job=job, plan=InstallPlan)
