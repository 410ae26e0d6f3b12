---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Load the job templates, credential types, schedule and workflow into AWX
    description:
      - It needs the collection C(awx.awx), and finds the server through the environment variables C(CONTROLLER_HOST)
        and C(CONTROLLER_OAUTH_TOKEN). See AWX (docs/automation.md).
    author: The accel.fleet maintainers
    options:
      accel_awx_inventory:
        description: The name of the fleet's inventory in AWX. It must be given.
        type: str
        default: ''
      accel_awx_project_url:
        description: The git URL of your copy of this repository. It must be given.
        type: str
        default: ''
      accel_awx_image:
        description: The image that was built from C(execution-environment.yml). It must be given.
        type: str
        default: ''
      accel_awx_organization:
        description: The organization that has the inventory.
        type: str
        default: Default
      accel_awx_name:
        description: The name of the project, and the first word of each template's. Give each fleet its
          own.
        type: str
        default: accel.fleet
      accel_awx_credentials:
        description: The names of the credentials of every job template. Empty leaves the templates' own
          alone.
        type: list
        elements: str
        default: []
      accel_awx_project_branch:
        description: A branch, tag or commit. Empty means the repository's default branch.
        type: str
        default: ''
      accel_awx_project_credential:
        description: The name of a source control credential.
        type: str
        default: ''
      accel_awx_image_credential:
        description: The name of a container registry credential.
        type: str
        default: ''
      accel_awx_slices:
        description: Into how many jobs the node job is cut.
        type: int
        default: 3
      accel_awx_drift_schedule:
        description: When the drift check runs, as a recurrence rule of AWX. The default is 02:00 UTC
          each day.
        type: str
        default: DTSTART:20250101T020000Z RRULE:FREQ=DAILY;INTERVAL=1
      accel_awx_repair_schedule:
        description: When failed nodes are repaired (docs/repair.md), as a recurrence rule of AWX. Empty
          makes no schedule.
        type: str
        default: ''
      accel_awx_approval_timeout:
        description: Seconds after which a plan that nobody has approved lapses. C(0) means never.
        type: int
        default: 86400
