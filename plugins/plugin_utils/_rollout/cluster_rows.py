"""Each cluster's row in the closing table, as its stages leave it in the ledger."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._base.ledger import Ledger
from .._base.nested import dig


def read_row(ledger: Ledger, cluster: str) -> dict[str, str]:
    """The row, which is empty until a stage has ended."""
    return dict(ledger.read("cluster_row", cluster) or {})


def record_outcome(
    ledger: Ledger, cluster: str, row: Mapping[str, str] | None, pending: Sequence[str], caveat: str = ""
) -> None:
    """Record that a stage has ended. Unless it gives a whole `row`, what an earlier stage left pending stays so."""
    outcome = dict(row or read_row(ledger, cluster) or {"state": "verified"})
    if pending:
        outcome.update(state="pending", reason="; ".join(filter(None, [outcome.get("reason"), *pending])))
    if caveat:
        outcome["reason"] = "; ".join(filter(None, [outcome.get("reason"), caveat]))
    ledger.write("cluster_row", cluster, outcome)


def record_failure(ledger: Ledger, cluster: str, reason: str) -> None:
    """Mark the cluster as failed. If several stages refuse it, the row gives each of their reasons."""
    row = read_row(ledger, cluster) or {"hardware": dig(ledger.read("cluster_facts", cluster), "hardware", default="")}
    if row.get("state") == "failed":
        reason = row["reason"] if reason in row["reason"] else f"{row['reason']}\n{reason}"
    ledger.write("cluster_row", cluster, {**row, "state": "failed", "reason": reason})
