---
# `services` is a pattern for the name of an exporter's Service, and `metrics` for the names of its metrics.
# No vendor publishes thresholds: the rules follow the health checks. A rule with `xids` gets one comparison for each
# Xid that fails a node.
nvidia:
  services: dcgm-exporter(-dra)?$
  metrics: DCGM_FI_.+
  rules:
    - alert: AccelHardwareXid
      xids: DCGM_FI_DEV_XID_ERRORS
      severity: critical
      summary: The GPU's last Xid, {{ $value }}, is a hardware fault
      action: Drain and reboot the node. If this returns, have the GPU serviced.
    - alert: AccelRowRemapFailed
      expr: DCGM_FI_DEV_ROW_REMAP_FAILURE > 0
      severity: critical
      summary: Row remapping failed
      action: Drain the node and have the GPU replaced.
    - alert: AccelUncorrectableMemory
      expr: increase(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[1h]) > 0
      severity: warning
      summary: A row was remapped for an uncorrectable error
      action: Drain the node and reset the GPU.
    - alert: AccelPcieReplays
      expr: rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[5m]) > 0
      for: 30m
      severity: warning
      summary: The PCIe link keeps replaying
      action: Have the GPU and its riser reseated.
    - alert: AccelHot
      expr: DCGM_FI_DEV_GPU_TEMP > 85 or DCGM_FI_DEV_MEMORY_TEMP > 95
      for: 10m
      severity: warning
      summary: The GPU or its memory is at {{ $value }} degrees
      action: Check the node's fans, airflow and inlet temperature.
amd:
  services: -metrics-exporter$
  metrics: (amd_)?gpu_.+
  beside: {api: amd.com/v1alpha1, kind: DeviceConfig}
  rules:
    - alert: AccelUncorrectableMemory
      expr: gpu_ecc_uncorrect_total > 0 or amd_gpu_ecc_uncorrect_total > 0
      severity: critical
      summary: The GPU has uncorrectable errors
      action: Drain and reboot the node. If this returns, have the GPU serviced.
intel:
  services: metric-exporter
  metrics: habanalabs_.+
  beside: {api: apps/v1, kind: DaemonSet, suffix: -metric-exporter-ds}
  rules:
    - alert: AccelUncorrectableMemory
      expr: habanalabs_pending_rows_with_double_bit_ecc_errors > 0
      severity: critical
      summary: The card has rows with double-bit errors
      action: Drain and reboot the node. If this returns, have the card serviced.
    - alert: AccelRowRemapPending
      expr: habanalabs_pending_rows_state > 0
      severity: warning
      summary: Rows wait for replacement
      action: Drain and reboot the node.
