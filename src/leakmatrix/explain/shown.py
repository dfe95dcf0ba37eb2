"""What `explain` may show of an outcome: its figures, and none of the program's own words."""

from dataclasses import replace

from leakmatrix.model.records import Outcome
from leakmatrix.model.sites import kind_of_failure


def shown_name(scenario: str) -> str:
    """A test's id without its parameters, which pytest spells from their values."""
    test, bracket, _ = scenario.partition("[")
    return f"{test}[...]" if bracket and "::" in test else scenario


def shown(outcome: Outcome, *, pools: bool = False) -> Outcome:
    """`pools` keeps their names, which are ours unless the scenario is a `Program`."""
    return Outcome(
        shown_name(outcome.scenario),
        outcome.verdict,
        reason="" if outcome.verdict == "skipped" else kind_of_failure(outcome.reason),
        findings=tuple(
            finding if pools and finding.meter == "pool" else replace(finding, pool=None)
            for finding in outcome.findings
        ),
        steps=outcome.steps,
        seconds=outcome.seconds,
        loop=outcome.loop,
        reach=outcome.reach,
        blind={meter: kind_of_failure(why) for meter, why in outcome.blind.items()},
        unseen={what: kind_of_failure(why) for what, why in outcome.unseen.items()},
        curves=outcome.curves,
        link=outcome.link,
        model=outcome.model,
        peaks=outcome.peaks,
        held=outcome.held,
        on_top=outcome.on_top,
        sampled=outcome.sampled,
    )
