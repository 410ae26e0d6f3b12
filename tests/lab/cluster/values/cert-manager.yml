---
crds: {enabled: false, keep: true}
tolerations: []
