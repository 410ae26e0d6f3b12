"""The variables of the role accel_awx. Only its YAML reads them, so Ansible checks their types."""

from __future__ import annotations

from ..declaration import Variables, variable
from ..readers import unchecked


class AwxVariables(Variables):
    """Load the job templates, credential types, schedule and workflow into AWX.

    It needs the collection `awx.awx`, and finds the server through the environment variables `CONTROLLER_HOST` and
    `CONTROLLER_OAUTH_TOKEN`. See [AWX](automation.md#awx).
    """

    prefix = "accel_awx_"

    inventory = variable(
        unchecked, "The name of the fleet's inventory in AWX. It must be given.", default="", spec_type="str"
    )
    project_url = variable(
        unchecked, "The git URL of your copy of this repository. It must be given.", default="", spec_type="str"
    )
    image = variable(
        unchecked,
        "The image that was built from `execution-environment.yml`. It must be given.",
        default="",
        spec_type="str",
    )
    organization = variable(unchecked, "The organization that has the inventory.", default="Default", spec_type="str")
    name = variable(
        unchecked,
        "The name of the project, and the first word of each template's. Give each fleet its own.",
        default="accel.fleet",
        spec_type="str",
    )
    credentials = variable(
        unchecked,
        "The names of the credentials of every job template. Empty leaves the templates' own alone.",
        default=[],
        spec_type="list",
    )
    project_branch = variable(
        unchecked, "A branch, tag or commit. Empty means the repository's default branch.", default="", spec_type="str"
    )
    project_credential = variable(unchecked, "The name of a source control credential.", default="", spec_type="str")
    image_credential = variable(unchecked, "The name of a container registry credential.", default="", spec_type="str")
    slices = variable(unchecked, "Into how many jobs the node job is cut.", default=3, spec_type="int")
    drift_schedule = variable(
        unchecked,
        "When the drift check runs, as a recurrence rule of AWX. The default is 02:00 UTC each day.",
        default="DTSTART:20250101T020000Z RRULE:FREQ=DAILY;INTERVAL=1",
        spec_type="str",
    )
    repair_schedule = variable(
        unchecked,
        "When failed nodes are [repaired](repair.md), as a recurrence rule of AWX. Empty makes no schedule.",
        default="",
        spec_type="str",
    )
    approval_timeout = variable(
        unchecked,
        "Seconds after which a plan that nobody has approved lapses. `0` means never.",
        default=86400,
        spec_type="int",
    )
