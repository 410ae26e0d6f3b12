"""Keep a Slurm node from running jobs while Slurm has other devices for it than it has."""

from __future__ import annotations

from .._errors import FleetError
from .._slurm import devices, edits, progress
from .._slurm.client import MARK, Client, SlurmError
from .._slurm.files import by_node
from .step import RESTART, Deviation, HostChange, Order, Run, Step

STALE = "Slurm has other devices for it than it should"


def _client(run: Run) -> Client:
    return Client(run.host, run.recipe["slurm"]["facts"])


def _our_lines(run: Run) -> dict[str, list[str]]:
    """Our lines of the gres.conf that slurmd reads, by node."""
    config = _client(run).known_config
    return by_node(edits.block_of(run.host.read(f"{config.rpartition('/')[0]}/gres.conf"))) if config else {}


def refuse_untold_change(run: Run, what: str) -> None:
    """Refuse to change the devices of a node in service, unless Slurm knows none or this run can tell it."""
    if "slurm" not in run.recipe or not run.host.live:
        return
    client, ours = _client(run), _our_lines(run)
    try:
        nodes = client.own(client.nodes())
    except SlurmError as error:
        if run.recipe["slurm"]["facts"]["running"] and not run.restart:
            raise FleetError(f"{what}, and Slurm can't be asked which it has. {error}") from None
        return
    for node in nodes:
        if not node.gpus:
            continue
        if node.name in ours and run.recipe["slurm"]["can_tell"]:
            run.note(
                f"{what}, so slurmctld will read new files. Jobs that ask for its present type of GPU go on waiting."
            )
            continue
        if node.is_out and not node.reason.startswith(MARK):
            run.note(f"{what}. Bring gres.conf and its Gres in line before you resume {node.name} in Slurm.")
            continue
        way = (
            "Run the playbook nodes, with accel_slurm_controller" if node.name in ours else "Take its GPUs out of them"
        )
        raise FleetError(
            f"{what}, and this run can't change Slurm's files for {node.name}, by which jobs would get wrong ones. "
            f"{way}, or drain the node yourself first."
        )


class Gres(Step):
    """Reports that Slurm has other devices for this node than it has, and changes nothing.

    The rollout drains the node, and keeps it out until the controller's files have changed.
    """

    kind = "gres"
    order = Order.PROBES

    def plan(self) -> list[HostChange]:
        if self.run.recipe.get("absent") and self._is_stale():
            refuse_untold_change(self.run, "The uninstall would take its GPUs away")
        return []

    def verify(self) -> list[Deviation]:
        if not self._is_stale():
            return []
        if not self.run.recipe["slurm"]["can_tell"]:
            self.run.note("Slurm's gres.conf has other devices for it than it has. Run the playbook slurm.")
        elif self.run.restart:
            self.run.awaits_slurm = True
        else:
            return [self.deviation(STALE, RESTART)]
        return []

    def _is_stale(self) -> bool:
        ours, loaded = _our_lines(self.run), progress.read(self.host).get("slurmd")
        absent, site = self.run.recipe.get("absent"), self.run.recipe["slurm"]
        if not (ours or loaded) or not (self.run.settled or absent):
            return False
        try:
            client = _client(self.run)
            node = client.own(client.nodes())[0]
            told = ours.get(node.name, [])
            if absent or not told or loaded not in (None, progress.of_lines(told)):
                return bool(loaded or (absent and told))
            # A GPU that has fallen off the bus is a fault, and no change that Slurm should adopt.
            if site["on_bus"] < (site["expected"] or devices.cards_in(told)):
                return False
            return not devices.same_devices(told, devices.describe(self.host, site["gpus"], node, False).lines)
        except FleetError as error:
            if self.run.restart and site["can_tell"]:
                return bool(loaded)
            self.run.note(f"Slurm's devices were not held against its own. {error}")
            return False
