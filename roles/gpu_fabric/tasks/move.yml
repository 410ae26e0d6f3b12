---
# A host's failure is handed on, so that the other nodes return to service. The last task reports it.
- name: Confirm the driver, and release the GPUs that leave
  accel.fleet.accel_hotplug:
    boot_id: "{{ item.boot_id }}"
    release: "{{ item.release }}"
  delegate_to: "{{ item.host }}"
  become: true
  loop: "{{ gpu_fabric_result.hosts }}"
  loop_control:
    label: "{{ item.node }}"
  register: __gpu_fabric_released
  ignore_errors: true
  ignore_unreachable: true

- name: Detach and attach
  accel.fleet.accel_fabric:
    step: move
    prepared: "{{ gpu_fabric_result }}"
    results: "{{ __gpu_fabric_released.results }}"
  register: __gpu_fabric_moved

- name: Find the GPUs that each host now has
  accel.fleet.accel_hotplug:
    boot_id: "{{ item.boot_id }}"
    expect: "{{ item.expect }}"
    timeout: "{{ gpu_fabric_timeout }}"
  delegate_to: "{{ item.host }}"
  become: true
  loop: "{{ __gpu_fabric_moved.hosts }}"
  loop_control:
    label: "{{ item.node }}"
  register: __gpu_fabric_found
  ignore_errors: true
  ignore_unreachable: true

- name: Return the nodes to service
  accel.fleet.accel_fabric:
    step: finish
    prepared: "{{ gpu_fabric_result }}"
    moved: "{{ __gpu_fabric_moved }}"
    results: "{{ __gpu_fabric_found.results }}"
