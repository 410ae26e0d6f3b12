from ansible_collections.accel.fleet.plugins.plugin_utils._kube import quarantine
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import ApiError
from ansible_collections.accel.fleet.plugins.plugin_utils._pools.labelling import TAINT, Labeller

CLOUD = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
OTHER = {"key": "maintenance", "effect": "NoSchedule"}


class Nodes:
    """Answers the first writes with the given errors."""

    check_mode = False

    def __init__(self, *errors, taints=()):
        self.errors, self.taints, self.patches = list(errors), list(taints), []

    def get(self, *_):
        return {"metadata": {"resourceVersion": "2"}, "spec": {"taints": self.taints}}

    def patch(self, _version, _kind, name, body):
        if self.errors:
            raise ApiError("refused", self.errors.pop())
        self.patches.append((name, body))


def labeller(cluster, taints=(), **labels):
    made = Labeller(cluster)
    made.note({"metadata": {"name": "n", "labels": labels}, "spec": {"taints": list(taints)}})
    return made


def test_only_what_differs_is_written_and_a_round_trip_is_no_difference():
    cluster = Nodes()
    nodes = labeller(cluster, a="1", b="2")
    nodes.label({"n": {"a": "1", "gone": None}})
    nodes.label({"n": {"a": None, "b": "3"}})
    assert cluster.patches == [("n", {"metadata": {"labels": {"a": None, "b": "3"}}})]
    nodes.label({"n": {"a": "1"}})
    assert nodes.differences() == {"n": ({"b": "2"}, {"b": "3"})}


def test_a_node_that_has_just_left_is_no_error():
    cluster = Nodes(404)
    labeller(cluster).label({"n": {"a": "1"}})
    assert cluster.errors == cluster.patches == []


def test_a_taint_keeps_what_others_added_meanwhile():
    cluster = Nodes(409, taints=[OTHER])
    assert labeller(cluster).taint("n", True)
    assert cluster.patches == [("n", {"metadata": {"resourceVersion": "2"}, "spec": {"taints": [OTHER, TAINT]}})]


def test_a_clouds_taint_is_left_alone():
    nodes = labeller(Nodes(), [CLOUD])
    assert not nodes.taint("n", True) and not nodes.taint("n", False)


def test_a_quarantine_and_its_reason_come_and_go_in_one_write():
    key = "accel.fleet/quarantine"
    cluster = Nodes(409, taints=[{"key": key, "effect": "NoExecute"}, OTHER])
    quarantine.write(cluster, "n", {"reason": "Xid 79"})
    quarantine.write(cluster, "n", None)
    assert [(body["spec"]["taints"], body["metadata"]["annotations"]) for _, body in cluster.patches] == [
        ([OTHER, {"key": key, "value": "true", "effect": "NoSchedule"}], {key: '{"reason": "Xid 79"}'}),
        ([OTHER], {key: None}),
    ]
