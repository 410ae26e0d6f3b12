---
image: {repository: registry.k8s.io/nfd/node-feature-discovery}
priorityClassName: ""
postDeleteCleanup: true
master: {tolerations: [], config: {}}
gc: {enable: true, tolerations: []}
worker: {tolerations: [], nodeSelector: {}, config: {}}
