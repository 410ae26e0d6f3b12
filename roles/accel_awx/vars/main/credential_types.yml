---
# AWX renders the injectors, so Ansible must leave them alone.
__accel_awx_credential_types:
  - name: accel.fleet kubeconfig
    description: The clusters of the inventory. With several, each has its accel_context.
    inputs:
      fields:
        - {id: kubeconfig, label: Kubeconfig, type: string, secret: true, multiline: true}
      required: [kubeconfig]
    injectors:
      file:
        template: !unsafe "{{ kubeconfig }}"
      # Not accel_kubeconfig: as an extra variable it would send every cluster of the inventory to this one.
      env:
        K8S_AUTH_KUBECONFIG: !unsafe "{{ tower.filename }}"

  - name: accel.fleet NGC key
    description: Pulls the vGPU guest driver of NVIDIA AI Enterprise.
    inputs:
      fields:
        - {id: api_key, label: NGC API key, type: string, secret: true}
      required: [api_key]
    injectors:
      extra_vars:
        gpu_operator_ngc_api_key: !unsafe "{{ api_key }}"

  - name: accel.fleet BMC
    description: The account with which Gaudi's exporter reads the nodes' BMCs.
    inputs: &login
      fields:
        - {id: username, label: User name, type: string}
        - {id: password, label: Password, type: string, secret: true}
      required: [username, password]
    injectors:
      extra_vars:
        gaudi_operator_bmc_username: !unsafe "{{ username }}"
        gaudi_operator_bmc_password: !unsafe "{{ password }}"

  - name: accel.fleet PCIe fabric
    description: The Redfish account that composes a chassis' GPUs.
    inputs: *login
    injectors:
      extra_vars:
        gpu_fabric_username: !unsafe "{{ username }}"
        gpu_fabric_password: !unsafe "{{ password }}"
