---
namespace: accel
name: fleet
version: 0.1.0
readme: README.md
description: Takes bare Linux machines and a Kubernetes cluster to ready for AI work, and proves that each step took effect.
authors:
  - The accel.fleet maintainers
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, cloud, kubernetes, gpu, nvidia, gaudi, rdma]
repository: ""
dependencies:
  kubernetes.core: ">=6.2.0"
build_ignore:
  - .*
  - collections
  - molecule
  - tests
  - reports
  - fleet.yml
  - context
  - execution-environment.yml
  - extensions/awx
  - inventories/lab
  - Makefile
  - ansible.cfg
  - pyproject.toml
  - requirements-dev.txt
  - "*.tar.gz"
