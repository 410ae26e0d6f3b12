---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install NVIDIA's GPU Operator with the values that the cluster calls for
    description:
      - Values follow from the nodes and from who owns the driver. It waits until each node offers its
        GPUs.
    author: The accel.fleet maintainers
    options:
      gpu_operator_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      gpu_operator_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      gpu_operator_version:
        description: The chart's version. Unset keeps the installed one, and installs v26.7.0.
        type: raw
      gpu_operator_namespace:
        description: Unset uses the installed release's, and otherwise C(gpu-operator).
        type: raw
      gpu_operator_values:
        description: Chart values, merged last.
        type: raw
      gpu_operator_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      gpu_operator_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      gpu_operator_timeout:
        description: Seconds to wait.
        type: raw
        default: 1800
      gpu_operator_olm:
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
        type: raw
        default: {}
      gpu_operator_validate_version:
        description: Refuse a downgrade, and an upgrade that skips a release.
        type: raw
        default: true
      gpu_operator_feature_discovery:
        description: Run GPU Feature Discovery. Unset leaves it to the chart, where it is on.
        type: raw
      gpu_operator_device_plugin:
        description: Run the device plugin. Unset leaves it to the chart, where it is on.
        type: raw
      gpu_operator_dcgm:
        description: Run DCGM as a host engine of its own. Unset leaves it to the chart, where it is off.
        type: raw
      gpu_operator_dcgm_exporter:
        description: Run the DCGM exporter. Unset leaves it to the chart, where it is on.
        type: raw
      gpu_operator_mig:
        description: A MIG profile such as C(1g.10gb), C(balanced) or C(disabled), for every GPU that
          has MIG.
        type: raw
      gpu_operator_mig_strategy:
        description: C(single) or C(mixed).
        type: raw
      gpu_operator_time_slices:
        description: Offer each GPU this many times. The slices share its memory. Unset keeps them, and
          1 ends them.
        type: raw
      gpu_operator_mps_clients:
        description: Share each GPU between this many MPS clients. Unset keeps that, and 1 ends it.
        type: raw
      gpu_operator_dra:
        description: Offer GPUs by Dynamic Resource Allocation, in place of the device plugin.
        type: raw
      gpu_operator_vgpu_token:
        description: The content of NVIDIA AI Enterprise's client configuration token. A new one restarts
          the driver pods.
        type: raw
      gpu_operator_vgpu_image:
        description: The guest driver's image under nvcr.io/nvidia/vgpu.
        type: raw
      gpu_operator_vgpu_version:
        description: That image's version.
        type: raw
      gpu_operator_vgpu_feature_type:
        description: FeatureType of gridd.conf. 0, 1, 2 or 4, and 1 at first.
        type: raw
      gpu_operator_ngc_api_key:
        description: The key with which the guest driver's image is pulled.
        type: raw
