---
- name: Check the variables, and what AWX must have
  ansible.builtin.import_tasks: preflight.yml

- name: Load the credential types
  awx.awx.credential_type:
    name: "{{ item.name }}"
    description: "{{ item.description }}"
    kind: cloud
    inputs: "{{ item.inputs }}"
    injectors: "{{ item.injectors }}"
  loop: "{{ __accel_awx_credential_types }}"
  loop_control:
    label: "{{ item.name }}"

- name: Name the execution environment
  awx.awx.execution_environment:
    name: "{{ accel_awx_name }}"
    organization: "{{ accel_awx_organization }}"
    image: "{{ accel_awx_image }}"
    credential: "{{ accel_awx_image_credential or omit }}"

# An update on launch could apply another commit than the one that was planned and approved.
- name: Load the project
  awx.awx.project:
    name: "{{ accel_awx_name }}"
    organization: "{{ accel_awx_organization }}"
    scm_type: git
    scm_url: "{{ accel_awx_project_url }}"
    scm_branch: "{{ accel_awx_project_branch }}"
    scm_update_on_launch: false
    credential: "{{ accel_awx_project_credential or omit }}"

- name: Load the job templates
  awx.awx.job_template:
    name: "{{ accel_awx_name }} {{ item.key }}"
    description: "{{ item.value.description }}"
    organization: "{{ accel_awx_organization }}"
    project: "{{ accel_awx_name }}"
    execution_environment: "{{ accel_awx_name }}"
    inventory: "{{ accel_awx_inventory }}"
    credentials: "{{ accel_awx_credentials or omit }}"
    playbook: "{{ item.value.playbook }}"
    job_type: "{{ item.value.job_type | default('run') }}"
    diff_mode: "{{ item.value.job_type | default('run') == 'check' }}"
    skip_tags: "{{ item.value.skip_tags | default('') }}"
    extra_vars: "{{ item.value.extra_vars | default({}) }}"
    job_slice_count: "{{ item.value.slices | default(1) }}"
    ask_limit_on_launch: "{{ item.value.ask_limit | default(true) }}"
    survey_enabled: "{{ 'questions' in item.value }}"
    survey_spec: "{{ __accel_awx_survey if 'questions' in item.value else omit }}"
  loop: "{{ __accel_awx_templates | dict2items }}"
  loop_control:
    label: "{{ item.key }}"
  vars:
    __accel_awx_survey:
      name: ""
      description: ""
      spec: "{{ item.value.questions | default([]) | map('extract', __accel_awx_questions) | list }}"

- name: Schedule the drift check
  awx.awx.schedule:
    name: "{{ accel_awx_name }} nightly drift check"
    organization: "{{ accel_awx_organization }}"
    unified_job_template: "{{ accel_awx_name }} drift"
    rrule: "{{ accel_awx_drift_schedule }}"

- name: Schedule the repair
  awx.awx.schedule:
    name: "{{ accel_awx_name }} unattended repair"
    organization: "{{ accel_awx_organization }}"
    unified_job_template: "{{ accel_awx_name }} repair"
    rrule: "{{ accel_awx_repair_schedule }}"
  when: accel_awx_repair_schedule | length > 0

- name: Load the workflow
  ansible.builtin.import_tasks: workflow.yml
