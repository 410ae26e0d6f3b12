---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Prove a cluster's accelerators with smoke and bandwidth tests
    description:
      - Runs the tests (docs/accept.md) as Jobs, and removes those afterwards.
    author: The accel.fleet maintainers
    options:
      accel_validate_tests:
        description: The tests to run, of smoke, diag, nic, node, pairs, scale and soak. The smoke test
          always runs. Unset, the playbook C(accept) runs them all.
        type: raw
        default:
          - smoke
          - node
          - pairs
          - scale
      accel_validate_nodes:
        description: Names of the Nodes, or of hosts outside Kubernetes, to test. Empty means every accelerator
          node.
        type: raw
        default: []
      accel_validate_selector:
        description: A label selector that limits the Nodes.
        type: raw
      accel_validate_namespace:
        description: An existing namespace for the Jobs. Empty means one that is made for the run and
          removed after it.
        type: raw
      accel_validate_timeout:
        description: Seconds that each round may take, with pulling its image. A diagnostic gets its own
          time too.
        type: raw
        default: 900
      accel_validate_tolerance:
        description: By how many percent a bandwidth may be under its floor or its peers.
        type: raw
        default: 10
      accel_validate_floors:
        description: Floors in GB/s for each model, under the keys node and across. They replace the published
          ones.
        type: raw
        default: {}
      accel_validate_images:
        description: For each vendor (nvidia, intel, amd), any of image, smoke_image, diag_image and program.
        type: raw
        default: {}
      accel_validate_env:
        description: Environment variables for every rank, such as NCCL_IB_HCA.
        type: raw
        default: {}
      accel_validate_level:
        description: The level of the test diag.
        type: raw
        default: 3
      accel_validate_parameters:
        description: DCGM's parameters for diag and soak, such as C(memory.is_allowed=true).
        type: raw
        default: []
      accel_validate_soak:
        description: How long the test soak loads the accelerators.
        type: raw
        default: 30m
      accel_validate_path:
        description: Folders on the hosts that hold all_reduce_perf, mpirun, ib_write_bw, dcgmi or rvs.
        type: raw
        default: []
      accel_validate_port:
        description: The first of three TCP ports on which the tests meet.
        type: raw
        default: 22022
      accel_validate_pod_spec:
        description: Merged last into the spec of each pod, for fields such as imagePullSecrets.
        type: raw
        default: {}
      accel_validate_monitoring:
        description: True adds ServiceMonitors and alert rules for the exporters, and false removes them.
          Empty does neither.
        type: raw
      accel_validate_monitoring_labels:
        description: Labels by which Prometheus selects its ServiceMonitors and rules.
        type: raw
        default: {}
