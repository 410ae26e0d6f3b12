---
argument_specs:
  main:
    short_description: Install the Intel Gaudi Base Operator
    description: Installs the chart, writes the ClusterPolicy and waits until each node offers its cards. See docs/gaudi.md.
    author: The accel.fleet maintainers
    options:
      gaudi_operator_state:
        type: str
        default: auto
        description: >-
          C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this role where the hardware
          needs it; named in your own play, it installs.
      gaudi_operator_chart:
        type: str
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local path.
      gaudi_operator_version:
        type: raw
        description: The chart's version. Unset keeps the installed one, and installs 1.23.0-695 (on OpenShift 1.24.0-1007).
      gaudi_operator_namespace:
        type: str
        description: Unset uses the installed release's, and otherwise C(habana-ai-operator).
      gaudi_operator_values:
        type: raw
        default: {}
        description: Chart values, merged last.
      gaudi_operator_validate_values:
        type: raw
        default: true
        description: Refuse values that the chart does not know.
      gaudi_operator_wait:
        type: raw
        default: true
        description: Wait until the nodes are served.
      gaudi_operator_timeout:
        type: raw
        default: 600
        description: Seconds to wait.
      gaudi_operator_olm:
        type: raw
        default: {}
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
      gaudi_operator_dra:
        type: raw
        description: Offer the cards through DRA in place of the device plugin. It needs release 1.24. Unset keeps what runs.
      gaudi_operator_node_selector:
        type: raw
        default: {}
        description: The labels of the nodes that the policy serves.
      gaudi_operator_hugepages:
        type: raw
        description: The number of huge pages that the driver loader reserves.
      gaudi_operator_external_ports:
        type: raw
        description: Whether the driver loader brings up the external ports.
      gaudi_operator_ofed_archive:
        type: raw
        description: The file name of the MLNX_OFED archive in Intel's repository.
      gaudi_operator_bmc:
        type: raw
        default: {}
        description: For the BMC exporter, C(servers), C(username), C(password), C(port) and C(kind).
      gaudi_operator_bmc_username:
        type: raw
        description: The C(username) of O(gaudi_operator_bmc) where that has none, as an AWX credential sets it.
      gaudi_operator_bmc_password:
        type: raw
        no_log: true
        description: Its C(password), likewise.
      gaudi_operator_policy:
        type: raw
        default: {}
        description: Fields of the ClusterPolicy's spec, merged last.
