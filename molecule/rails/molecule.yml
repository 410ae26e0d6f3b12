---
# The tests run the playbooks themselves, since they compare each host with how it was before it had rails.
scenario:
  test_sequence: [destroy, create, verify, destroy]
