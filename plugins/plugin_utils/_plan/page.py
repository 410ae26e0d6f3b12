"""plan.md: one page of a plan, for those who approve it. Each list has a limit, and plan.json has the rest."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ...module_utils._slurm.hostlist import compress, in_order
from ...module_utils._versions import upstream
from .._base.phrases import abridged
from .._disruption.forecast import AWAITED, BLOCKS, EVICTED
from .._saved.approval import words

T = TypeVar("T")
Plan = Mapping[str, Any]
Item = Mapping[str, Any]
_KINDS_IN_FULL, _CLUSTERS_IN_FULL = 4, 3
_MARKUP = re.compile(r"[\\`*<|&~]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")


def render(plan: Plan, path: str) -> str:
    sections = {
        "What has failed": _failed(plan),
        "What will block": _blocking(plan),
        "Hosts": _hosts(plan),
        "Order": _order(plan),
        "Work that is evicted or waited for": _work(plan, (AWAITED, EVICTED), 12),
        "The site's own settings that are overridden": _said(plan, "overrides", 8),
        "Clusters": _clusters(plan),
        "Notes": _said(plan, "notes", 10),
        "The way back": _way_back(plan),
    }
    taken = plan["taken"].replace("T", " ")[:16]
    lines = [f"# Plan {plan['id']}", "", f"Made on {taken} UTC. {_headline(plan)}"]
    for title, body in sections.items():
        lines += ["", f"## {title}", "", *body] if body else []
    apply = f"To apply this and nothing more, run with the same variables and {_code(f'-e accel_plan={path}')}."
    lines += ["", "Mend what has failed, and plan again." if plan["halted"] else apply]
    return "\n".join(lines) + "\n"


def _headline(plan: Plan) -> str:
    def count(test: Callable[[Item], object]) -> int:
        return sum(len(kind["hosts"]) for kind in plan["kinds"] if test(kind))

    if plan["halted"]:
        return f"**It is not whole, and no run would start:** {_text(plan['halted'])}."
    said = []
    if total := count(lambda kind: True):
        said.append(
            f"Of {_plural(total, 'host')}: {count(lambda kind: kind['changes'])} to change, "
            f"{count(lambda kind: kind['turn'])} to drain, "
            f"{count(lambda kind: kind['turn'] and kind['needs'] == 'reboot')} to reboot."
        )
    if clusters := plan["clusters"].values():
        changing, pending = (sum(bool(each[key]) for each in clusters) for key in ("changes", "pending"))
        withheld = f", {pending} with changes withheld" if pending else ""
        said.append(f"Of {_plural(len(clusters), 'cluster')}: {changing} to change{withheld}.")
    return " ".join(said) or "No host and no cluster was planned."


def _failed(plan: Plan) -> list[str]:
    by_reason = _grouped(plan["failed"], lambda name: plan["failed"][name])
    return _bullets([f"{_names(names)}: {_text(reason)}" for reason, names in by_reason.items()], 6)


def _blocking(plan: Plan) -> list[str]:
    held = _grouped([kind for kind in plan["kinds"] if kind["held_back"]], lambda kind: kind["held_back"])
    lines = [
        f"{_names(name for kind in kinds for name in kind['hosts'])}: left pending, since {_text(reason)}"
        for reason, kinds in held.items()
    ]
    lines += [_text(each["text"]) for each in plan["obstacles"]]
    lines += [f"{_code(name)}: {_text(text)}" for name, each in plan["clusters"].items() for text in each["pending"]]
    return _bullets(lines, 8) + _work(plan, (BLOCKS,), 8)


def _hosts(plan: Plan) -> list[str]:
    changing = [kind for kind in plan["kinds"] if not kind["converged"]]
    lines = []
    for kind in changing[:_KINDS_IN_FULL]:
        lines += [f"### {_title(kind)}", "", f"{_names(kind['hosts'])}: {_fate(kind)}.", "", *_changes(kind), ""]
    others = [f"{_title(kind)}: {_fate(kind)}. {_names(kind['hosts'])}" for kind in changing[_KINDS_IN_FULL:]]
    lines += ["### Other kinds", "", *_bullets(others, 8), ""] if others else []
    if sound := [name for kind in plan["kinds"] if kind["converged"] for name in kind["hosts"]]:
        lines += [f"Nothing changes on {_plural(len(sound), 'host')}: {_names(sound)}.", ""]
    return lines[:-1]


def _title(kind: Item) -> str:
    parts = [kind["hardware"], kind["system"], f"driver {kind['driver']}" if kind["driver"] else ""]
    return f"{_plural(len(kind['hosts']), 'host')}: {_text('; '.join(filter(None, parts)))}"


def _fate(kind: Item) -> str:
    if kind["turn"]:
        return "**drained and rebooted**" if kind["needs"] == "reboot" else "**drained, and services restarted**"
    return "not disturbed" + (f", so what needs a {kind['needs']} is only downloaded" if kind["held_back"] else "")


def _changes(kind: Item) -> list[str]:
    """What needs a reboot, then a restart, each on a line. The rest has one line for each component."""
    lines = []
    for needs in ("reboot", "restart"):
        some = [each for each in kind["changes"] if each["needs"] == needs]
        for (part, *_rest), alike in _grouped(some, _likeness).items():
            lines.append(f"**{needs}**, {part}: {_alike(alike, len(kind['hosts']))}")
    harmless = _grouped([each for each in kind["changes"] if each["needs"] == "none"], lambda each: each["part"])
    quiet = [
        f"{part}: {abridged([_alike(alike, len(kind['hosts'])) for alike in _by_type(changes)], 6)}"
        for part, changes in harmless.items()
    ]
    later = ["- Once the driver runs: its modules, services and settings"] if kind["follow_ups"] else []
    return _bullets(lines, 6) + _bullets(quiet, 9) + later


def _likeness(change: Item) -> tuple[str, ...]:
    """Packages that move together differ only in their revisions."""
    if change["type"] != "package":
        return change["part"], change["type"], change["change"]
    return change["part"], "package", re.sub(r"\b\d\S*", lambda version: upstream(version[0]), change["change"])


def _by_type(changes: Sequence[Item]) -> list[list[Item]]:
    groups = _grouped(
        changes, lambda each: _likeness(each) if each["type"] == "package" else (_noun(each), _loss(each))
    )
    return sorted(
        groups.values(),
        key=lambda alike: (not _loss(alike[0]), alike[0]["type"] != "package", _noun(alike[0]) == "file"),
    )


def _loss(change: Item) -> str:
    """The verb, if it takes a file away or touches one of the site's. Those are named, and our own only counted."""
    verb = change["change"].partition(" ")[0].rstrip(",")
    return verb if _noun(change) == "file" and verb in ("remove", "edit") else ""


