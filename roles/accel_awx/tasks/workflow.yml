---
- name: Load the workflow's template
  awx.awx.workflow_job_template:
    name: "{{ accel_awx_name }} rollout"
    description: "{{ __accel_awx_workflow.description }}"
    organization: "{{ accel_awx_organization }}"
    survey_enabled: true
    survey_spec:
      name: ""
      description: ""
      spec: "{{ __accel_awx_workflow.questions | map('extract', __accel_awx_questions) | list }}"

- name: Load the workflow's steps
  awx.awx.workflow_job_template_node:
    identifier: "{{ item }}"
    workflow_job_template: "{{ accel_awx_name }} rollout"
    organization: "{{ accel_awx_organization }}"
    lookup_organization: "{{ accel_awx_organization }}"
    unified_job_template: "{{ omit if item == 'approval' else accel_awx_name ~ ' ' ~ item }}"
    approval_node: "{{ __accel_awx_approval if item == 'approval' else omit }}"
  loop: "{{ __accel_awx_workflow.steps }}"
  vars:
    __accel_awx_approval:
      name: "{{ accel_awx_name }} approval"
      description: Read the plan at the end of its job's output, or in the artifact accel_plan_page. Nothing else is applied.
      timeout: "{{ accel_awx_approval_timeout | int }}"

# Apart from the steps, since the module would look for an approval's links on its template.
- name: Link the workflow's steps
  awx.awx.workflow_job_template_node:
    identifier: "{{ item.0 }}"
    workflow_job_template: "{{ accel_awx_name }} rollout"
    organization: "{{ accel_awx_organization }}"
    success_nodes: ["{{ item.1 }}"]
  loop: "{{ __accel_awx_workflow.steps | zip(__accel_awx_workflow.steps[1:]) | map('list') | list }}"
