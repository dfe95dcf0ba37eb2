"""What a verdict may claim, given which meters have proven themselves."""

from __future__ import annotations

from dataclasses import replace

from leakmatrix.model.meters import METERS, Meter, Reading, row_of
from leakmatrix.model.records import Outcome
from leakmatrix.probe.lab import Lab
from leakmatrix.probe.meters.base import Coverage
from leakmatrix.probe.proofs import Proofs


def _without(meters: set[Meter], sizes: Reading) -> Reading:
    return {meter: size for meter, size in sizes.items() if meter not in meters}


def weigh(outcome: Outcome, proofs: Proofs, lab: Lab, coverage: Coverage) -> Outcome:
    """No verdict rests on a meter that has not proven itself. Call it once the subject ended."""
    if coverage.wrong:  # even a leak would be blamed on the wrong cell
        return replace(outcome, verdict="error", reason=coverage.wrong, findings=(), reach={})
    if outcome.verdict not in ("clean", "leak", "inconclusive"):
        return outcome
    if outcome.verdict == "leak":  # growth on a meter stands, whatever else that meter missed
        grew = {finding.meter for finding in outcome.findings}
        coverage.blind = {m: why for m, why in coverage.blind.items() if m not in grew}
    findings = outcome.findings
    for reader in lab.meters.readers:
        reader.review(coverage, outcome.verdict == "clean")
        findings = tuple(map(reader.describe, findings))
    for reader in lab.meters.readers if outcome.verdict == "clean" else ():
        proofs.note(reader.prove_late(proofs))
    blind = {**coverage.blind, **proofs.failed}
    ignored = {*blind, *coverage.ignored}
    needless = coverage.ignored | {meter for meter in proofs.failed if row_of(meter).optional}
    blind = {meter: why for meter, why in blind.items() if meter not in needless}
    sure = {*proofs.by_meter, *coverage.proven} - ignored - coverage.no_reach
    reach = {meter: rate for meter, rate in outcome.reach.items() if meter in sure}
    if outcome.verdict != "inconclusive":  # what the program does not use, it cannot leak
        absent = coverage.absent - coverage.no_reach - {*blind, *(f.meter for f in findings)}
        reach = {m: reach.get(m, 0) for m in METERS if m in reach or m in absent}
    outcome = replace(
        outcome,
        findings=tuple(finding for finding in findings if finding.meter not in ignored),
        reach=reach,
        blind=blind,
        unseen=coverage.unseen,
        peaks=_without(ignored, outcome.peaks),
        held=_without(ignored, outcome.held),
        on_top=_without(ignored, outcome.on_top),
        sampled=tuple(meter for meter in outcome.sampled if meter not in ignored),
    )
    if blind and not outcome.findings:
        return outcome.undecided_as_blind()
    if findings and not outcome.findings:
        reason = f"only the {findings[0].meter} meter grew, and it cannot be trusted here"
        return replace(outcome, verdict="inconclusive", reason=reason, reach={})
    return outcome
