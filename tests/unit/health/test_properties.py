"""Seeded properties of the parsers: no input raises, and output that is cut short is never healthy."""

import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._health import logs
from ansible_collections.accel.fleet.plugins.module_utils._health.amd import read_rocm_smi
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of
from ansible_collections.accel.fleet.plugins.module_utils._health.gaudi import read_gaudi
from ansible_collections.accel.fleet.plugins.module_utils._health.nvidia import read_nvidia
from ansible_collections.accel.fleet.plugins.module_utils._health.nvlink import nvlink_findings
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.knowledge import knowledge
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.results import parse
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lab.cluster.workloads.collectives import hccl, nccl
from tests.unit.health.helpers import links, said, smi, xid

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
DEVICES = [{"address": "a"}, {"address": "b"}]
ROCM = json.dumps({"card0": {"PCI Bus": "0000:05:00.0", "Temperature (Sensor edge) (C)": "40.0"}, "system": {}})
WHOLE = {
    "nvidia": (smi(), lambda text: read_nvidia(said(text)).findings),
    "rocm": (ROCM, lambda text: read_rocm_smi(said(text)).findings),
    "nvlink": (links(4, 4, of=4), lambda text: nvlink_findings(said(text), DEVICES, 4)),
}
NOISE = st.text(st.sampled_from('<>/&;"{}[]:,.-+e 019\n\x00\ufffd٣²xN'), max_size=6)


@st.composite
def garbled(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(NOISE) + text[start + draw(st.integers(0, 40)) :]
    return text


@pytest.mark.parametrize("name", WHOLE)
def test_every_truncation_is_unknown(name):
    text, read = WHOLE[name]
    assert read(text) == []
    assert {status_of(read(text[:end])) for end in range(len(text.rstrip()))} == {"unknown"}


def test_a_truncated_benchmark_gives_no_figure_or_the_right_one():
    for text in (nccl(400, 16, "64M"), hccl(258.2)):
        assert {parse(text[:end]).busbw for end in range(len(text) + 1)} == {None, parse(text).busbw}


@pytest.mark.parametrize("name", ["nvidia", "rocm", "nvlink", "kernel", "manager", "gaudi"])
@seeded
@given(data=st.data())
def test_garbled_output_gives_whole_findings(name, data, tmp_path_factory):
    host = Host(str(tmp_path_factory.getbasetemp()))
    text, read = {
        **WHOLE,
        "kernel": (xid(79) + xid(13), lambda text: logs.kernel_findings(text, knowledge()["xids"])),
        "manager": (
            "[Mar 02 2026 10:00:00] NVSwitch fatal error 1 on pci bus id 0000:05:00.0",
            lambda text: logs.fabric_manager_findings(text, 0),
        ),
        "gaudi": ("0, 0000:4d:00.0, HL-225, 31 C\n" * 2, lambda text: read_gaudi(host, said(text)).findings),
    }[name]
    for found in read(data.draw(garbled(text))):
        assert found["summary"] and found["evidence"] and found["action"]


@seeded
@given(garbled(nccl(400, 16, "16G")))
def test_a_garbled_benchmark_gives_no_figure_or_a_printed_one(text):
    result = parse(text)
    assert result.busbw is None or str(int(result.busbw)) in text


@seeded
@given(st.sampled_from(["recent", "ever", "pending", "failure", "hot"]), st.text("abz?#-. 01", max_size=8))
def test_a_value_that_is_not_understood_is_unknown(field, noise):
    assert status_of(read_nvidia(said(smi(**{field: f"{noise}?"}))).findings) == "unknown"
