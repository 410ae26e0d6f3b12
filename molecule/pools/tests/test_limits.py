"""What a member cannot do, tried with the member's own credentials, and what must stay possible."""

import pytest

from molecule.pools.fleet import POOL, container, declared, pod
from tests.lab.cluster.api import ApiError

GPU = {"accel.fleet/gpu": 1}
ELSEWHERE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": POOL, "operator": "In", "values": ["racks"]}]}]}
ALL_GPUS = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
HOST = "kubernetes.io/hostname"


def apart(key, **term):
    """A required anti-affinity, by default against every pod."""
    terms = [{"topologyKey": key, "labelSelector": {}, **term}]
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


# What JobSet adds for exclusive placement.
OTHER_JOBS = {
    "namespaceSelector": {},
    "labelSelector": {"matchExpressions": [{"key": "jobset.sigs.k8s.io/job-key", "operator": "Exists"}]},
}
KEEPS_OFF = "would keep other namespaces' pods off"
REFUSED = {
    "borrower-against-a-namespace": (
        pod(pool="experimental", affinity=apart("kubernetes.io/os", namespaces=["speech"])),
        KEEPS_OFF,
    ),
    "borrower-against-all": (pod(pool="experimental", affinity=apart(HOST, namespaceSelector={})), KEEPS_OFF),
    "borrower-against-jobs": (pod(pool="experimental", affinity=apart("rack", **OTHER_JOBS)), KEEPS_OFF),
    "cpu-pod-against-all": (pod(gpus=None, affinity=apart("kubernetes.io/os", namespaceSelector={})), KEEPS_OFF),
    "owner-against-all": (pod(affinity=apart("kubernetes.io/os", namespaces=["vision", "speech"])), KEEPS_OFF),
    "label": (pod(pool="racks"), "Team vision has no quota in the pool 'racks'. Its pools: experimental, production."),
    "unknown-pool": (pod(pool="typo"), "no quota in the pool 'typo'"),
    "class": (pod(priorityClassName="accel-racks"), "no quota in the pool 'racks'"),
    "class-of-another-own-pool": (
        pod(pool="experimental", priorityClassName="accel-production"),
        "not that of the pod's",
    ),
    "selector": (pod(nodeSelector={POOL: "racks"}), "selects the nodes of a pool that it is not in"),
    "affinity": (
        pod(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ELSEWHERE}}),
        "selects the nodes of a pool that it is not in",
    ),
    "cpu-selector": (pod(gpus=None, nodeSelector={POOL: "racks"}), "selects the nodes of a pool"),
    "wildcard-toleration": (pod(tolerations=[{"operator": "Exists"}]), "may not tolerate every taint"),
    "cpu-toleration": (
        pod(gpus=None, tolerations=[{"key": "nvidia.com/gpu", "operator": "Exists"}]),
        "may not tolerate nvidia.com/gpu",
    ),
    "quarantine": (
        pod(tolerations=[{"key": "accel.fleet/quarantine", "operator": "Exists"}]),
        "may not tolerate accel.fleet/quarantine",
    ),
    "node-name": (pod(nodeName="rack-1"), "nodeName would bypass the pools"),
    "cpu-node-name": (pod(gpus=None, nodeName="rack-1"), "nodeName would bypass the pools"),
    "cpu-class": (pod(gpus=None, priorityClassName="accel-production"), "asks for no GPU may not have"),
    "cpu-system-class": (pod(gpus=None, priorityClassName="system-node-critical"), "asks for no GPU may not have"),
    "zero-gpus-for-priority": (pod(gpus=0, priorityClassName="accel-production"), "asks for no GPU may not have"),
    "another-vendor": (pod(resource="habana.ai/gaudi"), "Ask for accel.fleet/gpu or nvidia.com/gpu."),
    "unlisted-mig-name": (pod(resource="nvidia.com/mig-7g.80gb"), "does not have the kind of GPU"),
    "both-names": (pod(containers=[container(limits={**GPU, "nvidia.com/gpu": 8})]), "asks for both"),
    "variable": (pod(containers=[container(env=ALL_GPUS)]), "would reach GPUs outside the quota"),
    "variable-with-a-gpu": (pod(containers=[container(limits=GPU, env=ALL_GPUS)]), "outside the quota"),
    "privileged": (pod(containers=[container(securityContext={"privileged": True})]), "Privileged containers"),
    "cdi": ({**pod(), "metadata": {"name": "work", "annotations": {"cdi.k8s.io/a": "b"}}}, "A cdi.k8s.io annotation"),
    "host-path": (pod(volumes=[{"name": "dev", "hostPath": {"path": "/dev"}}]), "hostPath volumes"),
}


