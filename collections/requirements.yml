---
collections:
  - name: kubernetes.core
    version: ">=6.2.0"
