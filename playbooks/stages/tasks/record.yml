---
# A cluster stage has ended with the reasons in __accel_pending. What an earlier stage left pending stays so.
- name: Record the cluster's state
  ansible.builtin.set_fact:
    __accel_status: "{{ __earlier | combine(__pending if __accel_pending else {}) }}"
  vars:
    __earlier: "{{ __accel_status | default({'state': 'verified'}) }}"
    __pending:
      state: pending
      reason: "{{ ([__earlier.reason | default('')] + __accel_pending) | select | join('; ') }}"
