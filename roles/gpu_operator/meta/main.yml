---
galaxy_info:
  author: The accel.fleet maintainers
  description: Install NVIDIA's GPU Operator with the values that the cluster calls for
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
