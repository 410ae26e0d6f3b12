---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Prove a cluster's accelerators with smoke and bandwidth tests
    description:
      - Runs the tests (docs/validate.md) as Jobs, and removes those afterwards.
    author: The accel.fleet maintainers
    options:
      accel_validate_tests:
        description: The tests to run, of smoke, node, pairs and scale. The smoke test always runs.
        type: raw
        default:
          - smoke
          - node
          - pairs
          - scale
      accel_validate_nodes:
        description: Names of the Nodes to test. Empty means every accelerator node.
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
        description: Seconds that each round of Jobs may take, pulling its image included.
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
        description: For each vendor (nvidia, intel, amd), any of image, smoke_image and program.
        type: raw
        default: {}
      accel_validate_env:
        description: Environment variables for every rank, such as NCCL_IB_HCA.
        type: raw
        default: {}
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
