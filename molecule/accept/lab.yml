---
# Eight hosts and no cluster: four on InfiniBand, and four on RoCE rails.
machines:
  ib-1: &infiniband {type: pcie-h100, gpus: 4, nic: connectx-7, nics: 4, tools: [mpi, ibsim]}
  ib-2: *infiniband
  ib-3: *infiniband
  ib-4: *infiniband
  roce-5: &roce
    type: pcie-h100
    gpus: 4
    nic: connectx-7
    nics: 4
    link_layer: Ethernet
    network: networkd
    tools: [mpi, lldp]
    vars:
      accel_rails: {subnets: [198.19.0.0/24, 198.19.1.0/24, 198.19.2.0/24, 198.19.3.0/24], mtu: 9000}
  roce-6: *roce
  roce-7: *roce
  roce-8: *roce
vars:
  accel_max_unavailable: 8
  accel_rdma_stack: inbox
  accel_validate_path: [/opt/nccl-tests]
  accel_validate_env: {NCCL_SOCKET_IFNAME: lab0}
  accel_validate_soak: 2
