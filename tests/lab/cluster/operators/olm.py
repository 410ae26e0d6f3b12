"""OpenShift's Operator Lifecycle Manager: Subscription, InstallPlan, ClusterServiceVersion, Deployment."""

import json
from pathlib import Path

import yaml

from .. import crds
from ..world import KINDS, dig, digest, labels, now, path_of

CATALOG = yaml.safe_load((Path(__file__).parents[1] / "catalog.yml").read_text())
SOURCES, VERSIONS, PLANS, SUBSCRIPTIONS, GROUPS = (
    f"{plural}.operators.coreos.com"
    for plural in ("catalogsources", "clusterserviceversions", "installplans", "subscriptions", "operatorgroups")
)
MARKETPLACE = "openshift-marketplace"
MODES = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"]
BUILT_IN = {package["source"] for package in CATALOG.values()}


def furnish(cluster):
    """What OpenShift has before any operator is installed."""
    api = cluster.api
    crds.install(api, [crds.minimal(x) for x in crds.KINDS if x.group in ("k8s.cni.cncf.io", "monitoring.coreos.com")])
    cluster.install_crds("olm", "openshift", "openshift-scc")
    api.apply(f"/api/v1/namespaces/{MARKETPLACE}", {"apiVersion": "v1", "kind": "Namespace"})

    def apply(resource, name, namespace, **fields):
        version, kind = KINDS[resource]
        api.apply(path_of(resource, name, namespace), {"apiVersion": version, "kind": kind, **fields})

    for source in BUILT_IN:
        apply(SOURCES, source, MARKETPLACE, spec={"sourceType": "grpc", "image": f"lab/{source}"})
    versions = "clusterversions.config.openshift.io"
    apply(versions, "version", None, spec={})
    api.patch(path_of(versions, "version") + "/status", {"status": {"desired": {"version": "4.21.0"}}})
    rule = {"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"], "verbs": ["use"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:openshift:scc:privileged"
    api.apply(path, role | {"rules": [rule | {"resourceNames": ["privileged"]}]})


def reconcile(world):
    if world.shape != "openshift":
        return
    for source in world.list(SOURCES):
        state = "READY" if _healthy(source) else "TRANSIENT_FAILURE"
        world.set_status(SOURCES, source, {"connectionState": {"lastObservedState": state}})
    for subscription in world.list(SUBSCRIPTIONS):
        _subscribe(world, subscription)
    for version in world.list(VERSIONS):
        _deploy(world, version)
    for deployment in world.list("deployments"):
        owner = labels(deployment).get("olm.owner")
        if owner and not world.get(VERSIONS, owner, deployment["metadata"]["namespace"]):
            world.delete("deployments", deployment)


def _healthy(source):
    """A user's own catalogue holds every package, unless its image is said to be missing."""
    return "missing" not in dig(source, "spec.image", "")


def _subscribe(world, subscription):
    spec, namespace = subscription["spec"], subscription["metadata"]["namespace"]
    package = CATALOG.get(spec["name"], {"channels": {}, "source": None})
    source = world.get(SOURCES, spec["source"], spec["sourceNamespace"])
    channel = spec.get("channel") or next(iter(package["channels"]), None)
    name = f"{spec['name']}.v{package['channels'].get(channel)}"

    def report(problem=None, message=None, **status):
        conditions = [{"type": problem, "status": "True", "reason": problem, "message": message}] if problem else []
        updated = dig(subscription, "status.lastUpdated") or now()
        world.set_status(SUBSCRIPTIONS, subscription, {"lastUpdated": updated, "conditions": conditions, **status})

    if not source or not _healthy(source):
        return report("CatalogSourcesUnhealthy", f"targeted catalogsource {spec['source']} is missing or unhealthy")
    offered = channel in package["channels"] and spec["source"] not in BUILT_IN - {package["source"]}
    if not offered or (not dig(subscription, "status.installedCSV") and spec.get("startingCSV", name) != name):
        return report("ResolutionFailed", f"no operators found in channel {channel} of package {spec['name']}")
    if not world.list(GROUPS, namespace):
        return report()
    plan_name = f"install-{digest([subscription['metadata']['uid'], name])[:5]}"
    if not (plan := world.get(PLANS, plan_name, namespace)):
        approval = spec.get("installPlanApproval", "Automatic")
        wanted = {"approval": approval, "approved": approval == "Automatic", "clusterServiceVersionNames": [name]}
        plan = world.create(PLANS, {"metadata": {"name": plan_name, "namespace": namespace}, "spec": wanted})
    status = {"currentCSV": name, "installPlanRef": {"kind": "InstallPlan", "name": plan_name, "namespace": namespace}}
    if not plan["spec"]["approved"]:
        world.set_status(PLANS, plan, {"phase": "RequiresApproval", "catalogSources": []})
        return report("InstallPlanPending", "RequiresApproval", state="UpgradePending", **status)
    if dig(plan, "status.phase") != "Complete":
        for component, release in package["definitions"].items():
            crds.install(world.api, crds.documents(component, release))
        if replaced := world.get(VERSIONS, dig(subscription, "status.installedCSV"), namespace):
            world.delete(VERSIONS, replaced)
        world.ensure(VERSIONS, _version(name, namespace, package, package["channels"][channel]))
        world.set_status(PLANS, plan, {"phase": "Complete", "catalogSources": []})
    return report(state="AtLatestKnown", installedCSV=name, **status)


def _version(name, namespace, package, version):
    marks = {"app": package["deployment"]}
    pod = {"containers": [{"name": "manager", "image": f"{package['image']}:{version}"}]}
    template = {"metadata": {"labels": marks | package.get("labels", {})}, "spec": pod}
    spec = {"selector": {"matchLabels": marks}, "template": template}
    notes = {"alm-examples": json.dumps(package.get("examples", []))}
    return {
        "metadata": {"name": name, "namespace": namespace, "annotations": notes},
        "spec": {
            "displayName": name,
            "version": version,
            "installModes": [{"type": mode, "supported": mode in package["modes"]} for mode in MODES],
            "install": {"strategy": "deployment", "spec": {"deployments": [{"name": marks["app"], "spec": spec}]}},
        },
    }


def _deploy(world, version):
    name, namespace = version["metadata"]["name"], version["metadata"]["namespace"]
    groups = world.list(GROUPS, namespace)
    targets = dig(groups[0], "spec.targetNamespaces", []) if groups else []
    mode = "AllNamespaces" if not targets else "OwnNamespace" if targets == [namespace] else "MultiNamespace"
    if len(groups) != 1:
        status = "Failed", "TooManyOperatorGroups", f"csv created in namespace with {len(groups)} operatorgroups"
    elif {"type": mode, "supported": True} not in version["spec"]["installModes"]:
        status = "Failed", "UnsupportedOperatorGroup", f"{mode} InstallModeType not supported"
    else:
        wanted = version["spec"]["install"]["spec"]["deployments"][0]
        metadata = {"name": wanted["name"], "namespace": namespace, "labels": {"olm.owner": name}}
        ready = dig(world.ensure("deployments", {"metadata": metadata, "spec": wanted["spec"]}), "status.readyReplicas")
        waiting = "Installing", "InstallWaiting", f"waiting for deployment {wanted['name']} to become ready"
        status = ("Succeeded", "InstallSucceeded", "install strategy completed with no errors") if ready else waiting
    world.set_status(VERSIONS, version, dict(zip(("phase", "reason", "message"), status, strict=True)))
