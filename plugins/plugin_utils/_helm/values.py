"""Layer chart values, tell ours from those set by hand, and find the ones that a chart would ignore."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._base.inputs import nearest, suggestion
from .._kube.objects import Object
from .chart import Chart

Path = tuple[str, ...]

# Maps whose keys are the user's, even where the chart's default has some.
FREE_FORM = re.compile(
    r"(?i).*(labels|annotations|selectors?|affinity|securitycontext|resources|featuregates|limitrange)|global"
)
VALUE = r"\.Values\.([\w.]*\w)"
PASSED_WHOLE = rf"(?:toYaml|toJson|with|range(?: \$\w+(?:, *\$\w+)? :=)?) \(?\$?{VALUE}"


def layered(*layers: Mapping[str, Any]) -> Object:
    """Merge chart values, with later layers winning.

    Lists of environment variables merge by name, where Helm would replace them.
    """
    result: Object = {}
    for layer in layers:
        for key, value in layer.items():
            below = result.get(key)
            if isinstance(value, dict):
                value = layered(below if isinstance(below, dict) else {}, value)
            elif _is_environment(key, value) and _is_environment(key, below):
                value = list({item["name"]: item for item in [*(below or []), *value]}.values())
            result[key] = value
    return result


def paths(values: Mapping[str, Any], above: Path = ()) -> Iterator[Path]:
    """The path of every leaf. An environment variable is a leaf, by its name."""
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from paths(value, (*above, key))
        elif _is_environment(key, value):
            yield from ((*above, key, item["name"]) for item in value)
        else:
            yield (*above, key)


def without(values: Mapping[str, Any], unwanted: Iterable[Path], above: Path = ()) -> Object:
    gone = set(unwanted)
    result = {}
    for key, value in values.items():
        here, rest = (*above, key), value
        if isinstance(value, dict):
            rest = without(value, gone, here)
        elif _is_environment(key, value):
            rest = [item for item in value if (*here, item["name"]) not in gone]
        if here not in gone and (rest or not value):
            result[key] = rest
    return result


def unknown(values: Mapping[str, Any], chart: Chart, prefix: str = "") -> list[str]:
    """A sentence for each value that the chart neither lists nor reads."""
    read = {tuple(path.split(".")) for path in chart.mentions(VALUE)}
    read |= {
        tuple(path.strip().split("."))
        for item in chart.metadata.get("dependencies") or []
        for path in item.get("condition", "").split(",")
    }
    # A nested map that a template passes on whole may have any keys. A top-level section is checked even then.
    whole = {tuple(path.split(".")) for path in chart.mentions(PASSED_WHOLE) if "." in path}

    def visit(given: Mapping[str, Any], defaults: Mapping[str, Any], above: Path) -> Iterator[str]:
        known = {
            *defaults,
            *(path[len(above)] for path in read if len(path) > len(above) and path[: len(above)] == above),
        }
        for key, value in given.items():
            here, default = (*above, key), defaults.get(key)
            name = prefix + ".".join(here)
            if not above and key in chart.subcharts and isinstance(value, dict):
                own = {part: item for part, item in value.items() if (key, part) not in read}
                own = without(own, paths(default) if isinstance(default, dict) else ())
                yield from unknown(own, chart.subcharts[key], f"{name}.")
            elif key not in known and "." in key:
                yield f"{name} is written as for --set. Write it as nested maps."
            elif isinstance(default, dict) and default and value is not None and not isinstance(value, dict):
                yield f"{name} must be a map."
            elif key not in known and here != ("global",):
                yield f"{name} is not one of its values.{_nearest(here, known, chart.defaults, prefix)}"
            elif isinstance(value, dict) and here not in whole and not FREE_FORM.fullmatch(key):
                deeper = default is None and any(len(path) > len(here) and path[: len(here)] == here for path in read)
                if (isinstance(default, dict) and default) or deeper:
                    yield from visit(value, default or {}, here)
            elif isinstance(default, bool) and isinstance(value, str):
                yield f"{name} is text, and a template takes any text as true. Write true or false without quotes."

    return list(visit(values, chart.defaults, ()))


def _is_environment(key: str, value: Any) -> bool:
    listed = key == "env" and isinstance(value, list) and bool(value)
    return listed and all(isinstance(item, dict) and "name" in item for item in value)


def _nearest(path: Path, siblings: Iterable[str], defaults: Mapping[str, Any], prefix: str) -> str:
    """Suggest the value that the user probably meant.

    A near-identical spelling comes first, then the same key deeper down (as driver.upgradePolicy.maxUnavailable), then
    a similar key.
    """
    above = path[:-1]
    misplaced = [found for found in paths(defaults) if above and found[: len(above)] == above and found[-1] == path[-1]]
    known = [str(name) for name in siblings]
    if len(misplaced) == 1 and not nearest(path[-1], known, cutoff=0.9):
        return f" Did you mean {prefix}{'.'.join(misplaced[0])}?"
    near = suggestion(path[-1], known)
    return near.replace("mean ", f"mean {prefix}{''.join(f'{part}.' for part in above)}", 1)
