---
# Two clusters in one inventory, and no host that is reached over SSH. The tests add the clouds, two at a time.
machines: {}
clusters:
  metal:
    nodes:
      - {name: nvidia, accelerator: h100, gpus: 8, nics: 8}
      - {name: gaudi, accelerator: gaudi3, gpus: 8}
      - {name: amd, accelerator: mi300x, gpus: 8, driver: 6.16.6}
  openshift:
    shape: openshift
    nodes:
      - {name: nvidia, accelerator: h100, gpus: 8, nics: 8}
      - {name: gaudi, accelerator: gaudi3, gpus: 8}
      - {name: amd, accelerator: mi300x, gpus: 8, driver: 6.16.6}
