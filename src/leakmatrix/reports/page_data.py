"""What the page's script needs to know: each column, each cell's detail, and the graphs."""

from collections.abc import Iterator
from typing import Any

import msgspec
from markupsafe import Markup

from leakmatrix.model.axes import AXES
from leakmatrix.model.meters import METERS
from leakmatrix.model.peaks import format_peak
from leakmatrix.model.units import format_estimate
from leakmatrix.reports.dimensions import GRID_AXIS, series_of, spellings
from leakmatrix.reports.grid import Grid, Row
from leakmatrix.reports.notes import unchecked
from leakmatrix.reports.report import Report
from leakmatrix.reports.severity import CARD, HOST, needs, severity
from leakmatrix.results.history import keys
from leakmatrix.results.merge import NO_DATE
from leakmatrix.results.status import LOOKS, UNDECIDED
from leakmatrix.results.store import CellResult
from leakmatrix.results.table import Column, Entry
from leakmatrix.text import printable, short_commit, web_link

ROOMS = {CARD: "card", HOST: "host"}


def as_script(value: object) -> Markup:
    """JSON that cannot close the script element around it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", r"\u003c"))


def everything(report: Report, number: dict[Column, int]) -> Iterator[tuple[str, object]]:
    """Pieces by their ids, so that the script parses only those that it needs."""
    yield "words", {
        "looks": LOOKS,
        "forms": {name: axis.form for name, axis in AXES.items()},
        "labels": {name: axis.label for name, axis in AXES.items()},
        "gridAxis": GRID_AXIS,
        "counts": [meter for meter, row in METERS.items() if row.unit == "count"],
    }  # fmt: skip
    yield "history", _runs(report)
    yield "columns", [_summary(grid, column) for grid in report.grids for column in grid.columns]
    yield "series", [
        [grid.title, across.name, name, [(value, number[column]) for value, column in line]]
        for grid in report.grids
        for across, name, line in grid.series
    ]  # fmt: skip
    yield "leaks", [
        {
            "library": leak.grid.title,
            "scenario": leak.row.scenario,
            "sentences": [leak.blame, leak.rate, leak.remedy()],
            "commands": leak.commands,
        }
        for leak in report.leaks
    ]  # fmt: skip
    for grid in report.grids:
        for column in grid.columns:
            runs = {id(result): place for place, result in enumerate(column.results)}
            entries = [_entry(e, grid, runs[id(e.result)]) for e in column.entries.values()]
            detail = {"runs": list(map(_run, column.results)), "entries": entries}
            yield f"column-{number[column]}", detail


def _summary(grid: Grid, column: Column) -> dict[str, Any]:
    series = [name for name, axis in AXES.items() if axis.form == "series"]
    values = column.axes.values() | {name: series_of(column, name) for name in series}
    library = values[GRID_AXIS] = None if column.foreign else grid.title
    return {
        "id": column.axes.id,
        "name": column.name,
        "library": library,
        "heading": " · ".join(grid.header(column)),
        "values": _filled(**values),
        "spellings": {} if column.foreign else {name: spellings(column, name) for name in AXES},
    }


def _runs(report: Report) -> dict[str, object]:
    """The runs whose figures are on record, for the graphs over time and the difference of two."""
    runs = report.history.runs
    first = next(
        (place for place, run in enumerate(runs) if run.rates or run.peaks),
        len(runs),
    )
    named = keys(report.history, report.table)
    return {
        "keys": {column.name: key for column, key in named.items() if key != column.name},
        "runs": [
            {
                "date": f"{run.date:%Y-%m-%d %H:%M:%S}",
                "commit": short_commit(run.commit or ""),
                "rates": run.rates,
                "peaks": run.peaks,
            }
            for run in runs[first:]
        ],
    }


def _filled(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _run(result: CellResult) -> dict[str, object]:
    inside = result.identity
    date = None if result.date == NO_DATE else f"{result.date:%Y-%m-%d %H:%M} UTC"
    facts = {
        "Recorded" if result.recorded else "Date": date
        and f"{date}, by leakmatrix {result.release}",
        "Commit": result.commit,
        "Environment": result.environment,
        **{label[0].upper() + label[1:]: value for label, value in result.seen.items()},
        "Version": result.resolved.get("version"),
        "Device": inside and inside.device,
        "Mismatches": inside and "; ".join(inside.mismatches),
        "Meters that passed their self-test": ", ".join(p.meter for p in result.proofs if p.ok),
        "Blind meters": "; ".join(f"{p.meter} ({p.detail})" for p in result.proofs if not p.ok),
    }
    packages = inside and [f"{name} {version}" for name, version in sorted(inside.packages.items())]
    return _filled(
        facts=_filled(**facts), packages=packages, command=result.command, recorded=result.recorded
    )


def _entry(entry: Entry, grid: Grid, run: int) -> dict[str, object]:
    """The fields of its outcome that say something, and what only we can put into words."""
    outcome = entry.outcome
    told = {name: value for name, value in vars(outcome).items() if value}
    told |= {"scenario": outcome.scenario, "status": entry.status, "word": entry.word, "run": run}
    told |= {name: printable(told[name]) for name in ("reason", "log") if name in told}
    if entry.is_control:
        told["label"] = Row(scenario=outcome.scenario, control_of=outcome.control_of).label
    if link := entry.link:
        told |= {"link": link, "url": web_link(link)}
    if entry.known:
        told |= {"exceeded": entry.known.exceeded, "unchecked": unchecked(entry)}
        told["stopped"] = entry.stopped_leaking
    if entry.verdict == "leak" or entry.status in UNDECIDED:
        told["commands"] = grid.hints.commands(entry)
    if outcome.findings:
        worst = severity(entry)
        findings = sorted(outcome.findings, key=lambda f: not worst or f is not worst.finding)
        told["findings"] = [_filled(**vars(each), text=format_estimate(each)) for each in findings]
        told["fills"] = worst and worst.fills
    if peaks := outcome.peaks:
        told["peaks"] = [format_peak(outcome, meter) for meter in peaks if peaks[meter]]
        told["needs"] = {ROOMS[room]: (meter, peaks[meter]) for room, meter in needs(entry).items()}
    return told
