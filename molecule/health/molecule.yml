---
# Faults are injected into a converged fleet. Each is found and named, and nothing else is.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
