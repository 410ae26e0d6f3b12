---
- name: Monitor the exporters
  accel.fleet.accel_monitoring:
    labels: "{{ accel_validate_monitoring_labels }}"
  when: accel_validate_monitoring is not none and accel_validate_monitoring | trim | length > 0

- name: Run the smoke and bandwidth tests
  accel.fleet.accel_validate:
    tests: "{{ accel_validate_tests }}"
    nodes: "{{ accel_validate_nodes }}"
    selector: "{{ accel_validate_selector }}"
    namespace: "{{ accel_validate_namespace }}"
    timeout: "{{ accel_validate_timeout }}"
    tolerance: "{{ accel_validate_tolerance }}"
    floors: "{{ accel_validate_floors }}"
    images: "{{ accel_validate_images }}"
    env: "{{ accel_validate_env }}"
    level: "{{ accel_validate_level }}"
    parameters: "{{ accel_validate_parameters }}"
    soak: "{{ accel_validate_soak }}"
    path: "{{ accel_validate_path }}"
    port: "{{ accel_validate_port }}"
    pod_spec: "{{ accel_validate_pod_spec }}"
  register: accel_validate_result
