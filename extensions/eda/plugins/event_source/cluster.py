# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

# ansible-rulebook loads this file by its path, so it imports nothing from the collection.

from __future__ import annotations

import asyncio
import json
import logging
import os
import re
import runpy
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

DOCUMENTATION = r"""
short_description: Follow a cluster's nodes and waiting GPU pods
description:
  - 'Each event is C({"fleet": {"change": ..., "names": [...]}}).'
  - The change is V(node_added) once a new node is Ready, V(node_removed), V(gpu_unhealthy) when a node in service
    offers fewer accelerators than it has or fails its own check,
    V(pod_pending) for a pool's pod that no node fits, or V(review).
  - It compares states, so a dropped or expired watch loses nothing. Other labels, taints and reboots cause no event.
options:
  kubeconfig:
    description: The kubeconfig. The default is E(K8S_AUTH_KUBECONFIG). Without either, the pod's service account.
    type: path
  context:
    description: The context in it. The default is E(K8S_AUTH_CONTEXT).
    type: str
  changes:
    description: The changes to report.
    type: list
    elements: str
    default: [node_added, node_removed, gpu_unhealthy, pod_pending]
  only_new_hosts:
    description:
      - A V(node_added) event limits its playbook to the clusters and the hosts that are named as the new Nodes are,
        with or without a domain. Otherwise a new node would set off whatever change is pending in the whole fleet.
    type: bool
    default: true
  quiet_seconds:
    description: Changes of one kind are folded into one event until this long has passed without another.
    type: float
    default: 30
  max_delay_seconds:
    description: The longest that a change waits for quiet.
    type: float
    default: 300
  review_seconds:
    description: The time between V(review) events, of which the first comes at the start. 0 is only that one.
    type: float
    default: 0
"""

EXAMPLES = r"""
- accel.fleet.cluster:
    kubeconfig: ~/.kube/fleet
    changes: [node_added, node_removed]
"""

CHANGES = ("node_added", "node_removed", "gpu_unhealthy", "pod_pending", "review")
DEFAULTS = {
    "kubeconfig": None,
    "context": None,
    "changes": CHANGES[:-1],
    "only_new_hosts": True,
    "quiet_seconds": 30,
    "max_delay_seconds": 300,
    "review_seconds": 0,
}
# ansible-rulebook runs this file on its own, where the collection can't be imported.
_VENDORS = runpy.run_path(str(Path(__file__).parents[4] / "plugins/module_utils/_hardware/vendors.py"))["VENDORS"]
ACCELERATOR = re.compile(f"^({'|'.join(vendor.resource_pattern for vendor in _VENDORS.values())})$")
_HEALTH_LABEL = runpy.run_path(str(Path(__file__).parents[4] / "plugins/module_utils/_watch_files.py"))["STATUS_LABEL"]
WATCH_SECONDS = 240

Object = dict[str, Any]
Summary = tuple[str, frozenset[str]]  # an object's name, and the changes that its state stands for
logger = logging.getLogger(__name__)


def summarise_node(node: Object) -> Summary:
    metadata, status = node["metadata"], node.get("status") or {}
    ready = any(one["type"] == "Ready" and one["status"] == "True" for one in status.get("conditions") or [])
    capacity, offered = status.get("capacity") or {}, status.get("allocatable") or {}
    # None at all is a device plugin that restarts, as it does when we divide or move GPUs.
    short = any(
        ACCELERATOR.match(name) and offered.get(name, "0") not in ("0", count) for name, count in capacity.items()
    )
    # After a restart, the plugin lists only the GPUs that are left. A pool's label remembers how many there were.
    labels = metadata.get("labels") or {}
    whole = (
        "accel.fleet/division" not in labels and labels.get("nvidia.com/mig.config", "all-disabled") == "all-disabled"
    )
    had = labels.get("accel.fleet/gpus", "")
    counts = [int(count) for name, count in offered.items() if ACCELERATOR.match(name) and count.isdigit()]
    short = short or (whole and had.isdigit() and 0 < sum(counts) < int(had))
    failed = short or labels.get(_HEALTH_LABEL) == "failed"
    # Such a node is already being dealt with. The quarantine's annotation outlives a release by hand.
    spec = node.get("spec") or {}
    marked = (
        spec.get("unschedulable")
        or any(taint["key"] == "accel.fleet/quarantine" for taint in spec.get("taints") or [])
        or "accel.fleet/fabric" in (metadata.get("annotations") or {})
    )
    states = {"node_added": ready, "gpu_unhealthy": ready and failed and not marked}
    return metadata["name"], frozenset(change for change, holds in states.items() if holds)


