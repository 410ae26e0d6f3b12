"""The files that a repair keeps on a host."""

from __future__ import annotations

# The host's faults and remedies, unless its Node has them.
HISTORY = "/var/lib/accel-fleet-repairs.json"
EVIDENCE = "/var/lib/accel-fleet-evidence"
# The kernel's last Xid line before the GPUs were reset, and how often the log had it. It ends with the boot.
LAST_RESET = "/run/accel-fleet-reset.json"
