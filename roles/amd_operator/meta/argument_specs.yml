---
argument_specs:
  main:
    short_description: Install AMD's GPU Operator
    description: Installs the chart, writes the DeviceConfig and waits until each node offers its GPUs. See docs/amd.md.
    author: The accel.fleet maintainers
    options:
      amd_operator_state:
        type: str
        default: auto
        description: >-
          C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this role where the hardware
          needs it; named in your own play, it installs.
      amd_operator_chart:
        type: str
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local path.
      amd_operator_version:
        type: raw
        description: The chart's version. Unset keeps the installed one, and installs v1.5.1.
      amd_operator_namespace:
        type: str
        description: Unset uses the installed release's, and otherwise C(kube-amd-gpu).
      amd_operator_values:
        type: raw
        default: {}
        description: Chart values, merged last.
      amd_operator_validate_values:
        type: raw
        default: true
        description: Refuse values that the chart does not know.
      amd_operator_wait:
        type: raw
        default: true
        description: Wait until the nodes are served.
      amd_operator_timeout:
        type: raw
        default: 600
        description: Seconds to wait.
      amd_operator_olm:
        type: raw
        default: {}
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
      amd_operator_dra:
        type: raw
        description: Offer the GPUs through DRA in place of the device plugin. Unset keeps what runs.
      amd_operator_driver_image:
        type: raw
        description: The repository for the driver images that the operator builds. Naming one makes the driver the operator's.
      amd_operator_driver_image_secret:
        type: raw
        description: The Secret, in the operator's namespace, that may push to that repository.
      amd_operator_driver_version:
        type: raw
        description: The version of the operator's driver. Unset keeps the running one, and installs 30.20.1.
      amd_operator_device_config:
        type: raw
        default: {}
        description: Fields of the DeviceConfig's spec, merged last.
