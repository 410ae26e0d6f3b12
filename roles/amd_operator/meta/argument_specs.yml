---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install AMD's GPU Operator
    description:
      - Installs the chart, writes the DeviceConfig and waits until each node offers its GPUs. See AMD
        (docs/operators.md).
    author: The accel.fleet maintainers
    options:
      amd_operator_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      amd_operator_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      amd_operator_version:
        description: The chart's version. Unset keeps the installed one, and installs v1.5.1.
        type: raw
      amd_operator_namespace:
        description: Unset uses the installed release's, and otherwise C(kube-amd-gpu).
        type: raw
      amd_operator_values:
        description: Chart values, merged last.
        type: raw
      amd_operator_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      amd_operator_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      amd_operator_timeout:
        description: Seconds to wait.
        type: raw
        default: 600
      amd_operator_olm:
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
        type: raw
        default: {}
      amd_operator_dra:
        description: Offer the GPUs through DRA in place of the device plugin. Unset keeps what runs.
        type: raw
      amd_operator_driver_image:
        description: The repository for the driver images that the operator builds. Naming one makes the
          driver the operator's.
        type: raw
      amd_operator_driver_image_secret:
        description: The Secret, in the operator's namespace, that may push to that repository.
        type: raw
      amd_operator_driver_version:
        description: The version of the operator's driver. Unset keeps the running one, and installs 30.20.1.
        type: raw
      amd_operator_device_config:
        description: Fields of the DeviceConfig's spec, merged last.
        type: raw
