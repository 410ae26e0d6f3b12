---
# The installed collection, run from outside the checkout by the oldest and the newest control machine.
scenario:
  test_sequence: [destroy, create, verify, destroy]
