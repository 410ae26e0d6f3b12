---
galaxy_info:
  author: The accel.fleet maintainers
  description: Bring hosts' accelerator drivers, RDMA stack, container runtime and tuning to the wanted state, safely
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Ubuntu
    - name: Debian
    - name: EL
    - name: SLES
dependencies: []
