---
# Which finding gets which remedy. The first rule that fits a finding holds, and a node gets the strongest of them.
# A rule fits by `checks`, and by `summary`, a regular expression. It is for failed findings, unless it names `severity`.
# `settles` is for what may pass by itself after a remedy, and `symptom` for what only counts where nothing else does.
# The Xids follow the first action in NVIDIA's catalogue.
rules:
  - remedy: person
    checks: [remap-failure, xid-54]
  - remedy: person
    checks: [ecc]
    summary: can't be repaired|passed their threshold

  # No driver is installed, or an operator has yet to load it.
  - remedy: none
    checks: [count-driver]
    summary: The driver has 0 of
    settles: true

  # Without Fabric Manager no new job can use the GPUs, though those that run may go on.
  - remedy: restart
    checks: [daemon]
    severity: degraded
    summary: nvidia-fabricmanager
    units: [nvidia-fabricmanager.service]
    settles: true
  - remedy: restart
    checks: [fabric]
    units: [nvidia-fabricmanager.service, nvidia-imex.service]
    settles: true
  - remedy: restart
    checks: [licence]
    units: [nvidia-gridd.service]
    settles: true

  - remedy: reboot
    checks: [recovery]
    summary: (?i)reboot|has failed|of the \w+ failed
  - remedy: reset
    checks: [recovery, ecc, xid-46, xid-62, xid-64, xid-95, xid-109, xid-110, xid-119, xid-120, xid-136, xid-140,
             xid-143, xid-155, xid-156, xid-158]

  - remedy: reboot
    checks: [allocatable, watch]
    symptom: true
    settles: true
  - remedy: reboot
    checks: [count-driver, status]
    settles: true

# Any other failed finding: a GPU off the bus, an NVLink or NVSwitch error, a test that has failed.
otherwise: reboot
