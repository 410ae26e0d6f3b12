---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install the Intel Gaudi Base Operator
    description:
      - Installs the chart, writes the ClusterPolicy and waits until each node offers its cards. See Gaudi
        (docs/operators.md), and for the version that OpenShift gets, OpenShift (docs/clouds.md).
    author: The accel.fleet maintainers
    options:
      gaudi_operator_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      gaudi_operator_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      gaudi_operator_version:
        description: The chart's version. Unset keeps the installed one, and installs 1.23.0-695.
        type: raw
      gaudi_operator_namespace:
        description: Unset uses the installed release's, and otherwise C(habana-ai-operator).
        type: raw
      gaudi_operator_values:
        description: Chart values, merged last.
        type: raw
      gaudi_operator_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      gaudi_operator_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      gaudi_operator_timeout:
        description: Seconds to wait.
        type: raw
        default: 600
      gaudi_operator_olm:
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
        type: raw
        default: {}
      gaudi_operator_dra:
        description: Offer the cards through DRA in place of the device plugin. It needs release 1.24.
          Unset keeps what runs.
        type: raw
      gaudi_operator_node_selector:
        description: The labels of the nodes that the policy serves.
        type: raw
      gaudi_operator_hugepages:
        description: The number of huge pages that the driver loader reserves.
        type: raw
      gaudi_operator_external_ports:
        description: Whether the driver loader brings up the external ports.
        type: raw
      gaudi_operator_ofed_archive:
        description: The file name of the MLNX_OFED archive in Intel's repository.
        type: raw
      gaudi_operator_bmc:
        description: For the BMC exporter, C(servers), C(username), C(password), C(port) and C(kind).
        type: raw
        default: {}
      gaudi_operator_bmc_username:
        description: The C(username) of C(gaudi_operator_bmc) where that has none, as an AWX credential
          sets it.
        type: raw
      gaudi_operator_bmc_password:
        description: Its C(password), likewise.
        type: raw
        no_log: true
      gaudi_operator_policy:
        description: Fields of the ClusterPolicy's spec, merged last.
        type: raw
