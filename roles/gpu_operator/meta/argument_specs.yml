---
argument_specs:
  main:
    short_description: Install NVIDIA's GPU Operator with the values that the cluster calls for
    description: Values follow from the nodes and from who owns the driver. It waits until each node offers its GPUs.
    author: The accel.fleet maintainers
    options:
      gpu_operator_state:
        type: str
        default: auto
        description: >-
          C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this role where the hardware
          needs it; named in your own play, it installs.
      gpu_operator_chart:
        type: str
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local path.
      gpu_operator_version:
        type: raw
        description: The chart's version. Unset keeps the installed one, and installs v26.7.0.
      gpu_operator_namespace:
        type: str
        description: Unset uses the installed release's, and otherwise C(gpu-operator).
      gpu_operator_values:
        type: raw
        default: {}
        description: Chart values, merged last.
      gpu_operator_validate_values:
        type: raw
        default: true
        description: Refuse values that the chart does not know.
      gpu_operator_validate_version:
        type: raw
        default: true
        description: Refuse a downgrade, and an upgrade that skips a release.
      gpu_operator_wait:
        type: raw
        default: true
        description: Wait until the nodes are served.
      gpu_operator_timeout:
        type: raw
        default: 1800
        description: Seconds to wait.
      gpu_operator_feature_discovery:
        type: raw
        description: Run GPU Feature Discovery. Unset leaves it to the chart, where it is on.
      gpu_operator_device_plugin:
        type: raw
        description: Run the device plugin. Unset leaves it to the chart, where it is on.
      gpu_operator_dcgm:
        type: raw
        description: Run DCGM as a host engine of its own. Unset leaves it to the chart, where it is off.
      gpu_operator_dcgm_exporter:
        type: raw
        description: Run the DCGM exporter. Unset leaves it to the chart, where it is on.
      gpu_operator_mig:
        type: raw
        description: A MIG profile such as C(1g.10gb), C(balanced) or C(disabled), for every GPU that has MIG.
      gpu_operator_mig_strategy:
        type: str
        description: C(single) or C(mixed).
      gpu_operator_time_slices:
        type: raw
        description: Offer each GPU this many times. The slices share its memory.
      gpu_operator_mps_clients:
        type: raw
        description: Share each GPU between this many MPS clients.
      gpu_operator_dra:
        type: raw
        description: Offer GPUs by Dynamic Resource Allocation, in place of the device plugin.
      gpu_operator_vgpu_token:
        type: raw
        description: >-
          The content of NVIDIA AI Enterprise's client configuration token. A new one restarts the driver pods.
      gpu_operator_vgpu_image:
        type: str
        description: The guest driver's image under nvcr.io/nvidia/vgpu.
      gpu_operator_vgpu_version:
        type: raw
        description: That image's version.
      gpu_operator_vgpu_feature_type:
        type: raw
        default: 1
        description: FeatureType of gridd.conf. 0, 1, 2 or 4.
      gpu_operator_ngc_api_key:
        type: raw
        description: The key with which the guest driver's image is pulled.
      gpu_operator_olm:
        type: raw
        default: {}
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
