---
# The names of RDMA resources. The pattern must suit both Python and RE2.
rdma_resources: '^(rdma/.+|mellanox[.]com/.*(rdma|hca).*|vpc[.]amazonaws[.]com/efa)$'

# Instances of each profile on one GPU, from the GPU Operator v26.7.0's default MIG configuration.
# `balanced` is its all-balanced layout, smallest profile first.
mig:
  24gb:
    profiles: {1g.6gb: 4, 2g.12gb: 2, 4g.24gb: 1}
    balanced: {1g.6gb: 2, 2g.12gb: 1}
  40gb:
    profiles: {1g.5gb: 7, 1g.10gb: 4, 2g.10gb: 3, 3g.20gb: 2, 4g.20gb: 1, 7g.40gb: 1}
    balanced: {1g.5gb: 2, 2g.10gb: 1, 3g.20gb: 1}
  80gb:
    profiles: {1g.10gb: 7, 1g.20gb: 4, 2g.20gb: 3, 3g.40gb: 2, 4g.40gb: 1, 7g.80gb: 1}
    balanced: {1g.10gb: 2, 2g.20gb: 1, 3g.40gb: 1}
  94gb:
    profiles: {1g.12gb: 7, 1g.24gb: 4, 2g.24gb: 3, 3g.47gb: 2, 4g.47gb: 1, 7g.94gb: 1}
    balanced: {1g.12gb: 2, 2g.24gb: 1, 3g.47gb: 1}
  96gb:
    profiles: {1g.12gb: 7, 1g.24gb: 4, 2g.24gb: 3, 3g.48gb: 2, 4g.48gb: 1, 7g.96gb: 1}
    balanced: {1g.12gb: 2, 2g.24gb: 1, 3g.48gb: 1}
  rtx-96gb:
    profiles: {1g.24gb: 4, 2g.48gb: 2, 4g.96gb: 1}
    balanced: {1g.24gb: 2, 2g.48gb: 1}
  141gb:
    profiles: {1g.18gb: 7, 1g.35gb: 4, 2g.35gb: 3, 3g.71gb: 2, 4g.71gb: 1, 7g.141gb: 1}
    balanced: {1g.18gb: 2, 2g.35gb: 1, 3g.71gb: 1}
  144gb:
    profiles: {1g.18gb: 7, 1g.36gb: 4, 2g.36gb: 3, 3g.72gb: 2, 4g.72gb: 1, 7g.144gb: 1}
    balanced: {1g.18gb: 2, 2g.36gb: 1, 3g.72gb: 1}
  180gb:
    profiles: {1g.23gb: 7, 1g.45gb: 4, 2g.45gb: 3, 3g.90gb: 2, 4g.90gb: 1, 7g.180gb: 1}
    balanced: {1g.23gb: 2, 2g.45gb: 1, 3g.90gb: 1}
  186gb:
    profiles: {1g.23gb: 7, 1g.47gb: 4, 2g.47gb: 3, 3g.93gb: 2, 4g.93gb: 1, 7g.186gb: 1}
    balanced: {1g.23gb: 2, 2g.47gb: 1, 3g.93gb: 1}
  269gb:
    profiles: {1g.34gb: 7, 1g.67gb: 4, 2g.67gb: 3, 3g.135gb: 2, 4g.135gb: 1, 7g.269gb: 1}
    balanced: {1g.34gb: 2, 2g.67gb: 1, 3g.135gb: 1}
  278gb:
    profiles: {1g.35gb: 7, 2g.70gb: 3, 3g.139gb: 2}
    balanced: {1g.35gb: 2, 2g.70gb: 1, 3g.139gb: 1}
