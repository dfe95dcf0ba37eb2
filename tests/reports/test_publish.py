"""`leakmatrix report`, and what it prints and writes."""

import html
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from reports.made_up import (
    HOSTILE,
    LINK,
    axes,
    clean,
    hostile,
    leak,
    long_leak,
    published,
    quick,
    result,
    showcase,
    table_of,
    together,
)

from leakmatrix.cli import main
from leakmatrix.model import units
from leakmatrix.model.records import Finding, Outcome
from leakmatrix.reports import markdown
from leakmatrix.reports.grid import grids
from leakmatrix.reports.report import Report
from leakmatrix.results import history, inputs
from leakmatrix.results.store import Known


@pytest.fixture
def terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    return lambda: capsys.readouterr().out


@pytest.fixture
def verbose(monkeypatch):
    monkeypatch.setattr("leakmatrix.console.verbose", True)


def test_a_result_has_the_contracts_fields(tmp_path):
    cell = axes("2024.3", "pocl-pthreads@6.0", library="pyopencl")
    document = published(tmp_path, result(leak(), cell=cell, known={"loop": Known(link=LINK)}))
    (row,) = document["results"]
    assert document["format"] == 1
    assert row.items() >= {
        ("cell", cell.id),
        ("driver", None),
        ("icd", "pocl-pthreads@6.0"),
        ("library", "pyopencl"),
        ("version", "2024.3"),
        ("scenario", "loop"),
        ("control_of", None),
        ("verdict", "leak"),
        ("link", LINK),
    }
    assert row["findings"][0].items() >= {("meter", "heap"), ("per_step", 1024), ("unit", "bytes")}


def test_thirty_cells_fit_eighty_columns_and_every_format_says_it_all(tmp_path, terminal, verbose):
    published(tmp_path, *showcase())
    printed = terminal()
    assert (
        max(len(line) for line in printed.splitlines() if not re.search(r"\$ |index.html", line))
        <= 80
    )
    assert "| ld: cannot find -lOpenCL" in printed
    files = [(tmp_path / name).read_text() for name in ("summary.md", "index.html")]
    for text in (printed, *files):
        for words in (
            *("8 new leaks", "known leak", "592 B heap", LINK, "only on PoCL 6.0"),
            *("stops it", "reduces it", "no effect", "model", "recorded", "H200", "580.178.04"),
            *("the build failed", "no NVIDIA driver", "cl-objects: did not move"),
        ):
            assert words in text


def test_known_leaks_over_limit_or_gone_are_pointed_out(tmp_path, terminal):
    known = {"over": Known(exceeded="1 KiB is over 10 B"), "gone": Known(link=LINK)}
    document = published(tmp_path, result(leak("over"), clean("gone"), known=known))
    printed = terminal()
    assert "over their limit\n  over in lib-1.0-none\n    1 KiB is over 10 B" in printed
    assert "stopped leaking\n  gone in lib-1.0-none" in printed
    assert document["counts"] == {"leak": 1, "clean": 1}


def test_a_leak_named_by_a_count_is_shown_by_its_bytes_and_a_dirty_commit_says_so(
    tmp_path, terminal
):
    findings = leak(rate=2, meter="cl-objects").findings + leak(rate=2**21).findings
    published(tmp_path, result(replace(leak(), findings=findings), commit="a" * 40 + "-dirty"))
    assert "new leak**<br>2 MiB heap |" in (tmp_path / "summary.md").read_text()
    assert "commit aaaaaaaaaa-dirty" in terminal()


def everywhere(folder, terminal):
    """The terminal's text, the summary and the page."""
    files = [(folder / name).read_text() for name in ("summary.md", "index.html")]
    return [" ".join(html.unescape(text).split()) for text in (terminal(), *files)]


def test_every_table_gives_reach_pool_quick_and_what_was_not_seen(tmp_path, terminal):
    pool = Finding("pool", 2**25, "bytes", 2**25, 2**25, pool="torch")
    outcomes = (
        clean("a", reach={"heap": 16, "mapped": 9000, "device": 512}, unseen={"rmm": "no gauge"}),
        clean("b", quick=True, notes=("the deque is full at step 900",)),
        replace(leak("c", file="s.py"), findings=(pool,)),
    )
    published(tmp_path, result(*outcomes), result(clean("c"), cell=axes("0.9")))
    only = "--only cell=lib-1.0-none"
    for text in everywhere(tmp_path, terminal):
        for words in (
            *("< 520 B device", "not seen: rmm", "rmm: no gauge", "quick", "full at step 900"),
            "32 MiB pool (torch)",
            f"leakmatrix run {only} --only scenario=c",
            f"leakmatrix explain s.py --scenario c {only}",
            f"leakmatrix bisect s.py --scenario c {only} --library lib --from 0.9 --to 1.0",
        ):
            assert words in text


