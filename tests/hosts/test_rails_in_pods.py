"""One declaration, from bare cards to a team's pod, on real kubelets and a real API server.

The Network Operator is a stand-in, and there is no Multus or nv-ipam. The real macvlan plugin is called as they would.
"""

import json
import shlex

import pytest

from tests.lab.pods.work import MEMBER, PODS, TEAM, pod_spec, printed
from tests.rails import addresses, nodes_run, row

SMALL = {"type": "pcie-h100", "gpus": 2, "nic": "connectx-7", "nics": 2, "link_layer": "Ethernet", "cluster": "lab"}
RAILS = {"subnets": ["198.19.0.0/24", "198.19.1.0/24"], "mtu": 9000, "nccl": {"NCCL_DEBUG_FILE": "/tmp/$(HOME)"}}
NETWORKS = ["default/rail-198-19-0-129-enp25s0np0", "default/rail-198-19-1-129-enp41s0np0"]
RESOURCES = {"rdma/accel_rail_enp25s0np0", "rdma/accel_rail_enp41s0np0"}
ANNOTATION = "k8s.v1.cni.cncf.io/networks"
VERIFIED = dict.fromkeys(("gpu-1", "gpu-2", "lab"), "verified")


@pytest.fixture(scope="module")
def lab(start_lab):
    sharing = {
        "accel_pools": [{"name": "train", "select": {}}],
        "accel_teams": [{"name": TEAM, "users": [MEMBER], "pools": {"train": 4}}],
    }
    machines = {"gpu-1": {**SMALL, "network": "netplan"}, "gpu-2": {**SMALL, "network": "networkd"}}
    settings = {"accel_rdma_stack": "inbox", "accel_tuning": False, "accel_max_unavailable": 2}
    return start_lab({"machines": machines, "clusters": {"lab": {"users": {MEMBER: []}}}, "vars": sharing | settings})


def site(lab, rails, *arguments, **variables):
    return nodes_run(lab, rails, *arguments, playbook="site.yml", **variables)


def create(lab, name, spec, *arguments, **metadata):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec}
    command = ("create", f"--namespace={TEAM}", "--filename=-", "--output=json", *arguments)
    return json.loads(lab.cluster.kubectl(*command, stdin=json.dumps(pod), user=MEMBER).stdout)


def test_the_service_network_is_refused_before_any_change(lab):
    services = lab.cluster.api.get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes")["spec"]["cidrs"][0]
    run = site(lab, {"subnets": [services], "pods": False}, "--check", "--limit=gpu-2")
    assert "overlaps the cluster's service network" in row(run, "gpu-2")


def test_a_plain_pod_gets_every_rail_nccls_settings_and_shared_memory(lab):
    run = site(lab, RAILS)
    assert run.states == VERIFIED and row(run, "lab") == "", run.out
    script = 'echo $NCCL_IB_HCA $NCCL_SOCKET_IFNAME "$NCCL_DEBUG_FILE"; df -m /dev/shm | tail -1; ls /dev/infiniband'
    made = create(lab, "plain", {**pod_spec(2, script), "restartPolicy": "Never"})
    assert made["metadata"]["annotations"][ANNOTATION].split(",") == NETWORKS
    assert set(made["spec"]["containers"][0]["resources"]["limits"]) == {"nvidia.com/gpu", *RESOURCES}
    words = printed(lab.cluster, "plain")
    assert words[:3] == ["=mlx5_0,mlx5_1", "=eth0", "/tmp/$(HOME)"]
    assert int(words[4]) > 1024 and words[-2:] == ["uverbs0", "uverbs1"]
    assert set(site(lab, RAILS).changed.values()) == {0}


