"""table.json: the merged table for programs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leakmatrix.model.axes import AXES

if TYPE_CHECKING:  # `check` imports this module, and must start quickly
    from leakmatrix.model.axes import Axes
    from leakmatrix.model.records import Finding, Outcome
    from leakmatrix.results.table import Column, Entry, Table

FORMAT = 1


def result_row(outcome: Outcome, axes: Axes | None = None) -> dict[str, object]:
    """One result, as in `check --json` and under `results` in table.json."""
    return {
        "cell": axes and axes.id,
        **{axis: axes and getattr(axes, axis) for axis in AXES},
        "scenario": outcome.scenario,
        "control_of": outcome.control_of,
        "verdict": outcome.verdict,
        "findings": [_finding_row(finding) for finding in outcome.findings],
        "reason": outcome.reason,
        "steps": outcome.steps,
        "seconds": outcome.seconds,
        "reach": outcome.reach,
        "blind": outcome.blind,
        "link": outcome.link,
        "model": outcome.model,
        "quick": outcome.quick,
        "unseen": outcome.unseen,
        "notes": outcome.notes,
        "peaks": outcome.peaks,
        "held": outcome.held,
        "on_top": outcome.on_top,
        "sampled": outcome.sampled,
    }


def _finding_row(finding: Finding) -> dict[str, object]:
    return vars(finding) | {"per_step": None if finding.timed else finding.per_step}


def render(table: Table) -> bytes:
    import msgspec

    return msgspec.json.encode(table_document(table)) + b"\n"


def table_document(table: Table) -> dict[str, object]:
    return {
        "format": FORMAT,
        "exit_code": int(table.exit_code),
        "counts": table.counts,
        "problems": table.problems,
        "unused_known_leaks": table.unused,
        "results": [_merged_row(column, entry) for column, entry in table.entries],
    }


def _merged_row(column: Column, entry: Entry) -> dict[str, object]:
    result, identity = entry.result, entry.result.identity
    row = result_row(entry.outcome, column.axes) | {
        "verdict": entry.verdict,
        "status": entry.status,
        "link": entry.link,
        "known": entry.status in ("known", "known-inconclusive"),
        "over_budget": entry.known and entry.known.exceeded,
        "stopped_leaking": entry.stopped_leaking,
        "effect": entry.effect,
        "card": column.card,
        "driver_seen": identity and identity.driver,
        "user_driver_seen": identity and identity.user_driver,
        "seen": result.seen,
        "resolved": result.resolved,
        "role": entry.role,
        "recorded": result.recorded,
        "date": result.date if result.date.timestamp() else None,
        "commit": result.commit,
    }
    if entry.status in ("error", "failed"):
        row["log"] = entry.outcome.log
    return row
