"""Results and histories of 0.1.0 and 0.2.0, in today's format. No other code knows of them."""

import math
import re
from dataclasses import replace
from itertools import takewhile
from typing import Any

import msgspec

from leakmatrix import secret
from leakmatrix.matrix.icds import built_in
from leakmatrix.model.growth import growth_of, quantity_of, slopes
from leakmatrix.model.meters import Meter, row_of, unit_of
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.results.seen import installed
from leakmatrix.stored import Fields

_FIRST_METERS = ("device", "cl-objects", "cl-bytes", "threads", "fds", "heap", "mapped", "resident")
_SECOND_METERS = (*_FIRST_METERS, "pool", "handles", "files", "file-bytes")
# A run that had no use for the meter on the left had none for those on the right.
_NEEDS = {
    "device": ("device", "cuda-bytes", "cuda-objects"),
    "cl-objects": ("cl-objects", "cl-bytes"),
}
_WHOLE = ("link", "scenario", "control_of", "junit", "curves")
_ON_THE_LINE = 0.05  # how far a reading may be from a leak's rate times its step


def result(fields: Fields) -> Fields:
    """One from JUnit XML has its suite's properties under `junit`."""
    fields = dict(_public(fields))
    command, properties = fields.get("command", "") + " ", fields.get("junit", {})
    outcomes = [outcome(each) for each in fields["outcomes"]]
    for each in outcomes:
        each["quick"] |= each["verdict"] == "error" and " --quick " in command
    new: Fields = {"outcomes": outcomes, "resolved": fields.get("resolved") or _resolved(fields)}
    new["release"] = "0.2.0" if "resolved" in fields else "0.1.0"
    if not fields.get("matrix") and (named := re.search(r" -f (?:'([^']+)'|(\S+))", command)):
        new["matrix"] = named[1] or named[2]
    if "leakmatrix.foreign" in properties:
        new["foreign"] = msgspec.json.decode(properties["leakmatrix.foreign"])
    for name, use in (("leakmatrix.missing", "required"), ("leakmatrix.beside", "shown")):
        new |= {"use": use} if name in properties else {}
    return fields | new


def _public(value: Any) -> Any:
    """Without the logins in URLs, which these releases stored. Names and links stay whole."""
    if isinstance(value, dict):
        return {key: each if key in _WHOLE else _public(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_public, value))
    return str(secret.in_url(value)) if isinstance(value, str) and "://" in value else value


def _resolved(fields: Fields) -> dict[str, str]:
    cell, inside, found = fields["cell"], fields.get("identity") or {}, {}
    if cell.get("version") == "latest":
        found["version"] = installed(inside.get("packages", {}), cell["library"])
    pattern = (
        dict(icd.patterns).get("version") if (icd := built_in().get(cell.get("icd"))) else None
    )
    if pattern and (version := re.search(pattern, inside.get("platform") or "")):
        found["icd"] = version[1]
    return {axis: value for axis, value in found.items() if value}


def outcome(fields: Fields) -> Fields:
    """With each finding's onset, and a reach on every meter that the run rules out."""
    old = msgspec.convert(fields, Outcome)
    meters = _SECOND_METERS if "unseen" in fields else _FIRST_METERS
    findings = tuple(replace(each, onset=_onset(old, each)) for each in old.findings)
    new: Fields = msgspec.to_builtins(replace(old, findings=findings, reach=_reach(old, meters)))
    return new


def _reach(old: Outcome, meters: tuple[Meter, ...]) -> dict[Meter, float]:
    said = {*old.reach, *old.blind, *(finding.meter for finding in old.findings)}
    found: dict[Meter, float] = {}
    if old.verdict == "clean" and old.reach:
        found = {meter: 0 for need, each in _NEEDS.items() if need not in said for meter in each}
        found |= {m: 0 for m in ("pool", "handles") if m in meters and not old.unseen}
    elif old.verdict == "leak" and old.steps and not (old.quick or old.unseen or old.reason):
        # It named each meter that passed its floor in the later half of its steps.
        floors = {meter: row_of(meter).floor for meter in meters}
        found = {m: 2 * max(2 * f.total / old.steps, f.per_step) for m, f in floors.items()}
    return old.reach | {meter: reach for meter, reach in found.items() if meter not in said}


def _onset(leak: Outcome, finding: Finding) -> int:
    """The step from which its curve kept rising: without a curve, the last."""
    if finding.kind != "growth":
        return 0
    readings = slopes(leak, finding.meter)
    rising = list(takewhile(lambda each: each[2] >= finding.per_step / 2, reversed(readings)))
    step, value, _ = rising[-1] if rising else (leak.steps, 0, 0)
    # A stored curve has few readings. If the earliest is on the rate's line through zero, the leak
    # began at once. Otherwise the steps before it may hold a warm-up and then a late start.
    throughout = 0 < len(rising) == len(readings)
    if throughout and math.isclose(value, finding.per_step * step, rel_tol=_ON_THE_LINE):
        step = math.ceil(2 * _ON_THE_LINE * step)
    return min(step, leak.steps)


def history(fields: Fields) -> Fields:
    fields = dict(_public(fields))

    def leak(cell: str, name: str, findings: list[Fields]) -> Fields:
        onsets = fields.get("shown_by", {}).get(cell, {}).get(name, {})
        found = [each | {"onset": onsets.get(each["meter"], 0)} for each in findings]
        old: Fields = {"scenario": name, "verdict": "leak", "findings": found, "unseen": {}}
        old["steps"] = max(onsets.values(), default=0)
        old["quick"] = fields.get("limits", {}).get(cell, {}).get(name, {}).get("quick", False)
        return outcome(old) | {"findings": found}

    last = {
        cell: {n: None if each is None else leak(cell, n, each) for n, each in scenarios.items()}
        for cell, scenarios in fields["last"].items()
    }
    return fields | {"runs": [_published(run) for run in fields["runs"]], "last": last}


def _published(run: Fields) -> Fields:
    others = run.get("other_rates", {})
    rates = {
        cell: {
            name: [_rate(*each) for each in (first, *others.get(cell, {}).get(name, ())) if each]
            for name, first in scenarios.items()
        }
        for cell, scenarios in run.get("rates", {}).items()
    }
    changes = [each | {"kind": each["kind"].replace("mended", "fixed")} for each in run["changes"]]
    return run | {"rates": rates, "changes": changes}


def _rate(meter: Meter, per_step: float, low: float, high: float) -> list[Any]:
    finding = Finding(meter, per_step, unit_of(meter), low, high)
    interval = growth_of(Outcome("", "leak", findings=(finding,)))[quantity_of(finding)]
    return [meter, per_step, interval.low, interval.high]
