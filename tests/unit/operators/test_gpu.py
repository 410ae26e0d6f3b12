import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.nested import dig
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.gate import Disruption
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.values import layered, paths
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.gpu import GpuOperator
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.network import NetworkOperator

GATE = "nvidia.com/gpu.deploy.driver"
VGPU = {"gpu_operator_vgpu_token": "a.b.c", "gpu_operator_vgpu_image": "guest", "gpu_operator_vgpu_version": "580.1.2"}


def values(site, operator=GpuOperator):
    setup = operator(site).setup()
    return layered(setup.defaults, setup.values)


def policy(status=None, **spec):
    own = {"driver": {"enabled": True, "version": "570.1.2"}, "toolkit": {"enabled": True}}
    identity = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"}}
    return {**identity, "spec": layered(own, spec), "status": status or {}}


def daemon_set(name, namespace):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {}}


CASES = {
    "metal": ({}, {}, {"driver.enabled": True, "toolkit.enabled": True, "driver.version": "580.173.02"}),
    "host": ({"owner": "host"}, {}, {"driver.enabled": False, "toolkit.enabled": False, "hostPaths": None}),
    "eks-ami": ({"service": "eks", "system": "Amazon Linux 2023.6"}, {}, {"driver.enabled": False}),
    "cos": ({"service": "gke"}, {}, {"driver.enabled": False, "toolkit.installDir": "/home/kubernetes/bin/nvidia"}),
    "aks-stock": (
        {"service": "aks"},
        {},
        {"toolkit.enabled": False, "operator.runtimeClass": "nvidia-container-runtime"},
    ),
    "aks-bare": ({"service": "aks"}, {"accel_driver_owner": "operator"}, {"toolkit.enabled": True, "operator": None}),
    "oke": ({"service": "oke"}, {}, {"driver.enabled": False, "toolkit.enabled": True}),
    "rke2": (
        {"service": "rke2"},
        {},
        {"toolkit.env": [{"name": "CONTAINERD_SOCKET", "value": "/run/k3s/containerd/containerd.sock"}]},
    ),
    "k0s": ({"service": "k0s"}, {}, {"cdi.nriPluginEnabled": True}),
    "eks-gb200": (
        {"service": "eks", "labels": {"node.kubernetes.io/instance-type": "p6e-gb200.36xlarge"}},
        {},
        {"driver.kernelModuleConfig.name": "nvidia-kernel-module-params"},
    ),
    "branch": ({}, {"accel_driver_version": "r595"}, {"driver.version": "595.91.07"}),
    "long-term": ({}, {"accel_driver_version": 620}, {"driver.version": "620.70.06"}),
    "dma-buf": (
        {"nics": True},
        {"accel_driver_version": 535},
        {"driver.kernelModuleType": "open", "driver.rdma": None},
    ),
    "peermem": ({"nics": True, "model": "v100"}, {}, {"driver.rdma": {"enabled": True, "useHostMofed": False}}),
    "slices": ({}, {"gpu_operator_time_slices": "4"}, {"devicePlugin.config.default": "timeslicing-4"}),
    "mig": ({}, {"gpu_operator_mig": "Balanced"}, {"mig.strategy": "mixed"}),
    "dra": ({}, {"gpu_operator_dra": "yes"}, {"clusterPolicy.deployCR": False, "driver.nvidiaDriverCRD.enabled": True}),
    "dcgm": ({}, {"gpu_operator_dcgm": True, "gpu_operator_feature_discovery": "no"}, {"gfd.enabled": False}),
    "vgpu": ({}, {**VGPU, "gpu_operator_ngc_api_key": "key"}, {"driver.imagePullSecrets": ["accel-ngc"]}),
}


@pytest.mark.parametrize(("node", "variables", "expected"), CASES.values(), ids=CASES)
def test_values_follow_from_the_cluster(make, node, variables, expected):
    found = values(make.site(make.node(**node), **variables))
    assert {path: dig(found, *path.split(".")) for path in expected} == expected


@pytest.mark.parametrize(("branch", "ended"), [(535, True), (580, False)])
def test_a_branch_out_of_support_is_named(make, branch, ended):
    operator = GpuOperator(make.site(make.node(), accel_driver_version=branch))
    operator.setup()
    assert any(f"branch {branch} has ended" in note for note in operator.notes) == ended


