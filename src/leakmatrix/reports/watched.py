"""The answer on a watched program, in a few lines."""

from collections.abc import Iterator

from leakmatrix.model.meters import row_of
from leakmatrix.model.peaks import format_peak
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.model.units import count, format_amount, format_bytes, format_time

MOST_FINDINGS = 4


def describe(outcome: Outcome) -> str:
    heading = f"{outcome.scenario}: {outcome.verdict} after {format_time(outcome.seconds)}"
    if outcome.loop:
        heading += f"; {count(outcome.steps, 'round')} were counted at {outcome.loop}"
    return "\n".join([heading, *(f"  {line}" for line in _details(outcome))])


def _details(outcome: Outcome) -> Iterator[str]:
    if outcome.reason:
        yield outcome.reason
    holders: set[str | None] = {None}
    for finding in outcome.findings[:MOST_FINDINGS]:
        yield f"{growth(finding)} in {finding.process}"
        if finding.holder not in holders:
            lines = f", added to at {', '.join(finding.stack)}" if finding.stack else ""
            yield f"held by {finding.holder}{lines}"
            holders.add(finding.holder)
    if more := outcome.findings[MOST_FINDINGS:]:
        yield f"and {len(more)} more on the page"
    yield from outcome.notes
    if outcome.verdict == "clean":
        yield f"{_reach(outcome)} a {'round' if outcome.loop else 'second'} would have shown"
    yield from (f"peak: {format_peak(outcome, meter)}" for meter in outcome.peaks)
    yield from (f"not seen: {what}: {why}" for what, why in outcome.unseen.items())
    if outcome.findings:
        yield from (f"the {meter} meter is blind: {why}" for meter, why in outcome.blind.items())


def _reach(outcome: Outcome) -> str:
    """The finest meter of each kind of memory. The page has them all."""
    sizes = sorted(outcome.reach.items(), key=lambda each: -each[1])
    finest = {
        row_of(m).resource: (m, size) for m, size in sizes if size and row_of(m).unit == "bytes"
    }
    return "a leak of " + " or ".join(f"{format_bytes(size)} {m}" for m, size in finest.values())


def growth(finding: Finding) -> str:
    """`heap grows by 8 MiB a round (76 MiB a second)`."""
    what = f"{finding.pool}'s pool" if finding.pool else finding.meter
    what = f"garbage ({what})" if finding.kind == "uncollected" else what
    rate = f"{format_amount(finding.per_second or 0, finding.unit)} a second"
    if not finding.timed:
        rate = f"{format_amount(finding.per_step, finding.unit)} a round ({rate})"
    return f"{what} {'grow' if finding.unit == 'count' else 'grows'} by {rate}"


def status(outcome: Outcome) -> str:
    """For the live line."""
    parts = [f"leakmatrix {format_time(outcome.seconds)}"]
    parts += [count(outcome.steps, "round")] if outcome.loop else []
    levels = {c.meter: c.base + c.values[-1] for c in reversed(outcome.curves)}
    parts += [f"{format_bytes(levels[m])} {m}" for m in ("pool", "resident") if m in levels]
    if outcome.findings:
        first = outcome.findings[0]
        return " | ".join([*parts, growth(first) + (f" in {first.holder}" if first.holder else "")])
    return " | ".join([*parts, "level" if outcome.verdict == "clean" else "no answer yet"])
