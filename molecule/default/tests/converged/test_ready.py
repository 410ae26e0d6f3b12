"""After site.yml: the fleet is ready, the plan was true, and a further run finds drift and nothing else."""

import re

import pytest

from tests.lab.guest.files import load

GPU_NODES = ["gpu-1", "gpu-2"]


@pytest.mark.parametrize("name", GPU_NODES)
def test_a_gpu_node_works_after_one_reboot(lab, ssh, name):
    host = ssh(name)
    assert lab.node(name).boots == 2
    assert host.check_output("nvidia-smi --query-gpu=fabric.state --format=csv,noheader").split() == ["Completed"] * 8
    for service in ("nvidia-fabricmanager", "nvidia-persistenced", "openibd", "containerd"):
        assert host.service(service).is_running and host.service(service).is_enabled
    assert "iommu=pt" in host.file("/proc/cmdline").content_string.split()
    assert host.sysctl("net.ipv4.conf.all.arp_announce") == 2
    assert "nvidia" in lab.node(name).state["runtimes"]


def test_the_cpu_node_was_not_changed(lab):
    node = lab.node("cpu-1")
    assert (node.boots, node.unit_starts("containerd")) == (1, 1)
    assert node.snapshot() == load(lab.folder / "bare.json")["cpu-1"]


def test_every_node_is_schedulable_and_offers_its_gpus(lab):
    nodes = {node["metadata"]["name"]: node for node in lab.cluster.api.items("/api/v1/nodes")}
    offered = {name: node["status"]["allocatable"].get("nvidia.com/gpu") for name, node in nodes.items()}
    assert offered == {"gpu-1": "8", "gpu-2": "8", "cpu-1": None}
    assert not any(node["spec"].get("unschedulable") for node in nodes.values())


def test_the_plan_named_each_package_file_and_chart(lab):
    node, plan = lab.node("gpu-1"), load(lab.folder / "plan.json")["out"]
    versions, requested = node.packages(), set(node.out("apt-mark showmanual").split())
    requested -= set(lab.node("cpu-1").packages())
    assert {"nvidia-fabricmanager", "doca-ofed", "nvidia-container-toolkit"} <= requested
    assert [name for name in requested if not re.search(f"{re.escape(name)}.*{re.escape(versions[name])}", plan)] == []

    bare, packaged = load(lab.folder / "bare.json")["gpu-1"], set(node.out("cat /var/lib/dpkg/info/*.list").split())
    written = {
        path for path, digest in node.snapshot().items() if path.startswith("/etc/") and bare.get(path) != digest
    }
    # The packages' install scripts make the linker's cache, their users and the toolkit's settings.
    theirs = ("/etc/ld.so.cache", "/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow", "/etc/.pwd.lock")
    theirs += ("/etc/nvidia-container-runtime/config.toml",)
    enabling = {path for path in written if re.search(r"\.wants/|^/etc/rc.\.d/", path)}
    ours = {path for path in written - enabling - (packaged - bare.keys()) if not path.startswith(theirs)}
    assert "/etc/containerd/config.toml" in ours
    assert [path for path in ours if path not in plan] == []

    releases = {secret["metadata"]["labels"]["name"] for secret in helm_revisions(lab)}
    assert "gpu-operator" in releases
    assert [release for release in releases if release not in plan] == []


def helm_revisions(lab):
    return lab.cluster.api.items("/api/v1/secrets?labelSelector=owner%3Dhelm")


def test_a_further_run_costs_a_gpu_node_no_module_and_does_nothing(lab):
    def look():
        log = "journalctl --boot --quiet _PID=1 | grep -E 'Reloading|Start|Stop'"
        nodes = [(node.boots, node.out(log), node.snapshot()) for node in lab.nodes]
        return nodes, helm_revisions(lab), lab.cluster.writes(), lab.mirror.requests()

    before, modules = look(), [len(node.module_runs()) for node in lab.nodes]
    run = lab.playbook("site.yml")
    assert run.rc == 0, run.out
    assert run.changed == dict.fromkeys(["cpu-1", *GPU_NODES, "lab"], 0)
    assert run.states == dict.fromkeys(["cpu-1", *GPU_NODES, "lab"], "verified")
    # Their verifiers answer. The CPU node has none, and its facts show that there is nothing to plan.
    assert [len(node.module_runs()) - count for node, count in zip(lab.nodes, modules, strict=True)] == [0, 0, 1]
    assert look() == before


def test_a_sysctl_and_a_package_changed_by_hand_are_put_right(lab):
    one, two = map(lab.node, GPU_NODES)
    packages = two.packages()
    one.out("sysctl -w net.ipv4.conf.all.arp_ignore=0")
    two.out("dpkg --force-hold --remove nvidia-container-toolkit")
    run = lab.playbook("site.yml")
    assert run.rc == 0, run.out
    assert run.changed["gpu-1"] and run.changed["gpu-2"] and not run.changed["cpu-1"]
    assert one.out("sysctl -n net.ipv4.conf.all.arp_ignore") == "1"
    assert two.packages() == packages
    assert (one.boots, two.boots) == (2, 2)


@pytest.mark.parametrize("limit", [[], ["--limit", "gpu-*"]], ids=["all", "limit"])
def test_a_node_that_fails_halts_the_next_and_the_table_prints(lab, limit):
    one, two = map(lab.node, GPU_NODES)
    boots = two.boots
    one.fault("never_returns")
    try:
        change = f"accel_kernel_arguments=lab.round={len(limit)}"
        run = lab.playbook("site.yml", "-e", change, "-e", "accel_reboot_timeout=5", *limit)
    finally:
        one.clear_faults()
    assert run.rc != 0
    assert (run.states["gpu-1"], run.states["gpu-2"], two.boots) == ("failed", "pending", boots), run.out
    assert not lab.cluster.api.get("/api/v1/nodes/gpu-2")["spec"].get("unschedulable")
