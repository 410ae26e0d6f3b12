"""Every variable of the collection, by the manual's section or by its role."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.inputs import words
from .acceptance import Acceptance
from .advisories import VersionVariables
from .clusters import ClusterVariables, SharingVariables
from .declaration import Variables, variable
from .gpus import GpuVariables
from .health import Health, Reporting, Watch
from .policy import PlanVariables, Policy, SlurmVariables, WriteOff
from .rails import RailSettings
from .repair import Repair
from .roles.amd_operator import AmdOperatorVariables
from .roles.awx import AwxVariables
from .roles.fabric import FabricVariables
from .roles.gaudi_operator import GaudiOperatorVariables
from .roles.gpu_operator import GpuOperatorVariables
from .roles.network_operator import NetworkOperatorVariables
from .roles.node import NodeVariables
from .roles.nodewright import NodewrightVariables
from .roles.operator import CertManagerVariables, DiscoveryVariables, KueueVariables
from .roles.pools import PoolsVariables
from .roles.validate import ValidateVariables
from .settings import DriverSettings, FleetSettings, SystemSettings


class NameCheck(Variables):
    """What the check of names lets pass."""

    own_variables = variable(
        words,
        "Variables of your own that the [check of names](variables.md#misspelt-names) lets pass. `*` is a wildcard.",
        default=[],
    )


@dataclass(frozen=True)
class Section:
    """A section of docs/variables.md."""

    title: str
    groups: tuple[type[Variables], ...]
    introduction: str = ""


SECTIONS = (
    Section("The fleet", (FleetSettings, NameCheck)),
    Section(
        "Drivers",
        (DriverSettings,),
        "These are for hosts reached over SSH. The GPU Operator follows `accel_driver_version`, "
        "`accel_driver_update` and `accel_gpudirect` too.",
    ),
    Section("Versions", (VersionVariables,), "[versions.md](versions.md) explains these."),
    Section("RDMA, runtimes and tuning", (SystemSettings,)),
    Section(
        "The GPUs' settings",
        (GpuVariables,),
        "[gpus.md](gpus.md) explains these. Unset leaves each as it is, and `absent` puts the earlier value back.",
    ),
    Section("Slurm", (SlurmVariables,), "[slurm.md](slurm.md) explains it."),
    Section("Rails", (RailSettings,), "[rails.md](rails.md) has the keys of `accel_rails`."),
    Section(
        "Rollout",
        (Policy, PlanVariables, WriteOff),
        "[rollout.md](rollout.md) explains these. Times are seconds, or written like `10m` and `2h`.",
    ),
    Section(
        "Health and report",
        (Health, Watch, Reporting),
        "[health.md](health.md) and [report.md](report.md) explain these.",
    ),
    Section("Acceptance", (Acceptance,), "[accept.md](accept.md) explains these."),
    Section("Repair", (Repair,), "[repair.md](repair.md) explains these."),
    Section("Pools and teams", (SharingVariables,), "[pools.md](pools.md) has their keys."),
    Section(
        "Clusters and operators", (ClusterVariables,), "[operators.md](operators.md) has each role's own variables."
    ),
)

_ROLE_VARIABLES = (
    AwxVariables,
    NodeVariables,
    ValidateVariables,
    AmdOperatorVariables,
    CertManagerVariables,
    KueueVariables,
    DiscoveryVariables,
    GaudiOperatorVariables,
    FabricVariables,
    GpuOperatorVariables,
    PoolsVariables,
    NetworkOperatorVariables,
    NodewrightVariables,
)
# By the role's name. The docstring of each class describes its role in ansible-doc.
ROLES: dict[str, type[Variables]] = {group.prefix.removesuffix("_"): group for group in _ROLE_VARIABLES}
