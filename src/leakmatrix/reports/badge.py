"""badge.svg: the run in two words."""

from leakmatrix.errors import ExitCode
from leakmatrix.reports.notes import headline, tally
from leakmatrix.results.status import UNDECIDED
from leakmatrix.results.table import Table

_LABEL = "leaks"


def render(table: Table) -> str:
    message, colour = _message(table)
    left, right = (7 * len(text) + 12 for text in (_LABEL, message))
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">
<title>{_LABEL}: {message}</title>
<clipPath id="round"><rect width="100%" height="20" rx="3"/></clipPath>
<g clip-path="url(#round)">
<rect width="{left}" height="20" fill="#555"/>
<rect x="{left}" width="{right}" height="20" fill="{colour}"/>
</g>
<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" text-anchor="middle">
<text x="{left / 2}" y="14">{_LABEL}</text>
<text x="{left + right / 2}" y="14">{message}</text>
</g>
</svg>
"""


def _message(table: Table) -> tuple[str, str]:
    counts = table.counts
    if table.exit_code == ExitCode.LEAK:
        return headline(table), "#c62828"
    if table.exit_code == ExitCode.UNDECIDED:
        return "could not tell", "#6f42c1"
    if "leak" in counts:  # only among results that set no exit code
        return f"{tally('leak', counts['leak'])} in recorded results", "#c62828"
    unsettled = UNDECIDED | {"not-run", "known-inconclusive"}
    gaps = "".join(f", {tally(s, counts[s])}" for s in counts if s in unsettled)
    if any(column.recorded for column in table.columns):
        gaps += ", with recorded results"
    if any(column.quick for column in table.columns):
        gaps += ", quick"
    if "known" in counts:
        return f"{counts['known']:,} known{gaps}", "#9a6700"
    if "clean" not in counts:
        return f"not measured{gaps}", "#6e7781"
    return f"none found{gaps}", "#6e7781" if gaps else "#1a7f37"
