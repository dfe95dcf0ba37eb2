import shutil

import pytest
from environments.projects import commit
from trees import git, write

from leakmatrix.environments.commits import check_out, commit_of, date_of, file_at
from leakmatrix.environments.recipe import Recipe
from leakmatrix.environments.worktree import snapshot
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import GitRef
from leakmatrix.matrix.loader import load

pytestmark = pytest.mark.usefixtures("cache")

FILES = {"setup.py": "", "src/a.c": "1", ".gitignore": "*.log\n"}


def digest(tree):
    return snapshot(tree).digest()


@pytest.fixture(params=["git", "plain", "ignored by an outer repository"])
def tree(request, tmp_path):
    tree = write(tmp_path / "outer" / "my tré", FILES)
    if request.param == "git":
        commit(tree, FILES)
    elif request.param != "plain":
        commit(tree.parent, {".gitignore": "my*\n"})
    return tree


@pytest.mark.parametrize("name", ["src/a.c", "src/new.h", "src/build/x.c", "dist/__init__.py"])
def test_an_uncommitted_or_untracked_edit_changes_the_digest(tree, name):
    before = digest(tree)
    assert digest(write(tree, {name: "2"})) != before


def test_a_deleted_file_changes_the_digest(tree):
    before = digest(tree)
    (tree / "src/a.c").unlink()
    assert digest(tree) != before


def test_an_edit_behind_a_link_changes_the_digest(tree, tmp_path):
    (tree / "vendor").symlink_to(write(tmp_path / "vendor", {"b.c": "1"}))
    (tree / "src/loop").symlink_to(tree)
    before = digest(tree)
    write(tmp_path / "vendor", {"b.c": "2"})
    assert digest(tree) != before


def test_what_tools_leave_behind_neither_counts_nor_is_copied(tree, tmp_path):
    before = digest(tree)
    left = ["build/lib/a.so", "a.egg-info/x", "src/a.o", "a.cpython-312-x86_64-linux-gnu.so"]
    left += ["env/pyvenv.cfg", "reports/latest/table.json", "reports/latest/junit.xml"]
    assert digest(write(tree, dict.fromkeys(left, ""))) == before
    copy = snapshot(tree).copy(tmp_path / "copy")
    assert not any((copy / name).exists() for name in left)


def test_a_committed_build_product_is_older_than_its_source(tmp_path):
    commit(tree := tmp_path / "tree", {**FILES, "build/lib/a.so": ""})
    copy = snapshot(tree).copy(tmp_path / "copy")
    assert (copy / "build/lib/a.so").stat().st_mtime < (copy / "src/a.c").stat().st_mtime - 3600


def test_the_tree_is_only_read(tree, tmp_path):
    def dates():
        return {path: path.stat().st_mtime_ns for path in tree.parent.rglob("*")}

    write(tree, {"src/a.c": "2"})
    before = dates()
    snapshot(tree).copy(tmp_path / "copy")
    assert dates() == before


def test_an_edit_during_the_build_is_not_filed_under_the_old_digest(tree, tmp_path):
    before = snapshot(tree)
    write(tree, {"src/a.c": "2"})
    assert (before.copy(tmp_path / "copy") / "src/a.c").read_text() == "1"


def test_refs_mean_their_commits_and_a_branch_follows(tmp_path):
    first = commit(tree := tmp_path / "my tré", {"a": "1"})
    git(tree, "tag", "--annotate", "--message=one", "v1")
    check_out(tree.as_uri(), first, tmp_path / "first")
    second = commit(tree, {"a": "2"})
    expected = {"main": second, "HEAD": second, "v1": first, first[:8]: first, "main~1": first}
    assert {ref: commit_of(GitRef(url=tree.as_uri(), ref=ref)) for ref in expected} == expected
    check_out(tree.as_uri(), second, tmp_path / "second")
    assert [(tmp_path / name / "a").read_text() for name in ("first", "second")] == ["1", "2"]
    with pytest.raises(BuildError, match="has no ref 'mian'"):
        commit_of(GitRef(url=tree.as_uri(), ref="mian"))


