"""Which nodes a pool's `select` means."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._hardware.vendors import VENDORS
from .._base import fields
from .._base.inputs import choice, flag, mapping, whole_number
from .._kube.nodes import models as known_models
from .nodes import DOCUMENT_KEYS, OWN_LABELS, GpuNode

KEYS = ("vendor", "model", "memory_gb", "min_memory_gb", "nvlink", "rdma", "labels", "expression")


@dataclass(frozen=True)
class Selector:
    """Which nodes a pool takes. A node must meet every condition that is given."""

    where: str
    vendor: str | None = None
    models: tuple[str, ...] = ()
    memory_gb: tuple[int, ...] = ()
    min_memory_gb: int = 0
    nvlink: bool | None = None
    rdma: bool | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    expression: Any = None

    @classmethod
    def parse(cls, where: str, value: Any) -> Selector:
        given = fields.mapping(where, value, KEYS)
        if empty := [key for key in mapping(where, value) if key not in given or given[key] in ([], {})]:
            raise FleetError(f"{where}.{empty[0]} is empty, and would select every node. Give a value or remove it.")
        vendor = choice(f"{where}.vendor", given["vendor"], VENDORS) if "vendor" in given else None
        known = [*known_models(), "unknown"]
        models = tuple(choice(f"{where}.model", model, known) for model in fields.several(given.get("model")))
        for model in models:
            if vendor and known_models().get(model, vendor) != vendor:
                raise FleetError(f"{where} can match no node: {vendor} does not make the {model}.")
        sizes = fields.several(given.get("memory_gb"))
        return cls(
            where,
            vendor,
            models,
            memory_gb=tuple(whole_number(f"{where}.memory_gb", size, 1, unit="gi?b?") for size in sizes),
            min_memory_gb=whole_number(f"{where}.min_memory_gb", given.get("min_memory_gb", 0), unit="gi?b?"),
            nvlink=flag(f"{where}.nvlink", given["nvlink"]) if "nvlink" in given else None,
            rdma=flag(f"{where}.rdma", given["rdma"]) if "rdma" in given else None,
            labels=_labels(f"{where}.labels", given.get("labels", {})),
            expression=_compiled(f"{where}.expression", given["expression"]) if "expression" in given else None,
        )

    @property
    def vendors(self) -> set[str]:
        """Whose accelerators it can match, where that is known without seeing a node."""
        if self.vendor:
            return {self.vendor}
        return {known_models()[model] for model in self.models if model in known_models()}

    def matches(self, node: GpuNode) -> bool:
        return (
            self.vendor in (None, node.vendor)
            and (not self.models or node.model in self.models)
            and (not self.memory_gb or node.memory_gb in self.memory_gb)
            and (node.memory_gb or 0) >= self.min_memory_gb
            and self.nvlink in (None, node.nvlink)
            and self.rdma in (None, node.rdma)
            and all(node.labels.get(key) == value for key, value in self.labels.items())
            and (self.expression is None or self._evaluates(node))
        )

    def _evaluates(self, node: GpuNode) -> bool:
        from jmespath.exceptions import JMESPathError

        try:
            answer = self.expression.search(node.document())
        except (JMESPathError, TypeError) as error:
            raise FleetError(f"{self.where}.expression fails on node {node.name}: {error}") from None
        if answer is not None and not isinstance(answer, bool):
            raise FleetError(
                f"{self.where}.expression gives '{answer}' on node {node.name}, but must give true or false."
            )
        return bool(answer)


def _labels(where: str, value: Any) -> dict[str, str]:
    labels = fields.labels(where, value)
    if own := [label for label in labels if label in OWN_LABELS]:
        raise FleetError(f"{where} has {own[0]}, which follows from the pools. Use one of: {', '.join(KEYS)}.")
    return labels


def _compiled(where: str, text: Any) -> Any:
    import jmespath

    try:
        compiled = jmespath.compile(str(text))
    except jmespath.exceptions.JMESPathError as error:
        raise FleetError(f"{where} is not valid JMESPath: {error}") from None
    # JMESPath reads an unknown name, or text in double quotes, as null, and the pool would be empty in silence.
    if unknown := min(_top_fields(compiled.parsed) - set(DOCUMENT_KEYS), default=None):
        raise FleetError(
            f"{where} names the field '{unknown}', but a node has only: {', '.join(DOCUMENT_KEYS)}. "
            "Text goes in single quotes, and numbers, true and false in backticks."
        )
    return compiled


def _top_fields(tree: Mapping[str, Any]) -> set[str]:
    """The names that an expression looks up in the node itself."""
    if tree["type"] == "field":
        return {tree["value"]}
    children = [child for child in tree["children"] if isinstance(child, Mapping) and tree["type"] != "expref"]
    if tree["type"] in ("subexpression", "pipe", "index_expression") or tree["type"].endswith("projection"):
        children = children[:1]
    return set().union(*map(_top_fields, children))