def _noun(change: Item) -> str:
    """What a reader would call the thing that changes."""
    if change["name"].startswith("/") and not change["name"].startswith("/sys/"):
        return "file"
    return str({"packages": "hold", "kernel_module": "module", "gpu": "setting"}.get(change["type"], change["type"]))


def _alike(changes: Sequence[Item], hosts: int) -> str:
    first = changes[0]
    names = list(dict.fromkeys(each["name"] for each in changes))
    verbs = list(dict.fromkeys(_likeness(each)[2] for each in changes))
    some = {name for each in changes for name in each.get("hosts", ())}
    where = f" (on {_names(some)})" if all("hosts" in each for each in changes) and len(some) < hosts else ""
    noun = _noun(first).replace("_", " ")
    if _loss(first) and first["needs"] == "none":
        return f"{_loss(first)} {_text(abridged(names, 4, ', '))}{where}"
    if noun == "file" and names[1:] and first["needs"] == "none":
        return f"{len(names)} files{where}"
    subject = f"{noun}{'s' if names[1:] else ''} {_text(abridged(names, 2, ', '))}"
    if noun == "hold":
        return f"the hold on its packages{where}"
    return subject + ("" if verbs[1:] else f": {_text(verbs[0])}") + where


def _order(plan: Plan) -> list[str]:
    batches = plan["order"]
    if not batches:
        return []
    widest, shown = max(map(len, batches)), [f"{at}. {_names(hosts)}" for at, hosts in enumerate(batches, 1)]
    opening = f"At most {widest} at a time, idle ones first, each once there is room. The first failure stops the rest."
    if blocked := {each["host"] for each in plan["work"] if each["fate"] == BLOCKS and each["work"].startswith("pod ")}:
        opening += f" **It will stop at {_names(blocked)}**, unless the pods that block there have gone by then."
    if len(shown) > 6:
        return [opening, "", *shown[:4], "", f"And so on, up to {_names(batches[-1])}."]
    return [opening, "", *shown]


def _work(plan: Plan, fates: Sequence[str], limit: int) -> list[str]:
    hits = [*plan["work"], *(each for cluster in plan["clusters"].values() for each in cluster["work"])]
    lines = []
    for fate in fates:
        alike = _grouped([each for each in hits if each["fate"] == fate], lambda each: (each["owner"], each["why"]))
        for (owner, why), some in sorted(
            alike.items(), key=lambda group: ("device" not in group[0][1], -len(group[1]))
        ):
            pods = {each["work"] for each in some}
            what = f"{_plural(len(pods), 'pod')} of {owner}" if pods != {owner} else owner
            because = f": {_text(why)}" if why else ""
            lines.append(f"**{fate}**: {_text(what)}, on {_names({each['host'] for each in some})}{because}")
    counts = Counter(fate for fate, _unused in {(each["fate"], each["work"]) for each in hits} if fate in fates)
    totals = ", ".join(f"{counts[fate]} {fate}" for fate in fates)
    opening = [f"Of what ran when the plan was made: {totals}.", ""] if lines and BLOCKS not in fates else []
    return opening + _bullets(lines, limit)


