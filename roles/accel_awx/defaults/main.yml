---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
accel_awx_inventory: ''
accel_awx_project_url: ''
accel_awx_image: ''
accel_awx_organization: Default
accel_awx_name: accel.fleet
accel_awx_credentials: []
accel_awx_project_branch: ''
accel_awx_project_credential: ''
accel_awx_image_credential: ''
accel_awx_slices: 3
accel_awx_drift_schedule: DTSTART:20250101T020000Z RRULE:FREQ=DAILY;INTERVAL=1
accel_awx_repair_schedule: ''
accel_awx_approval_timeout: 86400
