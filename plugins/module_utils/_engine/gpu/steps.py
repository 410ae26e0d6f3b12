"""The step that sets the GPUs' settings live, verifies them, and puts the earlier ones back."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, NamedTuple

from ..._errors import FleetError
from ..._facts.daemons import is_enabled, processes
from ..._gpus import mig
from ..._gpus.cards import Card, read_cards, read_profiles, smi
from ..._nvidia_smi import find_program
from ..._users import accelerator_users
from .. import effects, systemd
from ..gres import refuse_untold_change
from ..step import NONE, REBOOT, RESTART, Deviation, HostChange, Order, Step
from . import settings
from .settings import CLOCK_STEP, NAMES, in_words, live

CDI_SPECS = ("/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml")
# They hold every GPU open, which keeps its MIG mode from changing.
MONITORS = ("nvidia-dcgm-exporter.service", "dcgm-exporter.service", "nvidia-dcgm.service")
_MIG_MANAGER = "nvidia-mig-manager.service"
_ECC_CHANGED = "ECC changed"
_NEEDS = {"mig": RESTART, "compute_mode": RESTART, "ecc": REBOOT}


class _Difference(NamedTuple):
    card: Card
    key: str
    value: Any


class GpuSettings(Step):
    """Sets the GPUs' settings live.

    Its record has, for each card and setting, the value `before` us and the `value` that we set.

    A setting that the resource no longer declares goes back, unless someone else has changed it since.
    """

    kind = "gpu"
    order = Order.SETTINGS
    # Why the cards could not be read.
    unread = ""

    @property
    def vendor(self) -> str:
        return self.resource.get("vendor") or self.record["vendor"]

    @property
    def recorded(self) -> dict[str, dict[str, Any]]:
        return self.record.get("cards", {})

    @property
    def addresses(self) -> list[str]:
        """A GPU that has left the bus keeps its place, so that the others keep their indexes."""
        present = set(self.resource.get("addresses", []))
        return sorted(self.recorded if present < set(self.recorded) else present)

    def cards(self) -> list[Card]:
        """The cards, or none while their driver has yet to run. The driver's own probe says why it does not."""
        if not self.host.live or not (self.run.settled or self.order == Order.STOPS):
            return []
        if self.vendor == "nvidia" and not find_program(self.host):
            return []
        try:
            return read_cards(self.host, self.vendor, self.addresses)
        except FleetError as error:
            self.unread = f"The GPUs' settings were not checked. {error}"
            self.run.note(self.unread)
            return []

    def declared(self, card: Card) -> dict[str, Any]:
        return settings.resolve(self.host, self.resource, card, self.addresses.index(card.address))

    def _targets(self, card: Card) -> dict[str, Any]:
        ours = self.recorded.get(card.address, {}).items()
        # A run that is killed may leave MIG half done.
        back = {k: v["before"] for k, v in ours if k in ("clocks", "mig") or live(card, k) == v["value"]}
        targets = {**back, **self.declared(card)}
        return {key: targets[key] for key in NAMES if key in targets}

    def _differs(self, card: Card, key: str, value: Any) -> bool:
        if key == "clocks":
            applied = self.recorded.get(card.address, {}).get(key, {}).get("value")
            return applied != value or bool(value and (_too_fast(card, value) or _too_slow(card, value)))
        if key == "mig" and card.pending_mig == (value is not None) != card.mig:
            return not effects.awaits_reboot(self.run, "the MIG mode")
        idle = key == "mig" and any(not each.computes for each in card.instances)
        return idle or live(card, key) != value

    def _differences(self, cards: list[Card]) -> list[_Difference]:
        found = (_Difference(card, key, value) for card in cards for key, value in self._targets(card).items())
        return [each for each in found if self._differs(*each)]

    def _is_unrecorded(self, cards: list[Card]) -> bool:
        def values(card: Card) -> dict[str, Any]:
            return {key: each["value"] for key, each in self.recorded.get(card.address, {}).items()}

        outdated = self.record.get("running") or self.record.get("declared") != self.resource.get("gpu")
        return any(outdated or values(card) != self.declared(card) for card in cards)

    def plan(self) -> list[HostChange]:
        named = [index for entry in self.resource.get("gpu", {}).get("mig", []) for index in entry["gpus"] or []]
        if named and max(named) >= len(self.addresses):
            last = len(self.addresses) - 1
            raise FleetError(f"accel_mig names GPU {max(named)}, but the host's are 0 to {last}. Correct `gpus`.")
        if not (cards := self.cards()):
            self.run.note("The GPUs' settings are checked against the cards, and made, once their driver runs.")
        differences = self._differences(cards)
        if any(each.key == "mig" for each in differences):
            self._refuse_other_owners()
        if any(_NEEDS.get(each.key) == RESTART for each in differences):
            self._refuse_if_busy()
        alike: dict[tuple[str, str], list[str]] = {}
        for card, key, value in differences:
            origin = "" if key == "clocks" else f" from {in_words(key, live(card, key))}"
            text = f"set {NAMES[key]}{origin} to {in_words(key, value)}"
            alike.setdefault((key, text), []).append(str(self.addresses.index(card.address)))
        changes = []
        for (key, text), indexes in alike.items():
            needs = _NEEDS.get(key, NONE)
            changes.append(HostChange("gpu", self.kind, f"GPU {','.join(indexes)}", text, needs, needs == RESTART))
        return changes or ([self.change("record")] if self._is_unrecorded(cards) else [])

    def _refuse_other_owners(self) -> None:
        if is_enabled(self.host, _MIG_MANAGER):
            raise FleetError(
                f"{_MIG_MANAGER} divides this host's GPUs at each boot. Disable it, or leave accel_mig unset."
            )
        refuse_untold_change(self.run, "MIG would change its devices")

    def _refuse_if_busy(self) -> None:
        """Refuse a change that needs idle GPUs while they are in use.

        A rollout plans, and then drains the host. A task of the user's own would go straight on.
        """
        if self.run.safe or self.run.restart or (self.run.check_mode and self.run.recipe.get("in_rollout")):
            return
        users = [f"{user['name']} ({user['pid']})" for user in accelerator_users(self.host)]
        users += [f"a Slurm job ({step.pid})" for step in processes(self.host, ["slurmstepd"]) if "[" in step.argv[0]]
        if users:
            raise FleetError(
                f"The GPUs are in use by {', '.join(users[:5])}, so their MIG layout and compute mode can't change. "
                "Nothing was changed. Run again when they are idle, or run the playbook nodes, which drains the host."
            )

    def apply(self) -> None:
        cards = self.cards()
        differences = self._differences(cards)
        record = self.remember({"vendor": self.vendor, "cards": {}})
        for card in cards:
            for key, value in self.declared(card).items():
                ours = record["cards"].setdefault(card.address, {}).setdefault(key, {"before": live(card, key)})
                # Nothing else tells whether the clocks were locked.
                ours["value"] = ours.get("value") if key == "clocks" else value
        record["declared"] = self.resource.get("gpu", {})
        divided = [each for each in differences if each.key == "mig"]
        record["running"] = bool(divided or record.get("running"))
        self.run.state.save()
        if record["running"]:
            with self._without_monitors():
                for card, _key, layout in divided:
                    self._divide(card, layout)
            self._refresh_cdi()
            differences = self._differences(self.cards())
        for each in (each for each in differences if each.key != "mig"):
            self._set(*each)
        if (cards := self.cards()) and all(card.ecc == card.pending_ecc for card in cards):
            self.run.state.reboots.pop(_ECC_CHANGED, None)
        for card in cards:
            ours, declared = record["cards"].get(card.address, {}), self.declared(card)
            record["cards"][card.address] = {key: {**ours[key], "value": value} for key, value in declared.items()}
        del record["running"]
        self.run.state.save()

    def _set(self, card: Card, key: str, value: Any) -> None:
        argv = settings.command(self.vendor, smi(self.host), card.address, key, value)
        self.host.must(f"set {NAMES[key]} of {card} to {in_words(key, value)}", argv)
        if key == "ecc" and card.ecc != value:
            effects.owe_reboot(self.run, self.component, _ECC_CHANGED)

    def _divide(self, card: Card, layout: mig.Layout | None) -> None:
        program = smi(self.host)
        options = ["-dci"] if any(each.computes for each in card.instances) else []
        if card.instances:
            options.append("-dgi")
        for option in options:
            self.host.must(f"destroy the MIG instances of {card}", [*program, "mig", option, "-i", card.address])
        if card.mig != (layout is not None):
            self._set(card, "mig", layout)
            (card,) = read_cards(self.host, self.vendor, [card.address])
        if card.mig != (layout is not None):
            # nvidia-smi ends with "All done" also where the mode is only pending.
            effects.owe_reboot(self.run, self.component, "the MIG mode changed")
        elif layout:
            places = mig.place(layout, read_profiles(self.host, card), str(card))
            self.host.must(f"divide {card}", settings.create_command(program, card.address, places))

    @contextlib.contextmanager
    def _without_monitors(self) -> Iterator[None]:
        running = [unit for unit in MONITORS if systemd.active(systemd.show_among(self.host, unit, MONITORS))]
        try:
            if running:
                self.host.must("stop DCGM", ["systemctl", "stop", "--", *running], systemd.JOB_SECONDS)
            yield
        finally:
            for unit in reversed(running):
                if failure := systemd.bring_up(self.host, "start", unit):
                    self.run.note(f"{unit} did not start again: {failure}")

    def _refresh_cdi(self) -> None:
        for path in filter(self.host.exists, CDI_SPECS if self.host.which("nvidia-ctk") else ()):
            self.host.must(f"generate {path}", ["nvidia-ctk", "cdi", "generate", f"--output={path}"], 300)

    def verify(self) -> list[Deviation]:
        found, cards = [], self.cards()
        # An operator's driver comes and goes with its pod.
        if self.unread and not cards and not self.resource.get("driver_comes_later"):
            return [self.deviation(self.unread)]
        for card in cards:
            for key, value in self.declared(card).items():
                text = f"{NAMES[key]} of {card} is not {in_words(key, value)}"
                if key == "clocks" and _too_slow(card, value):
                    self.run.note(f"The clock of {card} is at {card.mhz:g} MHz, under its lock.")
                elif self._differs(card, key, value):
                    found.append(self.deviation(text[0].upper() + text[1:]))
                elif key == "ecc" and card.ecc != value:
                    found.append(self.deviation(text, REBOOT))
        return found


class GpuUndo(GpuSettings):
    """Puts every setting back, before the driver goes."""

    order = Order.STOPS

    def plan(self) -> list[HostChange]:
        if not self.record:
            return []
        if not self.cards():
            self.run.leave("the GPUs' settings, since their driver does not answer. All but ECC end at the next boot")
            return [self.change("forget")]
        return [each for each in super().plan() if each.change != "record"] or [self.change("forget")]

    def apply(self) -> None:
        if self.cards():
            super().apply()
        self.forget()

    def verify(self) -> list[Deviation]:
        return []


def _too_fast(card: Card, clocks: list[int]) -> bool:
    return card.mhz is not None and card.mhz > clocks[1] + CLOCK_STEP


def _too_slow(card: Card, clocks: list[int]) -> bool:
    return card.mhz is not None and card.mhz < clocks[0] - CLOCK_STEP and not card.slowed
