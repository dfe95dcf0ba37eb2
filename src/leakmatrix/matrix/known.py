"""An entry of `known-leaks`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from leakmatrix.matrix.matcher import Filter
from leakmatrix.model.meters import Meter


@dataclass(frozen=True, kw_only=True)
class KnownLeak:
    cells: Filter
    scenarios: tuple[str, ...] = ("*",)  # patterns
    link: str | None = None
    report: str = ""
    up_to: Mapping[Meter, float] = field(default_factory=dict)  # per step; empty for any size
