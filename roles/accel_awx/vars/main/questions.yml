---
# An answer is an extra variable and beats the inventory, as a default or an empty text would. So a question on how the
# fleet is kept has no default and refuses an empty text: left open, the inventory's value holds, host by host.
__accel_awx_questions:
  reboot:
    variable: accel_reboot
    question_name: May nodes be drained and rebooted?
    question_description: auto does so on all hosts, whatever the inventory says of each. Left open, the inventory decides.
    type: multiplechoice
    choices: [never, auto]
    required: false
  budget:
    variable: accel_max_unavailable
    question_name: How many nodes may be out at once?
    question_description: A count, or a percentage such as 10%. Left open, the inventory decides.
    type: text
    min: 1
    max: 8
    required: false
  driver:
    variable: accel_driver_version
    question_name: Which driver?
    question_description: >-
      A branch or an exact version. Left open, the inventory decides. If the inventory names another, the next apply
      goes back to that.
    type: text
    min: 1
    max: 40
    required: false
  tests:
    variable: accel_validate_tests
    question_name: Which tests?
    question_description: The smoke test always runs. The others measure bandwidth.
    # Not a multiselect, whose default AWX drops from a launch through its API.
    type: multiplechoice
    choices: [smoke, "smoke,node", "smoke,node,pairs", "smoke,node,pairs,scale"]
    default: smoke
    required: false
  nodes:
    variable: accel_validate_nodes
    question_name: Which Nodes?
    question_description: Names, with commas between them. Left open, every accelerator node.
    type: text
    min: 1
    max: 4096
    required: false
  quarantine:
    variable: accel_quarantine
    question_name: Quarantine failed nodes and release healthy ones?
    question_description: Left open, the inventory decides.
    type: multiplechoice
    choices: ["no", "yes"]
    required: false
