"""Keep a container engine's settings workable when our edit is taken out of them.

A runtime's table means something only whole: half of one names no program, or has no type.
"""

from __future__ import annotations

from .tree import MISSING, Key, Tree, drop, get, leaves, put

# The keys that name a runtime's program, in containerd's files and in Docker's.
_PROGRAMS = (("options", "BinaryName"), ("options", "Runtime"), ("path",))
_DEFAULTS = ("default_runtime_name", "default-runtime")


def make_whole(result: Tree, before: Tree, after: Tree, current: Tree) -> list[Key]:
    """Mend `result`, which is `current` without our keys. Returns the owner's keys that had to go as well.

    A runtime that we added goes whole while it runs our program, since the program goes too. Any other that we added
    stays whole if the owner has changed it, or lists a runtime beside it: containerd 1.x then has no built-in runc.
    """
    added = [key for key in _runtimes(after) if get(before, key) is MISSING and isinstance(get(current, key), dict)]
    ours = [key for key in added if _same_program(get(after, key), get(current, key))]
    lost: list[Key] = []
    for key in ours:
        if isinstance(get(result, key), dict):
            lost += [leaf for leaf, _value in leaves(get(result, key), key)]
        drop(result, key, before)
        for default in ((*key[:-2], name) for name in _DEFAULTS):
            if get(result, default) == key[-1]:
                lost.append(default)
                drop(result, default, before)
    for key in added:
        if key not in ours and get(result, key[:-1]) not in (MISSING, {}):
            put(result, key, get(current, key))
    # Without its version, containerd would read what the owner has added as version 1.
    if result and "version" in current and not before:
        result["version"] = current["version"]
    return lost


def _runtimes(tree: Tree) -> list[Key]:
    keys = [key for key, _value in leaves(tree) if "runtimes" in key[:-2]]
    return list(dict.fromkeys(key[: key.index("runtimes") + 2] for key in keys))


def _same_program(ours: Tree, now: Tree) -> bool:
    """Whether we gave a runtime a program, and the owner has given it no other. A bare name finds the same one."""
    programs = [(get(ours, key), get(now, key)) for key in _PROGRAMS if isinstance(get(ours, key), str)]
    return any(found in (program, program.rpartition("/")[2], MISSING) for program, found in programs)
