"""After site.yml: real pods get their GPUs, stop getting them when a host is tampered with, and site.yml sees why."""

import json
import re

import pytest

from tests.lab.errors import wait_for
from tests.lab.pods.work import PODS, SHOW_GPUS, TEAM, PodFailed, gpus_seen, pod_spec

CONTAINERD = "/etc/containerd/config.toml"
OUR_SPEC = "/var/run/cdi/nvidia.yaml"
PLUGIN_SPEC = "/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{TEAM}/deployments"


def works(lab, node):
    files = gpus_seen(lab.cluster, 2, node)
    return len(set(files)) == 2 and all(re.fullmatch(r"/dev/nvidia[0-7]", file) for file in files)


def reconfigure_containerd(node, old, new):
    """Change the last place that has the old text, which is in the table of NVIDIA's runtime."""
    before, found, after = node.read(CONTAINERD).rpartition(old)
    assert found and "runtimes.nvidia" in before
    node.write(CONTAINERD, before + new + after)
    node.out("systemctl restart containerd")


def test_a_pod_has_the_gpus_that_it_asked_for_and_no_others(lab):
    assert works(lab, None)
    assert gpus_seen(lab.cluster, 0) == []


def test_a_pod_that_asks_for_none_has_none_on_a_gpu_node_too(lab):
    """A team's pod is kept off such a node, so this one is the administrator's."""
    pods = "/api/v1/namespaces/default/pods"
    spec = pod_spec(0, f"{SHOW_GPUS}; echo looked; exec sleep 600", "gpu-1")
    lab.cluster.api.post(pods, {"metadata": {"name": "guest"}, "spec": spec})
    try:
        lab.cluster.wait(lambda: "looked" in lab.cluster.api.get(f"{pods}/guest/log"), "the pod to look")
        assert lab.cluster.api.get(f"{pods}/guest/log").split() == ["looked"]
    finally:
        lab.cluster.kubectl("delete", "pod", "guest")


def test_a_wrong_runtime_path_and_a_wrong_cgroup_driver_stop_pods_and_are_mended(lab):
    one, two = lab.node("gpu-1"), lab.node("gpu-2")
    labels = {"app": "serving"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(1, "exec sleep 86399", "gpu-1")}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    lab.cluster.api.post(DEPLOYMENTS, {"metadata": {"name": "serving"}, "spec": spec})

    def serving():
        return one.run("pgrep --full --exact 'sleep 86399'").stdout.split()

    try:
        (process,) = wait_for(serving, "the Deployment's process")
        files = [node.read(CONTAINERD) for node in (one, two)]
        reconfigure_containerd(one, "/usr/bin/nvidia-container-runtime", "/usr/local/bin/nvidia-container-runtime")
        reconfigure_containerd(two, "SystemdCgroup = true", "SystemdCgroup = false")
        with pytest.raises(PodFailed, match="/usr/local/bin/nvidia-container-runtime: no such file"):
            works(lab, "gpu-1")
        with pytest.raises(PodFailed, match="cgroup driver"):
            works(lab, "gpu-2")
        assert serving() == [process]

        run = lab.playbook("site.yml")
        assert run.rc == 0, run.out
        assert [node.read(CONTAINERD) for node in (one, two)] == files
        assert works(lab, "gpu-1") and works(lab, "gpu-2")
        assert wait_for(serving, "the evicted pod's successor") != [process]
    finally:
        lab.cluster.api.delete(f"{DEPLOYMENTS}/serving")
        wait_for(lambda: not lab.cluster.api.items(PODS), "the team's pods to go")


def test_a_containerd_that_never_read_its_mended_file_is_restarted(lab):
    node = lab.node("gpu-1")
    good = node.read(CONTAINERD)
    reconfigure_containerd(node, "/usr/bin/nvidia-container-runtime", "/usr/local/bin/nvidia-container-runtime")
    node.write(CONTAINERD, good)
    with pytest.raises(PodFailed, match="no such file"):
        works(lab, "gpu-1")

    starts = node.unit_starts("containerd")
    run = lab.playbook("playbooks/nodes.yml", "--limit=gpu-1", "-e", "accel_reboot=never")
    assert (run.states, node.unit_starts("containerd")) == ({"gpu-1": "pending"}, starts), run.out
    run = lab.playbook("playbooks/nodes.yml", "--limit=gpu-1")
    assert (run.states, node.unit_starts("containerd")) == ({"gpu-1": "verified"}, starts + 1), run.out
    assert works(lab, "gpu-1")


