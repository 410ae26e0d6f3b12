"""What makes a node a member of a cluster: the real kubelet on the node's containerd, CNI and CoreDNS.

The settings are kubeadm's where a user namespace allows. Those that it forces are marked.
"""

from __future__ import annotations

import json

from .files import SHARED, Data, put

PROGRAMS = "/opt/lab/kubernetes"
KUBECONFIG = SHARED / "kubeconfig"
SANDBOX_IMAGE = "localhost/lab:1"

CONTAINERD = """version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{sandbox}"
  # In a user namespace.
  disable_apparmor = true
  disable_cgroup = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true

  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "{programs}/lib/cni"
    conf_dir = "/etc/cni/net.d"

  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"

    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
      SystemdCgroup = true

  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."*"]
    endpoint = ["{registry}"]
"""

KUBELET = """apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: systemd
address: {address}
readOnlyPort: 0
healthzPort: 0
authentication: {{anonymous: {{enabled: true}}, webhook: {{enabled: false}}}}
authorization: {{mode: AlwaysAllow}}
clusterDNS: [{address}]
clusterDomain: cluster.local
resolvConf: ""
# So that tests wait less.
nodeStatusUpdateFrequency: 1s
serializeImagePulls: false
registryPullQPS: 0
crashLoopBackOff: {{maxContainerRestartPeriod: 5s}}
# Nothing is evicted, and no image is collected, because the host's own disk is nearly full.
evictionHard: {{memory.available: "0%"}}
imageGCHighThresholdPercent: 100
# In a user namespace.
featureGates: {{KubeletInUserNamespace: true, KubeletCrashLoopBackOffMax: true}}
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
failSwapOn: false
"""

COREFILE = """.:53 {{
    bind {address}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {kubeconfig} lab
        ttl 1
    }}
}}
"""

# A node has cgroups but none of their controllers, so the kubelet and containerd leave them alone. This does the part
# that others can see: a pod's container lands under kubepods, and only if its runtime has the kubelet's cgroup driver.
# On a real host runc refuses one mismatch, and the other has pods killed again and again.
# It also shows each container the simulated silicon and the operands' verdicts, and keeps sysfs read-only for
# privileged ones, as a user namespace must. Containers get no keyring: all nodes are one user, who may have 200 keys.
RUNC = r"""#!/bin/sh
driver=cgroupfs
for word; do
  shift
  case $last in --bundle) bundle=$word ;; --log) log=$word ;; esac
  last=$word
  case $word in
  --systemd-cgroup) driver=systemd; continue ;;
  create) creating=1; set -- "$@" create --no-new-keyring; continue ;;
  esac
  set -- "$@" "$word"
done
case $creating$bundle in 1*/k8s.io/*)
  read -r kubelet </run/lab/cgroup-driver
  if [ "$driver" != "$kubelet" ]; then
    echo '{"level":"error","msg":"the cgroup driver is '$driver', and the kubelet'"'s is $kubelet"'"}' >"$log"
    exit 1
  fi
  mount='{"destination":"/.lab/%s","source":"%s","options":["bind","ro"]},'
  mounts=$(printf "$mount$mount" node.json /.lab/state.json verdicts /.lab/boot/verdicts)
  [ "$driver" = systemd ] && group=kubepods.slice/cri-containerd-$last.scope || group=kubepods/$last
  sed -Ei "s|(\"linux\": ?\{)|\1\"cgroupsPath\":\"/$group\",|
    s|(\"source\": ?\"sysfs\"[^]]*)\"rw\"|\1\"ro\"|
    s|(\"mounts\": ?\[)|\1$mounts|" "$bundle/config.json"
  nics='{"destination":"/sys/class","source":"/sys/class","options":["bind","ro"]}'
  if grep -q /dev/infiniband/uverbs "$bundle/config.json"; then
    sed -Ei "s|(\"source\": ?\"sysfs\"[^]]*\]\})|\1,$nics|" "$bundle/config.json"
  fi
esac
exec /usr/sbin/runc "$@"
"""

# The kubelet reads its file once, when it starts, and makes the pods' cgroup under the name that its driver gives it.
NOTE_DRIVER = """#!/bin/sh
driver=cgroupfs group=kubepods
if grep -q '^cgroupDriver: *systemd' /var/lib/kubelet/config.yaml; then driver=systemd group=kubepods.slice; fi
mkdir -p /run/lab /.lab/boot/verdicts /sys/fs/cgroup/$group
echo $driver >/run/lab/cgroup-driver
until [ -e /.lab/kubeconfig ]; do sleep 0.2; done
"""

# A shutdown would else wait 90 s for each container whose process 1 ignores SIGTERM.
END_PODS = """[Unit]
Before=containerd.service kubelet.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStop=-/bin/sh -c 'echo 1 | tee /sys/fs/cgroup/kubepods*/cgroup.kill'
"""


def _network(address: str) -> Data:
    """Pods join the link between the nodes, each node's in a range of its own. They have no route beyond it."""
    number = address.rpartition(".")[2]
    pool = {"subnet": "198.18.0.0/16", "rangeStart": f"198.18.{number}.1", "rangeEnd": f"198.18.{number}.254"}
    ipam = {"type": "host-local", "ranges": [[pool]], "dataDir": "/run/cni-addresses"}
    return {"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "lab0", "ipam": ipam}]}


def join(machine: Data) -> dict[str, str]:
    """Write the files, and return the text of the services by name. The kubelet's ends in its [Service] section."""
    address, registry = machine["address"], (SHARED / "seed/registry").read_text()
    put("/etc/containerd/config.toml", CONTAINERD.format(sandbox=SANDBOX_IMAGE, programs=PROGRAMS, registry=registry))
    put("/etc/cni/net.d/10-lab.conflist", json.dumps(_network(address)))
    put("/var/lib/kubelet/config.yaml", KUBELET.format(address=address))
    put("/etc/coredns/Corefile", COREFILE.format(address=address, kubeconfig=KUBECONFIG))
    put("/usr/local/sbin/runc", RUNC, 0o755)
    put("/usr/local/sbin/before-kubelet", NOTE_DRIVER, 0o755)
    options = f"--config=/var/lib/kubelet/config.yaml --kubeconfig={KUBECONFIG} --node-ip={address}"
    restart = "Restart=always\nRestartSec=1\n"
    return {
        "lab-pods": END_PODS,
        "coredns": "[Unit]\nAfter=kubelet.service\n[Service]\nKillSignal=SIGKILL\n"
        f"ExecStart={PROGRAMS}/bin/coredns -quiet -conf /etc/coredns/Corefile\n{restart}",
        "kubelet": "[Unit]\nAfter=containerd.service\n[Service]\nExecStartPre=/usr/local/sbin/before-kubelet\n"
        f"ExecStart={PROGRAMS}/bin/kubelet {options}\n{restart}",
    }
