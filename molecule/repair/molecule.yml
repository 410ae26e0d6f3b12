---
# Failed GPUs under Kubernetes and Slurm: each remedy, the hand-overs, the limits, and a repair with no command typed.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
