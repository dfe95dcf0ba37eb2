"""What the sampler needs of a scenario under measurement, real or scripted."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from leakmatrix.model.meters import Reading
from leakmatrix.probe.verdict.judgement import Stop


class Exhausted(Exception):
    """The scenario died for want of memory, descriptors or threads."""


class Disturbed(Exception):
    """The scenario failed once its bounded containers were emptied."""


class Container(NamedTuple):
    """One with a bound, which it has not reached."""

    name: str
    length: int
    bound: int
    added: int  # since the last time that it was asked for


class Source(Protocol):
    own_heap: int  # of a language that keeps one beside malloc's
    found_garbage: bool | None  # in the last collection, if the scenario can tell

    def advance(self, *counts: int) -> Reading:
        """Run so many steps (0 collects garbage), then read the meters."""

    def pause(self, seconds: float) -> Reading:
        """Run no step for so long, then read the meters."""

    def unfreeze(self) -> None:
        """Let the collector see every object again."""

    def filling(self) -> list[Container]:
        """The containers that have grown since the last call."""

    def empty(self) -> None:
        """Empty those containers."""

    def keep_empty(self) -> None:
        """Do so again after every later advance."""

    def clock(self) -> float:
        """Seconds spent on steps and samples."""

    def must_stop(self, reading: Reading, rise: Reading) -> Stop | None:
        """Whether another advance like the last, which gave this rise, could pass a limit."""


def difference(after: Reading, before: Reading) -> Reading:
    """A meter that has just appeared has not risen."""
    return {meter: value - before.get(meter, value) for meter, value in after.items()}
