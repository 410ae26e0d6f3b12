import subprocess
from pathlib import Path

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.schema import schema_errors, schemas
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.labelling import LabelPlan
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.nodewright import Nodewright
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

API = "skyhook.nvidia.com/v1alpha1"


def resources(make, *objects, **variables):
    return Nodewright(make.site(*objects, **{"accel_reboot": "auto", **variables})).resources(make.plan("v0.15.1"))


def images(resource):
    return [package["image"].rpartition("/")[2] for package in resource["spec"]["packages"].values()]


def delivered(packages, root):
    """What the packages leave on a node. The shell script runs for real, beneath `root`."""
    config = {key: text for package in packages.values() for key, text in package["configMap"].items()}
    subprocess.run(["bash"], input=config["config.sh"].replace(" /etc/", f" {root}/etc/"), text=True, check=True)

    def lines(folder):
        return [line for path in Path(root, "etc", folder).glob("*") for line in path.read_text().splitlines()]

    sysctls = [*config.get("sysctl.conf", "").splitlines(), *(line.removeprefix("-") for line in lines("sysctl.d"))]
    return {
        "sysctl": dict(line.split("=", 1) for line in sysctls),
        "kernel_arguments": config.get("grub.conf", "").splitlines(),
        "kernel_module": lines("modules-load.d"),
        "attribute": [(line.split()[1], line.split()[-1]) for line in lines("tmpfiles.d")],
        "limit": config.get("service_containerd.conf", "").splitlines()[1:],
    }


@pytest.mark.parametrize("intent", [None, "inference", "multiNodeTraining"])
@pytest.mark.parametrize(
    ("vendor", "model"), [("nvidia", "h100"), ("nvidia", "gb200"), ("nvidia", "l4"), ("amd", "mi300x")]
)
def test_ssh_and_nodewright_deliver_the_same_settings(make, tmp_path, vendor, model, intent):
    variables = {"accel_intent": intent, "accel_sysctls": {"vm.dirty_ratio": 7}}
    facts = {
        "os": {"id": "ubuntu", "version": "24.04", "family": "debian", "immutable": False},
        "arch": "x86_64",
        "kernel": "6.8.0-51-generic",
        "accelerators": [{"vendor": vendor, "model": model}],
        "engine": {"name": "containerd", "unit": "containerd.service"},
    }
    over_ssh = resolve(facts, Settings.parse({**variables, "accel_delivery": "ssh"}), components=["tuning"])[
        "resources"
    ]

    def of(kind):
        return [item for item in over_ssh if item["type"] == kind]

    (resource,) = resources(make, make.node(model=model), **variables)
    found = delivered(resource["spec"]["packages"], tmp_path)
    assert {item["type"] for item in over_ssh} <= set(found)
    assert found["sysctl"]["vm.dirty_ratio"] == "7"
    assert found == {
        "sysctl": {key: value for item in of("sysctl") for key, value in item["settings"].items()},
        "kernel_arguments": [argument for item in of("kernel_arguments") for argument in item["arguments"]],
        "kernel_module": [item["name"] for item in of("kernel_module")],
        "attribute": [(item["glob"], str(item["value"])) for item in of("attribute")],
        "limit": [f"Limit{item['limit']}={item['value']}" for item in of("limit")],
    }


def test_nvidias_packages_where_they_have_a_profile(make):
    assert images(resources(make, make.node(service="eks"))[0]) == ["nvidia-tuned"]
    (full,) = resources(make, make.node(service="eks"), nodewright_setup=True)
    assert images(full) == ["nvidia-setup", "nvidia-tuned", "nvidia-setup"]
    assert images(resources(make, make.node(), nodewright_tuning="no-op")[0]) == ["shellscript"]
    assert resources(make, make.node(owner="host")) == []


@pytest.mark.parametrize("intent", ["inference", None])
def test_cos_is_never_rebooted(make, intent):
    operator = Nodewright(make.site(make.node(service="gke"), accel_intent=intent, accel_reboot="auto"))
    environment = operator.setup().defaults["controllerManager"]["manager"]["env"]
    (resource,) = operator.resources(make.plan("v0.15.1"))
    assert environment == {"copyDirRoot": "/etc/nodewright", "reapplyOnReboot": "true"}
    assert images(resource) == ["nvidia-tuning-gke" if intent else "tuning"]
    assert "reboot" not in str(resource)


