---
galaxy_info:
  author: The accel.fleet maintainers
  description: Attach GPUs of a PCIe fabric to the nodes that need them
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: GenericLinux
dependencies: []
