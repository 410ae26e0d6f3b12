---
galaxy_info:
  author: The accel.fleet maintainers
  description: Share a cluster's accelerators among teams, by pools
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: GenericLinux
dependencies: []
