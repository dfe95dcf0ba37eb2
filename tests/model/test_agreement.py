"""The gate, bisect, history and a known leak's limit give one answer on any two results."""

import random

import pytest

from leakmatrix.bisect.bisection import Found, Tried, differences
from leakmatrix.bisect.points import SearchPoint
from leakmatrix.bisect.search import Searched, find_changes
from leakmatrix.bisect.summary import Answer
from leakmatrix.compare.difference import RED, difference, next_side
from leakmatrix.model import growth
from leakmatrix.model.limits import excess
from leakmatrix.model.meters import METERS, unit_of
from leakmatrix.model.records import Finding, Identity, Outcome
from leakmatrix.results import history

# A limit is a number on a meter. It knows of no onset, nor of bytes that move to another meter.
APART = ("heap", "blocks", "device", "fds", "files", "cl-objects")


def result(chance, meters, late):
    findings, reach = [], {"blocks": 0.1}
    for meter in meters:
        size = 1000 if unit_of(meter) == "bytes" else 1
        if chance.random() < 1.5 / len(meters) or (meter == "heap" and chance.random() < 0.4):
            rate = size * chance.choice([1, 1, 1.01, 1.2, 1.6, 2, 50])
            margin = rate * chance.choice([0, 0, 0.02, 0.3])
            onset = chance.choice([2, 2, 2, 900]) if late else 2
            findings.append(
                Finding(meter, rate, unit_of(meter), rate - margin, rate + margin, onset=onset)
            )
        elif meter != "blocks" and (not late or chance.random() < 0.95):
            reach[meter] = size * chance.choice([0.001, 0.001, 0.001, 1.5])
    steps = max([chance.choice([100, 20_000]), *(each.onset for each in findings)])
    reach = {m: r for m, r in reach.items() if all(each.meter != m for each in findings)}
    return Outcome(
        "s", "leak" if findings else "clean", findings=tuple(findings), reach=reach, steps=steps
    )


def gate(before, after):
    looks = {"branch": [after], "base": [before]}
    while side := next_side(looks["branch"], looks["base"]):
        looks[side].append(looks[side][0])
    return difference(looks["branch"], looks["base"]).kind


def bisect(*ends):
    points = [SearchPoint(name=name, label=name, source=None) for name in "12"]
    leaks = find_changes(2, ends.__getitem__, differences, growth.runs_needed)
    found = Found(leaks=leaks, peaks=Searched(answers={}, changes=[]), peak_limit=0)
    tried = [
        Tried(point=p, outcome=o, identity=Identity()) for p, o in zip(points, ends, strict=True)
    ]
    return Answer("library", points, found, tried).document("s")["leaks"]


@pytest.mark.parametrize("meters", [APART, tuple(METERS)], ids=["with a limit", "any"])
def test_all_agree(meters):
    chance, seen = random.Random(0), set()
    for _ in range(200):
        before, after = (result(chance, meters, late=meters != APART) for _ in range(2))
        if chance.random() < 0.1:
            after = before
        kind = gate(before, after)
        better = "before" if gate(after, before) in RED else None
        assert bisect(before, after) == ("after" if kind in RED else better), (before, after)
        change = history.change(before, after)
        assert (change in ("new", "worse"), change == "fixed") == (kind in RED, kind == "fixed")
        if meters == APART:
            known = growth.growth_of(before).items()
            up_to = {q.meter: interval.high for q, interval in known if q.kind == "growth"}
            assert bool(excess(after.findings, up_to)) == (kind in RED), (before, after)
        seen.add(kind)
    assert seen >= {"new", "worse", "unsure", "same", "smaller", "fixed", "clean"}
