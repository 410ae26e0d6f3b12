---
# A mirror is built from the generated list, and the lab converges from it. The tests run the playbooks themselves.
scenario:
  test_sequence: [destroy, create, verify, destroy]
