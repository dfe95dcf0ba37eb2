"""What the page's script needs to know: each column, each cell's detail, and the graphs."""

from collections import defaultdict
from typing import Any

import msgspec
from markupsafe import Markup

from leakmatrix.model.axes import AXES
from leakmatrix.model.meters import unit_of
from leakmatrix.model.records import Curve, Finding
from leakmatrix.model.units import format_amount, format_rate, format_reach
from leakmatrix.reports.dimensions import (
    GRID_AXIS,
    Dimension,
    icd_phrase,
    in_order,
    needs_no_card,
    points,
    series_of,
    spell,
    spellings,
)
from leakmatrix.reports.grid import Grid, Row, caption, caveats
from leakmatrix.reports.hints import commands
from leakmatrix.reports.notes import unchecked
from leakmatrix.reports.report import Leak, Report
from leakmatrix.results.history import Rate, keys, rates_of
from leakmatrix.results.merge import NO_DATE
from leakmatrix.results.status import FAILING, UNDECIDED
from leakmatrix.results.store import WHOLE_CELL, CellResult
from leakmatrix.results.table import Column, Entry, natural
from leakmatrix.text import printable, short_commit, web_link


def as_script(value: object) -> Markup:
    """JSON that cannot close the script element around it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", r"\u003c"))


def summary(grid: Grid, column: Column) -> dict[str, Any]:
    axes = column.axes
    rows = [] if column.foreign else grid.rows  # the picker is for cells
    names = [row.scenario for row in rows if row.control_of is None and row.scenario != WHOLE_CELL]
    statuses = dict.fromkeys(names, "not-run") | {
        name: entry.status for name, entry in column.entries.items() if not entry.is_control
    }
    leaks = [n for n, e in column.entries.items() if e.verdict == "leak" and not e.is_control]
    heading = grid.headings[column].items()
    series = [name for name, axis in AXES.items() if axis.form == "series"]
    values = axes.values() | {name: series_of(column, name) for name in series}
    values[GRID_AXIS] = None if column.foreign else grid.title
    return {
        "id": axes.id,
        "name": column.name,
        "library": None if column.foreign else grid.title,
        "version": ", ".join(text for level, text in heading if text and _is_what(level.axis)),
        "values": _filled(**values),
        "spellings": {} if column.foreign else {name: spellings(column, name) for name in AXES},
        "where": icd_phrase(column),
        "anyCard": needs_no_card(column),
        "recorded": any(result.recorded for result in column.results),
        "caveats": caveats(column.entries.values()),
        "leaks": leaks,
        "new": not FAILING.isdisjoint(statuses.values()),
        "measured": bool(leaks) or "clean" in statuses.values(),
        "gaps": not {"leak", "known", "clean", "skipped"}.issuperset(statuses.values()),
    }


def _is_what(axis: str | None) -> bool:
    """Whether an axis says what is measured, and not where."""
    return axis is not None and AXES[axis].form not in ("pinned", "series")


def leak_detail(leak: Leak, grid: Grid, number: dict[Column, int]) -> dict[str, object]:
    scenario = leak.row.scenario
    found = {c: e for c in grid.columns if (e := c.entries.get(scenario))}
    measured = {c: e for c, e in found.items() if e.verdict in ("leak", "clean")}
    return {
        "sentences": list(filter(None, (leak.blame, leak.rate, leak.remedy))),
        "links": [[link, web_link(link)] for link in leak.links],
        "commands": leak.commands,
        "cells": [
            [number[column], " · ".join(grid.header(column)), entry.status, *caption(entry, column)]
            for column, entry in found.items()
        ],
        "graphs": _over_versions(measured),
    }


def _over_versions(entries: dict[Column, Entry]) -> list[dict[str, object]]:
    """A graph for each ordered dimension along which some cells differ in nothing else."""
    placed = points(list(entries))
    graphs: list[dict[str, object]] = []
    for across in (dimension for dimension in in_order(placed) if dimension.ordered):
        alike: defaultdict[tuple[tuple[Dimension, str], ...], dict[str, Rate | None]]
        alike = defaultdict(dict)
        for point, entry in zip(placed, entries.values(), strict=True):
            if across in point:
                rest = tuple(pair for pair in point.items() if pair[0] != across)
                alike[rest][point[across]] = next(iter(rates_of(entry.outcome)), None)
        drawn = {rest: rates for rest, rates in alike.items() if len(rates) > 1}
        ticks = sorted({tick for rates in drawn.values() for tick in rates}, key=natural)
        lines = {}
        for rest, rates in drawn.items():
            own = [(d, value) for d, value in rest if any((d, value) not in o for o in drawn)]
            name = ", ".join(d.prefix + spell(d, value) for d, value in own)
            lines[name] = [(ticks.index(tick), rate) for tick, rate in rates.items()]
        if any(rate for rates in drawn.values() for rate in rates.values()):
            graphs.append({"title": f"By {across.name}", "ticks": ticks, "lines": lines})
    return graphs


def runs(report: Report) -> dict[str, object]:
    """The runs whose rates are on record, for the graphs over time and the difference of two."""
    history = report.history
    first = next((place for place, run in enumerate(history.runs) if run.rates), len(history.runs))
    return {
        "keys": {c.name: key for c, key in keys(history, report.table).items() if key != c.name},
        "runs": [
            {
                "date": f"{run.date:%Y-%m-%d %H:%M:%S}",
                "commit": short_commit(run.commit or ""),
                "rates": run.rates,
            }
            for run in history.runs[first:]
        ],
    }


def detail(grid: Grid, column: Column) -> dict[str, object]:
    return {
        "runs": [_run(result) for result in column.results],
        "entries": [_entry(entry, grid, column) for entry in column.entries.values()],
    }


def _filled(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _run(result: CellResult) -> dict[str, object]:
    inside = result.identity
    date = None if result.date == NO_DATE else f"{result.date:%Y-%m-%d %H:%M} UTC"
    facts = {
        "Recorded" if result.recorded else "Date": date,
        "Commit": result.commit,
        "Environment": result.environment,
        **{label[0].upper() + label[1:]: value for label, value in result.seen.items()},
        **{
            AXES[a].label.capitalize(): v
            for a, v in result.resolved.items()
            if _is_what(a if a in AXES else None)
        },
        "Device": inside and inside.device,
        "Mismatches": inside and "; ".join(inside.mismatches),
        "Meters proved": ", ".join(proof.meter for proof in result.proofs if proof.ok),
        "Meters blind": "; ".join(f"{p.meter} ({p.detail})" for p in result.proofs if not p.ok),
    }
    return _filled(
        facts=_filled(**facts),
        packages=inside
        and [f"{name} {version}" for name, version in sorted(inside.packages.items())],
        command=result.command,
        recorded=result.recorded,
    )


def _entry(entry: Entry, grid: Grid, column: Column) -> dict[str, object]:
    outcome = entry.outcome
    row = Row(scenario=outcome.scenario, control_of=outcome.control_of, model=outcome.model)
    red = entry.verdict == "leak" or entry.status in UNDECIDED
    leaking = [finding.meter for finding in outcome.findings]
    curves = sorted(outcome.curves, key=lambda curve: [*leaking, curve.meter].index(curve.meter))
    return _filled(
        scenario=outcome.scenario,
        controlOf=outcome.control_of,
        label=entry.is_control and row.label,
        status=entry.status,
        word=entry.word,
        run=list(map(id, column.results)).index(id(entry.result)),
        reason=printable(outcome.reason),
        findings=[_finding(finding) for finding in outcome.findings],
        exceeded=entry.known and entry.known.exceeded,
        unchecked=unchecked(entry),
        quick=outcome.quick,
        unseen=[f"{name} ({why})" for name, why in outcome.unseen.items()],
        notes=outcome.notes,
        commands=red and commands(entry, grid.neighbours),
        stopped=entry.stopped_leaking,
        steps=outcome.steps,
        seconds=round(outcome.seconds, 1),
        reach=entry.status == "clean" and format_reach(outcome.reach),
        blind=[f"{meter} ({why})" for meter, why in outcome.blind.items()],
        model=outcome.model,
        link=entry.link,
        url=web_link(entry.link),
        curves=[_curve(curve, curve.meter in leaking) for curve in curves if curve.steps],
        log=printable(outcome.log),
    )


def _finding(finding: Finding) -> list[str]:
    low, high = (format_amount(end, finding.unit) for end in (finding.low, finding.high))
    return [format_rate(finding), "" if low == high else f" ({low} to {high})"]


def _curve(curve: Curve, leaks: bool) -> dict[str, object]:
    ends = (min((0, *curve.values)), max((0, *curve.values)))
    return _filled(
        meter=curve.meter,
        steps=curve.steps,
        values=curve.values,
        line=curve.line,
        leaks=leaks,
        ticks=[format_amount(end, unit_of(curve.meter)) for end in ends],
    )