def test_a_package_without_a_profile_is_refused(make):
    with pytest.raises(FleetError, match=r"nvidia-tuned 0\.2\.3 has no profile for the service aks, only for eks"):
        resources(make, make.node(service="aks"), nodewright_tuning="nvidia-tuned")


def test_a_node_held_by_the_taint_is_reported_with_its_package(make):
    node = {**make.node(service="eks"), "spec": {"taints": [{"key": "skyhook.nvidia.com"}]}}
    (ours,) = resources(make, node, nodewright_taint_new_nodes=True)
    assert (ours["spec"]["runtimeRequired"], ours["spec"]["autoTaintNewNodes"]) == (True, True)
    state = {"nvidia-tuned|0.2.3": {"name": "nvidia-tuned", "state": "erroring", "stage": "config"}}
    ours["status"] = {"nodeStatus": {"gpu": "erroring"}, "nodeState": {"gpu": state}}
    operator = Nodewright(make.site(node, ours, nodewright_taint_new_nodes=True))
    operator.resources(make.plan("v0.15.1"))
    assert operator.node_blocker(operator.nodes()[0]) == (
        "is erroring, and is held by the taint skyhook.nvidia.com "
        "(package nvidia-tuned is erroring at its config stage)"
    )


def test_every_resource_has_a_budget_and_they_take_turns(make):
    specs = [item["spec"] for item in resources(make, make.node("a"), make.node("b", model="l4"))]
    assert [(spec["interruptionBudget"], spec["sequencing"]) for spec in specs] == [({"count": 1}, "all")] * 2
    assert specs[0]["priority"] != specs[1]["priority"]


def test_a_rival_that_reboots_the_same_nodes_is_refused(make):
    spec = {"nodeSelectors": {"matchLabels": {"rack": "1"}}, "packages": {"x": {"interrupt": {"type": "reboot"}}}}
    rival = {"apiVersion": API, "kind": "Skyhook", "metadata": {"name": "theirs"}, "spec": spec}
    assert resources(make, make.node(labels={"rack": "2"}), rival)
    with pytest.raises(FleetError, match="Skyhook theirs may interrupt gpu"):
        resources(make, make.node(labels={"rack": "1"}), rival)


def test_never_withholds_interrupts_and_takes_none_back(make):
    (safe,) = resources(make, make.node(), accel_reboot="never")
    assert list(safe["spec"]["packages"]) == ["accel-live"]
    (full,) = resources(make, make.node())
    (later,) = resources(make, make.node(), full, accel_reboot="never", accel_intent="inference")
    assert later["spec"]["packages"]["accel-boot"] == full["spec"]["packages"]["accel-boot"]
    assert "vm.swappiness=1" in later["spec"]["packages"]["accel-live"]["configMap"]["sysctl.conf"]


def test_the_kind_follows_the_chart(make):
    plan = make.plan("v0.18.0", schemas={("nodewright.nvidia.com/v1alpha1", "NodeWright"): {}, (API, "Skyhook"): {}})
    assert Nodewright(make.site(make.node())).resources(plan)[0]["kind"] == "NodeWright"


def test_every_resource_fits_the_real_crd(make, shared):
    text = (shared / "upstream/nodewright/v0.15.1/crds/skyhook.nvidia.com_skyhooks.yaml").read_text()
    schema = schemas([yaml.load(text, yaml.CSafeLoader)])[API, "Skyhook"]
    found = [
        *resources(make, make.node(service="eks"), nodewright_setup=True, nodewright_node_selector={}),
        *resources(make, make.node(service="gke"), accel_intent="inference"),
        *resources(make, make.node(model="gb200"), nodewright_taint_new_nodes=True),
    ]
    assert [schema_errors(resource, schema) for resource in found] == [[], [], []]


def test_never_keeps_a_new_node_out_of_a_group_that_reboots(make):
    (full,) = resources(make, make.node())
    operator = Nodewright(make.site(make.node("new"), full))
    operator.resources(make.plan("v0.15.1"))
    labels = LabelPlan.of(operator, operator.setup().labels)
    assert (labels.now, labels.withheld) == ({}, ["the change of the tuning of new is withheld: accel_reboot is never"])
