"""Tell the operators that drain nodes to do it as our own drain does."""

from __future__ import annotations

from .._config.policy import Policy
from .._disruption.work import PROTECTED, UNPROTECTED
from .._kube.objects import Object

BY_LABEL = f"{PROTECTED},{PROTECTED} notin ({','.join(UNPROTECTED)})"


def protected_pods(policy: Policy) -> str:
    """The selector of the pods that an operator must wait for.

    The gate withholds a change from a node that has a protected pod, and this covers those that come later. An
    operator takes one selector, which cannot say "or", so the user's own goes before our label.
    """
    return policy.protected_selector or BY_LABEL


def eviction(policy: Policy) -> Object:
    """How NVIDIA's operators evict. To them a time-out of 0 means none, and nearly every job has an emptyDir."""
    return {"force": policy.drain_force, "deleteEmptyDir": True, "timeoutSeconds": max(1, policy.drain_timeout)}


def wait_for_protected(policy: Policy, running: Object) -> tuple[Object, list[str]]:
    """The `waitForCompletion` of NVIDIA's operators, and notes. `running` is the one in force.

    The site's own stays until accel_protected_selector says otherwise. Ours has no time-out, after which they evict.
    """
    selector, theirs = protected_pods(policy), running.get("podSelector")
    # The GPU Operator's chart puts it into YAML unquoted, where a leading ! is a tag. No pod has this label.
    selector = f"{PROTECTED}-not!=x,{selector}" if selector.startswith("!") else selector
    foreign = theirs and theirs not in (selector, BY_LABEL)
    if foreign and not policy.is_given("protected_selector"):
        return running, [f"It waits for the pods of `{theirs}`, and so not for those with the label {PROTECTED}"]
    notes = [f"It waits for the pods of `{selector}`, in place of `{theirs}`"] if foreign else []
    return {"podSelector": selector, **({"timeoutSeconds": 0} if "timeoutSeconds" in running else {})}, notes
