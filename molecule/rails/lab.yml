---
# Three hosts with eight bare RoCE ports, each under another of the programs that manage links.
machines:
  gpu-1: {type: hgx-h100, link_layer: Ethernet, network: netplan}
  gpu-2: {type: hgx-h100, link_layer: Ethernet, network: networkd, os: debian-12, nic: bcm57608}
  gpu-3: {type: hgx-h100, link_layer: Ethernet, network: networkmanager, os: rocky-9}
