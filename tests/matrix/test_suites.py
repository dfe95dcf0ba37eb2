import pytest
from trees import write

from leakmatrix.commands._target import Target
from leakmatrix.errors import UsageError
from leakmatrix.matrix.loader import load

GTEST = "{kind: gtest, build: make, path: out/t}"


def cells(folder, library):
    write(
        folder, {"matrix.yaml": f"libraries:\n  it: {{{library}}}", "old/Makefile": "", "s.py": ""}
    )
    return load(folder / "matrix.yaml").cells


@pytest.mark.parametrize(
    "keys",
    [
        "",
        "package: none,",
        "versions: [.],",
        "package: it, versions: [.],",
        "package: none, versions: [dev],",
    ],
)
def test_a_library_with_suites_need_not_be_a_python_package(tmp_path, keys):
    [cell] = cells(tmp_path, f"{keys} suites: [{GTEST}]")
    assert (cell.packages, [suite.path for suite in cell.suites]) == ((), [tmp_path / "out/t"])


def test_each_version_builds_its_own_tree(tmp_path):
    here, old, commit = cells(tmp_path, f"versions: [., old, git+.@v1], suites: {GTEST}")
    assert [cell.suites[0].folder for cell in (here, old)] == [tmp_path, tmp_path / "old"]
    assert (old.suites[0].path, commit.suites[0].source.ref) == (tmp_path / "old/out/t", "v1")


@pytest.mark.parametrize(
    ("suites", "message"),
    [
        ("{path: t}", "needs a `kind`"),
        ("{kind: gtset, path: t}", "did you mean 'gtest'"),
        ("{kind: pytest}", "under `tests`"),
        ("{kind: gtest}", "needs a `path`"),
        ("{kind: gtest, build: make, path: /opt/t}", "its own copy"),
        ("{kind: go}, {kind: Go test, path: ./...}", "two suites have the path"),
    ],
)
def test_a_mistake_has_its_line(tmp_path, suites, message):
    with pytest.raises(UsageError, match=rf"matrix.yaml:2: .*{message}"):
        cells(tmp_path, f"suites: [{suites}]")


@pytest.mark.parametrize(
    ("target", "scenario", "found"),
    [
        ("out/t", None, [("gtest out/t", None)]),
        ("./out/t::A.B", None, [("gtest out/t", "out/t::A.B")]),
        ("out/t", "out/t::A.B", [("gtest out/t", "out/t::A.B")]),
        ("A.B", None, [("gtest out/t", "A.B"), ("go ./...", "A.B")]),
        ("s", None, [(None, "s")]),
    ],
)
def test_a_target_among_suites(tmp_path, target, scenario, found):
    [cell] = cells(tmp_path, f"package: none, scenarios: s.py, suites: [{GTEST}, {{kind: go}}]")
    targets = Target.parse(target, scenario).in_cell(cell)
    assert [(each.suite, each.name) for each in targets] == found
