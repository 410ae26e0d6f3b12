---
# Record how a cluster stage ended: pending if __accel_pending lists any reasons.
# What an earlier stage left pending stays pending.
- name: Record the cluster's state
  ansible.builtin.set_fact:
    __accel_status: "{{ __earlier | combine(__pending if __accel_pending else {}) }}"
  vars:
    __earlier: "{{ __accel_status | default({'state': 'verified'}) }}"
    __pending:
      state: pending
      reason: "{{ ([__earlier.reason | default('')] + __accel_pending) | select | join('; ') }}"
