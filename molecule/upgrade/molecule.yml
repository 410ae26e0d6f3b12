---
# Eight busy nodes go from one driver branch to the next. The rest is in .config/molecule/config.yml.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
