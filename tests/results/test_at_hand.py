"""What lies beside the results: a matrix, a plan, or the marker of a stopped run."""

import json
import re

import pytest
from reports.made_up import axes, clean, leak, result, shown, whole

from leakmatrix.cli import main
from leakmatrix.commands._publish import publish
from leakmatrix.matrix.loader import load
from leakmatrix.results import store
from leakmatrix.results.store import Known


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()
    (tmp_path / "loop.py").write_text("def step(): pass")


def matrix(folder, known="[]", name="matrix.yaml", libraries=("lib",)):
    """Write a matrix, and give its cells."""
    rows = ", ".join(f"{each}: {{versions: ['1.0'], scenarios: loop.py}}" for each in libraries)
    (folder / name).write_text(f"icds: [none]\nlibraries: {{{rows}}}\nknown-leaks: {known}")
    return [cell.axes for cell in load(folder / name).cells]


def report(folder, *arguments):
    main(["report", *map(str, arguments), "--out", str(folder / ".site")])
    return json.loads((folder / ".site/table.json").read_bytes())


@pytest.mark.parametrize(
    ("stored", "today", "status"),
    [
        ({}, "[{scenario: loop, up-to: {heap: 2 KiB}}]", "known"),
        ({"loop": Known()}, "[{scenario: loop, up-to: {heap: 10 B}}]", "leak"),
        ({"loop": Known()}, "[]", "leak"),
    ],
)
def test_known_is_decided_by_todays_matrix(tmp_path, monkeypatch, stored, today, status):
    [cell] = matrix(tmp_path, today)
    result(leak(), cell=cell, known=stored).save(tmp_path / "reports/recorded")
    monkeypatch.chdir("/")
    assert report(tmp_path, tmp_path / "reports/recorded")["counts"] == {status: 1}


def test_each_cell_is_served_by_its_own_matrix_and_libraries_keep_their_order(tmp_path):
    cells = matrix(tmp_path, libraries=("zlib", "meters"))
    cells += matrix(tmp_path, "[{scenario: loop}]", "matrix-cuda.yaml", ("cuda",))
    for cell in (*cells, axes(library="gone")):
        name = "matrix-cuda.yaml" if cell.library == "cuda" else "matrix.yaml"
        result(leak(), cell=cell, known={"loop": Known()}, matrix=name).save(tmp_path / "out")
    rows = [(row["library"], row["status"]) for row in report(tmp_path, "out")["results"]]
    assert rows == [("cuda", "known"), ("zlib", "leak"), ("meters", "leak"), ("gone", "known")]


def test_a_library_with_a_section_stands_apart_after_the_others(tmp_path, capsys):
    cells = matrix(tmp_path, "[{scenario: loop}]", libraries=("planted", "real"))
    text = (tmp_path / "matrix.yaml").read_text()
    (tmp_path / "matrix.yaml").write_text(text.replace("planted: {", "planted: {section: Meters, "))
    for cell in cells:
        result(leak(), cell=cell).save(tmp_path / "out")
    report(tmp_path, "out")
    summary, page = ((tmp_path / ".site" / n).read_text() for n in ("summary.md", "index.html"))
    assert re.findall("^#+ (.*)", summary, re.MULTILINE)[1:] == ["real", "Meters", "planted"]
    assert re.findall(r'library-(\w+)">\n|>(Meters)</h2', page) == [
        *(("real", ""), ("", "Meters"), ("planted", ""))
    ]
    assert re.search(r"Known leaks\n  real: .*Meters\n  planted: ", capsys.readouterr().out, re.S)


def test_a_result_is_judged_by_the_file_that_it_names(tmp_path):
    [cell] = matrix(tmp_path, "[{scenario: loop}]", "other.yaml")
    matrix(tmp_path)
    result(leak(), cell=cell, matrix="other.yaml").save(tmp_path / "out")
    assert report(tmp_path, "out", "-f", "other.yaml")["exit_code"] == 0
    (tmp_path / "matrix.yaml").write_text("libraries: [")
    assert main(["report", "out", "-f", "other.yaml"]) == 0
    assert main(["report", "out", "-f", "matrix.yaml"]) == 2


