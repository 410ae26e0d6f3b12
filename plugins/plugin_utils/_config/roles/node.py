"""The variables of the role accel_node."""

from __future__ import annotations

from ..declaration import Variables, variable
from ..readers import one_of


class NodeVariables(Variables):
    """Bring hosts to the wanted state as a rolling change.

    Plans on all hosts of the play, applies what disturbs nothing, and then drains, changes and reboots the hosts that
    need it, within the budget.

    What to install and how far to disturb the fleet comes from the [fleet-wide variables](variables.md).

    Each host's state and reason are registered as `accel_node_result`. A failed host fails the role's last task.
    """

    prefix = "accel_node_"

    operation = variable(
        one_of("converge", "kernel", "rollback", "uninstall", "slurm"),
        "`converge` installs or upgrades. `kernel` also moves to the kernel in `accel_kernel`, with its modules. "
        "`rollback` returns to the last verified state. `uninstall` undoes what the collection did. `slurm` is the "
        "first half of the playbook of that name.",
        default="converge",
    )