def summarise_pod(pod: Object) -> Summary:
    conditions = (pod.get("status") or {}).get("conditions") or []
    stuck = any(one.get("reason") == "Unschedulable" for one in conditions)
    pooled = pod["spec"].get("priorityClassName", "").startswith("accel-")
    return "{namespace}/{name}".format(**pod["metadata"]), frozenset(["pod_pending"] if stuck and pooled else [])


@dataclass
class Bursts:
    """Changes that wait to be reported, by kind."""

    quiet: float
    longest: float
    names: dict[str, set[str]] = field(default_factory=dict)
    first: dict[str, float] = field(default_factory=dict)
    last: dict[str, float] = field(default_factory=dict)

    def add(self, change: str, name: str, now: float) -> None:
        if not self.names.get(change):
            self.first[change] = now
        self.names.setdefault(change, set()).add(name)
        self.last[change] = now

    def withdraw(self, change: str, name: str) -> None:
        self.names.get(change, set()).discard(name)

    def due(self, now: float) -> Iterator[tuple[str, list[str]]]:
        for change, names in list(self.names.items()):
            if names and (now - self.last[change] >= self.quiet or now - self.first[change] >= self.longest):
                yield change, sorted(self.names.pop(change))


@dataclass
class Tracker:
    """Turns the states of one kind of object into changes. A state that passes before it is reported is dropped."""

    bursts: Bursts
    nodes: bool
    known: dict[str, Summary] | None = None  # by uid

    def listed(self, found: dict[str, Summary], now: float) -> None:
        if self.known is None:
            # The nodes that are there at the start are not new, but their troubles are news.
            self.known = {uid: (name, states & {"node_added"}) for uid, (name, states) in found.items()}
        for uid in [*(self.known.keys() - found.keys()), *found]:
            self.seen(uid, found.get(uid), now)

    def seen(self, uid: str, summary: Summary | None, now: float) -> None:
        """None is an object that has gone."""
        assert self.known is not None
        name, before = self.known.pop(uid, None) or (summary[0] if summary else "", frozenset())
        after: frozenset[str] = frozenset()
        if summary:
            # A node that has once been Ready is not new again after a reboot.
            after = summary[1] | (before & {"node_added"})
            self.known[uid] = (name, after)
        elif self.nodes and name:
            self.bursts.add("node_removed", name, now)
        for change in after - before:
            self.bursts.add(change, name, now)
        for change in before - after:
            self.bursts.withdraw(change, name)


def follow(
    call: Callable[..., Any], summarise: Callable[[Object], Summary], tell: Callable[..., None], stop: threading.Event
) -> None:
    """List, then watch. Whatever ends the watch but its time-out, list again."""
    pause = 1
    while not stop.is_set():
        try:
            found, token = {}, None
            while True:
                page = json.loads(call(limit=500, _continue=token, _preload_content=False, _request_timeout=120).data)
                found.update({item["metadata"]["uid"]: summarise(item) for item in page["items"]})
                if not (token := page["metadata"].get("continue")):
                    break
            tell("listed", found)
            logger.info("Following %d objects of the cluster.", len(found))
            _watch(call, page["metadata"]["resourceVersion"], summarise, tell, stop)
            pause = 1
        except Exception as error:
            logger.warning("The cluster cannot be followed, and is asked again in %d s: %s", pause, _brief(error))
            stop.wait(pause)
            pause = min(pause * 2, 30)


def _watch(
    call: Callable[..., Any],
    version: str,
    summarise: Callable[[Object], Summary],
    tell: Callable[..., None],
    stop: threading.Event,
) -> None:
    """Returns when the version has expired."""
    from kubernetes.watch.watch import iter_resp_lines

    while not stop.wait(0.5):
        response = call(
            watch=True,
            resource_version=version,
            allow_watch_bookmarks=True,
            timeout_seconds=WATCH_SECONDS,
            _preload_content=False,
            _request_timeout=WATCH_SECONDS + 30,
        )
        for event in map(json.loads, filter(None, iter_resp_lines(response))):
            if event["type"] == "ERROR" or stop.is_set():
                response.close()
                return
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] != "BOOKMARK":
                tell("seen", metadata["uid"], None if event["type"] == "DELETED" else summarise(event["object"]))


