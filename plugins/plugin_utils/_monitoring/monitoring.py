"""ServiceMonitors for the exporters that a cluster runs, and alert rules on their metrics."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._health.findings import FAILED
from .._base import fields
from .._base.documents import data_file
from .._base.nested import dig
from .._diagnosis.knowledge import knowledge
from .._kube.client import Change, Cluster
from .._kube.objects import Object
from .._kube.selectors import selects

API = "monitoring.coreos.com/v1"
LABEL = "accel.fleet/monitoring"
_KINDS = ("ServiceMonitor", "PrometheusRule")
_VERSIONED_LABELS = ("helm.sh/chart", "app.kubernetes.io/version")


def exporters() -> dict[str, Any]:
    return data_file(Path(__file__).with_name("alerts.yml"))


def rule_group(vendor: str, namespace: str, services: list[str]) -> Object:
    codes = sorted(
        code for kind in knowledge()["xids"]["classes"] if kind["severity"] == FAILED for code in kind["codes"]
    )
    down = {
        "alert": "AccelExporterDown",
        "expr": f'up{{namespace="{namespace}",service=~"{"|".join(services)}"}} == 0',
        "for": "10m",
        "severity": "warning",
        "summary": "The exporter does not answer, so its node's alerts can't fire",
        "action": "Look at the exporter's pod, then run the playbook report.",
    }
    # No namespace: under honorLabels a metric has that of the pod which uses the device.
    absent = {
        "alert": "AccelMetricsAbsent",
        "expr": f'absent({{__name__=~"{exporters()[vendor]["metrics"]}",service=~"{"|".join(services)}"}})',
        "for": "15m",
        "severity": "warning",
        "summary": "Prometheus has no metric of the exporter, so no alert on the accelerators can fire",
        "action": "Check that the exporter runs, and that Prometheus selects its ServiceMonitor and its namespace.",
    }
    rules = [
        {
            "alert": rule["alert"],
            "expr": rule.get("expr") or " or ".join(f"{rule['xids']} == {code}" for code in codes),
            **({"for": rule["for"]} if "for" in rule else {}),
            "labels": {"severity": rule["severity"]},
            "annotations": {"summary": rule["summary"], "description": rule["action"]},
        }
        for rule in [*exporters()[vendor]["rules"], down, absent]
    ]
    return {"name": f"accel-fleet-{vendor}", "rules": rules}


def reconcile(cluster: Cluster, present: bool, labels: Mapping[str, Any]) -> tuple[list[Change], list[str]]:
    """Bring our monitoring objects to what the cluster's exporters call for. Returns the changes, and notes."""
    if present and not all(cluster.serves(API, kind) for kind in _KINDS):
        raise FleetError(
            "The cluster does not serve ServiceMonitor and PrometheusRule. "
            "Install the Prometheus Operator, or leave accel_validate_monitoring unset."
        )
    wanted: list[Object] = []
    notes: list[str] = []
    if present:
        wanted, notes = _wanted(cluster, fields.labels("accel_validate_monitoring_labels", labels))
    changes = [cluster.apply(obj) for obj in wanted]
    keep = {(obj["kind"], obj["metadata"]["name"], obj["metadata"]["namespace"]) for obj in wanted}
    for kind in _KINDS:
        for obj in cluster.list(API, kind, labels=LABEL):
            identity = (kind, obj["metadata"]["name"], obj["metadata"]["namespace"])
            if identity not in keep:
                changes.append(cluster.delete(API, *identity))
    return [change for change in changes if change], notes


def _wanted(cluster: Cluster, labels: Mapping[str, str]) -> tuple[list[Object], list[str]]:
    def ours(kind: str, name: str, namespace: str, spec: Object) -> Object:
        metadata = {"name": f"accel-fleet-{name}", "namespace": namespace, "labels": {**labels, LABEL: "true"}}
        return {"apiVersion": API, "kind": kind, "metadata": metadata, "spec": spec}

    # The user's Prometheus does not see a monitor that lacks its labels, as an operator's own does.
    others = cluster.list(API, "ServiceMonitor", labels=f"!{LABEL}")
    foreign = [each for each in others if labels.items() <= dig(each, "metadata", "labels", default={}).items()]
    services = cluster.list("v1", "Service")
    objects, notes = [], []
    for vendor, exporter in exporters().items():
        found = [each for each in services if re.search(exporter["services"], each["metadata"]["name"])]
        found = [each for each in found if _runs_beside(cluster, exporter, each["metadata"]["namespace"])]
        for service in found:
            name, namespace = service["metadata"]["name"], service["metadata"]["namespace"]
            match_labels = dig(service, "metadata", "labels", default={})
            match_labels = {key: value for key, value in match_labels.items() if key not in _VERSIONED_LABELS}
            port = dig(service, "spec", "ports", default=[{}])[0]
            if other := next((each for each in foreign if _scrapes(each, service)), None):
                notes.append(f"ServiceMonitor {other['metadata']['name']} already scrapes {namespace}/{name}.")
            elif not match_labels or not port:
                notes.append(f"Service {namespace}/{name} has no label or no port, so no ServiceMonitor can select it.")
            else:
                endpoint = {"port": port["name"]} if port.get("name") else {"targetPort": port["targetPort"]}
                spec = {"selector": {"matchLabels": match_labels}, "endpoints": [endpoint]}
                objects.append(ours("ServiceMonitor", name, namespace, spec))
        for namespace in sorted({each["metadata"]["namespace"] for each in found}):
            names = [each["metadata"]["name"] for each in found if each["metadata"]["namespace"] == namespace]
            objects.append(
                ours("PrometheusRule", vendor, namespace, {"groups": [rule_group(vendor, namespace, names)]})
            )
    if not objects:
        raise FleetError("The cluster has no Service of an accelerator's exporter. Run the playbook operators first.")
    return objects, notes


def _runs_beside(cluster: Cluster, exporter: Mapping[str, Any], namespace: str) -> bool:
    """Whether the namespace has the object that the exporter runs beside, if its entry names one.

    Other software has Services of the same names, so the name alone is not enough.
    """
    if "beside" not in exporter:
        return True
    neighbour = exporter["beside"]
    found = cluster.each(neighbour["api"], neighbour["kind"], namespace)
    return any(each["metadata"]["name"].endswith(neighbour.get("suffix", "")) for each in found)


def _scrapes(monitor: Object, service: Object) -> bool:
    scope = dig(monitor, "spec", "namespaceSelector", default={})
    namespaces = scope.get("matchNames") or [monitor["metadata"]["namespace"]]
    within = scope.get("any") or service["metadata"]["namespace"] in namespaces
    selector = dig(monitor, "spec", "selector", default={})
    selected = any(selector.values()) and selects(selector, dig(service, "metadata", "labels", default={}))
    # A broad selector may take in the Service and still ask for a port that it lacks.
    named = {endpoint.get("port") for endpoint in dig(monitor, "spec", "endpoints", default=[{}])}
    ports = {port.get("name") for port in dig(service, "spec", "ports", default=[])}
    return bool(within and selected and named & {None, *ports})