def test_every_value_that_we_set_is_in_the_real_chart(make, shared):
    def strangers(found, folder):
        real = yaml.load((shared / "upstream" / folder / "values.yaml").read_text(), yaml.CSafeLoader)
        known = set(paths(real))
        free = {path for path in known if not dig(real, *path) and isinstance(dig(real, *path), dict | list)}
        return {path for each in found for path in paths(each) if path not in known and path[:-1] not in free}

    found = {name: values(make.site(make.node(**node), **variables)) for name, (node, variables, _) in CASES.items()}
    assert strangers(found.values(), "gpu-operator/v26.7.0") == set()
    assert strangers([each for name, each in found.items() if name != "dra"], "gpu-operator/v26.3.3") == set()
    site = make.site(
        make.node(nics=True), network_operator_networks=[{"name": "a", "type": "sriov", "subnet": "10.0.0.0/24"}]
    )
    assert strangers([values(site, NetworkOperator)], "network-operator/v26.4.1") == set()


def test_gke_gets_its_quota_for_critical_pods(make):
    (quota,) = GpuOperator(make.site(make.node(service="gke"))).setup().objects
    assert "system-node-critical" in quota["spec"]["scopeSelector"]["matchExpressions"][0]["values"]


def test_a_mixed_cluster_gates_the_operators_driver_off_the_others(make):
    setup = GpuOperator(make.site(make.node("a", owner="host"), make.node("b"))).setup()
    assert setup.values["driver"]["enabled"]
    assert (setup.labels["a"][GATE], setup.labels["b"].get(GATE)) == ("false", None)
    assert setup.labels["b"]["accel.fleet/driver-owner"] == "operator"


def test_the_running_driver_stays_unless_another_is_asked_for(make):
    versions = [
        values(make.site(make.node(), policy(), accel_driver_version=asked))["driver"]["version"]
        for asked in ("", 570, 580)
    ]
    assert versions == ["570.1.2", "570.1.2", "580.173.02"]


def test_a_group_that_scales_to_zero_flips_no_value(make):
    cpu = make.node("cpu", service="aks", labels={"node.kubernetes.io/instance-type": "Standard_D8s_v5"})
    running = policy(driver={"enabled": False}, toolkit={"enabled": False})
    assert values(make.site(cpu, running)) == values(make.site(cpu, make.node(service="aks"), running))


REFUSALS = {
    "two-owners": ({"owner": "host"}, {"gpu_operator_values": {"toolkit": {"enabled": True}}}, "only one owner"),
    "volta": ({"model": "v100"}, {"accel_driver_version": 595}, "does not drive the v100 of gpu"),
    "no-such-branch": ({}, {"accel_driver_version": 515}, "no known driver of that branch"),
    "cos": ({"service": "gke"}, {"accel_driver_owner": "operator"}, "cannot be the operator's on gpu"),
    "profile": ({"model": "a30"}, {"gpu_operator_mig": "3g.40gb"}, "It has: 1g.6gb"),
    "mps-on-mig": ({}, {"gpu_operator_mig": "1g.10gb", "gpu_operator_mps_clients": 2}, "MPS does not work on MIG"),
    "dra-and-plugin": ({}, {"gpu_operator_dra": True, "gpu_operator_time_slices": 2}, "no device plugin"),
    "half-a-vgpu": ({}, {"gpu_operator_vgpu_token": "a.b.c"}, "also needs gpu_operator_vgpu_image"),
    "token-as-path": ({}, {"gpu_operator_vgpu_token": "files/client.tok"}, "Give the file's content"),
    "values-as-words": ({}, {"gpu_operator_values": "driver.enabled=false"}, "must be a map"),
    "version-as-number": ({}, {"gpu_operator_version": 25.10}, "Put the version in quotes"),
}


