---
argument_specs:
  main:
    short_description: Install NVIDIA's Network Operator, its NicClusterPolicy and secondary networks
    description: Writes the NicClusterPolicy and the secondary networks, and waits until each node offers RDMA.
    author: The accel.fleet maintainers
    options:
      network_operator_state:
        type: str
        default: auto
        description: >-
          C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this role where the hardware
          needs it; named in your own play, it installs.
      network_operator_chart:
        type: str
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local path.
      network_operator_version:
        type: raw
        description: The chart's version. Unset keeps the installed one, and installs 26.4.1.
      network_operator_namespace:
        type: str
        description: Unset uses the installed release's, and otherwise C(nvidia-network-operator).
      network_operator_values:
        type: raw
        default: {}
        description: Chart values, merged last.
      network_operator_validate_values:
        type: raw
        default: true
        description: Refuse values that the chart does not know.
      network_operator_validate_version:
        type: raw
        default: true
        description: Refuse a downgrade, and an upgrade that skips a release.
      network_operator_wait:
        type: raw
        default: true
        description: Wait until the nodes are served.
      network_operator_timeout:
        type: raw
        default: 1800
        description: Seconds to wait.
      network_operator_networks:
        type: raw
        default: []
        description: >-
          Secondary networks, each with a C(name), a C(type) (macvlan, ipoib, host-device or sriov) and a C(subnet).
      network_operator_shared_devices:
        type: raw
        description: >-
          Run the shared RDMA device plugin. Unset runs it unless every network gives pods devices of their own.
      network_operator_shared_resource:
        type: str
        description: >-
          Its resource's name under C(rdma/). Unset keeps the running one, and starts with C(rdma_shared_device_a).
      network_operator_multus:
        type: raw
        description: Run Multus. Unset runs it where there are networks and the cluster has none.
      network_operator_ofed_version:
        type: str
        description: The tag of the doca-driver image. Unset keeps the running one, and starts with the release's.
      network_operator_unload_storage_modules:
        type: raw
        description: >-
          Let the OFED pod unload the modules of storage over RDMA. Unset keeps the running setting, and starts with
          false.
      network_operator_policy:
        type: raw
        default: {}
        description: Fields of the NicClusterPolicy's spec, merged last.
      network_operator_olm:
        type: raw
        default: {}
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
