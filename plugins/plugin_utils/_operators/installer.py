"""The interface between an operator and its installer, which is Helm or OLM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from .._disruption.gate import Disruption
from .._kube.client import Change
from .._kube.objects import Object


@dataclass
class Setup:
    """What an operator needs on this cluster, before the user's own values."""

    # Chart values that yield to those of a hand-made release, and those that do not.
    defaults: Object = field(default_factory=dict)
    values: Object = field(default_factory=dict)
    # Objects that must exist before the chart. Their namespace is filled in.
    objects: list[Object] = field(default_factory=list)
    # Keys that ConfigMaps in its namespace must have after the chart, by the ConfigMap's name.
    config_keys: dict[str, dict[str, str]] = field(default_factory=dict)
    # Labels by node. None removes one.
    labels: dict[str, dict[str, str | None]] = field(default_factory=dict)


@dataclass
class InstallPlan:
    """How the installation differs from the wanted one. It is converged when there are no steps."""

    version: str
    steps: list[str] = field(default_factory=list)
    diffs: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Sentences on the hand-made settings that give way to ours.
    overrides: list[str] = field(default_factory=list)
    # The installation's objects that will differ, each as it is and as it will be.
    changes: list[Change] = field(default_factory=list)
    # What it disturbs that no changed object shows. The installer has asked the gate.
    disruptions: list[Disruption] = field(default_factory=list)
    # All of the installation's objects, where it is a chart's.
    objects: Sequence[Object] = ()
    # The schema of each API version and kind that it brings, where those are known.
    schemas: dict[tuple[str, str], Object] = field(default_factory=dict)
    # Private to the installer, which passes it from `plan` to `apply`.
    work: Any = None


class Installer(Protocol):
    @property
    def namespace(self) -> str: ...

    @property
    def release(self) -> str | None:
        """The name of its Helm release."""

    @property
    def managed(self) -> bool:
        """Whether a run has installed or adopted the operator."""

    @property
    def installed_values(self) -> Object: ...

    @property
    def hand_made_values(self) -> Object:
        """Those of the installed values that no run has set."""

    @property
    def installed(self) -> str | None:
        """The installed version, or None."""

    def plan(self, setup: Setup, hold: Sequence[str] = ()) -> InstallPlan:
        """Work out the changes and raise every refusal, without writing.

        The top-level values in `hold` stay as they are installed.
        """

    def apply(self, plan: InstallPlan) -> None: ...

    def refuse_removal(self) -> None:
        """Raise if the operator may not be uninstalled now. It is called before anything of it is deleted."""

    def remove(self) -> list[str]:
        """Uninstall the operator. Returns the steps taken, or in check mode those that it would take."""

    def manifest(self, plan: InstallPlan) -> list[Object]:
        """Every object of the plan that may name an image."""