@pytest.mark.parametrize(("node", "variables", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(make, node, variables, message):
    with pytest.raises(FleetError, match=message):
        values(make.site(make.node(**node), **variables))


def test_one_feature_discovery(make):
    assert values(make.site(make.node()))["nfd"]["enabled"]
    theirs = daemon_set("nfd-worker", "elsewhere")
    assert not values(make.site(make.node(), theirs))["nfd"]["enabled"]
    assert not values(make.site(make.node(nics=True), theirs), NetworkOperator)["nfd"]["enabled"]


def test_the_clouds_device_plugin_is_not_doubled(make):
    site = make.site(
        make.node(service="gke"), daemon_set("nvidia-gpu-device-plugin-large-cos", "kube-system"), make.job()
    )
    operator = GpuOperator(site)
    assert operator.setup().labels["gpu"]["nvidia.com/gpu.deploy.device-plugin"] == "false"
    assert "gke-no-default-nvidia-gpu-device-plugin=true" in operator.notes[0]


@pytest.mark.parametrize(
    ("labels", "offered", "blocker"),
    [
        ({}, "8", None),
        ({}, "7", "offers 7 of 8 GPUs"),
        (
            {"nvidia.com/gpu-driver-upgrade-state": "drain-required"},
            "8",
            "is in the driver upgrade state drain-required",
        ),
        ({"nvidia.com/cuda.driver-version.full": "535.1.2"}, "8", "runs the driver 535.1.2, not 570.1.2"),
    ],
)
def test_a_ready_policy_is_not_enough(make, labels, offered, blocker):
    node = make.node(
        service="eks", labels={"nvidia.com/gpu.present": "true", **labels}, offers={"nvidia.com/gpu": offered}
    )
    operator = GpuOperator(make.site(node, policy({"state": "ready"})))
    assert (operator.blockers(), operator.node_blocker(operator.nodes()[0])) == ([], blocker)


def test_ready_for_want_of_gpu_nodes_is_not_ready(make):
    status = {"state": "ready", "conditions": [{"type": "Ready", "reason": "NoGPUNodes"}]}
    assert "reason NoGPUNodes" in GpuOperator(make.site(make.node(), policy(status))).blockers()[0]


def test_only_driver_toolkit_and_mig_are_disruptive(make):
    operator = GpuOperator(make.site(make.node(), policy()))
    assert operator.disruptions(policy(), policy(driver={"version": "580.1.2"}))[0].what == "the driver"
    assert operator.disruptions(policy(), policy(toolkit={"version": "v2"}))[0].what == "the toolkit"
    assert not operator.disruptions(policy(), policy(dcgm={"enabled": True}, driver={"upgradePolicy": {"a": 1}}))


def test_who_may_disturb_a_node(make):
    def blocker(*more, labels=None, **variables):
        site = make.site(make.node(offers={"nvidia.com/gpu": "8"}, labels=labels), *more, **variables)
        return site.gate.objection(Disruption("the driver", site.survey.nodes, "gpu_operator"))

    assert blocker() is None
    assert blocker(make.job()) == "accel_reboot is never and work runs on gpu"
    assert blocker(make.job(), accel_reboot="auto") is None
    assert blocker(labels={"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}) is None
    other = blocker(labels={"nvidia.com/ofed-driver-upgrade-state": "drain-required"}, accel_reboot="auto")
    assert other == "the Network Operator is upgrading the driver of gpu"


def test_a_driver_that_moves_from_the_hosts_keeps_its_branch(make):
    moved = make.node(owner="operator", labels={"nvidia.com/cuda.driver-version.full": "595.45.04"})
    driver = values(make.site(moved, policy(driver={"enabled": False})))["driver"]
    assert (driver["enabled"], driver["version"]) == (True, "595.91.07")


@pytest.mark.parametrize(
    ("engine", "owner", "asked", "by_environment"),
    [
        ("containerd://1.6.20", "host", {}, True),
        ("containerd://1.6.20", "image", {}, True),
        ("containerd://1.6.20", "operator", {}, False),
        ("containerd://1.6.20", "host", {"cdi": {"enabled": False}}, False),
        ("containerd://1.7.27", "host", {}, False),
    ],
)
def test_gpus_are_also_named_in_the_environment_where_containerd_lacks_cdi(make, engine, owner, asked, by_environment):
    node = make.node(owner=owner)
    node["status"]["nodeInfo"]["containerRuntimeVersion"] = engine
    environment = dig(values(make.site(node, gpu_operator_values=asked)), "devicePlugin", "env", default=[])
    assert any("envvar" in entry["value"].split(",") for entry in environment) == by_environment
