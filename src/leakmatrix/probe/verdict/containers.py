"""What the bounded containers that are still filling hold, as emptying them shows."""

from __future__ import annotations

import math
from typing import NamedTuple

from leakmatrix.model.meters import Reading, row_of
from leakmatrix.model.units import format_amount
from leakmatrix.probe.verdict import numbers
from leakmatrix.probe.verdict.samples import Samples
from leakmatrix.probe.verdict.sampling import Sampler
from leakmatrix.probe.verdict.source import Container, Source, difference


class Contents(NamedTuple):
    containers: list[Container]
    held: Reading

    def holding_part_of(self, samples: Samples) -> Contents:
        """With just the meters on which they hold enough of the growth to matter."""
        held = {
            meter: size
            for meter, size in self.held.items()
            if (series := samples.series.get(meter))
            and size > max(numbers.HELD * series.grown, row_of(meter).floor.total / 2)
        }
        return self._replace(held=held)

    def when_full(self, step: int, gap: int) -> list[str]:
        return [
            f"The {name} is still filling: it holds {length:,} of at most {bound:,} entries, "
            f"and will be full at about step {float(f'{full:.2g}'):,.0f}."
            for name, length, bound, added in self.containers
            for full in [step + (bound - length) * gap / added]
        ]

    def full(self) -> Reading:
        bounds = sum(each.bound for each in self.containers)
        fuller = bounds / sum(each.length for each in self.containers)
        return {meter: round(size * fuller) for meter, size in self.held.items()}

    def too_much(self) -> str | None:
        """What they will hold when full, if that is as bad as having no bound."""
        for meter, size in self.full().items():
            row = row_of(meter)
            if row.large and size > row.large:
                return f"{format_amount(size, row.unit)} {meter}"
        return None

    def is_like(self, young: Contents) -> bool:
        """Whether entries made since the emptying are as large as these. A bound limits only those.

        The containers' shares of the bytes are not known, so any mixture of them will do.
        """
        lengths = {each.name: each.length for each in self.containers}
        shares = [
            (each.added / lengths[each.name], numbers.UNLIKE + numbers.FEW / math.sqrt(each.added))
            for each in young.containers
            if each.name in lengths
        ]
        return not shares or all(
            min(share / leeway for share, leeway in shares)
            <= young.held.get(meter, 0) / size
            <= max(share * leeway for share, leeway in shares)
            for meter, size in self.held.items()
            if not row_of(meter).coarse
        )


def weigh_containers(source: Source, sampler: Sampler, gap: int) -> Contents:
    """Find those that grow in so many steps, and empty them."""
    source.filling()
    sampler.sample(gap)
    containers = source.filling()
    if not containers:
        return Contents([], {})
    source.empty()
    return Contents(containers, difference(sampler.reading, source.advance(0)))
