"""A cache that still fills looks like a leak, so modest growth is followed past the usual ones."""

from __future__ import annotations

import math

from leakmatrix.model.meters import HOST_MEMORY, row_of
from leakmatrix.model.units import format_rate
from leakmatrix.probe.verdict import numbers
from leakmatrix.probe.verdict.judgement import Judgement
from leakmatrix.probe.verdict.plan import Plan
from leakmatrix.probe.verdict.samples import Samples


def is_on_the_host(leak: Judgement) -> bool:
    return {row_of(each.meter).resource for each in leak.findings} <= {HOST_MEMORY, "references"}


def _is_modest(leak: Judgement) -> bool:
    return is_on_the_host(leak) and all(each.per_step < numbers.MODEST for each in leak.findings)


def _too_slow(samples: Samples) -> bool:
    return samples.spent() / samples.end * numbers.COMMON_CACHE > numbers.LONGEST


def past_caches(plan: Plan, leak: Judgement, samples: Samples) -> Plan:
    """How far this growth must go on before it is weighed again, or fails a run."""
    rate = max((each.per_step for each in leak.findings if each.unit == "bytes"), default=0)
    if rate * samples.end < numbers.SMALL:
        plan = plan.further(numbers.CHEAP_WHEN_SMALL)
    if _is_modest(leak):
        plan = plan.further(numbers.LARGE_CACHE)
        # The long wait comes last, since a noisy start may have hidden how fast it really grows.
        if plan.leak.reached(samples.end, samples.spent()) and not _too_slow(samples):
            plan = plan.further((numbers.COMMON_CACHE, math.inf))
    return plan


def unless_cut_short(leak: Judgement, samples: Samples, *, timed_out: bool) -> Judgement:
    if leak.steps < numbers.COMMON_CACHE and _is_modest(leak) and (timed_out or _too_slow(samples)):
        return leak.withdrawn(
            f"{leak.steps:,} steps grew by {format_rate(leak.findings[0])}, and so would a cache "
            f"of a thousand entries: set the scenario's steps to {numbers.COMMON_CACHE:,} with a "
            "timeout to match, or to fewer if it has no such cache"
        )
    return leak
