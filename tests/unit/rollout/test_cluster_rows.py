"""What a cluster's stages leave in its row of the closing table."""

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._base.ledger import Ledger

OPERATORS = {"hardware": "8 x h100", "driver": "580", "state": "pending", "reason": "gpu_operator: withheld"}


@pytest.fixture
def steps(fleet):
    fleet.add("c", in_cluster=False)
    return fleet.steps("c", ["c"])


def row(steps):
    return steps.table()["rows"]["c"]


def test_a_stage_with_nothing_left_verifies_the_cluster(steps):
    steps.record(None, [])
    assert row(steps)["state"] == "verified"


def test_what_an_earlier_stage_left_pending_stays(steps):
    steps.record(OPERATORS, [])
    steps.record(None, [])
    assert row(steps) == OPERATORS
    steps.record(None, ["MIG waits"])
    assert row(steps) == {**OPERATORS, "reason": "gpu_operator: withheld; MIG waits"}


def test_a_failure_keeps_the_hardware_and_fails_the_run(steps):
    Ledger().write("cluster_facts", "c", {"hardware": "8 x h100"})
    steps.record_failure("Helm refused.")
    assert row(steps) == {"hardware": "8 x h100", "driver": "", "state": "failed", "reason": "Helm refused."}
    assert steps.verdict()["failed"]


def test_each_refusal_is_given_once(steps):
    for reason in ("No cluster is named.", "A pool has no name.", "No cluster is named."):
        steps.record_failure(reason)
    assert row(steps)["reason"] == "No cluster is named.\nA pool has no name."
