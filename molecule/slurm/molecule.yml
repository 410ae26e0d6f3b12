---
# From bare hosts to GPUs in Slurm; an upgrade, a lost GPU, MIG and a power limit; and the way back.
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
