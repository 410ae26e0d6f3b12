---
# A rack is accepted: sound, with planted faults, and with a controller that is killed.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
