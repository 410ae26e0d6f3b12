"""The variables that the operators' roles share."""

from __future__ import annotations

from typing import Any

from ..._base import inputs
from ..._base.inputs import flag
from .. import readers
from ..declaration import Variable, Variables, variable
from ..readers import a_map, duration, line, one_of


def waiting(seconds: int) -> Variable[int]:
    return variable(duration(), "Seconds to wait.", default=seconds)


class OperatorVariables(Variables):
    """What every operator's role has. The manual takes {version} and {namespace} from the operator's data file."""

    state = variable(
        one_of("auto", "present", "absent", "unmanaged"),
        "`auto`, `present`, `absent` or `unmanaged`. With `auto` the playbooks run this role where the hardware needs "
        "it; named in your own play, it installs.",
        default="auto",
    )
    chart = variable(line, "A chart's name in its repository, `repo/name`, an OCI reference, a URL or a local path.")
    version = variable(inputs.version, "The chart's version. Unset keeps the installed one, and installs {version}.")
    namespace = variable(readers.namespace, "Unset uses the installed release's, and otherwise `{namespace}`.")
    values = variable(a_map, "Chart values, merged last.", default={}, remembered=True)
    validate_values = variable(flag, "Refuse values that the chart does not know.", default=True)
    wait = variable(flag, "Wait until the nodes are served.", default=True)
    timeout = waiting(600)

    def structures(self) -> list[Any]:
        """The maps and lists that were read. For one that was given as text, only this form shows its secrets."""
        return [value for value in vars(self).values() if isinstance(value, dict | list)]


class OlmVariables(Variables):
    """For an operator that OpenShift installs through OLM."""

    olm = variable(
        a_map, "On OpenShift, `channel`, `source`, `source_namespace`, `catalog_image` and `approval`.", default={}
    )


class VersionCheck(Variables):
    """For an operator whose vendor supports only some upgrades."""

    validate_version = variable(flag, "Refuse a downgrade, and an upgrade that skips a release.", default=True)


class CertManagerVariables(OperatorVariables):
    """Install cert-manager.

    AMD's operator needs it. One that something else installed is left alone.
    """

    prefix = "cert_manager_"


class KueueVariables(OperatorVariables):
    """Install Kueue, for the pools' queues.

    The playbook `pools` runs it as `accel_queues` says: see [queues](pools.md#queues). Another's Kueue is refused.
    """

    prefix = "kueue_"

    config = variable(
        a_map, "Settings for Kueue's `Configuration`, such as `waitForPodsReady`.", default={}, remembered=True
    )


class DiscoveryVariables(OlmVariables, OperatorVariables):
    """Install Node Feature Discovery on its own.

    For clusters whose Node objects do not tell their hardware. A cluster runs only one.
    """

    prefix = "feature_discovery_"
