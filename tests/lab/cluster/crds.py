"""Custom resource definitions: the real ones where they are at hand, or else minimal ones that accept anything."""

import json
import os
from collections import namedtuple

import yaml

from tests.captures import SHARED

PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
UPSTREAM = SHARED / "upstream"


class Kind(namedtuple("Kind", "component group version kind plural scope")):
    @property
    def name(self):
        return f"{self.plural}.{self.group}"


KINDS = [
    Kind(*row.split())
    for row in """
    gpu-operator nvidia.com v1 ClusterPolicy clusterpolicies Cluster
    gpu-operator nvidia.com v1alpha1 NVIDIADriver nvidiadrivers Cluster
    gpu-operator nvidia.com v1alpha1 GPUCluster gpuclusters Cluster
    network-operator mellanox.com v1alpha1 NicClusterPolicy nicclusterpolicies Cluster
    network-operator mellanox.com v1alpha1 NicNodePolicy nicnodepolicies Cluster
    network-operator mellanox.com v1alpha1 MacvlanNetwork macvlannetworks Cluster
    network-operator mellanox.com v1alpha1 IPoIBNetwork ipoibnetworks Cluster
    network-operator mellanox.com v1alpha1 HostDeviceNetwork hostdevicenetworks Cluster
    network-operator k8s.cni.cncf.io v1 NetworkAttachmentDefinition network-attachment-definitions Namespaced
    nv-ipam nv-ipam.nvidia.com v1alpha1 IPPool ippools Namespaced
    sriov-network-operator sriovnetwork.openshift.io v1 SriovNetworkNodePolicy sriovnetworknodepolicies Namespaced
    sriov-network-operator sriovnetwork.openshift.io v1 SriovNetworkNodeState sriovnetworknodestates Namespaced
    sriov-network-operator sriovnetwork.openshift.io v1 SriovOperatorConfig sriovoperatorconfigs Namespaced
    sriov-network-operator sriovnetwork.openshift.io v1 SriovNetworkPoolConfig sriovnetworkpoolconfigs Namespaced
    sriov-network-operator sriovnetwork.openshift.io v1 SriovNetwork sriovnetworks Namespaced
    sriov-network-operator sriovnetwork.openshift.io v1 SriovIBNetwork sriovibnetworks Namespaced
    node-feature-discovery nfd.k8s-sigs.io v1alpha1 NodeFeatureRule nodefeaturerules Cluster
    node-feature-discovery nfd.k8s-sigs.io v1alpha1 NodeFeature nodefeatures Namespaced
    nodewright skyhook.nvidia.com v1alpha1 Skyhook skyhooks Cluster
    nodewright-renamed nodewright.nvidia.com v1alpha1 NodeWright nodewrights Cluster
    gaudi-base-operator habanalabs.habana.ai v1 ClusterPolicy clusterpolicies Cluster
    amd-gpu-operator amd.com v1alpha1 DeviceConfig deviceconfigs Namespaced
    kmm kmm.sigs.x-k8s.io v1beta1 Module modules Namespaced
    cert-manager cert-manager.io v1 Certificate certificates Namespaced
    cert-manager cert-manager.io v1 Issuer issuers Namespaced
    kueue kueue.x-k8s.io v1beta2 ClusterQueue clusterqueues Cluster
    kueue kueue.x-k8s.io v1beta2 Cohort cohorts Cluster
    kueue kueue.x-k8s.io v1beta2 LocalQueue localqueues Namespaced
    kueue kueue.x-k8s.io v1beta2 ResourceFlavor resourceflavors Cluster
    kueue kueue.x-k8s.io v1beta2 Topology topologies Cluster
    kueue kueue.x-k8s.io v1beta2 WorkloadPriorityClass workloadpriorityclasses Cluster
    olm operators.coreos.com v1alpha1 CatalogSource catalogsources Namespaced
    olm operators.coreos.com v1alpha1 ClusterServiceVersion clusterserviceversions Namespaced
    olm operators.coreos.com v1alpha1 InstallPlan installplans Namespaced
    olm operators.coreos.com v1alpha1 Subscription subscriptions Namespaced
    olm operators.coreos.com v1 OperatorGroup operatorgroups Namespaced
    openshift config.openshift.io v1 ClusterVersion clusterversions Cluster
    openshift-scc security.openshift.io v1 SecurityContextConstraints securitycontextconstraints Cluster
    openshift-nfd-operator nfd.openshift.io v1 NodeFeatureDiscovery nodefeaturediscoveries Namespaced
    prometheus-operator monitoring.coreos.com v1 ServiceMonitor servicemonitors Namespaced
    prometheus-operator monitoring.coreos.com v1 PrometheusRule prometheusrules Namespaced
    """.strip().splitlines()
]


def upstream(component, version=None):
    """A component's real files, by default its newest; None where there are none. LAB_UPSTREAM=0 hides them."""
    folders = sorted((UPSTREAM / component).glob(version or "*"))
    return folders[-1] if folders and os.environ.get("LAB_UPSTREAM") != "0" else None


def files(component, version=None):
    """The text of each file of definitions, by name."""
    if folder := upstream(component, version):
        return {path.name: path.read_text() for path in sorted((folder / "crds").iterdir())}
    found = {f"{kind.name}.yaml": json.dumps(minimal(kind)) for kind in KINDS if kind.component == component}
    if not found:
        raise LookupError(f"No definitions for {component}: it needs {UPSTREAM}.")
    return found


def documents(component, version=None):
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [each for text in files(component, version).values() for each in yaml.load_all(text, loader) if each]


def minimal(kind):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": kind.version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.name},
        "spec": {
            "group": kind.group,
            "scope": kind.scope,
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [{**version, "subresources": {"status": {}}}],
        },
    }


def install(api, definitions):
    for definition in definitions:
        api.apply(f"{PATH}/{definition['metadata']['name']}", definition)


def is_established(definition):
    conditions = (definition.get("status") or {}).get("conditions") or [] if definition.get("spec") else []
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)


def established(api):
    return all(map(is_established, api.items(PATH)))
