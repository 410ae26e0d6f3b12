"""The variables of the role gaudi_operator."""

from __future__ import annotations

from ..._base.inputs import flag
from ..declaration import variable
from ..readers import a_map, a_map_with, labels, matching, number, unchecked
from .operator import OlmVariables, OperatorVariables


class GaudiOperatorVariables(OlmVariables, OperatorVariables):
    """Install the Intel Gaudi Base Operator.

    Installs the chart, writes the ClusterPolicy and waits until each node offers its cards.
    See [Gaudi](operators.md#gaudi_operator), and
    for the version that OpenShift gets, [OpenShift](clouds.md#openshift).
    """

    prefix = "gaudi_operator_"

    dra = variable(
        flag, "Offer the cards through DRA in place of the device plugin. It needs release 1.24. Unset keeps what runs."
    )
    node_selector = variable(labels, "The labels of the nodes that the policy serves.", default={}, remembered=True)
    hugepages = variable(number(0, 10**8), "The number of huge pages that the driver loader reserves.")
    external_ports = variable(flag, "Whether the driver loader brings up the external ports.")
    ofed_archive = variable(
        matching(r"[\w.+-]+", "the file name of an MLNX_OFED archive"),
        "The file name of the MLNX_OFED archive in Intel's repository.",
    )
    bmc = variable(a_map, "For the BMC exporter, `servers`, `username`, `password`, `port` and `kind`.", default={})
    bmc_username = variable(
        unchecked, "The `username` of `gaudi_operator_bmc` where that has none, as an AWX credential sets it."
    )
    bmc_password = variable(unchecked, "Its `password`, likewise.", no_log=True)
    policy = variable(
        a_map_with(["node_selector"]), "Fields of the ClusterPolicy's spec, merged last.", default={}, remembered=True
    )
