"""What a drain would do to the pods that run now. It only reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from .._base.intents import intent
from .._base.nested import dig
from .._base.phrases import abridged
from .._kube.client import LIVE_PODS, Cluster
from .._kube.connection import suppress_forbidden
from .._kube.objects import Object
from .._kube.selectors import selects, structured
from .gate import Gate
from .work import controller_of, holds_a_device, is_protected, must_leave, pod_name

EVICTED, AWAITED, BLOCKS = "evicted", "waited for", "blocks"


class Hit(TypedDict):
    """One piece of work, and its fate. `owner` is what it shares with its like, such as its controller."""

    work: str
    owner: str
    fate: str
    why: str


def hit(work: str, fate: str, why: str = "", owner: str = "") -> Hit:
    return {"work": work, "owner": owner or work, "fate": fate, "why": why}


def pods_by_node(cluster: Cluster) -> dict[str, list[dict[str, Any]]]:
    """What decides the fate of each pod that a drain has to do with."""
    budgets = _budgets(cluster)
    found = defaultdict(list)
    for pod in filter(must_leave, cluster.each("v1", "Pod", fields=f"{LIVE_PODS},spec.nodeName!=")):
        owner, namespace = controller_of(pod), pod["metadata"]["namespace"]
        found[pod["spec"]["nodeName"]].append(
            {
                "name": pod_name(pod),
                "owner": f"{owner['kind']} {namespace}/{owner.get('name')}" if owner else "",
                "labels": dig(pod, "metadata", "labels", default={}),
                "protected": is_protected(pod),
                "device": holds_a_device(pod),
                "scratch": any("emptyDir" in volume for volume in pod["spec"].get("volumes") or ()),
                "held": None if budgets is None else _held_by(pod, budgets.get(namespace, [])),
            }
        )
    return found


def fates(pods: Iterable[Mapping[str, Any]], protected_selector: str | None, force: bool) -> list[Hit]:
    selector = structured(protected_selector) if protected_selector else None
    hits = []
    for pod in pods:
        remarks = ["it holds a device"] if pod["device"] else []
        if pod["scratch"]:
            remarks.append("its emptyDir is lost")
        blocker = pod["held"] or ("" if pod["owner"] else "it has no controller to start it elsewhere")
        if pod["protected"] or (selector and selects(selector, pod["labels"])):
            fate, remarks = AWAITED, ["it is protected"]
        elif blocker and not force:
            fate, remarks = BLOCKS, [blocker]
        else:
            fate = EVICTED
            if blocker:
                remarks.append(f"by force, though {blocker}")
            if pod["held"] is None:
                remarks.append("its disruption budgets may not be read")
        hits.append(hit(f"pod {pod['name']}", fate, "; ".join(remarks), pod["owner"]))
    return hits


def disturbances(gate: Gate, part: str) -> dict[str, list[Any]]:
    """What the gate has let an operator do to nodes in service: as `changes`, and the `work` that those hit."""
    nodes: dict[str, set[str]] = defaultdict(set)
    for each in gate.permitted:
        nodes[each.what] |= gate.at_stake(each) if each.used_on is None else set()
    busy = set().union(*nodes.values()) & gate.work.in_use if any(nodes.values()) else set()
    rebooted = {node.name for each in gate.permitted if each.interrupts and not each.abrupt for node in each.nodes}
    pods = pods_by_node(gate.cluster) if busy or rebooted else {}
    changes = [
        intent(
            part,
            "disturbance",
            what,
            f"on {abridged(sorted(names), 5, ', ')}",
            needs="drain" if names & busy else "none",
        )
        for what, names in nodes.items()
        if names
    ]
    hits = {
        node: fates(
            (pod for pod in pods.get(node, ()) if pod["device"] or node in rebooted),
            gate.policy.protected_selector,
            False,
        )
        for node in sorted(busy | rebooted)
    }
    return {"changes": changes, "work": [{**each, "host": node} for node, some in hits.items() for each in some]}


def _budgets(cluster: Cluster) -> dict[str, list[Object]] | None:
    """The PodDisruptionBudgets by namespace. None for a kubeconfig that only drains, and may not list them."""
    found = defaultdict(list)
    with suppress_forbidden():
        for budget in cluster.each("policy/v1", "PodDisruptionBudget"):
            found[budget["metadata"]["namespace"]].append(budget)
        return found
    return None


def _held_by(pod: Object, budgets: list[Object]) -> str:
    """Why the API server would refuse its eviction now. A budget with no selector covers no pod."""
    labels = dig(pod, "metadata", "labels", default={})
    own = [each for each in budgets if (chosen := each["spec"].get("selector")) is not None and selects(chosen, labels)]
    names = " and ".join(each["metadata"]["name"] for each in own)
    if not own or dig(pod, "status", "phase") == "Pending":
        return ""
    if len(own) > 1:
        return f"it is under several disruption budgets, {names}"
    return "" if dig(own[0], "status", "disruptionsAllowed") else f"the disruption budget {names} allows no eviction"
