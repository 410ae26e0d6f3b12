---
# What every scenario shares: it runs the unchanged site.yml on a lab of its own, built from its lab.yml.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.lab/molecule-${MOLECULE_SCENARIO_NAME}/inventory.yml
  env:
    ANSIBLE_CONFIG: ${MOLECULE_PROJECT_DIRECTORY}/ansible.cfg
    ANSIBLE_STDOUT_CALLBACK: default
  playbooks:
    create: ../_shared/create.yml
    converge: ../../site.yml
    destroy: ../_shared/destroy.yml
verifier:
  name: testinfra
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
