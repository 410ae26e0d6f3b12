---
__accel_awx_templates:
  plan:
    description: Show on one page what apply would change, and change nothing.
    playbook: playbooks/plan.yml
    job_type: check
    questions: [driver, reboot, budget]
  apply:
    description: Bring hosts, operators and pools to ready, in one job.
    playbook: site.yml
    questions: [reboot, budget]
  upgrade:
    description: Roll the hosts to another driver, in one job.
    playbook: playbooks/nodes.yml
    questions: [driver, reboot, budget]
  validate:
    description: Run smoke and bandwidth tests, and report.
    playbook: playbooks/validate.yml
    questions: [tests, nodes, quarantine]
  report:
    description: Report on health and drift.
    playbook: playbooks/report.yml
    questions: [quarantine]
  drift:
    description: Fail if anything differs from the inventory, and change nothing.
    playbook: site.yml
    job_type: check
    extra_vars: {accel_fail_on_pending: true}
  fabric:
    description: Attach the GPUs of a PCIe fabric to the nodes that need them.
    playbook: playbooks/fabric.yml
  slurm:
    description: Tell Slurm of the GPUs and the topology. It is never sliced, since it must see every node.
    playbook: playbooks/slurm.yml
    questions: [reboot, budget]
  repair:
    description: Take failed nodes out, apply the least remedy, retest them and return them. It is never sliced.
    playbook: playbooks/repair.yml
    questions: [reboot, budget]
  nodes:
    description: The hosts' part of the rollout, in slices. The Leases of each cluster keep its budget.
    playbook: playbooks/nodes.yml
    slices: "{{ accel_awx_slices }}"
    extra_vars: {accel_sliced: "{{ accel_awx_slices | int > 1 }}"}
    # A limit that leaves a slice empty would fail it.
    ask_limit: false
  clusters:
    description: The clusters' part of the rollout. It is never sliced, since it must see the whole inventory.
    playbook: site.yml
    skip_tags: nodes

__accel_awx_workflow:
  description: Plan, wait for approval, then roll through the hosts in slices and converge the clusters, bound to that plan.
  questions: [driver, reboot, budget]
  # Each follows the success of the one before. All but the approval are job templates.
  steps: [plan, approval, nodes, clusters]