def test_headings_tell_the_two_drivers_apart_and_name_python_only_where_it_differs():
    def headers(*results):
        [grid] = grids(table_of(*results))
        return [grid.header(column) for column in grid.columns]

    def cell(driver, user):
        inside = {"user_driver": user}
        where = axes(icd="rocm@6.1", driver=driver, python="3.12")
        return result(clean(), cell=where, card="NVIDIA H200", seen="580.1", inside=inside)

    start = ["1.0", "rocm", "rocm 6.1"]
    assert headers(cell("580", "580.1")) == [[*start, "driver 580.1", "H200"]]
    assert headers(cell("590@580", "590.4")) == [
        [*start, "user-mode driver 590.4", "kernel module 580.1", "H200"]
    ]
    pythons = (result(clean(), cell=axes(python=python)) for python in ("3.12", "3.14t"))
    assert [lines[1] for lines in headers(*pythons)] == ["Python 3.12", "Python 3.14t"]


def test_a_reach_at_a_glance_is_rounded_up():
    sizes = (2.91, 16, 573, 995, 1030, 3 << 20)
    assert [units.format_coarsest({"heap": size}).removesuffix(" heap") for size in sizes] == [
        *("3 B", "16 B", "580 B", "0.98 KiB", "1.1 KiB", "3 MiB")
    ]


def test_a_leak_is_blamed_on_the_gpu_and_says_where_it_is_new():
    on_card = (axes(driver=driver) for driver in ("580", "590"))
    known = ({}, {"loop": Known()})
    leaks = [result(leak(), cell=c, known=k) for c, k in zip(on_card, known, strict=True)]
    [found] = Report.of(table_of(result(clean()), *leaks), history.EMPTY).leaks
    assert found.blame.startswith("Leaks only on CUDA")
    assert found.blame.endswith("New in lib-1.0-none-580.")


def test_cells_that_differ_on_an_axis_of_a_later_version_are_headed_by_their_ids(
    tmp_path, terminal
):
    cells = [replace(axes(), id=name) for name in ("with-gcc", "with-clang")]
    published(tmp_path, *(result(leak(meter="quota"), cell=cell) for cell in cells))
    assert "1.0<br>CPU<br>with-clang |" in (tmp_path / "summary.md").read_text()
    assert all("1 KiB quota" in text for text in everywhere(tmp_path, terminal))


def test_a_long_suite_is_rolled_up_by_file(tmp_path, terminal):
    tests = [clean(f"a.py::t{n}", file="a.py") for n in range(40)]
    published(tmp_path, result(*tests, leak("a.py::last", file="a.py")))
    for text in everywhere(tmp_path, terminal)[:2]:
        assert ("a.py (40)" in text, "a.py::last" in text, "t17" in text) == (True, True, False)


def test_a_reason_is_no_workflow_command(tmp_path):
    result(clean(), Outcome("b", "skipped", reason="::warning::x")).save(tmp_path)
    command = [sys.executable, "-m", "leakmatrix", "report", tmp_path]
    env = os.environ | {"GITHUB_ACTIONS": "true"}
    printed = subprocess.run(command, env=env, capture_output=True, text=True).stdout
    assert "warning::x" in printed
    assert not [line for line in printed.splitlines() if line.lstrip().startswith("::")]


def test_without_out_it_only_prints(tmp_path, monkeypatch, terminal):
    monkeypatch.chdir(tmp_path)
    path = result(clean()).save(tmp_path)
    assert main(["report", "."]) == 0
    assert "No new leak" in terminal()
    assert list(tmp_path.iterdir()) == [path]


def test_an_ascii_terminal_or_a_closed_pipe_does_not_change_the_exit_code(tmp_path):
    result(clean("café")).save(tmp_path)
    command = [sys.executable, "-m", "leakmatrix", "report", tmp_path]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    assert (done.returncode, rb"caf\xe9" in done.stdout) == (0, True)
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer).returncode == 0
    os.close(writer)


