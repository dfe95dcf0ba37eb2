"""What each release stored opens whole. The samples are its own, and are never edited."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from reports.made_up import clean, long_leak, published, quick, result

from leakmatrix.bisect import answers
from leakmatrix.cli import main
from leakmatrix.compare.kept import KEPT
from leakmatrix.environments import lockfile
from leakmatrix.environments.bundle import Bundle
from leakmatrix.environments.recipe import Recipe
from leakmatrix.errors import UsageError
from leakmatrix.matrix.loader import load
from leakmatrix.reports.table_json import result_row
from leakmatrix.results import history, ownership, store, upgrades

FIRST, SECOND = (Path(__file__).parent / name for name in ("0.1.0", "0.2.0"))
RESULT = "markupsafe_3.0.2_none.leakmatrix.json"
# Each release's project, its output folder, and its result.
RELEASES = {
    "0.1.0": (FIRST, FIRST, FIRST / RESULT),
    "0.2.0": (SECOND, SECOND / "out", SECOND / "out/cells" / RESULT),
}
each_release = pytest.mark.parametrize(
    ("project", "out", "stored"), RELEASES.values(), ids=RELEASES
)
each_project = pytest.mark.parametrize("project", [FIRST, SECOND], ids=RELEASES)


def read(path):
    return json.loads(path.read_bytes())


def report(tmp_path, *arguments):
    code = main(["report", *map(str, arguments), "--out", str(tmp_path / "out")])
    return code, read(tmp_path / "out/table.json")


def holds(new, old):
    """Whether `new` has every value of `old`. It may have further fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@each_release
@pytest.mark.parametrize("xml", [False, True])
def test_results_give_the_table_that_they_gave(tmp_path, project, out, stored, xml):
    copy = shutil.copy(out / "junit.xml" if xml else stored, tmp_path)
    code, table = report(tmp_path, copy, "--expect", project / "plan.json")
    assert (code, table["counts"]) == (0, {"known": 1, "clean": 1})
    assert holds(table, read(out / "table.json"))


@each_release
def test_a_result_keeps_every_field_and_gains_onsets_and_reaches(project, out, stored):
    loaded = store.load(stored)
    assert holds(json.loads(store.RESULT.encode(loaded)), read(stored) | {"format": 2})
    flat, keeps = (next(o for o in loaded.outcomes if o.scenario == n) for n in ("flat", "keeps"))
    assert loaded.matrix == "matrix.yaml"
    assert 0 < keeps.findings[0].onset < keeps.steps / 10
    assert (flat.reach["device"], flat.reach["cl-objects"]) == (0, 0)
    assert 0 < keeps.reach["fds"] < 0.001
    assert ("files" in keeps.reach) == ("pool" in flat.reach) == (project == SECOND)


def test_junit_keeps_what_was_missing_recorded_or_another_tools(tmp_path):
    code, table = report(tmp_path, shutil.copy(SECOND / "lost-job.xml", tmp_path))
    assert (code, table["counts"]) == (3, {"missing": 1, "known": 1, "clean": 1, "passed": 1})
    assert read(tmp_path / "out/history.json")["last"] == {}  # recorded ones were only shown


@each_release
def test_an_output_folder_and_its_history_go_on(tmp_path, project, out, stored):
    shutil.copytree(out, tmp_path / "out")
    old = store.load(stored)
    flat = next(outcome for outcome in old.outcomes if outcome.scenario == "flat")
    fixed = (flat, replace(flat, scenario="keeps"))
    later = replace(old, date=old.date.replace(year=2030), outcomes=fixed).save(tmp_path)
    assert report(tmp_path, later)[0] == 0
    *earlier, last = read(tmp_path / "out/history.json")["runs"]
    for run, was in zip(earlier, read(out / "history.json")["runs"], strict=True):
        assert holds(run, {key: was[key] for key in ("date", "commit", "counts")})
    assert [(each["kind"], each["scenario"]) for each in last["changes"]] == [("fixed", "keeps")]


def test_a_history_keeps_its_changes_rates_and_onsets():
    past, cell = history.load(SECOND / "out/history.json"), "markupsafe_3.0.2_none"
    assert [change.kind for run in past.runs for change in run.changes] == ["new", "fixed"]
    rates = {name: [rate[:2] for rate in each] for name, each in past.runs[0].rates[cell].items()}
    assert rates == {"keeps": [("heap", 1064.141), ("resident", 1062.478)], "flat": []}
    findings = [(f.meter, f.per_step, f.onset) for f in past.last[cell]["keeps"].findings]
    assert findings == [("heap", 1064.1, 1247), ("resident", 1064.01, 12470)]
    assert (past.last[cell]["flat"], past.seen[cell]["Python"]) == (None, "3.12.15")


@pytest.mark.parametrize(("later", "kinds"), [(quick(8000), []), (clean(), ["fixed"])])
def test_only_a_full_run_fixes_a_leak_whose_onset_is_not_on_record(tmp_path, later, kinds):
    shutil.copy(FIRST / "history.json", tmp_path)
    old = store.load(FIRST / RESULT)
    published(tmp_path, result(replace(later, scenario="keeps"), cell=old.cell, day=400))
    assert [c.kind for c in history.load(tmp_path / "history.json").runs[-1].changes] == kinds


