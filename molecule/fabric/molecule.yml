---
# GPUs moved over Redfish, and the real ansible-rulebook. The rest is in .config/molecule/config.yml.
scenario:
  test_sequence: [destroy, create, prepare, converge, verify, destroy]