def test_linked_folders_are_read_once(tmp_path):
    result(leak()).save(tmp_path / "elsewhere")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in" / "loop").symlink_to(tmp_path / "in")
    runs, problems = inputs.read([tmp_path / "in"])
    assert (len(runs), problems) == (1, [])


def test_a_lost_job_is_missing_and_a_cell_with_no_runner_is_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result(clean()).save(tmp_path / "results")
    plan = [vars(axes()), {**vars(axes("2.0")), "expected": False, "reason": "no GPU runner"}]
    for cells, code, counts in (
        (plan, 0, {"not-run": 1, "clean": 1}),
        ([*plan, vars(axes("3.0"))], 3, {"missing": 1, "not-run": 1, "clean": 1}),
    ):
        (tmp_path / "plan.json").write_text(json.dumps(cells))
        assert main(["report", "results", "--out", "site", "--expect", "plan.json"]) == code
        assert json.loads((tmp_path / "site" / "table.json").read_text())["counts"] == counts


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["nowhere"], 2, "nowhere does not exist"),
        (["empty"], 3, "empty: it holds no result file"),
        (["empty", "--out", "junk.json"], 2, "--out takes a folder"),
        (["empty", "--expect", "junk.json"], 2, "junk.json is not the output of `plan --json`"),
        (["empty", "--history", "junk.json"], 2, "junk.json has history format 7"),
        (["a.leakmatrix.json"], 3, "has result format 7"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, capsys, arguments, code, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in ("junk.json", "a.leakmatrix.json"):
        (tmp_path / name).write_text('{"format": 7}')
    assert main(["report", *arguments]) == code
    assert words in "".join(capsys.readouterr())


def test_history_tells_new_fixed_and_worse_across_a_gap(tmp_path):
    def changes(day, *outcomes):
        last = tmp_path / str(day - 1) / "history.json"
        published(tmp_path / str(day), result(*outcomes, day=day), history=last)
        runs = json.loads((tmp_path / str(day) / "history.json").read_text())["runs"]
        assert len(runs) == day + 1
        return {change["scenario"]: change["kind"] for change in runs[-1]["changes"]}

    assert changes(0, clean("a"), leak("b"), leak("c"), leak("d"), leak("e")) == {}
    assert changes(1, clean("a"), clean("e", reach={}, blind={"heap": "did not move"})) == {}
    now = leak("a"), clean("b"), leak("c", 4096), leak("d", 1050), leak("e"), leak("f")
    assert changes(2, *now) == {"a": "new", "f": "new", "c": "worse", "b": "fixed"}
    assert "fixed: b in lib-1.0-none" in (tmp_path / "2" / "summary.md").read_text()
    before = (tmp_path / "2" / "history.json").read_bytes()
    published(tmp_path / "2", result(*now, day=2))
    assert (tmp_path / "2" / "history.json").read_bytes() == before


def test_a_history_that_is_named_and_absent_does_not_cost_the_one_in_the_folder(tmp_path):
    for day in range(2):
        published(tmp_path, result(clean(), day=day), history=tmp_path / "mistyped.json")
    assert len(history.load(tmp_path / "history.json").runs) == 2


def test_a_damaged_history_in_the_output_is_kept_and_costs_nothing_else(tmp_path, capsys):
    (tmp_path / "history.json").write_text('{"format": 1, "runs": [')
    assert published(tmp_path, result(clean()))["exit_code"] == 0
    assert "history.json" in capsys.readouterr().err
    assert (tmp_path / "history.json").read_text() == '{"format": 1, "runs": ['


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([result(clean())], "none found"),
        ([result(clean(quick=True))], "none found, quick"),
        ([result(leak())], "1 new leak"),
        ([result(leak(), known={"loop": Known()})], "1 known"),
        ([], "could not tell"),
    ],
)
def test_badge(tmp_path, results, message):
    published(tmp_path, *results)
    assert ElementTree.parse(tmp_path / "badge.svg").findtext("{*}title") == f"leaks: {message}"


def test_markup_stays_text_in_markdown_xml_and_the_terminal(tmp_path, terminal):
    published(tmp_path, *hostile())
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    summary = (tmp_path / "summary.md").read_text()
    page = ElementTree.fromstring(f"<p>{rendered.render(summary).replace('<br>', ' ')}</p>")
    allowed = {"p", "h2", "h3", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "strong"}
    assert {element.tag for element in page.iter()} <= allowed | {"a", "em", "pre", "code"}
    assert {link.get("href")[:20] for link in page.iter("a")} == {"https://example.org/"}
    assert HOSTILE in [cell.text for cell in page.iter("td")]
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert HOSTILE in [case.get("name") for case in cases]
    printed = terminal()
    assert "[red]" in printed
    assert "\x1b" not in printed


