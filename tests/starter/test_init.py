import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from trees import git, write

from leakmatrix.cli import main
from leakmatrix.commands import init
from leakmatrix.matrix.loader import load
from leakmatrix.starter import files
from leakmatrix.starter import origin as origins

COMMIT = {"vcs": "git", "commit_id": "ab" * 20}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def install_from(monkeypatch, origin):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(origins, "metadata", SimpleNamespace(distribution=lambda _: installed))


def nox(folder, *arguments):
    command = [sys.executable, "-m", "nox", "-s", "matrix", "--", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_starter_and_the_keys_in_its_comments_load(tmp_path):
    path = tmp_path / "new project/matrix.yaml"
    assert main(["init", str(path.parent)]) == 0
    assert len(load(path).cells) == 2
    text = path.read_text().replace("#   ", "  ")
    path.write_text(text.replace("# drivers", "drivers").replace("# known-leaks", "known-leaks"))
    assert len(load(path).known_leaks) == 1


@pytest.mark.parametrize("name", ["matrix.yaml", "scenarios", init.SCENARIO])
def test_a_file_in_the_way_stops_everything(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert main(["init", str(tmp_path)]) == 2
    assert contents(tmp_path) == {name: "mine"}


def test_a_noxfile_is_kept_and_its_line_is_shown(tmp_path, capsys):
    (tmp_path / "noxfile.py").write_text("mine")
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "noxfile.py").read_text() == "mine"
    assert "from leakmatrix.nox import matrix" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (
            {"url": "https://example.org/l", "vcs_info": COMMIT},
            "git+https://example.org/l@" + "ab" * 20,
        ),
        ({"url": "https://token@example.org/l", "vcs_info": COMMIT}, ""),
        ({"url": "file:///home/me/l", "vcs_info": COMMIT}, ""),
        ({"url": "https://example.org/l.whl"}, ""),
        ({}, ""),
    ],
)
def test_the_workflow_joins_a_project_and_names_a_public_source(
    tmp_path, monkeypatch, origin, source
):
    install_from(monkeypatch, origin)
    (tmp_path / "matrix.yaml").write_text("mine")
    assert main(["init", "--workflow", str(tmp_path)]) == 0
    written = contents(tmp_path)
    assert yaml.safe_load(written.pop(init.WORKFLOW))["env"]["LEAKMATRIX_SOURCE"] == source
    assert written == {"matrix.yaml": "mine"}


def project(more=""):
    return {"pyproject.toml": f'[project]\nname = "fast"\n{more}', "tests/test_it.py": ""}


CPU_ICDS = ["pocl-pthreads", "intel-cpu"]
LIBRARIES = {
    "plain": (project(), ["none"], ["leaks"]),
    "an optional import": (project() | {"fast.py": "try:\n    import cupy"}, ["none"], ["leaks"]),
    "an example's": (project() | {"examples/k.cu": ""}, ["none"], ["leaks"]),
    "a requirement": (project(more='dependencies = ["PyOpenCL>=2"]'), CPU_ICDS, ["leaks"]),
    "a header": (project() | {"src/a.hpp": "#include <CL/cl.h>"}, CPU_ICDS, ["leaks"]),
    "a kernel": (project() | {"src/k.cu": ""}, ["gpu"], ["plan", "gpu"]),
    "both": (
        project() | {"fast/a.py": "import cupy\nimport pyopencl"},
        [*CPU_ICDS, "gpu"],
        ["leaks", "plan", "gpu"],
    ),
}


@pytest.mark.parametrize(("tree", "platforms", "jobs"), LIBRARIES.values(), ids=LIBRARIES)
def test_a_library_gets_its_own_matrix_and_the_gate(tmp_path, tree, platforms, jobs):
    write(tmp_path, tree)
    assert main(["init", str(tmp_path)]) == 0
    cells = load(tmp_path / "matrix.yaml").cells
    assert ["gpu" if cell.gpu else cell.icd.name for cell in cells] == platforms
    for cell in cells:
        assert (cell.packages[0].name, cell.packages[0].source.path) == ("fast", tmp_path)
        assert list(cell.tests) == [tmp_path / "tests/test_it.py"]
    assert list(yaml.safe_load((tmp_path / init.GATE).read_text())["jobs"]) == jobs


@pytest.mark.parametrize(
    "tree",
    [
        {"setup.py": "import setuptools\nN = 'fast'\nsetuptools.setup(name=N)"},
        {"setup.cfg": "\ufeff[metadata]\r\nname = fast\r\n"},
        {"pyproject.toml": '[tool.poetry]\nname = "fast"'},
    ],
)
def test_a_library_with_no_tests_gets_a_scenario_that_cannot_pass_as_it_is(tmp_path, tree):
    write(tmp_path, tree | {"src/fast/__init__.py": ""})
    assert main(["init", str(tmp_path)]) == 0
    assert [cell.axes.library for cell in load(tmp_path / "matrix.yaml").cells] == ["fast"]
    text = (tmp_path / init.FIRST_SCENARIO).read_text()
    assert "import fast" in text
    assert "raise NotImplementedError" in text


