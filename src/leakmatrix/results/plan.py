"""What the jobs of a CI run were to measure, and which results answer for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec

from leakmatrix.errors import UsageError
from leakmatrix.model.axes import Axes
from leakmatrix.results.merge import disowned, not_run, only_leaks
from leakmatrix.results.store import CellResult
from leakmatrix.text import decode


@dataclass(frozen=True, kw_only=True)
class _Planned:
    """What `plan --json` says of a cell beside its axes."""

    expected: bool = True
    reason: str | None = None
    pipeline: str | None = None


@dataclass(frozen=True, kw_only=True)
class PlannedRun:
    required: Sequence[Axes]
    excused: Mapping[Axes, str]  # cells that no job was to run, and why
    pipeline: str | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = decode(path.read_bytes())
            cells = msgspec.json.decode(text, type=list[Axes])
            pairs = list(zip(cells, msgspec.json.decode(text, type=list[_Planned]), strict=True))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from error
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is not the output of `plan --json`: {error}") from error
        return cls(
            required=[axes for axes, planned in pairs if planned.expected],
            excused={axes: p.reason or "no job ran it" for axes, p in pairs if not p.expected},
            pipeline=next((planned.pipeline for _, planned in pairs if planned.pipeline), None),
        )

    def applied_to(self, results: Sequence[CellResult]) -> list[CellResult]:
        """Only a result of this CI run, with no scenario left out, answers for a cell."""
        fresh = [result for result in results if not (result.recorded or result.narrowed)]
        whole = {result.cell.id for result in fresh if self.pipeline in (None, result.pipeline)}
        required = {axes.id for axes in self.required}
        kept = [not_run(axes, reason) for axes, reason in self.excused.items()]
        for result in results:
            if result.recorded:
                kept.append(replace(result, use="shown"))
            elif result.cell.id not in required or result.foreign:
                kept.append(result)
            elif result.cell.id not in whole:
                part = result.narrowed and f"only a part of it was run: {result.narrowed}"
                kept.append(disowned(result, part or "its result is of another CI run"))
            elif self.pipeline in (None, result.pipeline):
                kept.append(result)
            elif (leaks := only_leaks(result)).outcomes:  # it may add a leak, and clears none
                kept.append(leaks)
        return kept
