from unittest.mock import Mock

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._monitoring.monitoring import LABEL, reconcile


def service(name, namespace):
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name, "helm.sh/chart": "x-1.0"}}
    return {"metadata": metadata, "spec": {"ports": [{"name": "gpu-metrics", "targetPort": 9400}]}}


def monitor_of_theirs(spec):
    return {"metadata": {"name": "chart", "namespace": "gpus", "labels": {"release": "prometheus"}}, "spec": spec}


def applied(services, theirs=(), served=True, **marks):
    def find(api_version, kind, namespace=None, labels=None):
        amd = [{"metadata": {"name": "default"}}] if namespace == "amd" else []
        return {"Service": services, "DeviceConfig": amd}.get(kind, list(theirs) if labels == f"!{LABEL}" else [])

    cluster = Mock(list=find, each=find, serves=lambda *_: served, apply=lambda obj: obj)
    objects, notes = reconcile(cluster, True, {"release": "prometheus", **marks})
    return {(obj["kind"], obj["metadata"]["namespace"]): obj for obj in objects}, notes


def test_only_accelerators_exporters_are_scraped():
    names = {"nvidia-dcgm-exporter": "gpus", "default-metrics-exporter": "amd", "queue-metrics-exporter": "shop"}
    objects, _ = applied([service(*each) for each in names.items()])
    assert set(objects) == {(kind, space) for kind in ("ServiceMonitor", "PrometheusRule") for space in ("gpus", "amd")}
    monitor = objects["ServiceMonitor", "gpus"]
    assert monitor["spec"] == {
        "selector": {"matchLabels": {"app": "nvidia-dcgm-exporter"}},
        "endpoints": [{"port": "gpu-metrics"}],
    }
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_an_exporter_is_never_scraped_twice():
    spec = {"selector": {"matchLabels": {"app": "nvidia-dcgm-exporter"}}}
    objects, notes = applied([service("nvidia-dcgm-exporter", "gpus")], [monitor_of_theirs(spec)])
    assert list(objects) == [("PrometheusRule", "gpus")]
    assert "chart already scrapes" in notes[0]


@pytest.mark.parametrize(
    ("matched", "operator", "port", "ours"),
    [
        ({}, "Exists", "gpu-metrics", False),
        ({}, "Exists", "http", True),
        ({"app": "nvidia-dcgm-exporter"}, "DoesNotExist", "gpu-metrics", True),
    ],
)
def test_another_monitor_counts_by_its_whole_selector_and_its_port(matched, operator, port, ours):
    selector = {"matchLabels": matched, "matchExpressions": [{"key": "app", "operator": operator}]}
    theirs = monitor_of_theirs({"selector": selector, "endpoints": [{"port": port}]})
    objects, _ = applied([service("nvidia-dcgm-exporter", "gpus")], [theirs])
    assert (("ServiceMonitor", "gpus") in objects) is ours


def test_a_label_is_written_as_it_was_typed():
    objects, _ = applied([service("nvidia-dcgm-exporter", "gpus")], scrape=True)
    assert objects["PrometheusRule", "gpus"]["metadata"]["labels"]["scrape"] == "true"


@pytest.mark.parametrize(
    ("served", "words"), [(False, "Install the Prometheus Operator"), (True, "playbook operators")]
)
def test_what_is_missing_is_named(served, words):
    with pytest.raises(FleetError, match=words):
        applied([], served=served)


def test_a_monitor_without_the_labels_of_the_users_prometheus_does_not_count():
    exporter = service("nvidia-dcgm-exporter", "gpus")
    operators_own = exporter | {"spec": {"selector": {"matchLabels": {"app": "nvidia-dcgm-exporter"}}}}
    objects, notes = applied([exporter], [operators_own])
    assert (objects["ServiceMonitor", "gpus"]["metadata"]["labels"]["release"], notes) == ("prometheus", [])


def test_the_exporter_of_a_dra_installation_is_found():
    objects, _ = applied([service("nvidia-dcgm-exporter-dra", "gpus")])
    assert objects["ServiceMonitor", "gpus"]["spec"]["selector"] == {"matchLabels": {"app": "nvidia-dcgm-exporter-dra"}}
    assert 'service=~"nvidia-dcgm-exporter-dra"' in str(objects["PrometheusRule", "gpus"])