def test_a_summary_stays_within_githubs_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(markdown, "MAX_BYTES", 2000)
    published(tmp_path, *showcase())
    summary = (tmp_path / "summary.md").read_bytes()
    assert len(summary) <= 2000
    assert b"only on PoCL 6.0" in summary


def test_a_large_report_keeps_the_gravest_detail(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "DETAIL_BYTES", 9000)
    logs = [replace(o, log="x" * 8000) for o in (clean("a"), leak("b"), leak("c"))]
    [(read, _)], _ = inputs.read([result(*logs).save(tmp_path)])
    kept = [(len(o.log) == 8000, len(o.curves)) for o in read.outcomes]
    assert kept == [(False, 0), (True, 2), (False, 1)]


@pytest.mark.parametrize(
    ("finding", "words"),
    [
        (Finding("heap", 592.4, "bytes", 0, 0), "592 B heap per step"),
        (Finding("heap", 1023.9, "bytes", 0, 0), "1 KiB heap per step"),
        (Finding("device", 549e6, "bytes", 0, 0), "524 MiB device per step"),
        (Finding("fds", 0.02, "count", 0, 0), "0.02 fds per step"),
        (
            Finding("cl-bytes", 2**20, "bytes", 0, 0, "uncollected", 244 * 2**20),
            "1 MiB cl-bytes per step waits for the collector (peak 244 MiB)",
        ),
    ],
)
def test_rates_in_words(finding, words):
    assert units.format_rate(finding) == words


def test_a_report_with_no_cell_does_not_repeat_the_last_runs_changes(tmp_path, terminal):
    published(tmp_path, result(clean()))
    published(tmp_path, result(leak(), day=1))
    assert "Since the last run" in terminal()
    assert main(["report", str(tmp_path / "table.json"), "--out", str(tmp_path)]) == 3
    said = " ".join(terminal().split())
    assert "Since the last run" not in said
    assert "name its folder" in said


def test_recorded_results_beside_a_lost_job_are_not_called_nothing(tmp_path, terminal):
    published(tmp_path, result(clean(), recorded=True), required=[axes()])
    assert "Could not tell: 1 missing, no cell was measured afresh" in terminal()


def test_a_known_leak_does_not_hide_that_its_scenario_failed(tmp_path, terminal):
    published(tmp_path, result(leak(reason="RuntimeError: boom"), known={"loop": Known()}))
    assert "then failed loop in lib-1.0-none RuntimeError: boom" in " ".join(terminal().split())


@pytest.mark.parametrize(("fresh", "code"), [(clean(), 0), (leak(), 1)])
def test_under_a_plan_only_fresh_results_set_the_code(tmp_path, monkeypatch, fresh, code):
    monkeypatch.chdir(tmp_path)
    result(fresh).save(tmp_path / "results")
    result(leak(), cell=axes("0.9"), recorded=True).save(tmp_path / "results")
    (tmp_path / "plan.json").write_text(json.dumps([vars(axes())]))
    assert main(["report", "results", "--expect", "plan.json"]) == code
    assert main(["report", "results"]) == 1


@pytest.mark.parametrize(
    ("leaking", "other", "between"),
    [
        (axes("1.0"), axes("2.0"), "lib --from 1.0 --to 2.0"),
        (axes("1.0"), axes("0.9", "nvidia"), "lib --from 1.0 --to latest"),
        (axes("latest"), axes("0.9"), "lib --from 0.9 --to latest"),
        (axes("."), axes("git+.@main"), "lib --from git+.@main --to HEAD"),
        (axes("."), axes("0.9"), "lib --from git+.@OLDER_COMMIT --to HEAD"),
        (axes(".[test]"), axes("0.9"), "lib --from git+.@OLDER_COMMIT --to HEAD"),
        (axes(icd="pocl-cuda@6.0"), axes(icd="pocl-cuda@7.1"), "pocl-cuda --from 6.0 --to 7.1"),
    ],
)
def test_bisect_is_offered_between_a_leaking_cell_and_a_clean_one(leaking, other, between):
    test = leak("t.py::test_a[x y]", file="t.py")
    results = (
        result(test, cell=leaking, matrix="gpu.yaml"),
        result(clean(test.scenario), cell=other),
    )
    [found] = Report.of(table_of(*results), history.EMPTY).leaks
    assert shlex.split(found.commands["bisect"]) == shlex.split(
        f"leakmatrix bisect 't.py::test_a[x y]' -f gpu.yaml --only cell={leaking.id} "
        f"--library {between}"
    )


