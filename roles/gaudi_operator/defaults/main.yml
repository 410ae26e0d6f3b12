---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
gaudi_operator_state: auto
gaudi_operator_chart: null
gaudi_operator_version: null
gaudi_operator_namespace: null
gaudi_operator_values: null
gaudi_operator_validate_values: true
gaudi_operator_wait: true
gaudi_operator_timeout: 600
gaudi_operator_olm: {}
gaudi_operator_dra: null
gaudi_operator_node_selector: null
gaudi_operator_hugepages: null
gaudi_operator_external_ports: null
gaudi_operator_ofed_archive: null
gaudi_operator_bmc: {}
gaudi_operator_bmc_username: null
gaudi_operator_bmc_password: null
gaudi_operator_policy: null
