---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Bring hosts to the wanted state as a rolling change
    description:
      - Plans on all hosts of the play, applies what disturbs nothing, and then drains, changes and reboots
        the hosts that need it, batch by batch.
      - What to install and how far to disturb the fleet comes from the fleet-wide variables (docs/variables.md).
      - Each host's state and reason are registered as C(accel_node_result). A failed host fails the role's
        last task.
    author: The accel.fleet maintainers
    options:
      accel_node_operation:
        description: C(converge) installs or upgrades. C(kernel) also moves to the kernel in C(accel_kernel),
          with its modules. C(rollback) returns to the last verified state. C(uninstall) undoes what the
          collection did. C(slurm) is the first half of the playbook of that name.
        type: raw
        default: converge