def test_explain_is_offered_with_the_lock_that_the_run_had():
    ran = result(leak(), command="leakmatrix run --locked --only cell=c")
    [found] = Report.of(table_of(ran), history.EMPTY).leaks
    assert [name for name, text in found.commands.items() if "--locked" in text] == [
        "rerun",
        "explain",
    ]


def test_the_hints_for_a_comparison_in_an_image_build_on_that_image():
    ran = result(leak(), command="leakmatrix compare abc --image ours")
    [found] = Report.of(table_of(ran), history.EMPTY).leaks
    assert {"ours", "--overlay"} < set(found.commands["explain"].split())
    assert "--image ours" in found.commands["bisect"]


def test_bisect_is_offered_across_a_jump_in_size():
    table = table_of(result(leak(rate=2**20)), result(leak(), cell=axes("0.9")))
    [found] = Report.of(table, history.EMPTY).leaks
    assert found.commands["bisect"].endswith("--from 0.9 --to 1.0")


def test_history_takes_no_coarse_quick_pass_for_a_fix_nor_a_better_meter_for_worse(tmp_path):
    published(tmp_path, result(leak("a"), leak("b", meter="device"), leak("c")))
    now = (
        clean("a", quick=True, reach={"heap": 9000}),
        leak("b", meter="pool"),
        leak("c", meter="fds"),
    )
    published(tmp_path, result(*now, day=1))
    changes = history.load(tmp_path / "history.json").runs[-1].changes
    assert [(change.kind, change.scenario) for change in changes] == [("worse", "c")]
    summary = (tmp_path / "summary.md").read_text()
    assert "could not have seen\n\n- a in lib-1.0-none: it leaked 1 KiB heap per step\n" in summary


TWO = long_leak(heap=1024, fds=1)


def changes_of(folder, *runs):
    """Publish each list of results in turn, and return what each after the first changed."""
    found = []
    for results in runs:
        published(folder, *results)
        stored = (folder / "history.json").read_bytes()
        published(folder, *results)
        assert (folder / "history.json").read_bytes() == stored
        found.append(history.load(folder / "history.json").runs[-1].changes)
    return found[1:]


def kinds_of(folder, *outcomes):
    runs = ([result(outcome, day=day)] for day, outcome in enumerate(outcomes))
    return [" ".join(change.kind for change in each) for each in changes_of(folder, *runs)]


@pytest.mark.parametrize(
    ("outcomes", "kinds"),
    [
        ([long_leak(start=10_000), quick(), long_leak(start=10_000)], ["", ""]),
        ([long_leak(start=10_000), quick(8000), clean()], ["", "fixed"]),
        ([long_leak(start=30_000), clean()], [""]),
        ([long_leak(), quick(), long_leak()], ["fixed", "new"]),
        ([TWO, leak(quick=True, reach={}), TWO], ["", ""]),
        ([long_leak(start=10_000, device=4096), leak(quick=True), quick()], ["worse", ""]),
        ([long_leak(start=10_000), leak(rate=64, quick=True), quick(), clean()], ["", "", "fixed"]),
    ],
)
def test_history_forgets_a_leak_only_for_a_run_that_would_have_shown_it(tmp_path, outcomes, kinds):
    assert kinds_of(tmp_path, *outcomes) == kinds


@pytest.mark.parametrize(
    ("rates", "kind"),
    [
        ({"heap": 9000}, "worse"),
        ({"fds": 1}, "worse"),
        ({"mapped": 1 << 16}, "worse"),
        ({"file-bytes": 1 << 24}, "worse"),
        ({"resident": 1 << 16}, "worse"),
        ({"resident": 1100}, ""),
        ({"resident": 100}, ""),
    ],
)
def test_a_leak_is_worse_on_any_meter_unless_it_shows_the_same_bytes(tmp_path, rates, kind):
    before = {"device": 1 << 20, "heap": 1024}
    assert kinds_of(tmp_path, long_leak(**before), long_leak(**before | rates)) == [kind]


