from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.values import layered
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.objects import labelled
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.schema import CRD, schema_errors, schemas
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.amd import API, DRIVEN, AmdOperator
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.base import LABEL
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.cert_manager import CertManager
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.helm_installer import HelmInstaller
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.rules import AMD_GPU, AMD_VIRTUAL_GPU, amd_rules

IMAGE = {"amd_operator_driver_image": "registry.example.com/amdgpu"}


@pytest.fixture
def gpu(make):
    return lambda name="gpu", label=AMD_GPU, **more: make.node(name, model="mi300x", labels={label: "true"}, **more)


@pytest.fixture
def configs(make):
    def build(*objects, release="v1.5.1", **variables):
        written = AmdOperator(make.site(*objects, **variables)).resources(make.plan(release))
        return {item["metadata"]["name"]: item["spec"] for item in written}

    return build


def live(name, **driver):
    spec = {"selector": {AMD_GPU: "true"}, "driver": driver}
    return {"apiVersion": API, "kind": "DeviceConfig", "metadata": {"name": name}, "spec": spec}


def test_the_real_chart_and_crd_know_all_that_is_set(make, gpu, shared):
    folder = shared / "upstream/amd-gpu-operator/v1.5.1"
    operator = AmdOperator(make.site(gpu(), amd_operator_dra=True, amd_operator_driver_image_secret="push", **IMAGE))
    crd = yaml.load((folder / "crds/deviceconfig-crd.yaml").read_text(), yaml.CSafeLoader)
    (config,) = operator.resources(make.plan("v1.5.1"))
    assert schema_errors(config, schemas([crd])[API, "DeviceConfig"]) == []

    def unknown(values, known):
        nested = [key for key in values if key in known and isinstance(values[key], dict)]
        return [key for key in values if key not in known] + [
            x for key in nested for x in unknown(values[key], known[key])
        ]

    setup = operator.setup()
    assert unknown(layered(setup.defaults, setup.values), yaml.safe_load((folder / "values.yaml").read_text())) == []


def test_the_nodes_own_driver_is_the_default_and_no_field_is_newer_than_the_certified_bundle(configs, gpu):
    quarantine = [{"key": "accel.fleet/quarantine", "operator": "Exists", "effect": "NoSchedule"}]
    assert configs(gpu()) == {
        "default": {
            "selector": {AMD_GPU: "true"},
            "driver": {"enable": False},
            "devicePlugin": {
                "enableNodeLabeller": True,
                "devicePluginTolerations": quarantine,
                "nodeLabellerTolerations": quarantine,
            },
            "metricsExporter": {"enable": True, "tolerations": quarantine},
        }
    }


def test_virtual_functions_have_their_own_label(configs, gpu):
    assert configs(gpu(label=AMD_VIRTUAL_GPU))["default"]["selector"] == {AMD_VIRTUAL_GPU: "true"}
    ids = {rule["name"]: rule["matchFeatures"][0]["matchExpressions"]["device"]["value"] for rule in amd_rules()}
    assert ("74a1" in ids["amd-gpu"], "74b5" in ids["amd-gpu"], "74b5" in ids["amd-vgpu"]) == (True, False, True)


def test_mixed_owners_get_a_config_each_and_the_running_one_keeps_its_name(make, configs, gpu):
    objects = gpu("ssh", owner="host"), gpu("bare"), live("default", enable=False)
    found = {name: (x["selector"][DRIVEN], x["driver"]["enable"]) for name, x in configs(*objects, **IMAGE).items()}
    assert found == {"default": ("false", False), "accel-2": ("true", True)}
    labels = AmdOperator(make.site(*objects, **IMAGE)).setup().labels
    assert (labels["ssh"][DRIVEN], labels["bare"][DRIVEN]) == ("false", "true")


def test_a_running_driver_keeps_its_version_and_image(configs, gpu):
    driver = configs(gpu(), live("own", enable=True, version="6.4.1", image="example.com/own"))["own"]["driver"]
    assert (driver["version"], driver["image"]) == ("6.4.1", "example.com/own")


def test_several_hand_made_configs_are_left_alone(configs, gpu):
    assert configs(gpu(), live("a"), live("b")) == {}


def test_our_config_is_not_pruned_when_hand_made_ones_join_it(make, gpu):
    ours = labelled(live("default"), {LABEL: "amd_operator"})
    assert AmdOperator(make.site(gpu(), ours, live("a"), live("b"))).keeps(ours)
    assert not AmdOperator(make.site(gpu(), ours)).keeps(ours)


@pytest.mark.parametrize(("reboot", "expected"), [("never", False), ("auto", True)])
def test_the_operator_reboots_only_with_leave_and_within_the_budget(configs, gpu, reboot, expected):
    roll = configs(gpu(), accel_reboot=reboot, **IMAGE)["default"]["driver"]["upgradePolicy"]
    assert (roll["rebootRequired"], roll["maxParallelUpgrades"], roll["nodeDrainPolicy"]) == (
        expected,
        1,
        {"force": False},
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"accel_driver_owner": "operator"}, "Set amd_operator_driver_image"),
        ({"amd_operator_driver_image": "example.com/amdgpu:latest"}, "without a tag"),
        ({"amd_operator_driver_version": 30.2}, "Put the version in quotes"),
        ({"amd_operator_values": {"deviceConfig": {}}}, "to amd_operator_device_config"),
        ({"amd_operator_device_config": {"driver": {"enable": True}}}, "Use accel_driver_owner"),
        ({"amd_operator_dra": True, "release": "1.4.1"}, "needs release 1.5"),
        (
            {"amd_operator_dra": True, "amd_operator_device_config": {"devicePlugin": {"enableDevicePlugin": True}}},
            "both",
        ),
    ],
)
def test_refusals(configs, gpu, variables, message):
    with pytest.raises(FleetError, match=message):
        configs(gpu(), **variables)


