"""One scenario that leaks, across the cells of its library."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from leakmatrix.model.growth import PADDING, Interval, compare, differences, growth_of, slopes
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import count, format_rate, format_reach
from leakmatrix.reports.blame import follows
from leakmatrix.reports.grid import Grid, Row
from leakmatrix.reports.severity import Severity, roughly, severity
from leakmatrix.results.status import GRAVITY
from leakmatrix.results.table import Column, Entry
from leakmatrix.text import listed, one_line


def cell_ids(columns: Iterable[Column]) -> set[str]:
    """A cell has several columns where one of its runs shows what another does not."""
    return {column.axes.id for column in columns}


@dataclass(frozen=True, kw_only=True, eq=False)
class Leak:
    grid: Grid
    row: Row
    leaking: dict[Column, Entry]  # the most severe first
    recorded: bool  # only recorded results show it, in a table that has fresh ones too

    @classmethod
    def of(cls, grid: Grid, row: Row, *, all_recorded: bool = False) -> "Leak | None":
        found = [pair for pair in grid.entries(row).items() if pair[1].verdict == "leak"]
        if not found or row.control_of is not None:
            return None
        found.sort(key=lambda pair: (severity(pair[1]) or [math.inf])[0])
        recorded = not all_recorded and all(entry.result.recorded for _, entry in found)
        return cls(grid=grid, row=row, leaking=dict(found), recorded=recorded)

    @cached_property
    def new(self) -> list[Column]:
        return [column for column, entry in self.leaking.items() if entry.status == "leak"]

    @property
    def topic(self) -> str:
        return "New leaks" if self.new else self.grid.section or "Known leaks"

    @property
    def worst(self) -> Entry:
        return next(iter(self.leaking.values()))

    @cached_property
    def severities(self) -> dict[Column, Severity]:
        return {c: found for c, entry in self.leaking.items() if (found := severity(entry))}

    @property
    def severity(self) -> Severity | None:
        return next(iter(self.severities.values()), None)

    @property
    def steps(self) -> float:
        return self.severity.steps if self.severity else math.inf

    @property
    def rank(self) -> tuple[float, ...]:
        """Of leaks that are about as bad, the one in the most cells speaks for the others."""
        return (round(math.log10(min(self.steps, 1e30))), -len(self.graver), self.steps)

    @property
    def marks(self) -> str:
        held = {"model": self.row.model, "recorded": self.recorded}
        held["quick"] = self.worst.outcome.quick
        return "".join(f" ({mark})" for mark in held if held[mark])

    @cached_property
    def milder(self) -> list[Column]:
        """The leaking cells below the first jump in its size."""
        sized = [pair for pair in self.severities.items() if pair[1].room]
        for place, ((_, one), (_, other)) in enumerate(pairwise(sized), 1):
            if one.dwarfs(other):
                return [column for column, _ in sized[place:]]
        return []

    @cached_property
    def graver(self) -> list[Column]:
        milder = set(self.milder)
        above = [c for c, each in self.severities.items() if each.room and c not in milder]
        return above if milder else list(self.leaking)

    @cached_property
    def clean(self) -> list[Column]:
        """The clean cells that would have shown it."""
        return [c for c, doubt in self._doubts.items() if not doubt[0]]

    @cached_property
    def place(self) -> str:
        """Where it is worst, as in `lib from 2.0 on`, or "" if no cell is known to be better."""
        good = [*self.clean, *self.milder]
        found = good and follows(self.grid, self.graver, good)
        return one_line(f"{self.grid.title} {found.place}") if found else ""

    @property
    def rate(self) -> str:
        if not (worst := self.severity):
            return ""
        varies = len({format_rate(each.finding) for each in self.severities.values()}) > 1
        fills = worst.fills and f", which {worst.fills}"
        return f"{'Up to ' * varies}{format_rate(worst.finding)}{fills}."

    def times(self, milder: Column) -> str:
        """How much faster the worst cell fills up than another."""
        worst, other = next(iter(self.severities.values())), self.severities[milder]
        ratio = worst.finding.per_step / other.finding.per_step
        if worst.finding.unit == other.finding.unit and ratio >= 2:
            return f"{roughly(ratio)} times as much"
        return f"{roughly(other.steps / worst.steps)} times as fast"

    @cached_property
    def blame(self) -> str:
        """What it follows, claiming only what the cells show."""
        said = [self.where]
        if self.milder and (jump := follows(self.grid, self.graver, self.milder)):
            said.append(f"It leaks {self.times(self.milder[0])} {jump.cause}.")
        if doubts := [text for _, text in self._doubts.values() if text]:
            more = f" ({len(doubts) - 1:,} more in doubt)" * (len(doubts) > 1)
            said.append(f"The cells were not judged over the same steps: {doubts[0]}{more}.")
        return one_line(" ".join([*said, self.new_in]), 1000)

    @property
    def new_in(self) -> str:
        """Where it is new, if it is known elsewhere."""
        partly = 0 < len(self.new) < len(self.leaking)
        return f"New in {listed([column.axes.id for column in self.new], 2)}." if partly else ""

    @cached_property
    def where(self) -> str:
        measured = {column.axes.id for column in (*self.leaking, *self.clean)}
        holes = [
            column
            for column in self.grid.columns
            if (entry := self.row.entry(column)) and column.axes.id not in measured
            if entry.verdict in ("not-run", "error", "inconclusive")
        ]
        number = len(cell_ids(self.leaking))
        if self.clean:
            found = follows(self.grid, self.leaking, self.clean, holes)
            share = f"{number:,} of {len(cell_ids([*self.leaking, *self.clean])):,}"
            return (
                found.sentence
                if found
                else f"Leaks in {share} cells measured, and follows no axis."
            )
        which = "that could show it" if self._doubts else "measured"
        rest = f"; {count(len(holes), 'cell')} not measured" * bool(holes)
        cells = {1: "the only cell", 2: "both cells"}.get(number, f"all {number:,} cells")
        return f"Leaks in {cells} {which}{rest}."

    @cached_property
    def _doubts(self) -> dict[Column, tuple[bool, str]]:
        """For each clean cell, whether it could hide the leak, and any warning about it."""
        leaks = [entry.outcome for entry in self.leaking.values() if entry.outcome.findings]
        leaks.sort(key=lambda outcome: outcome.findings[0].per_step, reverse=True)
        smallest = {leak.findings[0].meter: (leak, growth_of(leak)) for leak in leaks}.values()
        meters = {finding.meter for leak, _ in smallest for finding in leak.findings}
        doubts = {}
        for column, entry in self.grid.entries(self.row).items():
            if entry.verdict != "clean":
                continue
            clean = entry.outcome
            reach = {meter: clean.reach[meter] for meter in meters & clean.reach.keys()}
            growth = growth_of(Outcome("", "clean", steps=clean.steps, reach=reach))
            ran = f"{column.axes.id} ran {count(clean.steps, 'step')}"
            doubts[column] = False, ""
            for leak, its in smallest:
                if "below" not in differences(growth, its).values():
                    meter = leak.findings[0].meter
                    least = format_reach({meter: reach.get(meter, 0)})
                    seen = f"a reach of {least}" if least else f"no {meter} meter"
                    doubts[column] = True, f"{ran} with {seen}, and could hide it"
                    break
                if _levelled_off(clean, leak):
                    then = f"grew as fast for the first {leak.steps:,} and then levelled off"
                    doubts[column] = False, f"{ran}, {then}"
        return doubts

    def remedy(self, columns: Iterable[Column] = ()) -> str:
        """Which controls help, claiming `stops it` only if that holds in all these cells."""
        verbs = ("Stopped by", "Stopped in some cells by", "Reduced by")
        helps: dict[str, list[str]] = {verb: [] for verb in verbs}
        for row in (row for row in self.grid.rows if row.control_of == self.row.scenario):
            effects = {(e := row.entry(c)) and e.effect for c in columns or self.leaking}
            if "stops it" in effects:
                helps[verbs[len(effects) > 1]].append(row.label)
            elif "reduces it" in effects:
                helps[verbs[2]].append(row.label)
        said = (f"{verb}: {', '.join(names)}." for verb, names in helps.items() if names)
        return one_line(" ".join(said))

    @property
    def links(self) -> list[str]:
        return list(dict.fromkeys(one_line(e.link) for e in self.leaking.values() if e.link))

    @cached_property
    def commands(self) -> dict[str, str]:
        entries = self.leaking.values()
        gravest = max(entries, key=lambda e: (GRAVITY[e.status], not e.result.recorded))
        return self.grid.hints.commands(gravest)


def _levelled_off(clean: Outcome, leak: Outcome) -> bool:
    """Whether a longer run grew alike, over the steps on which the leak was judged."""
    if clean.steps <= leak.steps or clean.is_watched:  # a program's curve holds its start
        return False
    finding = leak.findings[0]
    rates = [rate for step, _, rate in slopes(clean, finding.meter) if step <= leak.steps]
    if not rates:
        return False
    early = Interval(rates[-1], rates[-1]).widened(PADDING)
    return compare(early, Interval(finding.low, finding.high)) != "below"
