import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.demands import suits


def pod(requests=None, **spec):
    return {"spec": {"containers": [{"resources": {"requests": {"nvidia.com/gpu": "4", **(requests or {})}}}], **spec}}


def needs(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
    return pod(affinity={"nodeAffinity": required})


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


def node(*taints):
    return {
        "metadata": {"name": "a", "labels": {"rack": "7"}},
        "spec": {"taints": [{"key": key, "value": "x", "effect": effect} for key, effect in taints]},
        "status": {"allocatable": {"cpu": "8", "memory": "64Gi", "nvidia.com/gpu": "1"}},
    }


CASES = {
    "only-gpus-are-short": (pod({"cpu": "5500m", "memory": "64Gi"}), True),
    "cpu-is-short-too": (pod({"cpu": "6001m"}), False),
    "it-has-no-rdma": (pod({"rdma/ib": "1"}), False),
    "selector": (pod(nodeSelector={"rack": "8"}), False),
    "in": (needs(term("rack", "In", "7")), True),
    "not-in": (needs(term("rack", "NotIn", "7")), False),
    "not-in-without-the-label": (needs(term("zone", "NotIn", "7")), True),
    "exists": (needs(term("zone", "Exists")), False),
    "does-not-exist": (needs(term("zone", "DoesNotExist")), True),
    "greater": (needs(term("rack", "Gt", "6")), True),
    "less-without-the-label": (needs(term("zone", "Lt", "6")), False),
    "another-node-by-name": (needs(term("metadata.name", "In", "b", kind="matchFields")), False),
    "any-one-term": (needs(term("zone", "Exists"), term("rack", "Exists")), True),
    "an-empty-term": (needs({}), False),
}


@pytest.mark.parametrize(("waiting", "expected"), CASES.values(), ids=CASES)
def test_no_gpu_is_moved_to_a_node_where_the_pod_could_not_run(waiting, expected):
    assert suits(waiting, node(), [pod({"cpu": "2"})]) is expected


def test_taints_bar_a_node_but_for_our_own_fence():
    assert suits(pod(), node(("accel.fleet/fabric", "NoSchedule"), ("soft", "PreferNoSchedule")), [])
    assert not suits(pod(), node(("sku", "NoSchedule")), [])
    assert suits(pod(tolerations=[{"key": "sku", "value": "x"}]), node(("sku", "NoSchedule")), [])
