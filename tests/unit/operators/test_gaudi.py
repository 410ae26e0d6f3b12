import json

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.objects import object_diff
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.schema import schema_errors, schemas
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.gaudi import API, GaudiOperator

SERVER = {"node": "gpu", "hostname": "bmc.example.com"}
BMC = {"username": "monitor", "password": "hunter-two", "servers": [SERVER]}


@pytest.fixture
def policy(make):
    def build(*objects, release="1.24.0-1007", **variables):
        operator = GaudiOperator(make.site(*(objects or [make.node(model="gaudi3")]), **variables))
        operator.setup()
        return operator.resources(make.plan(release))[0]

    return build


def live(spec, manager="kubectl-edit", fields=None):
    entry = {"manager": manager, "fieldsV1": {"f:spec": fields or {}}}
    return {
        "apiVersion": API,
        "kind": "ClusterPolicy",
        "metadata": {"name": "own", "managedFields": [entry]},
        "spec": spec,
    }


@pytest.mark.parametrize(("release", "dra"), [("1.23.0-695", False), ("1.24.0-1007", False), ("1.24.0-1007", True)])
def test_the_real_crd_takes_every_field(policy, shared, release, dra):
    options = {"dra": dra, "hugepages": "1000", "external_ports": "no", "ofed_archive": "a.tar.gz"}
    written = policy(release=release, **{f"gaudi_operator_{key}": value for key, value in options.items()})
    (file,) = (shared / "upstream/gaudi-base-operator" / release / "crds").iterdir()
    assert schema_errors(written, schemas([yaml.safe_load(file.read_text())])[API, "ClusterPolicy"]) == []
    loader = written["spec"]["driver"]["driver_loader"]
    assert (loader["hugepage"], loader["external_ports"], loader["mlnx_ofed_version"]) == (1000, False, "a.tar.gz")


def test_one_release_tags_every_image(policy):
    assert json.dumps(policy(release="1.23.0-695")).count('"tag": "1.23.0-695"') == 6


def test_a_host_driver_of_another_release_is_flagged(make):
    node = make.node(model="gaudi3", owner="host")
    node["metadata"]["annotations"]["accel.fleet/node"] = json.dumps({"format": 1, "driver": "1.22.2-32"})
    operator = GaudiOperator(make.site(node))
    operator.resources(make.plan("1.23.0-695"))
    assert (
        "gpu has the Gaudi driver 1.22.2-32, and the operator's images are of release 1.23.0-695" in operator.notes[0]
    )


@pytest.mark.parametrize(
    ("node", "enabled"),
    [({}, True), ({"owner": "host"}, False), ({"offers": {"habana.ai/gaudi": "8"}}, False)],
    ids=["bare", "recorded", "already-working"],
)
def test_driver_and_runtime_have_one_owner(policy, make, node, enabled):
    spec = policy(make.node(model="gaudi3", **node))["spec"]
    assert spec["driver"]["enabled"] is spec["runtime"]["enabled"] is enabled


def test_a_node_selector_settles_mixed_owners(policy, make):
    nodes = make.node("a", model="gaudi3", owner="host"), make.node("b", model="gaudi3", labels={"new": "true"})
    with pytest.raises(FleetError, match="driver is the operator's on b but not on a"):
        policy(*nodes)
    spec = policy(*nodes, gaudi_operator_node_selector={"new": True})["spec"]
    assert (spec["node_selector"], spec["driver"]["enabled"]) == ({"new": "true"}, True)


def test_a_hand_made_policy_keeps_its_name_its_mode_and_what_was_set_in_it(policy, make):
    spec = {"metric_exporter": {"port": 9000}, "accelerator_allocation_mode": "dra", "driver": {"enabled": False}}
    written = policy(make.node(model="gaudi3"), live(spec, fields={"f:metric_exporter": {".": {}, "f:port": {}}}))
    assert written["metadata"]["name"] == "own"
    assert written["spec"]["accelerator_allocation_mode"] == "dra"
    assert written["spec"]["driver"]["enabled"] is False
    assert set(written["spec"]["metric_exporter"]) == {"interval", "runner"}


@pytest.mark.parametrize(
    ("node", "variables", "message"),
    [
        ({}, {"release": "1.23.0-695", "gaudi_operator_dra": True}, "needs release 1.24, not 1.23.0-695"),
        ({"system": "Debian GNU/Linux 12"}, {}, "no driver image for debian_12"),
        ({"service": "rke2"}, {}, "containerd inside rke2"),
        ({}, {"gaudi_operator_node_selector": {"a": "b"}}, "matches no Gaudi node"),
        ({}, {"gaudi_operator_policy": {"driver": {"enabled": False}}}, "Use accel_driver_owner"),
        ({}, {"gaudi_operator_hugepages": "1G"}, "not a whole number"),
        ({}, {"gaudi_operator_bmc": {**BMC, "servers": []}}, "servers is empty"),
        ({}, {"gaudi_operator_bmc": {**BMC, "servers": [SERVER, SERVER]}}, "node gpu twice"),
        ({}, {"gaudi_operator_bmc": {**BMC, "password": None}}, r"servers\[0\] lacks password"),
        ({}, {"gaudi_operator_bmc": {**BMC, "password": 1234}}, "Put it in quotes"),
        ({}, {"gaudi_operator_bmc": {**BMC, "pasword": "hunter-two"}}, "Did you mean password"),
        ({}, {"gaudi_operator_bmc": {**BMC, "servers": [{**SERVER, "hostname": "a:hunter-two@b"}]}}, "address alone"),
    ],
)
def test_refusals(policy, make, node, variables, message):
    with pytest.raises(FleetError, match=message) as refusal:
        policy(make.node(model="gaudi3", **node), **variables)
    assert "hunter-two" not in str(refusal.value)


def test_the_bmc_file_is_what_the_exporter_reads_and_no_diff_shows_it(make):
    site = make.site(make.node(model="gaudi3"), gaudi_operator_bmc={**BMC, "kind": "configmap", "port": 5000})
    (written,) = GaudiOperator(site).setup().objects
    expected = {**BMC, "port": "5000", "servers": [{"srv": "gpu", "hostname": "bmc.example.com"}]}
    assert json.loads(written["data"]["config.json"]) == expected
    assert "hunter-two" not in str([object_diff(None, written), object_diff(written, None)])


@pytest.mark.parametrize(
    ("volume", "asked", "kind", "note"),
    [
        (None, None, "ConfigMap", "can read the BMCs' passwords"),
        ({"secret": {"secretName": "another"}}, None, "ConfigMap", "can read the BMCs' passwords"),
        ({"configMap": {"name": "bmc-metric-conf"}}, None, "ConfigMap", "can read the BMCs' passwords"),
        ({"secret": {"secretName": "bmc-metric-conf"}}, None, "Secret", None),
        ({"projected": {"sources": [{"secret": {"name": "bmc-metric-conf"}}]}}, None, "Secret", None),
        (None, "Secret", "Secret", None),
        ({"configMap": {"name": "bmc-metric-conf"}}, "Secret", "Secret", "mounts a ConfigMap"),
    ],
)
def test_the_bmc_file_is_of_the_kind_that_the_exporter_mounts(make, volume, asked, kind, note):
    template = {"spec": {"volumes": [volume] if volume else []}}
    exporter = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "a"}, "spec": {"template": template}}
    operator = GaudiOperator(make.site(make.node(model="gaudi3"), exporter, gaudi_operator_bmc={**BMC, "kind": asked}))
    (written,) = operator.setup().objects
    assert written["kind"] == kind
    assert [note in text for text in operator.notes] == ([True] if note else [])
