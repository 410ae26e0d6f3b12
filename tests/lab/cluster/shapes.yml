---
# What a node of each kind of cluster looks like. `node` is merged under a node's own state, `gpu_node` too where it has
# accelerators, and `machines` by accelerator. {name}, {uuid} and {short} are filled in.
metal:
  node: {}

eks:
  node:
    kubelet: v1.34.1-eks-1552ad0
    kernel: 6.8.0-1021-aws
    provider_id: aws:///us-east-1a/i-{short}
    instance_type: m5.2xlarge
    labels:
      eks.amazonaws.com/nodegroup: workers
      eks.amazonaws.com/capacityType: ON_DEMAND
      topology.kubernetes.io/region: us-east-1
      topology.kubernetes.io/zone: us-east-1a
  machines:
    h100: {instance_type: p5.48xlarge}
    h200: {instance_type: p5e.48xlarge}
    a100: {instance_type: p4d.24xlarge}
    b200: {instance_type: p6-b200.48xlarge}
    gb200: {instance_type: p6e-gb200.36xlarge}
    l4: {instance_type: g6.48xlarge}
    l40s: {instance_type: g6e.48xlarge}
    t4: {instance_type: g4dn.metal}
    v100: {instance_type: p3dn.24xlarge}

gke:
  node:
    kubelet: v1.34.1-gke.1182003
    kernel: 6.6.72+
    os_id: cos
    os_version: "117"
    os_image: Container-Optimized OS from Google
    engine: containerd://2.0.6
    provider_id: gce://lab/us-central1-a/{name}
    instance_type: n1-standard-4
    labels:
      cloud.google.com/gke-nodepool: default-pool
      cloud.google.com/gke-os-distribution: cos
      cloud.google.com/gke-container-runtime: containerd
      topology.kubernetes.io/region: us-central1
      topology.kubernetes.io/zone: us-central1-a
  gpu_node:
    driver: 580.65.06
    driver_root: /home/kubernetes/bin/nvidia
    taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
    labels: {gke-no-default-nvidia-gpu-device-plugin: "true"}
  machines:
    h100: {instance_type: a3-highgpu-8g, labels: {cloud.google.com/gke-accelerator: nvidia-h100-80gb}}
    a100: {instance_type: a2-ultragpu-8g, labels: {cloud.google.com/gke-accelerator: nvidia-a100-80gb}}
    b200: {instance_type: a4-highgpu-8g, labels: {cloud.google.com/gke-accelerator: nvidia-b200}}
    l4: {instance_type: g2-standard-96, labels: {cloud.google.com/gke-accelerator: nvidia-l4}}
    t4: {labels: {cloud.google.com/gke-accelerator: nvidia-tesla-t4}}
    v100: {labels: {cloud.google.com/gke-accelerator: nvidia-tesla-v100}}
  # Critical pods run only in a namespace that has a quota for them.
  admission:
    - name: ResourceQuota
      configuration:
        apiVersion: apiserver.config.k8s.io/v1
        kind: ResourceQuotaConfiguration
        limitedResources:
          - resource: pods
            matchScopes:
              - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}

aks:
  node:
    kernel: 5.15.0-1090-azure
    os_version: "22.04"
    os_image: Ubuntu 22.04.5 LTS
    provider_id: azure:///subscriptions/{uuid}/resourceGroups/lab/providers/Microsoft.Compute/virtualMachines/{name}
    instance_type: Standard_D8s_v5
    labels: {kubernetes.azure.com/cluster: lab, kubernetes.azure.com/agentpool: workers}
  gpu_node:
    driver: 580.95.05
    runtime: true
    runtime_handler: nvidia-container-runtime
    labels: {kubernetes.azure.com/accelerator: nvidia}
  machines:
    h100: {instance_type: Standard_ND96isr_H100_v5}
    a100: {instance_type: Standard_ND96amsr_A100_v4}
    t4: {instance_type: Standard_NC64as_T4_v3}
    mi300x: {instance_type: Standard_ND96isr_MI300X_v5, labels: {kubernetes.azure.com/accelerator: amd}}

oke:
  node:
    os_id: ol
    os_version: "8.10"
    os_image: Oracle Linux Server 8.10
    kernel: 5.15.0-306.177.4.el8uek.x86_64
    engine: cri-o://1.34.0
    provider_id: ocid1.instance.oc1.iad.{short}
    instance_type: VM.Standard.E5.Flex
    labels: {oci.oraclecloud.com/fault-domain: FAULT-DOMAIN-1}
  gpu_node:
    driver: 580.95.05
    labels: {oci.oraclecloud.com/disable-gpu-device-plugin: "true"}
  machines:
    h100: {instance_type: BM.GPU.H100.8}
    mi300x: {instance_type: BM.GPU.MI300X.8}

openshift:
  node:
    os_id: rhcos
    os_version: "4.21"
    os_image: Red Hat Enterprise Linux CoreOS 9.6.20260101-0 (Plow)
    kernel: 5.14.0-570.76.1.el9_6.x86_64
    engine: cri-o://1.34.2
    labels: {node.openshift.io/os_id: rhcos, node-role.kubernetes.io/worker: ""}

k3s:
  node:
    kubelet: v1.34.1+k3s1
    engine: containerd://2.1.4-k3s1
    engine_socket: /run/k3s/containerd/containerd.sock
    provider_id: k3s://{name}
    instance_type: k3s

rke2:
  node:
    kubelet: v1.34.1+rke2r1
    engine: containerd://2.1.4-k3s2
    engine_socket: /run/k3s/containerd/containerd.sock
    provider_id: rke2://{name}
    instance_type: rke2
  # A hardened cluster: privileged pods need a labelled namespace.
  admission:
    - name: PodSecurity
      configuration:
        apiVersion: pod-security.admission.config.k8s.io/v1
        kind: PodSecurityConfiguration
        defaults: {enforce: baseline}
        exemptions: {namespaces: [kube-system]}
