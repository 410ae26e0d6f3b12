---
# What pools need to know of each vendor and model.
vendors:
  nvidia: {resource: nvidia.com/gpu, variable: NVIDIA_VISIBLE_DEVICES}
  intel: {resource: habana.ai/gaudi, variable: HABANA_VISIBLE_DEVICES}
  amd: {resource: amd.com/gpu, variable: AMD_VISIBLE_DEVICES}

# Every resource name that stands for an accelerator or a part of one. It must suit both Python and RE2.
accelerator_resources: '^(nvidia[.]com/(gpu([.].+)?|mig-.+)|habana[.]ai/gaudi|amd[.]com/(gpu|[a-z]px_nps[0-9]))$'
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

# memory: the sizes in GB that a model comes in, each with its MIG table, if it has one.
# nvlink: every card of the model is linked.
models:
  p100: {memory: {12: null, 16: null}}
  p40: {memory: {24: null}}
  p4: {memory: {8: null}}
  v100: {memory: {16: null, 32: null}}
  t4: {memory: {16: null}}
  a10: {memory: {24: null}}
  a10g: {memory: {24: null}}
  a16: {memory: {16: null}}
  a30: {memory: {24: 24gb}}
  a40: {memory: {48: null}}
  a100: {memory: {40: 40gb, 80: 80gb}}
  a800: {memory: {40: 40gb, 80: 80gb}}
  l2: {memory: {24: null}}
  l4: {memory: {24: null}}
  l20: {memory: {48: null}}
  l40: {memory: {48: null}}
  l40s: {memory: {48: null}}
  h20: {memory: {96: 96gb, 141: null}}
  h100: {memory: {80: 80gb, 94: 94gb, 96: 96gb}}
  h800: {memory: {80: 80gb, 94: 94gb}}
  h200: {memory: {141: 141gb}, nvlink: true}
  gh200: {memory: {96: 96gb, 144: 144gb}}
  b100: {memory: {}, nvlink: true}
  b200: {memory: {180: 180gb}, nvlink: true}
  gb200: {memory: {186: 186gb}, nvlink: true}
  b300: {memory: {269: 269gb}, nvlink: true}
  gb300: {memory: {278: 278gb}, nvlink: true}
  rtx-pro-6000: {memory: {96: rtx-96gb}}
  gaudi: {memory: {32: null}}
  gaudi2: {memory: {96: null}}
  gaudi3: {memory: {128: null}}
  mi100: {memory: {32: null}}
  mi210: {memory: {64: null}}
  mi250: {memory: {64: null}}
  mi300a: {memory: {128: null}}
  mi300x: {memory: {192: null}}
  mi325x: {memory: {256: null}}
  mi350x: {memory: {288: null}}
  mi355x: {memory: {288: null}}