def test_a_shallow_detached_clone_serves_its_commits_and_submodules_with_no_origin(tmp_path):
    commit(tmp_path / "part", {"b.c": "part"})
    commit(origin := tmp_path / "origin", {"a": "0"})
    git(origin, "submodule", "add", "../part", "vendor/part")
    base = commit(origin, {"a": "base"})
    git(origin, "checkout", "-b", "change")
    commit(origin, {"a": "change"})
    git(tmp_path, "clone", "--depth=1", "--recurse-submodules", origin.as_uri(), "clone")
    git(clone := tmp_path / "clone", "checkout", "--detach")
    assert commit_of(GitRef(url=clone.as_uri(), ref="main")) == base  # asked of the origin
    check_out(clone.as_uri(), base, tmp_path / "fetched")
    assert (tmp_path / "fetched/vendor/part/b.c").read_text() == "part"

    git(clone, "fetch", "--depth=1", "origin", "main:refs/remotes/origin/main")
    for gone in ("origin", "part", "cache"):
        shutil.rmtree(tmp_path / gone)
    assert commit_of(GitRef(url=clone.as_uri(), ref="main")) == base
    git(clone, "update-ref", "-d", "refs/remotes/origin/main")
    copy = check_out(clone.as_uri(), base, tmp_path / "copy")
    assert [(copy / name).read_text() for name in ("a", "vendor/part/b.c")] == ["base", "part"]
    assert git(copy, "status", "--short") == ""


def test_a_clone_without_old_contents_fetches_them(tmp_path):
    first = commit(origin := tmp_path / "origin", {"a": "1"})
    commit(origin, {"a": "2"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", origin.as_uri(), "clone")
    assert (
        check_out((tmp_path / "clone").as_uri(), first, tmp_path / "to") / "a"
    ).read_text() == "1"


def test_a_commit_tells_its_date_and_files(tmp_path):
    first = commit(tree := tmp_path / "tree", {"a": "1"})
    assert [file_at(tree.as_uri(), first, name) for name in "ab"] == ["1", ""]
    assert date_of(tree.as_uri(), first).timestamp() == int(git(tree, "log", "--format=%ct"))


PROJECT = {
    **dict.fromkeys(["setup.py", "lib/__init__.py", "lib/test_inside.py", "images/logo.png"], ""),
    **dict.fromkeys(["leaks/a.py", "leaks/a.c", "tests/__init__.py", "tests/test_a.py"], ""),
    **dict.fromkeys(["images/matrix.lock", ".github/ci.yml", "out/a.leakmatrix.json"], ""),
    "images/icds.yaml": "{}\n",
    "matrix.yaml": "libraries:\n  lib: {versions: ., scenarios: leaks, tests: [tests, lib]}\n",
}


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *((name, False) for name in ("matrix.yaml", "images/matrix.lock", "images/icds.yaml")),
        *((name, False) for name in ("leaks/a.py", "leaks/new.py", "tests/test_a.py")),
        *(
            (name, False)
            for name in (".github/ci.yml", "out/a.leakmatrix.json", "test_unlisted.py")
        ),
        *((name, True) for name in ("leaks/a.c", "lib/test_inside.py", "images/logo.png")),
    ],
)
def test_the_files_of_the_matrix_are_not_sources(tmp_path, name, counts):
    def state():
        matrix = load(tree / "matrix.yaml")
        recipe = Recipe.of(matrix.cells[0], matrix)
        return snapshot(tree).digest(recipe.matrix_files)

    commit(tree := tmp_path / "tree", PROJECT)
    before = state()
    write(tree, {name: PROJECT.get(name, "") + "# edited\n"})
    assert (state() != before) == counts
