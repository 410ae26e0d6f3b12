---
# New HGX servers with InfiniBand, in a cluster that kubeadm or Kubespray made. See docs/quick-start.md.
all:
  vars:
    accel_kubeconfig: ~/.kube/training
    accel_intent: multiNodeTraining
    # For a fleet that runs no work yet. Afterwards, leave these out and give them for one run with -e.
    accel_reboot: auto
    accel_max_unavailable: 25%
  children:
    accel_nodes:
      hosts:
        gpu-[01:16].example.com:
      vars:
        ansible_user: ubuntu
        accel_driver_version: 580
        accel_health_expect: {accelerators: 8, rdma_ports: 8, rdma_rate_gbps: 400}
    accel_clusters:
      hosts:
        training:
          network_operator_networks:
            - {name: fabric, type: ipoib, interface: ib0, subnet: 192.168.0.0/16}
          accel_pools:
            - {name: production, select: {model: h100}}
            - {name: experimental, borrows: production}
          accel_teams:
            - {name: vision, groups: [vision], pools: {production: 64, experimental: 32}, default_pool: production}
