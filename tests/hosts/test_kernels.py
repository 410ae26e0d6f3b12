"""Kernels that need more than their headers: another compiler, their extra modules, or a later driver."""

from pathlib import Path

import pytest

NODES = "playbooks/nodes.yml"
HWE = "6.8.0-52-generic"


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(Path(__file__).with_name("kernels.yml"))


def converge(lab, name, playbook=NODES, *more):
    run = lab.playbook(playbook, f"--limit={name}", *more)
    assert run.rc == 0 and run.states == {name: "verified"}, run.out
    return lab.node(name)


def test_the_compiler_that_built_the_kernel_is_planned_and_builds_the_driver(lab):
    plan = lab.playbook(NODES, "--limit=hwe", "--check", "--diff")
    assert "gcc-12" not in lab.node("hwe").packages()
    assert "H100" in converge(lab, "hwe").out("nvidia-smi -L")
    assert "gcc-12: install" in plan.out


def test_a_kernel_of_a_later_series_brings_its_compiler(lab):
    assert "gcc-12" not in converge(lab, "ga").packages()
    node = converge(lab, "ga", "playbooks/kernel.yml", "-e", f"accel_kernel={HWE}")
    assert node.state["kernel"] == HWE and "H100" in node.out("nvidia-smi -L")


def test_the_subnet_manager_of_a_b200_gets_its_module_on_kernel_6_17(lab):
    node = converge(lab, "b200")
    assert f"linux-modules-extra-{node.state['kernel']}" in node.packages()
    assert "ib_umad" in node.state["modules"] and node.state["fabric"] == "Completed"


def test_an_amd_release_that_does_not_build_on_6_17_is_refused_and_the_default_builds(lab):
    before = lab.node("amd").packages()
    run = lab.playbook(NODES, "--limit=amd", "-e", "accel_amd_version=30.10.1")
    assert "30.10.1 supports only kernels before 6.15" in run.out and lab.node("amd").packages() == before, run.out
    assert converge(lab, "amd").out("cat /sys/module/amdgpu/version") == "6.16.13"


def test_amazon_linux_gets_its_driver_and_keeps_it_on_the_next_kernel(lab):
    first = converge(lab, "amazon").state["kernel"]
    node = converge(lab, "amazon", "playbooks/kernel.yml")
    assert node.state["kernel"] != first and "H100" in node.out("nvidia-smi -L")
