"""The manual's PyTorch job, as it is written there, on real kubelets. It is queued where LAB_KUEUE names Kueue."""

import re

import yaml

from tests.lab import PROJECT
from tests.lab.cluster.operators import kueue
from tests.lab.pods.work import PODS, printed


def test_the_job_runs_across_two_nodes(start_lab):
    section = (PROJECT / "docs/pools.md").read_text().partition("### A two-node PyTorch job")[2]
    administrator, member = re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)[:2]
    variables = yaml.safe_load(administrator) | {"accel_queues": kueue.is_real(), "nodewright_state": "absent"}
    # The lab has no image of Kueue, so its pods go to the synthetic node.
    if kueue.is_real():
        variables["kueue_values"] = {"controllerManager": {"nodeSelector": {"kubernetes.io/hostname": "cpu"}}}
    machines = {name: {"type": "hgx-h100", "nics": 0, "cluster": "lab"} for name in ("gpu-1", "gpu-2")}
    cluster = {"users": {"alice": []}, "nodes": [{"name": "cpu"}]}
    lab = start_lab({"machines": machines, "clusters": {"lab": cluster}, "vars": variables})
    run = lab.playbook("site.yml")
    assert run.rc == 0, run.out

    lab.cluster.kubectl("apply", "--filename=-", stdin=member, user="alice")
    pods = lab.cluster.wait(lambda: len(found := lab.cluster.api.items(PODS)) == 2 and found, "the job's pods")
    for pod in pods:
        assert "16 ranks have met" in " ".join(printed(lab.cluster, pod["metadata"]["name"]))
        assert ("kueue.x-k8s.io/workload" in pod["metadata"]["annotations"]) == kueue.is_real()
    assert {pod["spec"]["nodeName"] for pod in lab.cluster.api.items(PODS)} == {"gpu-1", "gpu-2"}
