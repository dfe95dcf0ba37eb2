import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from leakmatrix.cli import main
from leakmatrix.commands import init
from leakmatrix.matrix.loader import load

COMMIT = {"vcs": "git", "commit_id": "ab" * 20}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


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
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(init, "metadata", SimpleNamespace(distribution=lambda _: installed))
    (tmp_path / "matrix.yaml").write_text("mine")
    assert main(["init", "--workflow", str(tmp_path)]) == 0
    files = contents(tmp_path)
    assert yaml.safe_load(files.pop(init.WORKFLOW))["env"]["LEAKMATRIX_SOURCE"] == source
    assert files == {"matrix.yaml": "mine"}


def test_this_repository_uses_the_workflow_that_init_writes():
    assert (Path(__file__).parents[2] / init.WORKFLOW).read_text() == init.workflow(".")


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
