---
# Every job template and the workflow, as loaded into a stand-in for AWX, run through ansible-runner.
scenario:
  test_sequence: [destroy, create, verify, destroy]