def test_an_entry_that_covers_nothing_is_named(tmp_path, capsys):
    [cell] = matrix(tmp_path, "[{scenario: loop}, {scenario: [loop, renamed]}]")
    result(leak(), cell=cell, narrowed="--only scenario=loop").save(tmp_path / "out")
    assert report(tmp_path, "out")["unused_known_leaks"] == []
    result(leak(), cell=cell, day=1).save(tmp_path / "out")
    [line] = report(tmp_path, "out")["unused_known_leaks"]
    assert "entry 2 of known-leaks: no scenario is named 'renamed'" in line
    assert "cover nothing" in capsys.readouterr().out


def test_what_a_stopped_run_left_is_not_its_result(tmp_path):
    earlier = result(clean("a"), leak(), known={"loop": Known()}, run="first")
    path = earlier.save(tmp_path / "out")
    assert report(tmp_path, "out")["exit_code"] == 0
    store.marker_of(path).write_text("second")
    assert report(tmp_path, "out")["counts"] == {"missing": 1, "known": 1}
    assert report(tmp_path, path)["exit_code"] == 3
    result(clean("a"), run="second", day=1).save(tmp_path / "out")
    assert report(tmp_path, "out")["exit_code"] == 0
    (tmp_path / "out/other.unfinished").write_text("second")
    assert "stopped before it measured" in report(tmp_path, "out")["problems"][0]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"pipeline": "7"}, 0),
        ({"pipeline": "6"}, 3),
        ({}, 3),
        ({"pipeline": "7", "narrowed": "-k a"}, 3),
    ],
)
def test_a_plan_takes_only_whole_results_of_its_own_ci_run(tmp_path, fields, code):
    (tmp_path / "plan.json").write_text(json.dumps([vars(axes()) | {"pipeline": "7"}]))
    result(clean(), **fields).save(tmp_path / "out")
    assert report(tmp_path, "out", "--expect", "plan.json")["exit_code"] == code


@pytest.mark.parametrize("other", [{"pipeline": "8"}, {"pipeline": "7", "recorded": True}])
def test_no_later_result_from_elsewhere_clears_the_leak_of_a_plans_job(tmp_path, other):
    (tmp_path / "plan.json").write_text(json.dumps([vars(axes()) | {"pipeline": "7"}]))
    result(leak(), clean("b"), pipeline="7").save(tmp_path / "out")
    result(clean(), day=1, **other).save(tmp_path / "out/other")
    assert report(tmp_path, "out", "--expect", "plan.json")["exit_code"] == 1


def test_results_beside_a_run_are_shown_and_decide_nothing(tmp_path):
    recorded = result(leak(), cell=axes("0.9"), recorded=True)
    assert publish([result(clean()).save(tmp_path)], tmp_path, more=shown(recorded)) == 0
    assert json.loads((tmp_path / "table.json").read_bytes())["counts"] == {"leak": 1, "clean": 1}
    assert list(json.loads((tmp_path / "history.json").read_bytes())["last"]) == [axes().id]


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (leak(), "1 new leak in recorded results"),
        (whole("error"), "none found, 1 error, with recorded results"),
        (clean(), "none found, with recorded results"),
    ],
)
def test_the_badge_counts_what_stands_beside_a_run_and_the_report_reads_back(
    tmp_path, outcome, message
):
    out, recorded = tmp_path / "out", result(outcome, cell=axes("0.9"), recorded=True)
    assert publish([result(clean()).save(out / "cells")], out, more=shown(recorded)) == 0
    assert f"<title>leaks: {message}</title>" in (out / "badge.svg").read_text()
    assert report(tmp_path, out)["exit_code"] == 0
    assert (tmp_path / ".site/badge.svg").read_text() == (out / "badge.svg").read_text()


def test_a_recorded_leak_that_is_asked_for_fails_the_report(tmp_path):
    out, recorded = tmp_path / "out", result(leak(), cell=axes("0.9"), recorded=True)
    publish([result(clean()).save(out / "cells")], out, more=shown(recorded))
    recorded.save(tmp_path / "recorded")
    assert report(tmp_path, out, "recorded")["exit_code"] == 1
    assert main(["report", ".site"]) == 1
