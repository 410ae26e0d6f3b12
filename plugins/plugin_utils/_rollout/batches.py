"""The order in which hosts are disrupted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...module_utils._shares import portion
from .._disruption.outages import is_control_plane
from .entries import Entry
from .survey import is_out


def arrange(entries: Sequence[Entry], forks: int) -> list[list[Entry]]:
    """Group the hosts that need a turn into batches, cluster by cluster, and set each one's `budget`."""
    clusters = defaultdict(list)
    for entry in entries:
        clusters[entry.cluster].append(entry)
    return [batch for members in clusters.values() for batch in _arrange_cluster(members, forks)]


def _arrange_cluster(members: list[Entry], forks: int) -> list[list[Entry]]:
    machines = {entry.boot_id or entry.host for entry in members if entry.record is not None}
    size = max(members[0].cluster_size, len(machines))
    allowed = min(portion(entry.max_unavailable, size) for entry in members)
    rolling = [entry for entry in members if entry.rolls]
    for entry in rolling:
        entry.budget = allowed

    # A node that is out of service, and that this run will not bring back, takes one place from every batch.
    # A batch is also no wider than Ansible's forks, since each host needs a process to renew its Lease.
    ours = sum(bool(entry.node and is_out(entry.node)) for entry in rolling)
    width = max(1, min(forks, allowed - (members[0].cluster_out - ours)))

    resumed = [entry for entry in rolling if entry.resumes]
    masters = [entry for entry in rolling if not entry.resumes and entry.node and is_control_plane(entry.node)]
    singles = {entry.host for entry in resumed + masters}
    zones = defaultdict(list)
    for entry in rolling:
        if entry.host not in singles:
            zones[entry.zone].append(entry)

    batches = [[entry] for entry in resumed]
    for index, zone in enumerate(zones.values()):
        if index == 0:
            batches.append([zone.pop(0)])  # the canary
        batches += [zone[start : start + width] for start in range(0, len(zone), width)]
    return batches + [[entry] for entry in masters]