def test_what_the_tests_need_and_where_pytest_looks_are_taken_over(tmp_path):
    more = """requires-python = ">=3.13"
        optional-dependencies.test = ["mako"]
        [dependency-groups]
        test = ["numpy>=1,<3", {include-group = "x"}]
        [tool.pytest.ini_options]
        testpaths = ["my checks"]"""
    write(tmp_path, project(more=more) | {"my checks/a_test.py": ""})
    assert main(["init", str(tmp_path)]) == 0
    [cell] = load(tmp_path / "matrix.yaml").cells
    assert (cell.python, cell.packages[0].extras, len(cell.pip)) == ("3.13", ("test",), 1)
    assert list(cell.tests) == [tmp_path / "my checks/a_test.py"]


@pytest.mark.parametrize(
    ("tree", "needs"),
    [
        (
            {"pytest.ini": "[pytest]\naddopts = -n auto --cov\ntimeout = 5"},
            ["pytest-timeout", "pytest-xdist"],
        ),
        ({"tox.ini": "[pytest]\naddopts = -p no:cacheprovider -p asyncio"}, ["pytest-asyncio"]),
        ({"setup.cfg": "[tool:pytest]\nrequired_plugins = pytest-own>=2"}, ["pytest-own>=2"]),
        ({"tests/test_it.py": "def test_it(tmp_path, mocker): ..."}, ["pytest-mock"]),
        (
            {
                "tests/conftest.py": "import mako, unknown\nimport fast",
                "requirements-dev.txt": "-e .\nMako<2  # why\nsphinx\npytest-own\nfast",
            },
            ["Mako<2", "pytest-own"],
        ),
    ],
)
def test_the_plugins_and_modules_of_a_pytest_suite_are_found(tmp_path, tree, needs):
    write(tmp_path, project() | tree)
    assert main(["init", str(tmp_path)]) == 0
    assert sorted(map(str, load(tmp_path / "matrix.yaml").cells[0].pip)) == needs


def test_a_cmake_project_gets_a_build_with_its_tests_on(tmp_path):
    options = ("FAST_BUILD_TESTS", "FAST_FUZZ_TESTS", "FAST_DOCS", "FAST_DISABLE_TESTS")
    top = "project(Fast CXX)\n" + "".join(f'option({name} "")\n' for name in options)
    write(tmp_path, {"CMakeLists.txt": top, "t/CMakeLists.txt": "gtest_discover_tests(t)"})
    assert main(["init", str(tmp_path)]) == 0
    [cell] = load(tmp_path / "matrix.yaml").cells
    assert (cell.axes.library, cell.packages, cell.suites[0].name) == ("Fast", (), "ctest build")
    assert (
        "=ON -DFAST_BUILD_TESTS=ON -DFAST_DOCS=OFF -DFAST_DISABLE_TESTS=OFF\n"
        in cell.suites[0].build
    )
    assert "libgtest-dev" in cell.apt


def test_a_go_module_gets_a_compiler_for_its_c(tmp_path):
    write(tmp_path, {"go.mod": "module example.com/fast/v2\r\n", "a.go": 'import "C"\r\n'})
    assert main(["init", str(tmp_path)]) == 0
    [cell] = load(tmp_path / "matrix.yaml").cells
    assert (cell.axes.library, cell.suites[0].name) == ("fast", "go ./...")
    assert (cell.conda, cell.env["CGO_ENABLED"]) == (("go-nocgo", "gcc"), "1")
    assert (tmp_path / init.GATE).exists()


def test_a_copy_from_github_names_its_action_and_schema(tmp_path, monkeypatch):
    install_from(monkeypatch, {"url": "https://github.com/owner/lm.git", "vcs_info": COMMIT})
    write(tmp_path, project())
    assert main(["init", str(tmp_path)]) == main(["init", "--workflow", str(tmp_path)]) == 0
    written, commit = contents(tmp_path), COMMIT["commit_id"]
    assert f"uses: owner/lm@{commit}\n" in written[init.GATE]
    assert "  pull_request:" not in written[init.WORKFLOW]  # it would fail for old leaks too
    schema = written["matrix.yaml"].splitlines()[0].partition(f"/owner/lm/{commit}/")[2]
    assert (Path(__file__).parents[2] / schema).is_file()


def test_a_repository_with_lfs_files_checks_them_out(tmp_path):
    write(tmp_path, project() | {".gitattributes": "*.bin filter=lfs", "a.bin": ""})
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "-c", "filter.lfs.process=", "-c", "filter.lfs.required=false", "add", "--all")
    assert main(["init", "--workflow", str(tmp_path)]) == 0
    for name in (init.GATE, init.WORKFLOW):
        for job in yaml.safe_load((tmp_path / name).read_text())["jobs"].values():
            checkouts = [s for s in job["steps"] if "checkout" in s.get("uses", "")]
            assert all(step["with"]["lfs"] for step in checkouts)


def test_this_repository_uses_the_workflow_that_init_writes():
    assert (Path(__file__).parents[2] / init.WORKFLOW).read_text() == files.workflow(".")


def test_nox_passes_on_arguments_messages_and_the_exit_code(tmp_path):
    main(["init", str(tmp_path)])
    done = nox(tmp_path, "--only", "library=markupsave")
    assert done.returncode == 2
    assert "did you mean 'markupsafe'?" in done.stderr


@pytest.mark.slow
def test_the_starter_is_clean_under_nox(tmp_path):
    main(["init", str(tmp_path)])
    done = nox(tmp_path, "--runner", "local", "--only", "version>=3", "--out", "out")
    assert done.returncode == 0, done.stderr
    [result] = json.loads((tmp_path / "out/table.json").read_text())["results"]
    assert (result["scenario"], result["verdict"]) == ("escape", "clean")
    assert "escape" in done.stdout
