---
machines:
  solo: {type: hgx-h100, gpus: 2, nics: 2, management_over_nic: true}
withdrawn: ["*=570.172.08*"]
