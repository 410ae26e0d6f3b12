---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install NVIDIA's Network Operator, its NicClusterPolicy and secondary networks
    description:
      - Writes the NicClusterPolicy and the secondary networks, and waits until each node offers RDMA.
    author: The accel.fleet maintainers
    options:
      network_operator_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      network_operator_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      network_operator_version:
        description: The chart's version. Unset keeps the installed one, and installs 26.4.1.
        type: raw
      network_operator_namespace:
        description: Unset uses the installed release's, and otherwise C(nvidia-network-operator).
        type: raw
      network_operator_values:
        description: Chart values, merged last.
        type: raw
      network_operator_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      network_operator_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      network_operator_timeout:
        description: Seconds to wait.
        type: raw
        default: 1800
      network_operator_olm:
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
        type: raw
        default: {}
      network_operator_validate_version:
        description: Refuse a downgrade, and an upgrade that skips a release.
        type: raw
        default: true
      network_operator_networks:
        description: Secondary networks, each with a C(name), a C(type) (macvlan, ipoib, host-device or
          sriov) and a C(subnet). Unset leaves them as they are, and C([]) removes ours.
        type: raw
      network_operator_shared_devices:
        description: Run the shared RDMA device plugin. Unset runs it unless every network gives pods
          devices of their own.
        type: raw
      network_operator_shared_resource:
        description: Its resource's name under C(rdma/). Unset keeps the running one, and starts with
          C(rdma_shared_device_a).
        type: raw
      network_operator_multus:
        description: Run Multus. Unset runs it where there are networks and the cluster has none.
        type: raw
      network_operator_ofed_version:
        description: The tag of the doca-driver image. Unset keeps the running one, and starts with the
          release's.
        type: raw
      network_operator_unload_storage_modules:
        description: Let the OFED pod unload the modules of storage over RDMA. Unset keeps the running
          setting, and starts with false.
        type: raw
      network_operator_policy:
        description: Fields of the NicClusterPolicy's spec, merged last.
        type: raw
