"""How one scenario's peak on the branch differs from the base's, and which side to measure next."""

from collections.abc import Sequence

from leakmatrix.compare.difference import (
    Difference,
    Relation,
    Side,
    describe,
    evidence,
    is_confirmed,
)
from leakmatrix.model import growth
from leakmatrix.model.peaks import format_change
from leakmatrix.model.records import Outcome
from leakmatrix.results.store import WHOLE_CELL

Looks = Sequence[Outcome]


def peak_difference(branch: Looks, base: Looks, limit: float | None) -> Difference | None:
    """None where there is nothing to tell. Only a limit makes a peak fail, or need an answer."""
    ours, theirs = _measured(branch), _measured(base)
    if not (evidence(branch) and base) or base[-1].verdict == "skipped":
        return None
    if limit is not None and (over := _rises(ours, theirs, limit)):
        words = f"{format_change(over[0])}, which is over the limit of {100 * limit:g}%"
        if _unconfirmed(branch, base, limit) and not next_peak_side(branch, base, limit):
            return Difference("unmeasured", f"{words}, but further runs gave no peak to confirm it")
        return Difference("larger", words)
    least = growth.PEAK_CHANGE if limit is None else min(limit, growth.PEAK_CHANGE)
    changes = growth.peak_changes(ours, theirs, least)
    found = growth.peak_order(ours, theirs, least)
    words = next((format_change(change) for change in changes if change.order == found), "")
    if found in ("above", "below"):
        return Difference("rose" if found == "above" else "fell", words)
    if found == "alike" or limit is None:
        return None
    if words:
        return Difference("uncompared", f"{words}, but a leak's peak is of its first steps only")
    if evidence(base):
        return Difference("uncompared", "a meter was blind, or it is a program that leaks")
    kind: Relation = "unmeasured" if base[-1].scenario == WHOLE_CELL else "uncompared"
    return Difference(kind, "there is no peak to hold to the limit", describe(base[-1]))


def next_peak_side(branch: Looks, base: Looks, limit: float | None) -> Side | None:
    """The side that needs a further, full look before a rise may fail."""
    if limit is None:
        return None
    changes = growth.peak_changes(_measured(branch), _measured(base), limit)
    may_have_risen = any(c.order == "cannot tell" and c.after > c.before for c in changes)
    if may_have_risen and not is_confirmed(base):
        return "base"  # its leak may have been a cache that was filling
    looks = {"branch": branch, "base": base}
    lacking = _unconfirmed(branch, base, limit)
    return next((side for side in lacking if len(looks[side]) <= growth.RUNS), None)


def _unconfirmed(branch: Looks, base: Looks, limit: float) -> list[Side]:
    """The sides that have not yet shown a rise twice, and once of these in a full run."""
    ours, theirs = _measured(branch), _measured(base)
    if not _rises(ours, theirs, limit):
        return []
    shown: dict[Side, Looks] = {
        "branch": [look for look in branch if _rises([look], theirs, limit)],
        "base": [look for look in base if _rises(ours, [look], limit)],
    }
    return [side for side, runs in shown.items() if len(runs) < 2 or all(o.quick for o in runs)]


def _measured(looks: Looks) -> Looks:
    return evidence([look for look in looks if look.peaks and evidence([look])])


def _rises(ours: Looks, theirs: Looks, limit: float) -> list[growth.PeakChange]:
    return [each for each in growth.peak_changes(ours, theirs, limit) if each.order == "above"]
