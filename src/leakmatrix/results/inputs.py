"""Paths -> results. A file that cannot be read costs that file alone, and is named."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import UTC
from pathlib import Path

import msgspec

from leakmatrix import folders
from leakmatrix.errors import LeakmatrixError, UsageError
from leakmatrix.model.records import Curve, Outcome
from leakmatrix.model.units import format_bytes
from leakmatrix.results import ownership, store, xml_input
from leakmatrix.results.junit_reader import Problem, place_of, read_junit
from leakmatrix.results.merge import disowned
from leakmatrix.results.status import GRAVITY, status_of
from leakmatrix.results.store import CellResult
from leakmatrix.stored import Fields
from leakmatrix.text import printable

MAX_BYTES = 128 << 20  # of one file
DETAIL_BYTES = 12 << 20  # of curves and logs in one report
_CURVES = msgspec.json.Decoder(tuple[Curve, ...])
_SHORT_LOG = 300


def read(
    paths: Sequence[Path], last: Path | None = None
) -> tuple[list[tuple[CellResult, Path]], list[str]]:
    """Each result under the paths with its folder, and a sentence for each file of no use.

    `last` is the junit.xml that is about to be replaced. It must not keep alive what has since
    been fixed or removed, so it is read only if it or its folder is named.
    """
    results, problems = [], []
    files: dict[Path, Path] = {}
    last = last.resolve() if last and ownership.is_ours(last) else None
    for path in sorted(paths):
        found = _find(path)
        if last and path.resolve() not in (last, last.parent):
            found = [file for file in found if file.resolve() != last]
        if not found:
            problems.append(f"{path}: it holds no result file and no JUnit XML")
        for file in found:
            files.setdefault(file.resolve(), file)
    share = DETAIL_BYTES // max(1, sum(map(_is_result, files.values())))
    at_hand = set(map(place_of, files))
    for place, file in files.items():
        for item in _read_file(file, share):
            if isinstance(item, Problem):
                if place != last or not _is_read_again(item, place, paths):
                    problems.append(item.text)
            # Our copy of another tool's file yields to that file.
            elif not item.foreign or item.foreign.place not in at_hand - {place_of(place)}:
                results.append((item, place.parent))
    return results, [printable(problem) for problem in problems]


def _is_read_again(problem: Problem, last: Path, paths: Sequence[Path]) -> bool:
    """Whether a problem in the last report is about another file that this one looks for."""
    named = problem.path.resolve()
    return named != last and any(named.is_relative_to(path.resolve()) for path in paths)


def _is_result(path: Path) -> bool:
    return path.name.endswith(store.SUFFIX)


def _find(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"{path} does not exist: give result folders or JUnit XML files")
    if not path.is_dir():
        return [path]
    return [
        file
        for file in folders.walk(path, folders.is_hidden)
        if not folders.is_hidden(file)
        if _is_result(file) or file.suffix.lower() in (".xml", store.MARKER)
    ]


def _checked(result: CellResult, path: Path) -> CellResult:
    """A result as the marker of a stopped run beside it leaves it."""
    if result.foreign or (begun := store.runs_begun(path)) is None or result.recorded:
        return result
    if begun[-1:] != [result.run]:
        why = "the last run was stopped before it measured this cell: run it again to resume"
        return disowned(result, why)
    return replace(result, use="required") if len(result.outcomes) > 1 else result


def _read_file(path: Path, share: int) -> Iterator[CellResult | Problem]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LeakmatrixError(f"it is larger than {format_bytes(MAX_BYTES)}, the limit")
        if path.suffix == store.MARKER:
            if not path.with_suffix(store.SUFFIX).exists():
                raise LeakmatrixError("a run was stopped before it measured this cell")
        elif _is_result(path):
            yield _checked(_parse(path.read_bytes(), share), path)
        elif path.suffix in (".json", ".html"):
            raise LeakmatrixError(f"it is neither *{store.SUFFIX} nor XML: name its folder")
        else:
            with path.open("rb") as file:
                root = xml_input.parse(file.read(MAX_BYTES))  # a pipe has no size to check
            if root.tag != "coverage":  # Cobertura's file lies beside many a junit.xml
                for item in read_junit(root, path):
                    yield item if isinstance(item, Problem) else _checked(_fit(item, share), path)
    except OSError as error:
        yield Problem(path, str(error.strerror))
    except LeakmatrixError as error:
        yield Problem(path, str(error))


@dataclass(frozen=True)
class _Unread(Outcome):
    """Its curves are nine tenths of a file, and a large report keeps few of them."""

    curves: msgspec.Raw = ()  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class _UnreadResult(CellResult):
    outcomes: tuple[_Unread, ...]


def _parse(data: bytes, allowance: int) -> CellResult:
    if store.RESULT.is_current(data):
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return _fit(msgspec.json.decode(data, type=_UnreadResult), allowance)
    return _fit(store.RESULT.parse(data, "it"), allowance)


def _fit(result: CellResult, allowance: int) -> CellResult:
    """Keep curves and logs up to so many bytes, for the gravest outcomes first.

    Beyond it, a leak keeps the curve that names it and an error the end of its log.
    """
    outcomes = list(result.outcomes)
    gravity = [GRAVITY[status_of(o, result.known.get(o.scenario))] for o in outcomes]
    for index in sorted(range(len(outcomes)), key=gravity.__getitem__, reverse=True):
        outcome = outcomes[index]
        stored: msgspec.Raw | tuple[Curve, ...] = outcome.curves
        raw = stored if isinstance(stored, msgspec.Raw) else msgspec.json.encode(stored)
        log, size = outcome.log, len(outcome.log) + len(raw)
        curves = _CURVES.decode(raw) if size <= allowance or outcome.findings else ()
        if size <= allowance:
            allowance -= size
        else:
            curves = tuple(curve for curve in curves if curve.meter == outcome.findings[0].meter)
            tail = log[-_SHORT_LOG:] if outcome.verdict == "error" else ""
            log = f"[cut: see the result file]\n{tail}" if outcome.verdict != "clean" else ""
        own: Fields = {**vars(outcome), "curves": curves, "log": log}
        outcomes[index] = Outcome(**own)
    date = result.date if result.date.tzinfo else result.date.replace(tzinfo=UTC)
    kept = {each.name: getattr(result, each.name) for each in fields(result)}
    return replace(CellResult(**kept), outcomes=tuple(outcomes), date=date.astimezone(UTC))
