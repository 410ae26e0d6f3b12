---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Attach GPUs of a PCIe fabric to the nodes that need them
    description:
      - Runs on a cluster's inventory entry, and does nothing unless C(gpu_fabric_url) is set. See the
        fabric (docs/fabric.md).
      - No vendor's chassis has been tried.
    author: The accel.fleet maintainers
    options:
      gpu_fabric_url:
        description: The Redfish service, such as C(https://chassis.example.com).
        type: raw
      gpu_fabric_username:
        description: An account that may compose systems.
        type: raw
      gpu_fabric_password:
        description: Its password.
        type: raw
        no_log: true
      gpu_fabric_ca_file:
        description: The CA of the service's certificate, on the controller. Unset means C(accel_ca_file),
          or else the public CAs.
        type: raw
      gpu_fabric_verify_tls:
        description: C(false) sends the password to whoever answers.
        type: raw
        default: true
      gpu_fabric_nodes:
        description: By Node name, its number of the fabric's GPUs, or a map of C(min) (default 1), C(max),
          and where they differ from the Node's name, the inventory's C(host) and the Redfish C(system).
        type: raw
        default: {}
      gpu_fabric_grace:
        description: How long a node stays idle before it returns what it has above C(min), such as C(600)
          or C(10m).
        type: raw
        default: 10m
      gpu_fabric_timeout:
        description: Seconds for each wait, be it for a Redfish task, a host's driver or a device plugin.
        type: raw
        default: 600
