"""Seeded properties of the parsers: no input raises, and output that is cut short has never passed."""

import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._cabling.ibnetdiscover import read_listing
from ansible_collections.accel.fleet.plugins.module_utils._cabling.judge import judge
from ansible_collections.accel.fleet.plugins.module_utils._cabling.lldp import read_neighbours
from ansible_collections.accel.fleet.plugins.module_utils._cabling.rails import by_description
from ansible_collections.accel.fleet.plugins.module_utils._diag.dcgm import read_dcgm
from ansible_collections.accel.fleet.plugins.module_utils._diag.rvs import read_rvs
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of
from ansible_collections.accel.fleet.plugins.module_utils._health.optics import read_optics
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.parts import diagnosis_of, nic_results
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.results import perftest_gbps
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.trials import Outcome
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lab.cluster.workloads import collectives, figures
from tests.unit.accept.fabrics import listing, wiring
from tests.unit.accept.outputs import LLDP, mlxlink, rvs
from tests.unit.health.helpers import said
from tests.unit.health.test_properties import garbled

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
DCGM = figures.dcgm("2", 1, {})[0]
FAILING = figures.dcgm("2", 1, {"memory": ["0"]})[0]


def cables(text):
    found = read_listing(text)
    verdict = judge(by_description(found.cables), found.trunks, not found.damage)
    return "unknown" if found.damage or not found.cables else status_of(verdict.findings)


def nics(text):
    figures, found = nic_results(Outcome(True, True, text), 0.9, "")
    return status_of(found) if figures else "unknown"


# By name: whole output, what reads it, and what that says of the whole.
WHOLE = {
    "dcgm": (DCGM, lambda text: read_dcgm(said(text))["status"], "passed"),
    "dcgm failing": (FAILING, lambda text: read_dcgm(said(text, 205))["status"], "failed"),
    "dcgm in a Job": (
        collectives.diagnostic({}, {"LEVEL": "2", "GPUS": "1"}).log,
        lambda text: diagnosis_of(Outcome(True, True, text), True)["status"],
        "passed",
    ),
    "rvs": (rvs("PASS", "PASS"), lambda text: read_rvs(said(text))["status"], "passed"),
    "mlxlink": (mlxlink(), lambda text: status_of(read_optics("a", said(text))[1]), "healthy"),
    "lldp": (LLDP, lambda text: "unknown" if read_neighbours(text).damage else "read", "read"),
    "ibnetdiscover": (listing(wiring(3, 2)).removesuffix("NDR\n") + "NDR", cables, "healthy"),
    "perftest": ("## mlx5_0:1 400 host\n" + figures.perftest(390).rstrip("-\n") + "\n-", nics, "healthy"),
}


@pytest.mark.parametrize("name", WHOLE)
def test_every_truncation_is_unknown(name):
    text, read, verdict = WHOLE[name]
    assert read(text) == verdict
    assert {read(text[:end]) for end in range(len(text.rstrip()))} == {"unknown"}


@pytest.mark.parametrize("name", WHOLE)
@seeded
@given(data=st.data())
def test_garbled_output_raises_nothing_and_turns_no_failure_into_a_pass(name, data):
    text, read, verdict = WHOLE[name]
    assert read(data.draw(garbled(text))) != "passed" or verdict == "passed"


VALUES = st.sampled_from([None, True, 7, -1.5, "", "x", [], {}, [None], [[]], {"values": 3}, [{"value": {}}]])


@st.composite
def reshaped(draw, value):
    """The same JSON, with one part of another type."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 0:
        return draw(VALUES)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = draw(reshaped(value[key]))
    return changed


@pytest.mark.parametrize("name", ["dcgm failing", "mlxlink", "lldp"])
@seeded
@given(data=st.data())
def test_json_of_another_shape_raises_nothing(name, data):
    text, read, _ = WHOLE[name]
    assert read(json.dumps(data.draw(reshaped(json.loads(text))))) != "passed"


@seeded
@given(garbled(figures.perftest(390)))
def test_a_garbled_table_gives_no_figure_or_a_printed_one(text):
    assert (gbps := perftest_gbps(text)) is None or str(int(gbps)) in text
