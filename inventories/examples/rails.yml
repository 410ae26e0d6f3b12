---
# Sixteen HGX servers with eight routed RoCE rails, for jobs on the hosts and in pods. See docs/rails.md.
all:
  vars:
    accel_kubeconfig: ~/.kube/training
    accel_intent: multiNodeTraining
  children:
    accel_nodes:
      children:
        hgx:
          hosts:
            gpu-[01:16].example.com:
            # Its name ends in no number.
            spare.example.com: {accel_rail_host: 40}
          vars:
            accel_rails:
              subnets:
                - 10.10.0.0/22
                - 10.10.4.0/22
                - 10.10.8.0/22
                - 10.10.12.0/22
                - 10.10.16.0/22
                - 10.10.20.0/22
                - 10.10.24.0/22
                - 10.10.28.0/22
              gateway: 1022
              mtu: 9000
              lossless: {dscp: 26, priority: 3}
        # Outside the group that has the declaration, so that cpu-01 claims none of gpu-01's addresses.
        cpu:
          hosts:
            cpu-[01:03].example.com:
    accel_clusters:
      hosts:
        training:
          accel_pools:
            - {name: production, select: {model: h100}}
          accel_teams:
            - {name: vision, groups: [vision], pools: {production: 128}}