@pytest.mark.parametrize(
    ("start", "warm_up", "onset"),
    [
        (0, 0, 400),
        (0, 1 << 24, 4000),
        (3000, 0, 6000),
        (10_000, 0, 14_000),
        (10_000, 1024 * 10_000, 14_000),
        (None, 0, 96_000),
    ],
)
def test_an_onset_is_read_from_the_curve_or_else_is_the_last_step(start, warm_up, onset):
    leak = json.loads(store.RESULT.encode(result(long_leak(start or 0))))["outcomes"][0]
    [curve] = leak["curves"]
    curve["values"][1:] = [value + warm_up for value in curve["values"][1:]]
    leak["curves"] = [] if start is None else [curve]
    assert upgrades.outcome(leak)["findings"][0]["onset"] == onset


@pytest.mark.parametrize("damage", [{"outcomes": 3}, {"outcomes": [{}]}, {"command": None}])
def test_a_damaged_old_file_is_named(damage):
    with pytest.raises(UsageError, match="old is not a whole result file"):
        store.RESULT.convert(read(FIRST / RESULT) | damage, "old")


def test_a_result_of_the_first_release_says_what_latest_and_its_icd_became():
    old = read(FIRST / RESULT)
    old["cell"] |= {"version": "latest", "icd": "pocl-pthreads"}
    old["identity"]["platform"] = "Portable Computing Language OpenCL 3.0 PoCL 7.1  Linux"
    assert store.RESULT.convert(old, "old").resolved == {"version": "3.0.2", "icd": "7.1"}


def test_a_token_that_an_earlier_release_stored_is_not_published_again(tmp_path):
    url, old = "git+https://MARKER123456@example.org/r.git@main", read(FIRST / RESULT)
    old["cell"]["version"], past = url, read(SECOND / "out/history.json")
    old["outcomes"][0] |= {"log": f"cloning {url}", "link": "https://example.org/?id=1"}
    past["runs"][1]["changes"][0]["detail"] += f"; version was {url}"
    for name, fields in ((RESULT, old), ("past.json", past)):
        (tmp_path / name).write_text(json.dumps(fields))
    _, table = report(tmp_path, tmp_path / RESULT, "--history", tmp_path / "past.json")
    assert table["results"][0]["version"] == "git+https://example.org/r.git@main"
    assert store.load(tmp_path / RESULT).outcomes[0].link == "https://example.org/?id=1"
    assert [f.name for f in (tmp_path / "out").iterdir() if "MARKER" in f.read_text()] == []


def test_a_meter_or_an_axis_of_a_later_version_loads(tmp_path):
    text = (FIRST / RESULT).read_text().replace('"heap"', '"quota"')
    (tmp_path / RESULT).write_text(text.replace('"library":', '"compiler":"gcc","library":'))
    _, table = report(tmp_path, tmp_path / RESULT)
    [leak] = [row for row in table["results"] if row["verdict"] == "leak"]
    assert leak["findings"][0]["meter"] == "quota"


@pytest.mark.parametrize("name", ["comment.md", "report.md", "reproduce.py.txt"])
def test_what_compare_and_explain_wrote_may_be_replaced(tmp_path, name):
    copy = shutil.copy(SECOND / "for-people" / name, tmp_path / name.removesuffix(".txt"))
    assert ownership.is_ours(copy)


@each_project
def test_a_lock_still_covers_its_matrix(project):
    matrix = load(project / "matrix.yaml")
    pins = lockfile.load(matrix).pins[Recipe.of(matrix.cells[0]).key]
    assert pins.pip == ("markupsafe==3.0.2",)


@each_project
def test_a_bundle_still_holds_its_cell(tmp_path, project):
    shutil.copy(project / "bundle.json", tmp_path)
    [cell] = load(project / "matrix.yaml").cells
    assert Bundle(tmp_path).plan(Recipe.of(cell)).pins.pip == ("markupsafe==3.0.2",)


@pytest.mark.parametrize(("name", "keys"), read(FIRST / "recipe-keys.json").items())
def test_the_keys_of_stored_results_and_locks_stay(name, keys):
    cells = load(FIRST / f"suite-{name}.yaml").cells
    assert {cell.axes.id: Recipe.of(cell).key for cell in cells} == keys


def test_a_kept_baseline_has_its_leak():
    [work] = KEPT.load(SECOND / "baseline.json").outcomes
    assert (work.scenario, work.steps, work.findings[0].per_step) == ("work", 361_979, 1064.171)
    assert 0 < work.findings[0].onset < work.steps
    assert 0 < work.reach["fds"] < 0.001


def test_an_answer_of_bisect_is_recalled(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKMATRIX_CACHE", str(shutil.copytree(SECOND / "cache", tmp_path / "c")))
    answer = answers.recall(SECOND / "escape.py", "escape")
    assert answer.startswith("escape starts to leak at markupsafe 2.1.0\n")


def test_check_and_bisect_still_print_every_field_of_a_result():
    outcome = next(o for o in store.load(RELEASES["0.2.0"][2]).outcomes if o.findings)
    row = result_row(outcome)
    for old in (*read(SECOND / "check.json"), *read(SECOND / "bisect.json")["results"]):
        assert row.keys() >= old.keys()
        assert all(row["findings"][0].keys() >= finding.keys() for finding in old["findings"])


def test_a_trace_has_its_readings():
    rows = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/verdict_traces.py"))["rows"]
    *earlier, (step, reading, _) = rows(SECOND / "trace.json.gz")
    assert (len(earlier), step, reading["heap"]) == (44, 2793, 6_638_592)
