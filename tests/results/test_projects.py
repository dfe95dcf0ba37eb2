"""Several matrices whose cells have the same ids: none may excuse another's leak."""

import json
import shutil
from pathlib import Path

import pytest
from reports.made_up import clean, leak, result, shown

from leakmatrix.cli import main
from leakmatrix.commands._publish import publish
from leakmatrix.matrix.loader import load
from leakmatrix.results.store import Known

LISTED = "[{scenario: loop}]"
BROKEN = "[{scenario: loop, up-to: {haep: 1 KiB}}]"


def write(file, known="[]"):
    file = Path(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    (file.parent / "loop.py").write_text("def step(): pass")
    library = "{lib: {versions: ['1.0'], scenarios: loop.py}}"
    file.write_text(f"icds: [none]\nlibraries: {library}\nknown-leaks: {known}")


@pytest.fixture(autouse=True)
def top(tmp_path, monkeypatch):
    """A repository in which `a` lists the leak, and `b` does not."""
    (tmp_path / "top/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "top")
    write("a/matrix.yaml", LISTED)
    write("b/matrix.yaml")
    write(tmp_path / ".model/matrix.yaml")
    return tmp_path / "top"


@pytest.fixture
def made(tmp_path):
    [cell] = load(tmp_path / ".model/matrix.yaml").cells

    def make(outcome=None, matrix="matrix.yaml", **fields):
        return result(outcome or leak(), cell=cell.axes, matrix=matrix, **fields)

    return make


@pytest.fixture
def report(tmp_path):
    def statuses(*arguments):
        main(["report", *map(str, arguments), "--out", str(tmp_path / "site")])
        rows = json.loads((tmp_path / "site/table.json").read_bytes())["results"]
        return {row["seen"].get("matrix"): row["status"] for row in rows}

    return statuses


BOTH = {"a/matrix.yaml": "known", "b/matrix.yaml": "leak"}


@pytest.mark.parametrize("named", ["", "-f a/matrix.yaml", "-f a/matrix.yaml -f b/matrix.yaml"])
def test_a_result_with_no_project_is_judged_by_the_matrix_above_it(made, report, named):
    made(day=1).save(Path("a/out"))
    made().save(Path("b/out"))
    assert report(".", *named.split()) == BOTH


@pytest.mark.parametrize("out", ["out", "a/out", "a/reports/recorded", "../artifacts"])
def test_a_result_that_names_its_folder_is_judged_there(top, made, report, monkeypatch, out):
    write("matrix.yaml", LISTED)
    for project in "ab":
        made(project=project, known={"loop": Known()}).save(top / out / f"of {project}")
    monkeypatch.chdir("a")
    assert report(top / out) == BOTH
    shutil.copy(top.parent / "site/junit.xml", top / "copy.xml")
    assert report(top / "copy.xml") == BOTH


@pytest.mark.parametrize(
    ("repositories", "projects"), [(".", "ab"), (".", ("", "")), ("ab", ".."), ("", ("", ""))]
)
@pytest.mark.parametrize(("outcome", "status"), [(clean(), "clean"), (leak(), "known")])
def test_one_projects_result_does_not_replace_anothers_leak(
    made, report, repositories, projects, outcome, status
):
    Path(".git").rmdir()
    for folder in repositories:
        Path(folder, ".git").mkdir()
    made(outcome, day=1, project=projects[0]).save(Path("a/out"))
    made(project=projects[1]).save(Path("b/out"))
    assert report(".") == {"a/matrix.yaml": status, "b/matrix.yaml": "leak"}


def test_of_two_named_matrices_that_both_fit_each_must_list_the_leak(made, capsys):
    made().save(Path("out"))
    arguments = ["report", "out", "-f", "a/matrix.yaml", "-f", "b/matrix.yaml"]
    assert main(arguments) == 1
    assert "name its own matrix with -f" in capsys.readouterr().err
    assert main(arguments[:4]) == 0
    write("b/matrix.yaml", LISTED)
    assert main(arguments) == 0


@pytest.mark.parametrize(
    ("out", "fields"),
    [("../out", {}), ("../../out", {}), ("../../out", {"project": "a"})],
)
@pytest.mark.parametrize(
    ("then", "today", "code"), [({}, LISTED, 1), ({"loop": Known()}, "[]", 1), (None, LISTED, 0)]
)
def test_the_matrix_here_can_only_make_a_leak_new(
    made, monkeypatch, out, fields, then, today, code
):
    write("a/matrix.yaml", today)
    monkeypatch.chdir("a")
    made(known={"loop": Known()} if then is None else then, **fields).save(Path(out))
    assert main(["report", out]) == code


def test_what_a_project_has_recorded_is_its_own_wherever_it_was_measured(made, report):
    made(project="before it moved").save(Path("a/reports/recorded/h200"))
    assert report("a/reports/recorded") == {"a/matrix.yaml": "known"}


@pytest.mark.parametrize("fields", [{}, {"project": "b"}])
@pytest.mark.parametrize(("own", "named"), [("[]", LISTED), (LISTED, "[]")])
def test_another_named_matrix_can_only_make_a_leak_new(made, fields, own, named):
    write("b/matrix.yaml", own)
    write("b/matrix-gpu.yaml", named)
    made(**fields).save(Path("b/out"))
    assert main(["report", "b/out", "-f", "b/matrix-gpu.yaml"]) == 1
    both = main(["report", "b/out", "-f", "b/matrix-gpu.yaml", "-f", "b/matrix.yaml"])
    assert both == (0 if own == LISTED else 1)


def test_a_matrix_judges_a_cell_that_it_has_dropped(made):
    Path("a/matrix.yaml").write_text(Path("a/matrix.yaml").read_text().replace("1.0", "2.0"))
    made().save(Path("a/out"))
    assert main(["report", "a/out"]) == 0
    assert main(["report", "a/out", "-f", "a/matrix.yaml"]) == 0


def test_a_result_beside_a_run_is_not_judged_by_the_runs_matrix(made):
    write("a/matrix-gpu.yaml")
    more = shown(
        made(matrix="matrix-gpu.yaml", recorded=True), Path("a/reports/recorded").resolve()
    )
    fresh = made(clean("other")).save(Path("out"))
    publish([fresh], Path("out"), matrices=[load("a/matrix.yaml")], more=more)
    assert json.loads(Path("out/table.json").read_bytes())["counts"] == {"leak": 1, "clean": 1}


@pytest.mark.parametrize(
    ("out", "fields"),
    [("out", {}), ("../out", {"project": "a"}), ("../out", {})],
)
def test_a_broken_matrix_fails_the_report_and_leaves_the_last_one(
    made, capsys, monkeypatch, out, fields
):
    monkeypatch.chdir("a")
    made(known={"loop": Known()}, **fields).save(Path(out))
    assert main(["report", out, "--out", "site"]) == 0
    before = {file: file.read_bytes() for file in Path("site").iterdir()}
    write("matrix.yaml", BROKEN)
    assert main(["report", out, "--out", "site"]) == 2
    assert "matrix.yaml:3: unknown key 'haep'" in " ".join(capsys.readouterr().err.split())
    assert {file: file.read_bytes() for file in Path("site").iterdir()} == before


@pytest.mark.parametrize("fields", [{}, {"project": "a"}])
def test_a_broken_file_that_no_result_came_from_costs_nothing(made, fields):
    for file in ("matrix.yaml", "b/matrix.yaml", "a/matrix-draft.yaml"):
        write(file, BROKEN)
    made(**fields).save(Path("a/out"))
    assert main(["report", "a/out"]) == 0


@pytest.mark.parametrize(("out", "code"), [("out", 1), ("reports/recorded", 0)])
def test_a_result_with_no_project_may_be_of_one_below_the_matrix_above_it(made, out, code):
    write("matrix.yaml", LISTED)
    made().save(Path(out))
    assert main(["report", out]) == code


def test_a_named_matrix_does_not_adopt_a_cell_that_another_has(made, monkeypatch):
    monkeypatch.chdir("a")
    write("matrix-gpu.yaml")
    Path("matrix.yaml").write_text(Path("matrix.yaml").read_text().replace("1.0", "2.0"))
    made(matrix="matrix-gpu.yaml").save(Path("../out"))
    assert main(["report", "../out", "-f", "matrix.yaml"]) == 1


@pytest.mark.parametrize("above", ["[]", BROKEN])
def test_a_named_matrix_in_a_subfolder_judges_what_was_downloaded_above_it(made, above):
    write("b/matrix.yaml", above)
    write("b/ci/leaks.yaml", LISTED)
    made(matrix="leaks.yaml", known={"loop": Known()}).save(Path("b/artifacts"))
    assert main(["report", "b/artifacts", "-f", "b/ci/leaks.yaml"]) == 0
