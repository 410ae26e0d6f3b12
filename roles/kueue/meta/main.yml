---
galaxy_info:
  author: The accel.fleet maintainers
  description: Install Kueue, for the pools' queues
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
