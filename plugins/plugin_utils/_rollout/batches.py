"""The order in which hosts are disrupted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...module_utils._shares import portion
from .._disruption.outages import is_control_plane
from .entries import Entry, Load
from .survey import is_out

Wave = list[Entry]
# The hosts that share one task and one queue. Its waves are how they would go if all took equally long.
Batch = list[Wave]


def arrange(entries: Sequence[Entry], forks: int) -> list[Batch]:
    """Group the hosts that need a turn, cluster by cluster, and give each its place in its batch."""
    clusters = defaultdict(list)
    for entry in entries:
        clusters[entry.cluster].append(entry)
    batches = [batch for members in clusters.values() for batch in _arrange_cluster(members, forks)]
    for batch in batches:
        for rank, (entry, size) in enumerate((each, len(wave)) for wave in batch for each in wave):
            entry.batch, entry.rank, entry.wave = batch[0][0].host, rank, size
    return batches


def _arrange_cluster(members: list[Entry], forks: int) -> list[Batch]:
    machines = {entry.boot_id or entry.host for entry in members if entry.record is not None}
    size = max(members[0].cluster_size, len(machines))
    allowed = min(portion(entry.max_unavailable, size) for entry in members)
    rolling = [entry for entry in members if entry.rolls]

    # A node that is out of service, and that this run will not bring back, takes one place throughout.
    # No more go at once than Ansible has forks, since each host needs a process to renew its Lease.
    ours = sum(bool(entry.node and is_out(entry.node)) for entry in rolling)
    width = max(1, min(forks, allowed - (members[0].cluster_out - ours)))
    for entry in rolling:
        entry.budget, entry.width = allowed, width

    resumed = [entry for entry in rolling if entry.resumes]
    fresh = sorted((entry for entry in rolling if not entry.resumes), key=lambda entry: entry.load)
    masters = [entry for entry in fresh if entry.node and is_control_plane(entry.node)]
    workers = [entry for entry in fresh if not (entry.node and is_control_plane(entry.node))]
    waves = list(_waves(workers, width))
    # A host that is held for Slurm keeps its place until the tasks after its batch have told the controller.
    together = [[wave] for wave in waves] if any(entry.may_be_held for entry in workers) else [waves]
    return [*([[entry]] for entry in resumed), *filter(None, together), *([[entry]] for entry in masters)]


def _waves(workers: list[Entry], width: int) -> Iterator[Wave]:
    """The canary, and then rack after rack. Hosts with protected work come after all racks."""
    racks = defaultdict(list)
    for entry in workers:
        racks[entry.load == Load.PROTECTED, entry.zone].append(entry)
    for index, rack in enumerate(racks.values()):
        if index == 0:
            yield [rack.pop(0)]
        yield from (rack[start : start + width] for start in range(0, len(rack), width))