def test_cert_manager_is_installed_only_for_amd_and_only_where_none_runs(make, gpu):
    kind = {"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "a"}}
    running = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "cert-manager"}}
    cases = [[gpu()], [gpu(), kind], [gpu(), kind, running], [make.node()]]
    assert [CertManager(make.site(*objects)).needed() for objects in cases] == [True, True, False, False]


@pytest.mark.parametrize(
    ("running", "variables", "expected"),
    [
        (None, IMAGE, True),
        (None, {}, None),
        ({"enable": True, "image": "example.com/own"}, {}, True),
        ({"enable": True, "image": "example.com/own", "blacklist": False}, {}, False),
        (None, {**IMAGE, "amd_operator_device_config": {"driver": {"blacklist": False}}}, False),
    ],
    ids=["operators-driver", "nodes-driver", "running", "set-by-hand", "set-by-variable"],
)
def test_the_labeller_keeps_the_blacklist_where_the_driver_is_the_operators(configs, gpu, running, variables, expected):
    objects = [live("default", **running)] if running else []
    assert configs(gpu(), *objects, **variables)["default"]["driver"].get("blacklist") is expected


def test_openshift_gets_no_blacklist(make, gpu):
    operator = AmdOperator(make.site(gpu(), **IMAGE))
    operator.installer = SimpleNamespace(namespace="amd")
    operator.site.survey = Mock(wraps=operator.site.survey, service="openshift")
    (config,) = operator.resources(make.plan("v1.5.1"))
    assert config["spec"]["driver"]["enable"] and "blacklist" not in config["spec"]["driver"]


def test_a_new_blacklist_is_no_change_of_the_driver(make, gpu):
    operator, before = AmdOperator(make.site(gpu(), **IMAGE)), live("default", enable=True, version="1")
    assert operator.disruptions(before, live("default", enable=True, version="1", blacklist=True)) == []
    assert operator.disruptions(before, live("default", enable=True, version="2", blacklist=True))


def argo_crd(**labels):
    return {"apiVersion": CRD[0], "kind": CRD[1], "metadata": {"name": "workflows.argoproj.io", "labels": labels}}


def controller(name):
    pod = {"spec": {"containers": [{"image": "quay.io/argoproj/workflow-controller:v4.0.3"}]}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"template": pod}}


AMDS_ARGO = [
    argo_crd(**{"app.kubernetes.io/name": "remediation-crds"}),
    controller("amd-gpu-operator-workflow-controller"),
]
REMEDIES = {"amd_operator_device_config": {"remediationWorkflow": {"enable": True}}}
OFF = {"enabled": False, "installCRDs": False}


@pytest.fixture
def amd(make, gpu):
    def build(*objects, installed=None, values=None, **variables):
        operator = AmdOperator(make.site(gpu(), *objects, **variables))
        operator.installer = Mock(HelmInstaller, namespace="amd", installed=installed, installed_values=values or {})
        operator.carries_nfd = False
        return operator

    return build


@pytest.mark.parametrize(
    ("objects", "given", "expected"),
    [
        ([], {}, OFF),
        ([argo_crd()], {}, OFF),
        ([], {"installed": "v1.5.1", "values": {"remediation": OFF}}, OFF),
        ([], {"installed": "v1.4.1", "amd_operator_version": "v1.5.1"}, OFF),
        ([], {"installed": "v1.4.1"}, None),
        ([], REMEDIES, {"enabled": True, "installCRDs": True}),
        ([], {"amd_operator_values": {"remediation": {"enabled": True}}}, {"enabled": True, "installCRDs": True}),
        ([argo_crd()], REMEDIES, {"enabled": True, "installCRDs": False}),
        (AMDS_ARGO, {"installed": "v1.5.1"}, None),
        ([*AMDS_ARGO, controller("workflow-controller")], {"installed": "v1.5.1"}, OFF),
    ],
    ids=[
        "new",
        "argo",
        "again",
        "upgrade",
        "old",
        "used",
        "asked",
        "used-beside-argo",
        "running",
        "running-beside-argo",
    ],
)
def test_the_chart_brings_argo_workflows_only_on_request(amd, objects, given, expected):
    setup = amd(*objects, **given).setup()
    assert layered(setup.defaults, setup.values).get("remediation") == expected


def test_argos_crds_are_neither_overwritten_on_request_nor_deleted_with_the_release(amd):
    with pytest.raises(FleetError, match="would overwrite"):
        amd(argo_crd(), amd_operator_values={"remediation": {"installCRDs": True}}).setup()
    with pytest.raises(FleetError, match="would delete"):
        amd(argo_crd(), installed="v1.5.1").removal()
    assert amd(argo_crd(), installed="v1.5.1", values={"remediation": OFF}).removal().labels
    assert amd(*AMDS_ARGO, installed="v1.5.1").removal().labels
