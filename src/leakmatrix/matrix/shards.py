"""Splitting a matrix over machines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from leakmatrix.errors import UsageError

T = TypeVar("T")


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--shard {text!r} is not I/N with I from 1 to N, such as 2/4")
        return cls(int(found[1]), int(found[2]))

    def of(self, cells: Sequence[T]) -> tuple[T, ...]:
        """An even share of neighbours, since neighbours have the most layers in common."""
        size, extra = divmod(len(cells), self.count)
        start, stop = (n * size + min(n, extra) for n in (self.number - 1, self.number))
        return tuple(cells[start:stop])

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"
