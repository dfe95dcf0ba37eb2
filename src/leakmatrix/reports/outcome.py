"""One outcome in words, as `check`, `explain` and the pytest plugin show it."""

import textwrap

from leakmatrix.model.peaks import format_peak
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count, format_estimate, format_reach
from leakmatrix.reports import watched
from leakmatrix.results.status import control_effect


def describe(outcome: Outcome, parent: Outcome | None) -> str:
    if outcome.is_watched and outcome.verdict != "error":
        return watched.describe(outcome) + "\n  this was a quick run" * outcome.quick
    heading = f"{outcome.scenario}{' (a model)' if outcome.model else ''}: {outcome.verdict}"
    if outcome.steps:
        heading += f" after {count(outcome.steps, 'step')}"
    if outcome.quick:
        heading += " (a quick run)"
    if effect := control_effect(outcome, parent):
        heading += f"; this control: {effect}"
    details = [outcome.reason] if outcome.reason else []
    details += map(format_estimate, outcome.findings)
    if outcome.verdict == "clean" and outcome.reach:
        details += textwrap.wrap(f"would have seen, per step: {format_reach(outcome.reach)}", 76)
    if not outcome.control_of:
        details += [f"peak: {format_peak(outcome, meter)}" for meter in outcome.peaks]
    details += outcome.notes
    details += [f"not seen: {what}: {why}" for what, why in outcome.unseen.items()]
    if outcome.findings:
        details += [f"the {meter} meter is blind: {why}" for meter, why in outcome.blind.items()]
    if outcome.verdict == "error":
        details += [f"| {line}" for line in outcome.log.rstrip().splitlines()[-30:]]
    text = "\n".join([heading, *(f"  {line}" for line in details)])
    return textwrap.indent(text, "  " if outcome.control_of else "")
