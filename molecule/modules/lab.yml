---
machines:
  node: {type: pcie-h100, os: debian-12, nic: connectx-7, nics: 1}