@pytest.mark.parametrize(("wanted", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(fleet, wanted, message):
    with pytest.raises(ApiError) as refusal:
        fleet.create("vision", wanted)
    assert message in str(refusal.value)


def test_one_pools_quota_does_not_spill_into_another(fleet):
    fleet.create("speech", pod("first", 4))
    with pytest.raises(ApiError, match=r"exceeded quota: accel-gaudi, requested: requests.habana.ai/gaudi=1"):
        fleet.create("speech", pod("second"))
    fleet.create("speech", pod("second", pool="experimental"))


def test_every_name_of_a_pool_is_counted_and_ungranted_ones_are_zero(fleet):
    fleet.create("carol", pod("small", 2, pool="small"))
    fleet.create("carol", pod("large", 1, "nvidia.com/mig-3g.40gb", pool="small"))
    fleet.create("carol", pod("slice", pool="notebooks"))
    assert {one["spec"]["nodeName"] for one in fleet.running("carol", 3)} == {"a100", "l4"}
    for profile in ("1g.10gb", "2g.20gb", "3g.40gb"):
        with pytest.raises(
            ApiError, match=f"exceeded quota: accel-small, requested: requests.nvidia.com/mig-{profile}"
        ):
            fleet.create("carol", pod("more", 1, f"nvidia.com/mig-{profile}", pool="small"))
    used = fleet.api.get("/api/v1/namespaces/carol/resourcequotas/accel-notebooks")["status"]["used"]
    assert used["requests.nvidia.com/gpu.shared"] == "1"
    with pytest.raises(ApiError, match="two slices may be the same GPU"):
        fleet.create("carol", pod("two", 2, pool="notebooks"))


POLICY = "/apis/networking.k8s.io/v1/namespaces/vision/networkpolicies"
QUOTA = "/api/v1/namespaces/vision/resourcequotas/accel-production"
EDITS = {
    "namespace-label": lambda api: api.patch(
        "/api/v1/namespaces/vision", {"metadata": {"labels": {"accel.fleet/team": None}}}
    ),
    "quota": lambda api: api.patch(QUOTA, {"spec": {"hard": {"requests.nvidia.com/gpu": 99}}}),
    "quota-deleted": lambda api: api.delete(QUOTA),
    "network-policy-deleted": lambda api: api.delete(f"{POLICY}/accel-isolation"),
    "network-policy-added": lambda api: api.post(POLICY, {"metadata": {"name": "open"}, "spec": {"ingress": [{}]}}),
    "binding": lambda api: api.post(
        "/api/v1/namespaces/vision/bindings", {"metadata": {"name": "x"}, "target": {"name": "l4"}}
    ),
    "another-namespace": lambda api: api.post("/api/v1/namespaces/speech/pods", pod()),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_member_cannot_change_the_teams_bounds(fleet, edit):
    with pytest.raises(ApiError, match=r'403: .*User "alice" cannot'):
        edit(fleet.member("vision"))


def test_a_toleration_cannot_be_added_later(fleet):
    made = fleet.create("vision", pod())
    wider = {"spec": {"tolerations": [*made["spec"]["tolerations"], {"operator": "Exists"}]}}
    with pytest.raises(ApiError, match="may not tolerate every taint"):
        fleet.member("vision").patch("/api/v1/namespaces/vision/pods/work", wider)


WORK = "/api/v1/namespaces/vision/pods/work"
GATED = {"schedulingGates": [{"name": "example.com/wait"}]}
CDI = {"metadata": {"annotations": {"cdi.k8s.io/gpus": "nvidia.com/gpu=all"}}}


@pytest.mark.parametrize(
    ("gpus", "edit", "message"),
    [
        (1, CDI, "A cdi.k8s.io annotation would reach"),
        (None, CDI, "A cdi.k8s.io annotation would reach"),
        (None, {"spec": {"nodeSelector": {POOL: "production"}}}, "selects the nodes of a pool that it is not in"),
    ],
    ids=["cdi", "cpu-cdi", "cpu-selector"],
)
def test_a_gated_pod_cannot_gain_what_a_new_one_is_refused(fleet, gpus, edit, message):
    fleet.create("vision", pod(gpus=gpus, **GATED))
    with pytest.raises(ApiError, match=message):
        fleet.member("vision").patch(WORK, edit)


@pytest.mark.parametrize("gpus", [1, None])
def test_a_gated_pod_can_be_annotated_narrowed_and_let_go(fleet, gpus):
    fleet.create("vision", pod(gpus=gpus, **GATED))
    spec = {"nodeSelector": {"kubernetes.io/os": "linux"}, "schedulingGates": None}
    fleet.member("vision").patch(WORK, {"metadata": {"annotations": {"note": "ready"}}, "spec": spec})
    assert fleet.running("vision", 1)[0]["metadata"]["annotations"]["note"] == "ready"


ALLOWED = {
    "borrower-from-its-own": pod(pool="experimental", affinity=apart(HOST)),
    "borrower-names-its-own": pod(pool="experimental", affinity=apart("rack", namespaces=["vision"])),
    "owner-alone-on-a-node": pod(affinity=apart(HOST, namespaceSelector={})),
    "owner-exclusive-job": pod(affinity=apart("rack", **OTHER_JOBS)),
}


@pytest.mark.parametrize("wanted", ALLOWED.values(), ids=ALLOWED)
def test_pods_may_still_keep_apart(fleet, wanted):
    made = fleet.create("vision", wanted, True)
    assert made["spec"]["affinity"]["podAntiAffinity"] == wanted["spec"]["affinity"]["podAntiAffinity"]


def test_a_runtime_class_cannot_carry_a_pod_into_another_pool(fleet):
    path = "/apis/node.k8s.io/v1/runtimeclasses"
    fleet.api.post(
        path, {"metadata": {"name": "racks"}, "handler": "runc", "scheduling": {"nodeSelector": {POOL: "racks"}}}
    )
    try:
        with pytest.raises(ApiError, match="selects the nodes of a pool that it is not in"):
            fleet.create("vision", pod(runtimeClassName="racks"))
    finally:
        fleet.api.delete(f"{path}/racks")


def test_a_limit_of_zero_earns_neither_priority_nor_rdma(fleet):
    made = fleet.create("vision", pod(gpus=0))
    assert "priorityClassName" not in made["spec"]
    assert made["spec"]["containers"][0]["resources"]["limits"] == {"accel.fleet/gpu": "0"}
    assert fleet.running("vision", 1)[0]["spec"]["nodeName"] == "cpu"


def test_a_container_without_a_gpu_sees_none(fleet):
    containers = [container(limits=GPU), container("logs", env=[{"name": "A", "value": "b"}])]
    spec = fleet.create("vision", pod(containers=containers, initContainers=[container("fetch")]), True)["spec"]
    void = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}
    assert [one.get("env") for one in spec["containers"]] == [None, [{"name": "A", "value": "b"}, void]]
    assert spec["initContainers"][0]["env"] == [void]


def test_the_run_warns_where_the_runtime_obeys_the_variable(fleet):
    assert "Quotas are advisory" in fleet.converge(*declared(), check_mode=True).warnings[0]


def test_rdma_jobs_may_lock_memory(fleet):
    locking = container(limits=GPU, securityContext={"capabilities": {"add": ["IPC_LOCK"]}})
    assert fleet.create("vision", pod(containers=[locking]), True)["spec"]["priority"] == 1000


def test_the_tolerations_of_extended_resource_toleration_pass(fleet):
    limits = {**GPU, "rdma/other": 1}
    added = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in (*limits, "nvidia.com/gpu")]
    made = fleet.create("vision", pod(containers=[container(limits=limits)], tolerations=added), True)
    assert [one for one in made["spec"]["tolerations"] if one["effect"] == "NoSchedule"] == added


def test_a_global_default_class_stops_neither_cpu_nor_gpu_pods(fleet):
    path = "/apis/scheduling.k8s.io/v1/priorityclasses"
    fleet.api.post(path, {"metadata": {"name": "usual"}, "value": 10, "globalDefault": True})
    try:
        fleet.wait(lambda: fleet.create("vision", pod(gpus=None), True)["spec"]["priority"] == 10, "the default class")
        assert fleet.create("vision", pod(), True)["spec"]["priority"] == 1000
    finally:
        fleet.api.delete(f"{path}/usual")


def test_other_namespaces_get_no_pool_class_and_with_exclusive_no_gpu(fleet):
    outsider = pod(resource="nvidia.com/gpu")
    with pytest.raises(ApiError, match="namespace default is not a team"):
        fleet.create("default", pod(gpus=None, priorityClassName="accel-production"))
    assert fleet.create("default", outsider, True)

    fleet.converge(*declared(), exempt=["kube-system"])

    def refusal():
        try:
            fleet.create("default", outsider, True)
        except ApiError as error:
            return str(error)

    assert "GPUs are shared out by pools" in fleet.wait(refusal, "the policy")
    assert fleet.create("kube-system", outsider, True) and fleet.create("default", pod(gpus=None), True)
