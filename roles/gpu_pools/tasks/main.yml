---
- name: Converge the pools and teams
  accel.fleet.accel_pools:
    state: "{{ gpu_pools_state }}"
    preflight: "{{ __gpu_pools_preflight | default(false) }}"
    borrower_grace_seconds: "{{ gpu_pools_borrower_grace_seconds }}"
    tolerations: "{{ gpu_pools_tolerations }}"
    exclusive: "{{ gpu_pools_exclusive }}"
    exempt_namespaces: "{{ gpu_pools_exempt_namespaces }}"
    member_rules: "{{ gpu_pools_member_rules }}"
    timeout: "{{ gpu_pools_timeout }}"
  register: gpu_pools_result
