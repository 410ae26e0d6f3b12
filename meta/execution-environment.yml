---
# What ansible-builder adds to an image that holds this collection. Helm is in no such list: see docs/automation.md.
version: 1
dependencies:
  python: requirements.txt
  system: bindep.txt