def test_what_a_pod_says_itself_is_kept(lab):
    spec = pod_spec(1, "true")
    own = {
        "env": [{"name": "NCCL_CROSS_NIC", "value": "1"}],
        "volumeMounts": [{"name": "mine", "mountPath": "/dev/shm"}],
    }
    spec["containers"] = [{**spec["containers"][0], **own}, {**pod_spec(0, "true")["containers"][0], "name": "beside"}]
    spec["volumes"] = [{"name": "mine", "emptyDir": {}}]
    made = create(lab, "own", spec, "--dry-run=server", annotations={ANNOTATION: f"{NETWORKS[0]}0"})
    job, beside = made["spec"]["containers"]
    assert [each["value"] for each in job["env"] if each["name"] == "NCCL_CROSS_NIC"] == ["1"]
    assert "accel-shm" not in json.dumps(made["spec"]) and "NCCL" not in json.dumps(beside)
    assert made["metadata"]["annotations"][ANNOTATION].split(",") == [f"{NETWORKS[0]}0", *NETWORKS]
    # The most that a node has, and as many containers as a job might.
    many = {"containers": [{**pod_spec(1, "true")["containers"][0], "name": f"c{n}"} for n in range(4)]}
    assert all(
        set(each["resources"]["limits"]) > RESOURCES
        for each in create(lab, "many", many, "--dry-run=server")["spec"]["containers"]
    )


def test_the_real_macvlan_plugin_takes_the_network_and_carries_full_frames(lab):
    one, two = lab.nodes
    name = NETWORKS[1].partition("/")[2]
    config = json.loads(
        lab.cluster.api.get(f"/apis/k8s.cni.cncf.io/v1/namespaces/default/network-attachment-definitions/{name}")[
            "spec"
        ]["config"]
    )
    assert config["ipam"] == {"type": "nv-ipam", "poolName": "rail-198-19-1-129"}
    config["ipam"] = {"type": "static", "addresses": [{"address": "198.19.1.129/24"}]}
    plugins = "/opt/lab/kubernetes/lib/cni"
    call = f"CNI_COMMAND=ADD CNI_CONTAINERID=a CNI_NETNS=/run/pod CNI_IFNAME=net2 CNI_PATH={plugins} {plugins}/macvlan"
    one.out(f"touch /run/pod; unshare --net=/run/pod true; echo {shlex.quote(json.dumps(config))} | {call}")
    one.out(f"nsenter --net=/run/pod ping -c1 -W3 -M do -s 8972 {addresses(two)[1][0]}; umount /run/pod")


def test_a_pool_that_gets_no_rdma_says_so_in_the_table(lab):
    lab.cluster.kubectl("delete", "macvlannetwork", NETWORKS[0].partition("/")[2])
    lab.cluster.wait(
        lambda: len(lab.cluster.api.items("/apis/k8s.cni.cncf.io/v1/network-attachment-definitions")) == 1,
        "the network to go",
    )
    run = site(lab, None, "--tags=pools")
    assert run.states == {"lab": "verified"} and "Pods in pool train do not get the rails" in row(run, "lab")
    run = site(lab, None)
    assert run.states == VERIFIED and row(run, "lab") == ""


def test_a_node_keeps_its_rails_under_a_pod_until_it_may_be_drained(lab):
    create(lab, "job", pod_spec(1, "exec sleep 9999", "gpu-1"))
    lab.cluster.wait(lambda: lab.cluster.api.get(f"{PODS}/job")["status"]["phase"] == "Running", "the job")
    run = site(lab, False, accel_reboot="never")
    assert run.states == {**VERIFIED, "gpu-1": "pending"}, run.out
    assert addresses(lab.node("gpu-1")) == [["198.19.0.1"], ["198.19.1.1"]]
    assert len(lab.cluster.api.items("/apis/mellanox.com/v1alpha1/macvlannetworks")) == 2
    run = site(lab, False, accel_drain_force=True)
    assert run.states == VERIFIED, run.out
    assert not lab.cluster.api.items("/apis/mellanox.com/v1alpha1/macvlannetworks")
    assert ANNOTATION not in create(lab, "after", pod_spec(1, "true"), "--dry-run=server")["metadata"].get(
        "annotations", {}
    )
