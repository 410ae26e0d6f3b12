---
- name: Require what has no default
  ansible.builtin.assert:
    that: __accel_awx_missing | length == 0
    fail_msg: Set {{ __accel_awx_missing | join(', ') }}. docs/automation.md describes each.
    quiet: true
  vars:
    __accel_awx_required:
      # Without it awx.awx would send the token to this machine.
      the environment variable CONTROLLER_HOST: "{{ lookup('ansible.builtin.env', 'CONTROLLER_HOST') }}"
      accel_awx_inventory: "{{ accel_awx_inventory }}"
      accel_awx_project_url: "{{ accel_awx_project_url }}"
      accel_awx_image: "{{ accel_awx_image }}"
    __accel_awx_missing: "{{ __accel_awx_required | dict2items | rejectattr('value') | map(attribute='key') | list }}"

- name: Require at least one slice
  ansible.builtin.assert:
    that: accel_awx_slices | int >= 1
    fail_msg: accel_awx_slices is {{ accel_awx_slices }}. Write a count of at least 1.
    quiet: true

- name: Require what AWX must have already
  ansible.builtin.assert:
    that: query('awx.awx.controller_api', item.0, query_params=dict(name=item.1)) | length == 1
    fail_msg: >-
      AWX must have exactly one of its {{ item.0 }} under the name '{{ item.1 }}'. Create it, or name another.
      {{ 'A run without accel_awx_credentials loads the credential types.' if item.0 == 'credentials' else '' }}
    quiet: true
  loop: >-
    {{ [['organizations', accel_awx_organization], ['inventories', accel_awx_inventory]]
       + ['credentials'] | product(__accel_awx_named | select) | map('list') | list }}
  vars:
    # -e and INI inventories give a list as text.
    __accel_awx_named: >-
      {{ (accel_awx_credentials.split(',') if accel_awx_credentials is string else accel_awx_credentials)
         + [accel_awx_project_credential, accel_awx_image_credential] }}
