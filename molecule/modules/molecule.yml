---
# The node modules alone, in a user's own playbook. The rest is in .config/molecule/config.yml.
ansible:
  playbooks:
    converge: converge.yml
