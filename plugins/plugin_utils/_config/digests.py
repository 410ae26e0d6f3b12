"""Digests of the variables that are set, by which a run tells that they are still those of its plan."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._base.intents import digest_of
from .._base.nested import plain
from .._base.redaction import redacted
from .._base.task import Task
from .declaration import Variables

# These decide whether and how long a run works, and not what it makes.
_PASSING = ("reboot", "wait", "helm", "kubeconfig", "context", "cluster", "cluster_id", "username")


def variable_digests(task: Task, groups: Iterable[type[Variables]]) -> dict[str, str]:
    """A digest of each variable that differs from its default, by name.

    No secret goes into a digest, where it could be guessed.
    """
    values = {}
    for group in groups:
        given = group(task.variable)
        for key, declared in group.declared().items():
            telling = not (declared.no_log or key in _PASSING or key.endswith("timeout"))
            if telling and given.is_given(key) and getattr(given, key) != declared.read(None):
                values[group.prefix + key] = getattr(given, key)
    hidden = redacted(_without_secret_files(plain(values)), task.secrets_of(list(values)))
    return {name: digest_of(value) for name, value in hidden.items()}


def _without_secret_files(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_secret_files, value))
    if isinstance(value, dict):
        secret = "content" if value.get("secret") is True else None
        return {str(key): _without_secret_files(item) for key, item in value.items() if key != secret}
    return value