def _said(plan: Plan, key: str, limit: int) -> list[str]:
    """The kinds' and the clusters' sentences, each once, with warnings of versions first."""
    places: dict[str, list[str]] = defaultdict(list)
    for kind in plan["kinds"]:
        for each in kind[key]:
            places[each["text"]] += each.get("hosts", kind["hosts"])
    for name, cluster in plan["clusters"].items():
        for text in cluster[key]:
            places[text].append(name)
    texts = sorted(places, key=lambda text: not re.search("is vulnerable|has ended|on offer", text))
    return _bullets([f"{_names(places[text])}: {_text(text)}" for text in texts], limit)


def _clusters(plan: Plan) -> list[str]:
    changing = {name: each for name, each in plan["clusters"].items() if each["changes"] or each["first"]}
    lines = []
    for name in list(changing)[:_CLUSTERS_IN_FULL]:
        cluster = changing[name]
        grave = [
            f"**disturbs**, {_text(words(each)).replace(' disturbance ', ' ')}"
            for each in cluster["changes"]
            if each["type"] == "disturbance"
        ]
        parts = _grouped(
            [each for each in cluster["changes"] if each["type"] != "disturbance"], lambda each: each["part"]
        )
        body = _bullets(grave, 4) + _bullets([f"{_text(part)}: {_of_part(some)}" for part, some in parts.items()], 10)
        if cluster["first"]:
            body.append("- What the new software finds decides the rest, so the plan binds the variables for that")
        lines += [f"### {_code(name)}", "", *body, ""]
    others = [f"{_code(name)}: {_plural(len(each['changes']), 'change')}" for name, each in changing.items()]
    lines += [*_bullets(others[_CLUSTERS_IN_FULL:], 8), ""] if others[_CLUSTERS_IN_FULL:] else []
    quiet = {name: each for name, each in plan["clusters"].items() if name not in changing}
    if withheld := [name for name, each in quiet.items() if each["pending"]]:
        lines += [f"What was asked of {_names(withheld)} is withheld, as said above.", ""]
    if sound := [name for name in quiet if name not in withheld]:
        lines += [f"Nothing changes in {_names(sound)}.", ""]
    return lines[:-1]


def _of_part(changes: Sequence[Item]) -> str:
    said = [each["change"] or each["name"] for each in changes if each["type"] in ("release", "step")]
    objects = _grouped([each for each in changes if each["type"] == "object"], lambda each: each["change"])
    for verb in (each for each in ("delete", "restore", "update", "create") if each in objects):
        said.append(f"{verb} {abridged([each['name'] for each in objects[verb]], 1 if verb == 'create' else 3, ', ')}")
    labelled = {each["name"] for each in changes if each["type"] == "label"}
    return "; ".join(filter(None, [_text(abridged(said, 6)), f"label {_names(labelled)}" if labelled else ""]))


def _way_back(plan: Plan) -> list[str]:
    ways = _grouped([kind for kind in plan["kinds"] if kind["way_back"]], lambda kind: kind["way_back"])
    lines = [f"{_names(name for kind in kinds for name in kind['hosts'])}: {_text(way)}" for way, kinds in ways.items()]
    for name, cluster in plan["clusters"].items():
        releases = [each["change"].split() for each in cluster["changes"] if each["type"] == "release"]
        ways_back = ["Put the variables back, and run again."]
        if any(each[0] == "install" for each in releases):
            ways_back.append("An operator goes with its role's state set to absent.")
        if any(each[0] == "upgrade" and each[5] != each[-1] for each in releases):
            ways_back.append("NVIDIA supports no downgrade of its operators.")
        lines += [f"{_code(name)}: {' '.join(ways_back)}"] if cluster["changes"] else []
    return _bullets(lines, 6)


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _bullets(lines: Sequence[str], limit: int) -> list[str]:
    more = [f"and {len(lines) - limit} more, in plan.json"] if len(lines) > limit else []
    return [f"- {line}" for line in [*lines[:limit], *more]]


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _names(names: Iterable[str]) -> str:
    """Hosts in the short form gpu-[01-16], or else the first few."""
    ordered = in_order(set(names))
    short = compress(ordered)
    if len(short) <= 80:
        return _code(short)
    return _code(", ".join(ordered[:3])) + (f" and {len(ordered) - 3} more" if ordered[3:] else "")


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _text(text: str) -> str:
    """Text from the fleet, on one line and with nothing in it that Markdown would take for markup."""
    line = _one_line(text)
    return _MARKUP.sub(r"\\\g<0>", line if len(line) <= 600 else line[:600] + "...")


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {_one_line(text)} {fence}" if "`" in text else f"`{_one_line(text)}`"