def test_a_run_keeps_the_rate_of_every_meter_and_a_change_names_each(tmp_path):
    before, now = long_leak(device=1 << 20, heap=64), long_leak(device=1 << 20, heap=640, fds=1)
    [[change]] = changes_of(tmp_path, [result(before)], [result(now, day=1)])
    assert change.detail == "640 B heap per step, 1 fds per step; was 64 B heap per step"
    run = history.load(tmp_path / "history.json").runs[-1]
    assert [rate[0] for rate in run.rates[axes().id]["loop"]] == ["device", "heap", "fds"]


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("inside", [{}, {"python": "3.13.0"}])
def test_a_column_keeps_its_history_when_its_name_changes(tmp_path, recorded, inside):
    old = result(long_leak(start=10_000), recorded=recorded)
    first, second, third = (result(quick(), day=day, inside=inside) for day in (1, 2, 3))
    gained = [old], [old, first], [old, second]
    assert changes_of(tmp_path / "gained", *gained) == [(), ()]
    again = result(long_leak(start=10_000), day=4)
    assert changes_of(tmp_path / "lost", [old, third], [again]) == [()]


def test_settings_side_by_side_have_a_history_each(tmp_path, terminal):
    def on(machine, outcome, day):
        return result(outcome, day=day, inside={"machine": machine})

    late = long_leak(start=10_000)
    [first], second, [third] = changes_of(
        tmp_path,
        [on("x86_64", clean(), 0)],
        [on("x86_64", clean(), 1), on("aarch64", late, 1)],
        [on("aarch64", quick(), 2)],
        [on("x86_64", leak(), 3), on("aarch64", late, 3)],
    )
    assert (first.cell, second) == ("lib-1.0-none (architecture aarch64)", ())
    assert (third.cell, third.kind) == ("lib-1.0-none (architecture x86_64)", "new")
    assert third.detail.endswith("was clean")
    assert "could not have seen" in terminal()


def test_a_file_that_fails_to_load_is_rerun_without_a_scenarios_name(tmp_path, terminal):
    published(tmp_path, result(Outcome("loops", "error", file="s/loops.py")))
    assert "$ leakmatrix run --only cell=lib-1.0-none\n" in terminal()


@pytest.mark.parametrize(
    ("outcomes", "kinds"),
    [
        ([leak(quick=True, reach={}), long_leak(heap=1024, fds=1)], [""]),
        ([leak(quick=True), together(long_leak(), long_leak(start=10_000, fds=1))], [""]),
        ([leak(quick=True), long_leak(heap=1024, fds=1)], ["worse"]),
        ([leak(quick=True), long_leak(heap=9000)], ["worse"]),
    ],
)
def test_a_leak_is_not_worse_for_being_measured_in_full(tmp_path, outcomes, kinds):
    assert kinds_of(tmp_path, *outcomes) == kinds


def test_a_large_report_prints_a_short_answer_with_each_cause_once(tmp_path, terminal):
    def error(n):
        reason = f"fixture 'benchmark' not found for test_{n} in tests/test_part{n}.py"
        name, log = f"tests/test_part{n}.py::test_{n}", "a line of the log\n" * 40
        return Outcome(name, "error", file=f"tests/test_part{n}.py", reason=reason, log=log)

    other = Outcome("other", "error", reason="fixture 'tmp' not found")
    cleans = (clean(f"fine_{n}") for n in range(166))
    published(tmp_path, result(*map(error, range(33)), other, *cleans))
    printed = terminal()
    assert len(printed.splitlines()) < 50
    assert printed.count("'benchmark'") == printed.count("'tmp'") == 1
    assert "fixture 'benchmark' not found for <scenario> in <file>" in printed
    assert printed.splitlines()[-1] == "Could not tell: 34 errors (exit code 3)"


@pytest.mark.parametrize(
    "name", ["index.html", "summary.md", "badge.svg", "table.json", "junit.xml", "history.json"]
)
def test_a_file_of_the_users_stops_the_report_before_it_writes(tmp_path, capsys, name):
    path, mine = result(clean()).save(tmp_path / "in"), tmp_path / "docs" / name
    mine.parent.mkdir()
    mine.write_text("mine")
    assert main(["report", str(path), "--out", str(mine.parent)]) == 2
    assert str(mine) in capsys.readouterr().err
    assert [file.read_text() for file in mine.parent.iterdir()] == ["mine"]
