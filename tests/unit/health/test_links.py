"""Faults that most, or all, of a machine's links share."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of
from ansible_collections.accel.fleet.plugins.module_utils._health.nvlink import nvlink_findings
from ansible_collections.accel.fleet.plugins.module_utils._health.rdma import port_findings

from tests.unit.health.helpers import links, said


def ports(*rates):
    """0 is a port that is down."""
    alike = {"card": "MT_0000000838", "link_layer": "infiniband"}
    states = {True: {"state": "active", "physical": "linkup"}, False: {"state": "down", "physical": "polling"}}
    return [{"name": f"mlx5_{at}:1", "rate_gbps": rate, **alike, **states[rate > 0]} for at, rate in enumerate(rates)]


@pytest.mark.parametrize(
    ("rates", "expect", "status"),
    [
        ([400] + [200] * 7, {}, "degraded"),
        ([400] + [200] * 7, {"rdma_rate_gbps": 400}, "degraded"),
        ([400] * 4 + [200] * 4, {"rdma_rate_gbps": 400, "rdma_ports": 4}, "healthy"),
        ([0] * 8, {}, "degraded"),
        ([0] * 8, {"rdma_ports": 0}, "healthy"),
        ([0] * 2, {}, "healthy"),
        ([400, 0] * 4, {}, "healthy"),
    ],
)
def test_rdma_ports(rates, expect, status):
    assert status_of(port_findings(ports(*rates), expect)) == status


@pytest.mark.parametrize(
    ("gpus", "text", "status"), [(8, links(*[0] * 8), "degraded"), (8, "", "unknown"), (1, links(0), "healthy")]
)
def test_nvlinks_of_a_board_that_the_data_lacks(gpus, text, status):
    assert status_of(nvlink_findings(said(text), [{"address": "0000:18:00.0"}] * gpus, None)) == status
