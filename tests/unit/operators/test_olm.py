import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.installer import Setup
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.olm_installer import openshift
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.olm_policies import Inputs, gpu_policy
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.olm_subscription import (
    GROUPS,
    OLM,
    Desired,
    Subscription,
)
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.options import Options

NAME = "gpu-operator-certified"


def item(kind, name, spec=None, status=None, api=OLM):
    return {
        "apiVersion": api,
        "kind": kind,
        "metadata": {"name": name, "namespace": "own"},
        "spec": spec,
        "status": status,
    }


def subscribed(channel="v25.10", **status):
    spec = {
        "name": NAME,
        "channel": channel,
        "source": "certified-operators",
        "sourceNamespace": "openshift-marketplace",
    }
    return item("Subscription", "theirs", spec, {"installedCSV": f"{NAME}.v25.10.1", **status})


def group(name="theirs", targets=("own",)):
    return item("OperatorGroup", name, {"targetNamespaces": list(targets)}, api=GROUPS)


@pytest.fixture
def subscription(make):
    def build(*objects, role="gpu_operator", version=None, **desired):
        cluster = make.site(item("CatalogSource", "certified-operators"), *objects).cluster
        asked = Desired.parse(Options(f"{role}_olm.", desired), version, "own")
        return Subscription(cluster, role, openshift()["packages"][role], asked)

    return build


@pytest.mark.parametrize(("role", "spec"), [("gpu_operator", {"targetNamespaces": ["own"]}), ("amd_operator", {})])
def test_the_group_has_the_install_mode_that_the_bundle_supports(subscription, role, spec):
    assert subscription(role=role).objects()[0]["spec"] == spec


def test_an_existing_group_is_reused(subscription):
    assert [obj["kind"] for obj in subscription(group()).objects()] == ["Subscription"]


@pytest.mark.parametrize(
    ("current", "offer"), [(None, None), (f"{NAME}.v25.10.1", None), (f"{NAME}.v26.3.1", "26.3.1")]
)
def test_the_upgrade_that_olm_offers(subscription, current, offer):
    assert subscription(subscribed(currentCSV=current)).waiting_upgrade == offer


def test_a_hand_made_subscription_is_not_written(subscription):
    assert subscription(group(), subscribed()).objects() == []


@pytest.mark.parametrize(("channel", "expected"), [("v25.10", ["v26.3"]), ("stable", [])])
def test_only_a_release_lines_channel_follows_the_version(subscription, channel, expected):
    written = subscription(group(), subscribed(channel), version="26.3.1").objects()
    assert [obj["spec"]["channel"] for obj in written] == expected


@pytest.mark.parametrize(
    ("objects", "desired", "message"),
    [
        ([group("a"), group("b")], {}, "OperatorGroups a and b"),
        ([group(targets=())], {}, "must watch only its own namespace"),
        ([], {"source": "mirror"}, r"lacks \(it has certified-operators\)"),
        ([subscribed()], {"version": "25.3.4"}, "cannot take .* back from 25.10.1"),
        ([], {"chanel": "stable"}, "Did you mean channel"),
        ([], {"channel": 1.2}, "Put it in quotes"),
        ([], {"approval": "auto"}, "Manual, Automatic"),
    ],
)
def test_refusals(subscription, objects, desired, message):
    with pytest.raises(FleetError, match=message):
        subscription(*objects, **desired).objects()


@pytest.mark.parametrize(
    ("brings", "message"),
    [
        ([f"{NAME}.v26.7.0"], "past the version 26.3.1"),
        ([f"{NAME}.v26.3.1", "other.v2"], "would also upgrade other.v1"),
    ],
)
def test_a_plan_that_brings_more_than_was_asked_for_is_not_approved(subscription, brings, message):
    plan = item("InstallPlan", "plan", {"approved": False, "clusterServiceVersionNames": brings})
    other = item("Subscription", "other", {"name": "other"}, {"installedCSV": "other.v1"})
    with pytest.raises(FleetError, match=message):
        subscription(subscribed(installPlanRef={"name": "plan"}), other, plan).settle(0, print, "26.3.1")


@pytest.mark.parametrize(
    ("registry", "repository"), [(None, "nvcr.io/nvidia"), ("a.example", "a.example/nvcr.io/nvidia")]
)
def test_repository_image_and_version_go_together(registry, repository):
    setup = Setup(values={"nfd": {"enabled": False}, "driver": {"enabled": True, "version": "580.173.02"}})
    values = {"driver": {"upgradePolicy": {"gpuPodDeletion": {"force": True}}}}
    (policy,) = gpu_policy(Inputs(setup, values, "own", None, None, registry, openshift()))
    assert "nfd" not in policy["spec"]
    assert policy["spec"]["driver"] == {
        "enabled": True,
        "repository": repository,
        "image": "driver",
        "version": "580.173.02",
        "upgradePolicy": {"podDeletion": {"force": True}},
    }
