---
machines:
  hwe: {type: pcie-h100, os: ubuntu-22.04-hwe}
  ga: {type: pcie-h100, os: ubuntu-22.04}
  b200: {type: hgx-b200, os: ubuntu-24.04-aws, gpus: 1, nics: 0}
  amd: {type: mi300x, os: ubuntu-24.04-aws, gpus: 1}
  amazon: {type: pcie-h100, os: amazon-2023}