def event_of(change: str, names: list[str], only_new_hosts: bool) -> Object:
    """ansible-rulebook makes --limit out of meta.hosts."""
    event: Object = {"fleet": {"change": change, "names": names}}
    if change == "node_added" and only_new_hosts:
        stems = {name if re.fullmatch(r"[0-9.]+", name) else name.partition(".")[0] for name in names}
        event["meta"] = {"hosts": ["accel_clusters", rf"~({'|'.join(map(re.escape, sorted(stems)))})(\.|$)"]}
    return event


def _brief(error: Exception) -> str:
    return " ".join(str(error).splitlines()[:2])


def checked(args: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(args.keys() - DEFAULTS.keys()):
        raise ValueError(f"accel.fleet.cluster has no option {unknown[0]}. It has: {', '.join(DEFAULTS)}.")
    options = {**DEFAULTS, **{key: value for key, value in args.items() if value not in (None, "")}}
    if isinstance(options["changes"], str) or not set(options["changes"]) <= set(CHANGES):
        raise ValueError(f"`changes` of accel.fleet.cluster must be a list out of: {', '.join(CHANGES)}.")
    for key in ("quiet_seconds", "max_delay_seconds", "review_seconds"):
        if not re.fullmatch(r"\d+(\.\d+)?", str(options[key])):
            raise ValueError(f"`{key}` of accel.fleet.cluster is '{options[key]}', but must be a number of seconds.")
        options[key] = float(options[key])
    answer = str(options["only_new_hosts"]).strip().lower()
    if answer not in ("true", "yes", "false", "no"):
        raise ValueError(f"`only_new_hosts` of accel.fleet.cluster is '{answer}', but must be true or false.")
    return {**options, "only_new_hosts": answer in ("true", "yes")}


def connect(kubeconfig: str | None, context: str | None) -> Any:
    """kubectl's current context is never assumed."""
    from kubernetes import client, config

    kubeconfig = kubeconfig or os.environ.get("K8S_AUTH_KUBECONFIG")
    context = context or os.environ.get("K8S_AUTH_CONTEXT") or None
    if kubeconfig or context:
        return client.CoreV1Api(config.new_client_from_config(kubeconfig and os.path.expanduser(kubeconfig), context))
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise ValueError("No cluster is named. Give ansible-rulebook the variable accel_kubeconfig or accel_context.")
    config.load_incluster_config()
    return client.CoreV1Api()


async def main(queue: asyncio.Queue[Object], args: dict[str, Any]) -> None:
    options = checked(args)
    api, wanted = connect(options["kubeconfig"], options["context"]), set(options["changes"])
    loop, stop = asyncio.get_running_loop(), threading.Event()
    bursts = Bursts(options["quiet_seconds"], options["max_delay_seconds"])

    def start(call: Callable[..., Any], summarise: Callable[[Object], Summary]) -> None:
        tracker = Tracker(bursts, nodes=summarise is summarise_node)

        def tell(method: str, *details: Any) -> None:
            loop.call_soon_threadsafe(getattr(tracker, method), *details, time.monotonic())

        threading.Thread(target=follow, args=(call, summarise, tell, stop), daemon=True).start()

    if wanted & {"node_added", "node_removed", "gpu_unhealthy"}:
        start(api.list_node, summarise_node)
    if "pod_pending" in wanted:
        waiting = partial(api.list_pod_for_all_namespaces, field_selector="status.phase=Pending,spec.nodeName=")
        start(waiting, summarise_pod)
    review_at = 0.0
    try:
        while True:
            now = time.monotonic()
            events = list(bursts.due(now))
            if now >= review_at:
                events.append(("review", []))
                review_at = now + (options["review_seconds"] or float("inf"))
            for change, names in events:
                if change in wanted:
                    await queue.put(event_of(change, names, options["only_new_hosts"]))
            await asyncio.sleep(0.5)
    finally:
        stop.set()
