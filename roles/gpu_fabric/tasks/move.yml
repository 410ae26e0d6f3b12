---
# A host's failure is handed on, so that the other nodes return to service. The last task reports it.
- name: Confirm each host and its driver
  accel.fleet.accel_hotplug:
    boot_id: "{{ item.boot_id }}"
  delegate_to: "{{ item.host }}"
  become: true
  loop: "{{ gpu_fabric_result.hosts }}"
  loop_control:
    label: "{{ item.node }}"
  register: __gpu_fabric_hosts
  ignore_errors: true
  ignore_unreachable: true

- name: Fence the nodes that give GPUs
  accel.fleet.accel_fabric:
    step: fence
    before: "{{ gpu_fabric_result }}"
    results: "{{ __gpu_fabric_hosts.results }}"
  register: gpu_fabric_result

- name: Release the GPUs that leave
  accel.fleet.accel_hotplug:
    boot_id: "{{ item.boot_id }}"
    release: "{{ item.release }}"
  delegate_to: "{{ item.host }}"
  become: true
  loop: "{{ gpu_fabric_result.hosts | selectattr('release') }}"
  loop_control:
    label: "{{ item.node }}"
  register: __gpu_fabric_hosts
  ignore_errors: true
  ignore_unreachable: true

- name: Detach and attach
  accel.fleet.accel_fabric:
    step: move
    before: "{{ gpu_fabric_result }}"
    results: "{{ __gpu_fabric_hosts.results }}"
  register: gpu_fabric_result

- name: Find the GPUs that each host now has
  accel.fleet.accel_hotplug:
    boot_id: "{{ item.boot_id }}"
    expect: "{{ item.expect }}"
    timeout: "{{ gpu_fabric_result.timeout }}"
  delegate_to: "{{ item.host }}"
  become: true
  loop: "{{ gpu_fabric_result.hosts }}"
  loop_control:
    label: "{{ item.node }}"
  register: __gpu_fabric_hosts
  ignore_errors: true
  ignore_unreachable: true

- name: Return the nodes to service
  accel.fleet.accel_fabric:
    step: finish
    before: "{{ gpu_fabric_result }}"
    results: "{{ __gpu_fabric_hosts.results }}"
  register: gpu_fabric_result
