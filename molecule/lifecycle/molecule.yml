---
# One host outside Kubernetes, from bare through upgrade, rollback and a new kernel to bare again. The tests run the
# playbooks themselves, since they compare the host before and after each.
scenario:
  test_sequence: [destroy, create, verify, destroy]
