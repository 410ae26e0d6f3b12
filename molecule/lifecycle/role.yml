---
- name: Use the role alone, as a user's own play does
  hosts: solo
  become: true
  gather_facts: false
  roles:
    - role: accel.fleet.accel_node
  post_tasks:
    - name: Show the result
      ansible.builtin.debug:
        msg: "state={{ accel_node_result.state }} driver={{ accel_node_result.driver }}"
