---
galaxy_info:
  author: The accel.fleet maintainers
  description: Prove a cluster's accelerators with smoke and bandwidth tests
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: GenericLinux
dependencies: []
