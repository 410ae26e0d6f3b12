---
title: cert-manager
repository: https://charts.jetstack.io
chart: cert-manager
# The version and the value are those of AMD's installation guide.
version: v1.15.1
release: cert-manager
namespace: cert-manager
defaults:
  crds: {enabled: true}
