"""The merge rules and the exit codes."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reports.made_up import (
    LINK,
    axes,
    clean,
    leak,
    long_leak,
    quick,
    result,
    table_of,
    together,
    whole,
)

from leakmatrix.model import limits
from leakmatrix.model.records import Outcome
from leakmatrix.reports import junit
from leakmatrix.reports.grid import grids
from leakmatrix.reports.table_json import table_document
from leakmatrix.results import xml_input
from leakmatrix.results.junit_reader import read_junit
from leakmatrix.results.merge import merge
from leakmatrix.results.status import control_effect, exit_code
from leakmatrix.results.store import WHOLE_CELL, Known

KNOWN = {"loop": Known(link=LINK, up_to={})}
OTHER = axes("2.0")
STUCK = leak(reach={}, blind={"device": "stuck"})


def seen(table):
    return [(c.card, e.outcome.scenario, e.status) for c, e in table.entries]


@pytest.mark.parametrize(
    ("results", "code"),
    [
        ([result(clean())], 0),
        ([result(clean()), result(whole("not-run"), cell=OTHER)], 0),
        ([result(leak())], 1),
        ([result(leak(), Outcome("b", "error"))], 1),
        ([result(leak(), known=KNOWN)], 0),
        ([result(leak(), known={"loop": Known(exceeded="2 MiB is over 1 MiB")})], 1),
        ([result(clean(), Outcome("b", "error"))], 3),
        ([result(clean("b"), Outcome("loop", "error"), known=KNOWN)], 3),
        ([result(clean(), Outcome("b", "inconclusive"))], 3),
        ([result(Outcome("loop", "inconclusive"), known=KNOWN)], 0),
        ([result(clean(), leak("loop[a]", control_of="loop"))], 0),
        ([result(clean(), Outcome("loop[a]", "error", control_of="loop"))], 0),
        ([result(Outcome("loop", "skipped"), clean("loop[a]", control_of="loop"))], 3),
        ([result(whole("not-run"))], 3),
        ([result(clean()), result(cell=OTHER)], 3),
        ([], 3),
        ([result(clean(), recorded=True)], 0),
        ([result(clean(), recorded=True), result(whole("not-run"), cell=OTHER)], 3),
    ],
)
def test_exit_code(results, code):
    assert table_of(*results).exit_code == code


def test_exit_code_outside_a_matrix():
    assert exit_code([clean(), leak("loop[a]", control_of="loop")]) == 0
    assert exit_code([leak(), Outcome("b", "error")]) == 1
    assert exit_code([Outcome("loop", "skipped")]) == 3


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        (result(leak()), result(clean(), day=1), [(None, "loop", "clean")]),
        (result(leak()), result(Outcome("loop", "not-run"), day=1), [(None, "loop", "leak")]),
        (result(leak(), card="A"), result(whole("not-run"), day=1), [("A", "loop", "leak")]),
        (
            result(leak(), card="A"),
            result(Outcome("loop", "not-run"), day=1),
            [("A", "loop", "leak")],
        ),
        (result(whole("error")), result(clean(), card="A", day=1), [("A", "loop", "clean")]),
        (result(clean()), result(whole("error"), day=1), [(None, WHOLE_CELL, "error")]),
        (result(clean()), result(leak()), [(None, "loop", "leak")]),
        (
            result(leak(), card="Titan V"),
            result(clean(), card="K40", day=1),
            [("K40", "loop", "clean"), ("Titan V", "loop", "leak")],
        ),
        (
            result(leak(), clean("loop[a]", control_of="loop")),
            result(leak(), day=1),
            [(None, "loop", "leak")],
        ),
        (
            result(clean(), card="A", recorded=True),
            result(whole("not-run"), day=1),
            [(None, WHOLE_CELL, "not-run"), ("A", "loop", "clean")],
        ),
    ],
)
def test_what_replaces_what(older, newer, expected):
    assert seen(table_of(older, newer)) == seen(table_of(newer, older)) == expected


@pytest.mark.parametrize(
    "results",
    [
        [],
        [result(whole("not-run"))],
        [result(clean(), recorded=True)],
        [result(clean(), card="A", recorded=True), result(whole("not-run"), day=1)],
        [result(Outcome("loop", "skipped"))],
        [result(clean(), whole("not-run", "stopped"))],
    ],
)
def test_a_required_cell_without_a_whole_fresh_measurement_is_missing(results):
    table = table_of(result(clean(), cell=OTHER), *results, required=[axes(), OTHER])
    assert table.counts["missing"] == 1
    assert table.exit_code == 3


@pytest.mark.parametrize(
    ("control", "effect"),
    [
        (clean(), "stops it"),
        (clean(reach={"heap": 5000.0}), None),
        (clean(reach={}, blind={"heap": "did not move"}), None),
        (leak(rate=100), "reduces it"),
        (leak(rate=3, meter="fds"), "reduces it"),
        (leak(rate=990), "no effect"),
        (leak(rate=900), "reduces it"),
        (leak(rate=3, meter="fds", reach={}), None),
        (leak(rate=9000, meter="mapped"), "no effect"),
        (Outcome("loop", "inconclusive"), None),
    ],
)
def test_a_controls_effect(control, effect):
    assert control_effect(control, leak(rate=1024)) == effect
    assert control_effect(control, clean()) is None


def test_a_control_that_ends_a_device_leak_is_not_judged_by_host_memory():
    control = leak(rate=9000, meter="mapped")
    assert control_effect(control, leak(meter="device")) == "reduces it"


def test_a_control_that_cannot_see_the_first_meter_is_judged_by_the_others():
    parent = long_leak(fds=1, heap=9000)
    assert control_effect(leak(reach={}), parent) == "reduces it"
    assert control_effect(clean(), parent) is None


@pytest.mark.parametrize(("name", "file"), [("loops", "s/loops.py"), ("s/", "s")])
def test_a_files_error_and_its_scenarios_replace_each_other(name, file):
    broken = result(Outcome(name, "error", file=file), day=1)
    control = clean("a[x]", file="s/loops.py", control_of="a")
    old, new = (result(clean("a", file="s/loops.py"), control, day=day) for day in (0, 2))
    assert seen(table_of(broken, new)) == [(None, "a", "clean"), (None, "a[x]", "clean")]
    assert seen(table_of(old, broken)) == [(None, name, "error")]
    assert table_of(broken, result(clean("b", file="t/other.py"), day=2)).exit_code == 3
    assert table_of(result(leak("a", file="s/loops.py")), broken).exit_code == 1


def test_versions_stand_in_release_order():
    versions = ["0.9.2", "0.10.0rc1", "0.10.0", "latest", "git+https://example.org/x@main"]
    table = table_of(*(result(clean(), cell=axes(version)) for version in reversed(versions)))
    assert [column.axes.version for column in table.columns] == versions


@st.composite
def results(draw):
    verdicts = st.sampled_from(["clean", "leak", "inconclusive", "error", "skipped", "not-run"])
    outcomes = [
        Outcome(name, draw(verdicts), file="b.py", control_of="a" if name == "a[x]" else None)
        for name in draw(st.sampled_from([[], ["a"], ["b"], ["a", "b"], ["a", "a[x]"]]))
    ]
    if not outcomes or draw(st.booleans()):
        outcomes.append(whole(draw(st.sampled_from(["error", "not-run"]))))
    return result(
        *outcomes,
        cell=draw(st.sampled_from([axes(), axes(), OTHER])),
        day=draw(st.integers(0, 2)),
        card=draw(st.sampled_from([None, "A", "B"])),
        seen=draw(st.sampled_from([None, "580.1"])),
        inside={"machine": draw(st.sampled_from([None, "x86_64", "aarch64"]))},
        recorded=draw(st.booleans()),
        known=draw(st.sampled_from([{}, {"a": Known(link=LINK)}, {"a": Known()}])),
    )


seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@seeded
@given(st.lists(results(), max_size=6), st.integers(), st.booleans())
def test_order_and_repeats_change_nothing(some, seed, require):
    chance = random.Random(seed)
    more = some + chance.sample(some, len(some) // 2)
    chance.shuffle(more)
    first, second = (table_of(*each, required=[axes()] * require) for each in (some, more))
    assert table_document(first) == table_document(second)


@seeded
@given(st.lists(results(), min_size=1, max_size=5))
def test_a_tables_own_junit_changes_nothing_alone_or_beside_its_sources(tmp_path_factory, some):
    table = table_of(*some)
    root = xml_input.parse(junit.table_xml(table))
    copies = list(read_junit(root, tmp_path_factory.getbasetemp()))
    for runs in (copies, copies + some):
        assert table_document(merge(runs)) == table_document(table)


@pytest.mark.parametrize(
    ("field", "one", "other"),
    [
        ("driver", "535.1", "580.1"),
        ("user_driver", "580.1", "590.1"),
        ("python", "3.12.1", "3.12.2"),
        ("machine", "aarch64", "x86_64"),
        ("gpu", "A", "B"),
        ("platform", "PoCL 6.0", "PoCL 7.1"),
        ("resolved", {"version": "1.0"}, {"version": "1.1"}),
        ("packages", {"torch": "2.9"}, {"torch": "2.10"}),
    ],
)
def test_a_clean_replaces_a_leak_only_where_the_cell_was_the_same(field, one, other):
    cell = axes("latest", dependency="torch==latest")

    def on(outcome, value, day):
        fields = {field: value} if field == "resolved" else {"inside": {field: value}}
        return result(outcome, cell=cell, day=day, **fields)

    def after(value):
        return table_of(on(leak(), one, 0), on(clean(), value, 1))

    assert after(one).counts == {"clean": 1}
    assert after(type(one)()).counts == after(other).counts == {"leak": 1, "clean": 1}
    [grid] = grids(after(other))
    assert len({column.name for column in grid.columns}) == 2
    assert len({tuple(grid.header(column)) for column in grid.columns}) == 2


def test_a_cell_of_another_matrix_replaces_nothing():
    table = table_of(result(leak(), matrix="a.yaml"), result(clean(), matrix="b.yaml", day=1))
    assert [column.mark for column in table.columns] == ["matrix a.yaml", "matrix b.yaml"]
    assert table.exit_code == 1


def test_a_result_that_knows_more_or_is_of_a_later_commit_replaces():
    newer = result(clean(), inside={"machine": "x86_64"}, day=1)
    assert table_of(result(leak()), newer).counts == {"clean": 1}
    old, new = (
        result(outcome, cell=axes("."), resolved={"version": f"main {day}"}, day=day)
        for day, outcome in enumerate([leak(), clean()])
    )
    assert table_of(old, new).counts == {"clean": 1}


@pytest.mark.parametrize(
    ("later", "code"),
    [
        (clean(quick=True), 0),
        (clean(quick=True, reach={"heap": 4096}), 1),
        (clean(quick=True, reach={}), 1),
        (clean(reach={"heap": 4096}), 1),
        (clean(reach={}, unseen={"heap": "its meter is not installed"}), 1),
        (clean(reach={}), 1),
        (clean(), 0),
    ],
)
def test_a_clean_replaces_only_a_leak_that_it_would_have_seen(later, code):
    table = table_of(result(leak()), result(later, day=1), required=[axes()])
    assert (table.exit_code, table.counts["clean"]) == (code, 1)


def day_by_day(*outcomes, up_to=None, **options):
    """The table of one outcome a day, which is the same when read back from its JUnit."""

    def known(outcome):
        exceeded = limits.excess(outcome.findings, up_to or {})
        return {"loop": Known(exceeded=exceeded, up_to=up_to)} if up_to else {}

    days = [result(each, day=day, known=known(each)) for day, each in enumerate(outcomes)]
    table = table_of(*days, **options)
    copies = read_junit(xml_input.parse(junit.table_xml(table)), Path())
    assert merge(copies).counts == table.counts
    return table


@pytest.mark.parametrize(
    ("older", "later", "stands"),
    [
        (long_leak(start=10_000), quick(), True),
        (long_leak(start=10_000), quick(8000), True),
        (long_leak(start=30_000), clean(), True),
        (long_leak(start=30_000), clean(reach={}), True),
        (long_leak(start=3000), quick(), True),
        (long_leak(), quick(100), True),
        (together(long_leak(), long_leak(start=10_000, device=1024)), quick(8000), True),
        (together(long_leak(), long_leak(start=10_000, resident=1 << 20)), quick(8000), True),
        (long_leak(), quick(), False),
        (long_leak(heap=1024, resident=1100), quick(4800), False),
        (long_leak(start=10_000), clean(), False),
    ],
)
def test_a_clean_needs_evidence_that_it_ran_far_enough(older, later, stands):
    assert day_by_day(older, later).counts == {"clean": 1} | ({"leak": 1} if stands else {})


@pytest.mark.parametrize(
    ("older", "later", "counts"),
    [
        (long_leak(heap=1024, device=4096), leak(quick=True, reach={}), {"leak": 1, "known": 1}),
        (long_leak(start=10_000, heap=9000), leak(quick=True), {"leak": 1, "known": 1}),
        (long_leak(start=10_000, heap=9000), leak(), {"leak": 1, "known": 1}),
        (long_leak(heap=2150), leak(rate=2080), {"leak": 1, "known": 1}),
        (long_leak(device=4096), STUCK, {"leak": 1, "inconclusive": 1}),
        (long_leak(device=4096), replace(leak(), steps=300), {"leak": 1, "known": 1}),
        (long_leak(heap=9000), leak(quick=True), {"known": 1}),
        (long_leak(heap=2200), leak(rate=2000), {"known": 1}),
        (long_leak(heap=1024, device=4096), leak(), {"known": 1}),
        (long_leak(heap=1100, resident=1100), leak(quick=True), {"known": 1}),
        (leak(quick=True), long_leak(start=10_000, heap=1500), {"known": 1}),
        (long_leak(start=10_000), leak(rate=9000, quick=True), {"leak": 1}),
    ],
)
def test_a_leak_replaces_only_one_that_it_shows_again_or_would_have_shown(older, later, counts):
    assert day_by_day(older, later, up_to={"heap": 2048}).counts == counts


@pytest.mark.parametrize(
    "between",
    [
        *(Outcome("loop", verdict) for verdict in ("skipped", "error", "inconclusive")),
        whole("error"),
        leak(meter="device", quick=True),
    ],
)
def test_a_result_that_says_nothing_of_a_leak_does_not_erase_it(between):
    late = long_leak(start=10_000)
    for later in ([between], [between, quick()], [between, Outcome("loop", "skipped")]):
        assert late in [entry.outcome for _, entry in day_by_day(late, *later).entries]
    assert day_by_day(late, between, clean(), quick()).counts == {"clean": 1}


def test_an_older_leak_does_not_answer_for_a_required_cell_that_was_skipped():
    skipped = Outcome("loop", "skipped")
    assert day_by_day(leak(), skipped, up_to={"heap": 2048}, required=[axes()]).exit_code == 3


def test_a_leak_that_stands_keeps_its_controls_and_one_that_goes_takes_them():
    older = result(long_leak(start=10_000), clean("loop[a]", control_of="loop"))
    newer = result(quick(), clean("loop[a]", control_of="loop"), day=1)
    effects = [e.effect for _, e in table_of(older, newer).entries if e.is_control]
    assert effects == ["stops it", None]
    older = result(leak(), leak("loop[a]", meter="fds", control_of="loop"))
    assert seen(table_of(older, result(quick(), day=1))) == [(None, "loop", "clean")]


def test_a_narrowed_run_does_not_clear_an_error_of_the_whole_cell():
    narrowed = result(clean(), day=1, narrowed="--only scenario=loop")
    assert table_of(result(whole("error")), narrowed).exit_code == 3


@pytest.mark.parametrize(
    ("outcome", "up_to", "status"),
    [
        (leak(), {"heap": 2048}, "known"),
        (Outcome("loop", "inconclusive", reason="memory limit"), {"heap": 2048}, "inconclusive"),
        (Outcome("loop", "inconclusive"), None, "inconclusive"),
        (Outcome("loop", "inconclusive"), {}, "known-inconclusive"),
        (leak(blind={"device": "did not move"}), {"heap": 2048}, "inconclusive"),
        (leak(reason="its tear-down raised"), {}, "error"),
    ],
)
def test_a_known_leak_passes_only_if_its_limit_was_checked(outcome, up_to, status):
    table = table_of(result(outcome, known={"loop": Known(up_to=up_to)}))
    assert table.counts == {status: 1}
    assert table.exit_code == (0 if status.startswith("known") else 3)


@seeded
@given(st.lists(results(), min_size=1, max_size=6))
def test_a_leak_goes_only_for_a_later_result_from_the_same_setting(some):
    table = table_of(*some)
    shown = [
        e.result for _, e in table.entries if e.outcome.scenario == "b" and e.verdict == "leak"
    ]
    for run in (r for r in some if Outcome("b", "leak", file="b.py") in r.outcomes):
        cell, date = run.cell, run.date
        rivals = [*shown, *(other for other in some if other.date > date)]
        same = [other for other in rivals if other.cell == cell and run.is_part_of(other)]
        assert same or table.exit_code != 0


@pytest.mark.parametrize("outcome", [clean(), leak()])
def test_a_result_and_a_copy_that_records_less_are_one_in_either_order(outcome):
    pair = result(outcome), result(outcome, matrix="matrix.yaml")
    for results in (pair, pair[::-1]):
        assert [column.seen["matrix"] for column in table_of(*results).columns] == ["matrix.yaml"]


@pytest.mark.parametrize("verdict", ["inconclusive", "error"])
@pytest.mark.parametrize("file", ["loop.py", "loops.py"])
@pytest.mark.parametrize(
    "between", [(), (whole("error"),), (Outcome("loop", "skipped", quick=True),)]
)
def test_a_quick_pass_never_settles_what_a_full_run_could_not(verdict, file, between):
    full, later = Outcome("loop", verdict, file=file), replace(quick(), file=file)
    assert day_by_day(full, *between, later).counts == {verdict: 1, "clean": 1}
    assert day_by_day(full, *between, later, clean(file=file)).counts == {"clean": 1}
    assert day_by_day(replace(full, quick=True), later).counts == {"clean": 1}


def test_a_quick_leak_within_its_limit_does_not_settle_a_full_inconclusive():
    table = day_by_day(Outcome("loop", "inconclusive"), leak(quick=True), up_to={"heap": 2048})
    assert table.exit_code == 3


@pytest.mark.parametrize(("commit", "role"), [("a", "full"), ("b", "quick")])
def test_a_full_clean_is_the_better_evidence_until_the_code_changes(commit, role):
    table = table_of(result(clean(), commit="a"), result(quick(), commit=commit, day=1))
    assert [entry.role for _, entry in table.entries] == [role]


def record(*outcomes, day, driver="580.178.04", python="3.12.15", **fields):
    inside = {"python": python, "user_driver": driver, "platform": f"CUDA, build {day}"}
    return result(*outcomes, day=day, card="A", seen=driver, inside=inside, recorded=True, **fields)


def test_a_record_taken_again_replaces_the_old_one_across_patch_releases():
    old = record(leak("a"), clean("b"), clean("c"), day=0, release="0.2.0")
    new = record(leak("a"), clean("b"), day=1, driver="580.200.01", python="3.12.3")
    [column] = table_of(old, new).columns
    releases = {name: entry.result.release for name, entry in column.entries.items()}
    assert releases == {"a": new.release, "b": new.release, "c": "0.2.0"}
    assert (column.seen["kernel module"], column.seen["Python"]) == ("580", "3.12")


@pytest.mark.parametrize(
    "new",
    [
        record(clean(), day=1, driver="580.200.01"),
        record(leak(), day=1, driver="590.48.01"),
        record(leak(), day=1, python="3.13.1"),
        replace(record(leak(), day=1, driver="580.200.01"), recorded=False),
    ],
)
def test_a_record_stays_beside_another_verdict_another_series_or_a_fresh_result(new):
    assert len(table_of(record(leak(), day=0), new).columns) == 2


def test_two_runs_of_one_setting_are_told_apart_in_words():
    table = day_by_day(long_leak(start=10_000), quick())
    assert {c.mark: c.counts for c in table.columns} == {
        "earlier run": {"leak": 1},
        "newest run": {"clean": 1},
    }
