"""What the released versions offered and stored. The files under format-1/ are never edited."""

import argparse
import importlib
import inspect
import json
import shutil
from pathlib import Path

import pytest

import leakmatrix
from leakmatrix.cli import main
from leakmatrix.environments import lockfile
from leakmatrix.environments.bundle import Bundle
from leakmatrix.environments.recipe import Recipe
from leakmatrix.matrix.loader import load

STORED = Path(__file__).parent / "format-1"
RESULT = "markupsafe_3.0.2_none.leakmatrix.json"


def read(path):
    return json.loads(path.read_bytes())


def report(tmp_path, *arguments):
    code = main(["report", *map(str, arguments), "--out", str(tmp_path / "out")])
    return code, read(tmp_path / "out/table.json")


@pytest.mark.parametrize("name", [RESULT, "junit.xml"])
def test_results_give_the_table_that_they_gave(tmp_path, name):
    code, table = report(tmp_path, STORED / name, "--expect", STORED / "plan.json")
    released = read(STORED / "table.json")
    assert (code, table["format"], table["counts"]) == (0, 1, released["counts"])
    for row, old in zip(table["results"], released["results"], strict=True):
        for finding, old_finding in zip(row.pop("findings"), old.pop("findings"), strict=True):
            assert finding.items() >= old_finding.items()
        assert row.items() >= old.items()


def test_a_history_goes_on(tmp_path):
    result = read(STORED / RESULT) | {"date": "2030-01-01T00:00:00Z"}
    for outcome in result["outcomes"]:
        outcome.update(verdict="clean", findings=[])
    (tmp_path / RESULT).write_text(json.dumps(result))
    report(tmp_path, tmp_path / RESULT, "--history", STORED / "history.json")
    first, second = read(tmp_path / "out/history.json")["runs"]
    assert first.items() >= read(STORED / "history.json")["runs"][0].items()
    assert [change["scenario"] for change in second["changes"]] == ["keeps"]


def test_a_meter_or_an_axis_of_a_later_version_loads(tmp_path):
    text = (STORED / RESULT).read_text().replace('"heap"', '"quota"')
    (tmp_path / RESULT).write_text(text.replace('"library":', '"compiler":"gcc","library":'))
    _, table = report(tmp_path, tmp_path / RESULT)
    [leak] = [row for row in table["results"] if row["verdict"] == "leak"]
    assert leak["findings"][0]["meter"] == "quota"


def test_a_lock_still_covers_its_matrix():
    matrix = load(STORED / "matrix.yaml")
    pins = lockfile.load(matrix).pins[Recipe.of(matrix.cells[0]).key]
    assert pins.pip == ("markupsafe==3.0.2",)


def test_a_bundle_still_holds_its_cell(tmp_path):
    shutil.copy(STORED / "bundle.json", tmp_path)
    [cell] = load(STORED / "matrix.yaml").cells
    assert Bundle(tmp_path).plan(Recipe.of(cell)).pins.pip == ("markupsafe==3.0.2",)


@pytest.mark.parametrize(("name", "keys"), read(STORED / "recipe-keys.json").items())
def test_cell_ids_and_lock_keys_stay(name, keys):
    cells = load(STORED / f"suite-{name}.yaml").cells
    assert {cell.axes.id: Recipe.of(cell).key for cell in cells} == keys


@pytest.mark.parametrize(("command", "flags"), read(STORED / "flags.json").items())
def test_flags_stay(command, flags):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"leakmatrix.commands.{command}").add_arguments(parser)
    assert set(flags.split()) <= parser._option_string_actions.keys()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Program", "run build"),
        ("require", "condition reason"),
        ("scenario", "setup controls link model budget timeout memory"),
    ],
)
def test_public_names_stay(name, parameters):
    assert name in leakmatrix.__all__
    assert set(parameters.split()) <= inspect.signature(getattr(leakmatrix, name)).parameters.keys()
