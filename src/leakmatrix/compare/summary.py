"""All that the terminal and the comment say about a comparison, worked out once."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from leakmatrix import console
from leakmatrix.compare.base import BaseCommit
from leakmatrix.compare.cells import own_packages
from leakmatrix.compare.changes import Changes
from leakmatrix.compare.comparison import ComparedCell, ComparedScenario
from leakmatrix.compare.difference import OLD, RED, UNDECIDED, Difference, Relation
from leakmatrix.errors import ExitCode
from leakmatrix.git import Repository
from leakmatrix.matrix.cells import LocalPath
from leakmatrix.model.axes import AXES
from leakmatrix.model.units import count, format_coarsest, largest_reach
from leakmatrix.text import listed, one_line, short_commit

SHOWN = 4  # findings of one section, in a terminal
LOOKS: dict[Relation, str] = {
    "new": "▲ new leak",
    "worse": "▲ worse",
    "suspect": "△ suspect",
    "unsure": "? leaks",
    "unmeasured": "! no verdict",
    "fixed": "✓ fixed",
    "smaller": "▽ smaller",
    "same": "△ as before",
    "removed": "· removed",
    "skipped": "· skipped",
    "clean": "✓ no leak",
    "larger": "▲ larger peak",
    "rose": "△ larger peak",
    "fell": "▽ smaller peak",
    "uncompared": "? peak",
}
_ALSO: dict[Relation, str] = {  # in a green headline
    "rose": "the peak rose in {}",
    "uncompared": "the peak was not compared in {}",
    "fixed": "fixed in {}",
    "removed": "{} no longer measured",
}


@dataclass(frozen=True)
class Section:
    title: str
    kinds: tuple[Relation, ...]
    note: str = ""
    folded: bool = False  # it asks nothing of the reader
    revealed: bool = False

    def holds(self, row: ComparedScenario) -> bool:
        if row.peak and row.peak.kind in self.kinds:
            return True
        return row.difference.kind in self.kinds and self.revealed == row.revealed


SECTIONS = (
    Section("Worse", RED),
    Section(
        "Probably worse too",
        ("suspect",),
        "These were not run again, since their cell had failed already.",
        folded=True,
    ),
    Section("Could not tell", UNDECIDED),
    Section("Larger peaks", ("rose",), "Only a rise over peak-limit is measured again, and fails."),
    Section("Peaks that could not be held to the limit", ("uncompared",)),
    Section("Fixed", ("fixed", "smaller")),
    Section(
        "Shown by new or changed scenarios",
        OLD,
        "These leak with the base's library too, so the leak is an old one or the scenario's own.",
        revealed=True,
    ),
    Section("Measured on the base, and removed here", ("removed",)),
    Section("Smaller peaks", ("fell",), folded=True),
    Section("Leaks that the base has too", ("same",), folded=True),
)


@dataclass(frozen=True, kw_only=True)
class Summary:
    base: BaseCommit
    ref: str  # as it was given
    cells: Sequence[ComparedCell]
    code: ExitCode
    runner: str  # as it was given
    environment: Sequence[str]  # `--image` and `--python`
    locked: bool

    def groups(self, section: Section) -> list[list[str]]:
        """The section's scenarios. Those of which every cell says the same are told together."""
        groups = defaultdict(list)
        rows = (pair for cell in self.cells for pair in cell.rows.items())
        for name in dict.fromkeys(name for name, row in rows if section.holds(row)):
            said = tuple(
                (row := c.rows.get(name)) and (row.difference, row.peak) for c in self.cells
            )
            groups[name if section.kinds == RED else said].append(name)
        return list(groups.values())

    @property
    def against(self) -> str:
        commit = short_commit(self.base.commit)
        return commit if self.base.commit.startswith(self.ref) else f"{self.ref} ({commit})"

    @property
    def headline(self) -> str:
        rows = [pair for cell in self.cells for pair in cell.rows.items()]
        if self.code == ExitCode.LEAK:
            red = {kind for _, row in rows for kind in row.kinds if kind in RED}
            does = "needs more memory" if red == {"larger"} else "leaks more"
            return f"▲ This change {does} than {self.against}"
        if self.code != ExitCode.OK:
            of_peaks = any(row.peak and row.peak.kind in UNDECIDED for _, row in rows)
            does = "leaks or needs more" if of_peaks else "leaks more"
            return f"? Could not tell whether this change {does} than {self.against}"
        parts = [f"✓ Nothing leaks more than in {self.against}"]
        for kind, words in _ALSO.items():
            if names := {name for name, row in rows if kind in row.kinds}:
                parts.append(words.format(count(len(names), "scenario")))
        return "; ".join(parts)

    @property
    def remarks(self) -> Iterator[str]:
        outcomes = [outcome for cell in self.cells for outcome in cell.result.outcomes]
        judged = {o.scenario for o in outcomes if o.verdict in ("clean", "leak")}
        ran = [cell for cell in self.cells if cell.result.identity]
        quick = ", in a quick run" if any(o.quick for o in outcomes) else ""
        yield f"Judged {count(len(judged), 'scenario')} in {count(len(ran), 'cell')}{quick}."
        reach = format_coarsest(largest_reach(o.reach for o in outcomes if o.verdict == "clean"))
        if self.code == ExitCode.OK and reach:
            yield f"Where nothing leaks, one lost object or {reach} per step would have shown."
        if dropped := self.base.dropped():
            yield f"This change takes {listed(dropped)} out of the matrix."
        built = any(own_packages(c.cell, self.base.own.top) or c.cell.suites for c in ran)
        if self.environment and ran and not built:
            yield "Nothing was built from the repository, so only the scenarios differ."
        if ran and not any(cell.base_measured for cell in ran):
            yield "The base's results were kept from an earlier run."
        for cell in self.cells:
            if fault := cell.base_fault:
                why = one_line(fault.reason)
                yield f"The base could not be measured in {self.label(cell)}: {why}"

    def label(self, cell: ComparedCell) -> str:
        """The values that tell a cell from the others."""
        values = cell.cell.axes.values()
        varying = [a for a in AXES if len({getattr(c.cell.axes, a) for c in self.cells}) > 1]
        shown = varying or [axis for axis in AXES if values[axis] not in (".", "none")]
        return ", ".join(value for axis in shown if (value := values[axis])) or cell.cell.axes.id

    def cause(self, scenario: str) -> list[str]:
        """A confirmed leak's holder and stack, in the first cell where either was found."""
        rows = (row for cell in self.cells if (row := cell.rows.get(scenario)))
        findings = [f for row in rows if row.difference.kind in RED for f in row.outcome.findings]
        if not (found := next((f for f in findings if f.stack or f.holder), None)):
            return ["no stack was found"] * bool(findings)
        lines = [f"held by {found.holder}"] * bool(found.holder)
        lines += ["made here, the innermost call first:"] * bool(found.stack)
        marks = [*map(self._changes.mark, found.stack)]
        for frame, mark in zip(found.stack, marks, strict=True):
            lines.append(f"> {frame}  <- {mark}" if mark else f"  {frame}")
        if marks and not any(marks):
            lines.append("None of these is in the diff: look for a release that no longer runs.")
        return lines

    @cached_property
    def _changes(self) -> Changes:
        return Changes(self.base.own)

    def commands(self, scenario: str) -> list[str]:
        """To rerun, explain and bisect a scenario, in the first cell where it is red."""
        cell, row = next(
            (cell.cell, row)
            for cell in self.cells
            if (row := cell.rows.get(scenario)) and row.kinds & set(RED)
        )
        matrix, commit = self.base.branch.path, self.base.commit
        where = ["-f", _relative(matrix), "--only", f"cell={cell.axes.id}"]
        where += [] if self.runner == "auto" else ["--runner", self.runner]
        where += self.environment
        file, test = _relative(matrix.parent / row.outcome.file), scenario.partition("::")[2]
        target = [f"{file}::{test}"] if test else [file, f"--scenario={scenario}"]
        if suites := [suite for suite in cell.suites if _relative(suite.path) == file]:
            target = [f"{file}::{scenario}"]
        locked = ["--locked"] * self.locked
        commands = [
            ["compare", commit, *where, *locked, "--only", f"scenario={scenario}"],
            ["explain", *target, *where, *["--overlay"] * bool(self.environment), *locked],
        ]
        trees = [
            (package.name, package.source.path)
            for package in own_packages(cell, self.base.own.top)
            if isinstance(package.source, LocalPath) and package.source.path.is_dir()
        ]
        trees += [(str(cell.axes.library), suite.folder) for suite in suites if not cell.packages]
        for name, tree in trees[:1] if self._start else ():
            ends = ["--from", f"git+{_relative(tree)}@{self._start}", "--to", "HEAD"]
            commands.append(["bisect", *target, "--library", name, *ends, *where])
        return [shlex.join(["leakmatrix", *command]) for command in commands]

    @cached_property
    def _start(self) -> str | None:
        """Where the commits of the change begin, if it has any. `bisect` sees no other edits."""
        clone = Repository(self.base.own.top)
        start = clone.ask("merge-base", self.base.commit, "HEAD") or self.base.commit
        return None if start == clone.find("HEAD") else start

    def lines(self, page: Path) -> Iterator[str]:
        """For the terminal."""
        for section in SECTIONS:
            if not (groups := self.groups(section)):
                continue
            total = count(sum(map(len, groups)), "scenario")
            yield f"{section.title}: {total}. {section.note}".strip()
            shown = groups if console.verbose else [] if section.folded else groups[:SHOWN]
            for names in shown:
                yield f"  {one_line(listed(names, 2))}"
                yield from self._by_cell(section, names[0])
                yield from (f"    {line}" for line in self.cause(names[0]) if section.kinds == RED)
                if section.kinds == RED and names is groups[0]:
                    yield from (f"    $ {command}" for command in self.commands(names[0]))
            if shown and (rest := groups[len(shown) :]):
                yield f"  and {sum(map(len, rest)):,} more"
            yield ""
        yield " ".join(self.remarks)
        yield f"The whole table is in {_relative(page)}"
        yield self.headline

    def _by_cell(self, section: Section, scenario: str) -> Iterator[str]:
        cells = defaultdict(list)
        for cell in self.cells:
            if (row := cell.rows.get(scenario)) and section.holds(row):
                cells["; ".join(in_words(row))].append(self.label(cell))
        return (f"    {listed(labels)}: {words}" for words, labels in cells.items())


def in_words(row: ComparedScenario) -> list[str]:
    if row.peak and row.difference.kind == "clean":
        return _in_words(row.peak)
    return [part for found in (row.difference, row.peak) if found for part in _in_words(found)]


def _in_words(found: Difference) -> list[str]:
    now = "" if found.kind == "fixed" else found.branch
    before = "" if found.base in ("", found.branch) else f"base: {found.base}"
    return [one_line(part, 200) for part in (LOOKS[found.kind], now, before) if part]


def _relative(path: Path) -> str:
    relative = os.path.relpath(path)
    return f"./{relative}" if relative.startswith("-") else relative
