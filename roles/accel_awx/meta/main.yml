---
galaxy_info:
  author: The accel.fleet maintainers
  description: Load the job templates, credential types, schedule and workflow into AWX
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
