"""Tell the operators that drain nodes to do it as our own drain does."""

from __future__ import annotations

from .._config.policy import Policy
from .._disruption.work import PROTECTED, UNPROTECTED
from .._kube.objects import Object


def protected_pods(policy: Policy) -> str:
    """The selector of the pods that an operator must wait for.

    The gate withholds a change from a node that has a protected pod, and this covers those that come later. An
    operator takes one selector, which cannot say "or", so the user's own goes before our label.
    """
    return policy.protected_selector or f"{PROTECTED},{PROTECTED} notin ({','.join(UNPROTECTED)})"


def eviction(policy: Policy) -> Object:
    """How NVIDIA's operators evict. To them a time-out of 0 means none, and nearly every job has an emptyDir."""
    return {"force": policy.drain_force, "deleteEmptyDir": True, "timeoutSeconds": max(1, policy.drain_timeout)}


def wait_for_protected(policy: Policy) -> Object:
    """The `waitForCompletion` of NVIDIA's operators. It has no time-out, after which they would evict."""
    selector = protected_pods(policy)
    # The GPU Operator's chart puts it into YAML unquoted, where a leading ! is a tag. No pod has this label.
    return {"podSelector": f"{PROTECTED}-not!=x,{selector}" if selector.startswith("!") else selector}
