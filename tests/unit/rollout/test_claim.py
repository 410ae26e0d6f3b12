"""The budget across simultaneous runs."""

import threading

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption import budget as claims
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.leases import Leases, holder_of


def take(fleet, run, nodes, budget, purpose="disrupt"):
    leases = Leases(fleet.client(), "kube-system", run, 120)
    claims.claim(leases, dict.fromkeys(nodes, purpose), budget, 0, print)
    return leases


def holders(fleet):
    return {node: holder_of(lease) for node, lease in Leases(fleet.client(), "kube-system", "", 0).live().items()}


@pytest.fixture(autouse=True)
def nodes(fleet, monkeypatch):
    monkeypatch.setattr(claims.random, "random", lambda: 0)
    fleet.add(*"abcd")


@pytest.mark.parametrize(("batch", "budget", "why"), [("bc", 2, "a is out"), ("ba", 9, "a is held by one")])
def test_a_batch_takes_all_its_leases_or_none(fleet, batch, budget, why):
    take(fleet, "one", "a", 2)
    with pytest.raises(FleetError, match=why):
        take(fleet, "two", batch, budget)
    assert holders(fleet) == {"a": "one"}


def test_a_run_that_is_overtaken_after_counting_steps_back(fleet, monkeypatch):
    create = fleet.api.create

    def overtaken(lease):
        monkeypatch.setattr(fleet.api, "create", create)
        take(fleet, "one", "a", 2)
        return create(lease)

    monkeypatch.setattr(fleet.api, "create", overtaken)
    with pytest.raises(FleetError, match="a is out"):
        take(fleet, "two", "bc", 2)
    assert holders(fleet) == {"a": "one"}


def test_a_dead_runs_lease_expires(fleet):
    take(fleet, "dead", "a", 1)
    fleet.api.patch("", "Lease", "accel-fleet.a", {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    take(fleet, "two", "b", 1).drop("b")
    take(fleet, "two", "a", 1)
    assert holders(fleet) == {"a": "two"}


def test_harmless_work_excludes_other_runs_but_costs_no_budget(fleet):
    Leases(fleet.client(), "kube-system", "one", 120).take("a", "stage")
    take(fleet, "two", "b", 1)
    with pytest.raises(FleetError, match="a is held by one"):
        take(fleet, "three", "a", 5)


def test_the_control_plane_goes_singly_across_runs(fleet):
    take(fleet, "one", "a", 5, "control-plane")
    take(fleet, "two", "b", 5)
    with pytest.raises(FleetError, match="a is out"):
        take(fleet, "three", "c", 5, "control-plane")


def test_nothing_is_taken_while_the_gpu_operator_upgrades_a_driver(fleet):
    fleet.add("e", labels={"nvidia.com/gpu-driver-upgrade-state": "drain-required"})
    with pytest.raises(FleetError, match="GPU Operator is upgrading the driver of e"):
        take(fleet, "one", "a", 5)


def test_a_held_lease_is_renewed_in_the_background(fleet, monkeypatch):
    leases = take(fleet, "one", "a", 1)
    leases.seconds, renewed = 0.04, threading.Semaphore(0)
    monkeypatch.setattr(leases, "renew", lambda node: renewed.release())
    with leases.holding("a"):
        assert renewed.acquire(timeout=60) and renewed.acquire(timeout=60)
    assert holders(fleet) == {}
