---
# Two H100 nodes, a CPU node and a cluster, from bare to ready. The rest is in .config/molecule/config.yml.
scenario:
  test_sequence: [destroy, create, verify tests/bare, converge, idempotence, verify tests/converged, destroy]
