import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.redaction import redacted, secrets_in
from ansible_collections.accel.fleet.plugins.plugin_utils._helm import values
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.chart import Chart, Source
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.history import Revision, split_manifest
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.images import relocated
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.program import check_pair
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.release import Release
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.schema import schema_errors
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.catalog import OPERATORS
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.versions import refuse_jump

from tests.lab import PROJECT

CHART = Chart(
    "chart",
    {
        "Chart.yaml": b"{name: c, version: 1.0.0}",
        "values.yaml": b"{driver: {enabled: true, config: {}, labels: {a: b}, policy: {parallel: 1}}}",
        "templates/a.yaml": b"{{ .Values.driver.unlisted }} {{ toYaml .Values.driver }}",
        "charts/sub/Chart.yaml": b"{name: sub, version: 1.0.0}",
        "charts/sub/values.yaml": b"{worker: {replicas: 1}}",
    },
)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"driver": {"enable": False}}, "driver.enable is not one of its values. Did you mean driver.enabled?"),
        ({"driver": {"parallel": 2}}, "Did you mean driver.policy.parallel?"),
        ({"driver.enabled": False}, "Write it as nested maps"),
        ({"sub": {"worker": {"replica": 2}}}, "Did you mean sub.worker.replicas?"),
        ({"driver": {"enabled": "false"}}, "without quotes"),
        ({"driver": False}, "driver must be a map"),
    ],
)
def test_a_value_that_the_chart_would_ignore_is_named(given, message):
    (found,) = values.unknown(given, CHART)
    assert message in found


def test_free_form_maps_and_values_that_only_templates_know_pass():
    given = {"driver": {"config": {"x": 1}, "labels": {"y": "z"}, "unlisted": 1}, "global": {"a": 1}}
    assert values.unknown(given, CHART) == []


def test_values_set_by_hand_are_what_is_left_without_ours():
    ours = {"toolkit": {"enabled": True, "env": [{"name": "A", "value": "1"}]}}
    theirs = {"toolkit": {"env": [{"name": "B", "value": "2"}]}, "mig": {"strategy": "mixed"}}
    assert values.without(values.layered(theirs, ours), values.paths(ours)) == theirs


def test_a_registry_moves_images_and_nothing_else():
    given = {
        "a": {"repository": "nvcr.io/nvidia", "image": "driver"},
        "removalImage": "alpine/kubectl",
        "path": "x.io/y",
    }
    assert relocated(given, "r.example") == {
        "a": {"repository": "r.example/nvcr.io/nvidia"},
        "removalImage": "r.example/docker.io/alpine/kubectl",
    }


@pytest.mark.parametrize(
    ("given", "mirror", "expected"),
    [
        (None, None, Source("c", "https://vendor.example", "v1")),
        (None, "oci://m.example/charts/", Source("oci://m.example/charts/c", None, "v1")),
        (None, "https://m.example", Source("c", "https://m.example", "v1")),
        ("repo/other", None, Source("repo/other", None, "v1")),
        ("oci://x.example/c:2", "https://m.example", Source("oci://x.example/c:2")),
    ],
)
def test_where_a_chart_comes_from(given, mirror, expected):
    assert Source.choose(given, "c", "https://vendor.example", "v1", mirror) == expected


@pytest.mark.parametrize("content", [None, b"", b"<html>Not found</html>", b"\x1f\x8b\x08\x00cut short"])
def test_what_is_no_chart_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "c-v1.tgz").write_bytes(content)
    with pytest.raises(FleetError, match=r"has no \S+c-v1\.tgz|c-v1\.tgz is not a Helm chart"):
        Source.choose(None, "c", "https://vendor.example", "v1", str(tmp_path)).fetch(None, None)


@pytest.mark.parametrize(
    ("helm", "core", "message"),
    [
        ("v4.2.0", "6.2.0", r"needs 6\.4\.0 or later"),
        ("v2.17.0", "6.2.0", "not supported"),
        ("v3.19.0", None, "not installed"),
    ],
)
def test_a_pair_that_cannot_work_is_refused(helm, core, message):
    check_pair("v3.19.0", "6.2.0")
    check_pair("v4.2.0", "6.6.0")
    with pytest.raises(FleetError, match=message):
        check_pair(helm, core)


@pytest.mark.parametrize(("status", "stuck"), [("deployed", False), ("failed", True), ("pending-install", True)])
def test_a_pending_or_failed_release_never_passes_as_fine(make, status, stuck):
    release = Release(make.site().cluster, None, "r", "ns")
    release.history = [Revision(1, status, "secret", "")]
    assert bool(release.stuck) == stuck


def test_a_field_that_the_crd_would_drop_is_found():
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": {"enabled": {}}}}}
    assert schema_errors({"kind": "X", "spec": {"enable": True}}, schema) == [
        "spec.enable is not a field of it. Did you mean enabled?"
    ]


def test_a_truth_value_is_no_number():
    schema = {"properties": {"count": {"type": "integer"}}}
    assert [schema_errors({"count": value}, schema) for value in (1, True)] == [[], ["count must be of type integer."]]


def test_crds_that_helm_never_upgrades_are_told_from_templates():
    crds, objects = split_manifest(
        "---\n# Source: c/crds/a.yaml\nkind: A\n---\nkind: B\n"
        "---\n# Source: c/templates/crds/c.yaml\nkind: C\nx: =\ny:\n"
    )
    assert (crds, objects) == ([{"kind": "A"}, {"kind": "B"}], [{"kind": "C", "x": "="}])


def test_a_crd_file_with_a_source_comment_of_its_own_is_still_a_crd():
    crds, objects = split_manifest(
        "---\n# Source: c/charts/sub/crds/a.yaml\n---\n# Source: sub/templates/a.yaml\nkind: CustomResourceDefinition\n"
        "---\n# Source: c/crds/empty.yaml\n---\n# Source: c/templates/b.yaml\nkind: B\n"
    )
    assert (crds, objects) == ([{"kind": "CustomResourceDefinition"}], [{"kind": "B"}])


def test_an_upgrade_may_not_skip_a_release():
    lines = ["25.3", "25.10", "26.3", "26.7"]
    for installed, wanted in (("v26.3.3", "v26.7.0"), ("v26.3.3", "v26.3.1"), ("v1.0.0-devel", "v26.7.0")):
        refuse_jump("role", installed, wanted, lines)
    with pytest.raises(FleetError, match=r"Upgrade to a 25\.10 release first"):
        refuse_jump("role", "v25.3.4", "v26.7.0", lines)


def test_secrets_are_found_by_name_and_hidden_in_every_form():
    given = {
        "bmc_password": "it's two words",
        "env": [{"name": "API_KEY", "value": "k3y-k3y"}],
        "secretName": "licence",
    }
    shown = yaml.safe_dump({**given, "proxy": "http://me:pass@proxy", "encoded": "azN5LWszeQ=="}, width=10)
    clean = redacted(shown, secrets_in(given))
    assert [word for word in ("words", "k3y", ":pass@", "azN5", "licence") if word in clean] == ["licence"]


@pytest.mark.parametrize("role", OPERATORS)
def test_defaults_agree_with_the_argument_spec(role):
    folder = PROJECT / "roles" / role
    defaults = yaml.safe_load((folder / "defaults/main.yml").read_text())
    options = yaml.safe_load((folder / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    assert defaults == {name: option.get("default") for name, option in options.items()}