def test_a_broken_cdi_specification_is_made_anew_if_it_is_ours_and_else_named(lab):
    one, two = lab.node("gpu-1"), lab.node("gpu-2")
    ours = one.read(OUR_SPEC)
    one.write(OUR_SPEC, ours.replace("kind: ", "kind: [", 1))
    two.write(PLUGIN_SPEC, two.read(PLUGIN_SPEC).replace("/dev/nvidiactl", "/dev/nvidiagone"))
    assert "nvidia.com/gpu=0" not in one.out("nvidia-ctk cdi list").split()
    with pytest.raises(PodFailed, match="failed to inject CDI devices"):
        works(lab, "gpu-2")

    run = lab.playbook("site.yml")
    assert (run.states["gpu-1"], run.states["gpu-2"]) == ("verified", "failed"), run.out
    assert f"{PLUGIN_SPEC} names /dev/nvidiagone" in " ".join(run.out.split())
    assert one.read(OUR_SPEC) == ours
    assert not lab.cluster.api.get("/api/v1/nodes/gpu-2")["spec"].get("unschedulable")

    # The remedy that the message gives.
    plugin = ("--selector=app=nvidia-device-plugin-daemonset", "--field-selector=spec.nodeName=gpu-2")
    lab.cluster.kubectl("delete", "pod", "--namespace=gpu-operator", *plugin)
    wait_for(lambda: "nvidiagone" not in two.read(PLUGIN_SPEC), "the device plugin to start again")
    assert works(lab, "gpu-2")
    run = lab.playbook("site.yml")
    assert run.rc == 0, run.out


def test_a_deleted_specification_of_the_plugin_and_a_runtime_without_its_shim_are_named(lab):
    one, two = lab.node("gpu-1"), lab.node("gpu-2")
    config, spec = one.read(CONTAINERD), two.read(PLUGIN_SPEC)
    try:
        reconfigure_containerd(one, "io.containerd.runc.v2", "io.containerd.nvidia.v2")
        two.out(f"rm {PLUGIN_SPEC}")
        with pytest.raises(PodFailed, match="containerd-shim-nvidia-v2"):
            works(lab, "gpu-1")
        with pytest.raises(PodFailed, match="unresolvable CDI devices"):
            works(lab, "gpu-2")
        run = lab.playbook("playbooks/nodes.yml", "--limit=gpu-1,gpu-2")
    finally:
        one.write(CONTAINERD, config)
        one.out("systemctl restart containerd")
        two.write(PLUGIN_SPEC, spec)
    said = " ".join(run.out.split())
    assert run.states == {"gpu-1": "failed", "gpu-2": "failed"}, run.out
    assert "needs the shim io.containerd.nvidia.v2" in said and f"{PLUGIN_SPEC} is missing" in said


def test_a_dead_cri_plugin_is_named_and_no_drain_is_tried(lab):
    node = lab.node("gpu-1")
    good = node.read(CONTAINERD)
    node.write(CONTAINERD, good.replace('default_runtime_name = "nvidia"', 'default_runtime_name = "nvidia-cdi"'))
    node.out("systemctl restart containerd")
    try:
        run = lab.playbook("playbooks/nodes.yml", "--limit=gpu-1", "-e", "accel_drain_timeout=20")
    finally:
        node.out("systemctl restart containerd")
    assert "CRI plugin did not load" in " ".join(run.out.split()) and "draining" not in run.out, run.out
    assert node.read(CONTAINERD) == good
    run = lab.playbook("site.yml")
    assert run.rc == 0 and works(lab, "gpu-1"), run.out


def test_the_validation_jobs_run_mpi_over_ssh_across_both_nodes(lab, tmp_path):
    run = lab.playbook("playbooks/validate.yml", "-e", f"accel_report_dir={tmp_path}")
    assert run.rc == 0, run.out
    report = json.loads((tmp_path / "report.json").read_text())
    assert {node["state"] for node in report["nodes"]} == {"healthy"}
    (group,) = report["clusters"][0]["validation"]["groups"]
    (step,) = group["scale"]
    # The stand-in prints a figure only once all 16 ranks have met. It is RDMA's only if each rank had the device and
    # the capability, and TCP's only if the script passed NCCL's settings on.
    assert (group["network"], group["nodes"], step["nodes"]) == ("RDMA", ["gpu-1", "gpu-2"], 2)
    assert step["busbw"] > 10 * step["tcp"] > 0
