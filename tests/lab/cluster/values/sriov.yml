---
images: {operator: nvcr.io/nvidia/mellanox/sriov-network-operator}
