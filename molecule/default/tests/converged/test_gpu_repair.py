"""The demo's ending. molecule/repair has all the rest."""

from tests.lab.pods import work
from tests.repair import Repairs


def test_a_failed_gpu_is_reset_and_its_node_takes_work_again(lab, tmp_path):
    node, repairs = lab.node("gpu-1"), Repairs(lab, tmp_path)
    boots = node.boots
    node.fault("xid", [2, 119])
    assert repairs.run(accel_validate_tests="smoke").states == {"gpu-1": "repaired"}
    assert (node.boots, repairs.remedies(node)) == (boots, ["reset"])
    assert len(work.gpus_seen(lab.cluster, 2, "gpu-1")) == 2
