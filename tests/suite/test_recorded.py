"""The committed matrices and the recorded results must tell the same story."""

from dataclasses import replace
from pathlib import Path

import pytest

from leakmatrix.cli import main
from leakmatrix.commands._publish import publish
from leakmatrix.matrix import loader
from leakmatrix.results import known, store

ROOT = Path(__file__).parents[2]
MATRICES = [loader.load(ROOT / name) for name in ("matrix.yaml", "matrix-cuda.yaml")]
HUNT = loader.load(ROOT / "hunt/matrix.yaml")
MATRIX_OF = {cell.axes.id: matrix for matrix in MATRICES for cell in matrix.cells}
RECORDED = [store.load(path) for path in sorted(ROOT.glob(f"reports/recorded/*/*{store.SUFFIX}"))]


def test_every_scenario_file_is_in_some_cell():
    cells = [cell for matrix in (*MATRICES, HUNT) for cell in matrix.cells]
    listed = {path.resolve() for cell in cells for path in cell.scenarios}
    files = set(ROOT.glob("scenarios/*/[!_]*.py"))
    assert files
    assert {file for file in files if not listed & {file, file.parent}} == set()


def test_the_two_matrices_share_no_cell():
    ids = [cell.axes.id for matrix in MATRICES for cell in matrix.cells]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("result", RECORDED, ids=lambda result: result.cell.id)
def test_a_recorded_result_says_where_it_came_from(result):
    assert result.recorded
    assert result.commit
    assert not result.identity.mismatches
    if result.cell.driver:
        assert result.identity.gpu
        user_mode, _, host = result.cell.driver.partition("@")
        assert result.identity.driver.startswith(f"{host or user_mode}.")
        used = result.identity.user_driver or result.identity.driver  # 0.1.0 knew only the host's
        assert used.startswith(f"{user_mode}.")
        assert [proof.ok for proof in result.proofs if proof.meter == "device"] == [True]


@pytest.mark.parametrize("result", RECORDED, ids=lambda result: result.cell.id)
def test_every_recorded_leak_is_known_and_within_its_limits(result):
    leaks = [o for o in result.outcomes if o.verdict == "leak" and o.control_of is None]
    entries = known.match(MATRIX_OF[result.cell.id].known_leaks, result.cell, leaks)
    exceeded = {name: entry.exceeded for name, entry in entries.items()}
    assert exceeded == {leak.scenario: None for leak in leaks}


def test_results_beside_a_run_are_known_by_their_own_matrix(capsys):
    own = sorted(ROOT.glob(f"reports/recorded/cpu/islpy*{store.SUFFIX}"))
    beside = [result for result in RECORDED if result.cell.id.startswith("tinygrad_0.12.0_cuda")]
    assert beside
    more = [(replace(result, use="shown"), ROOT / known.RECORDED) for result in beside]
    assert publish(own, None, matrices=MATRICES[:1], more=more) == 0
    assert "New leaks" not in capsys.readouterr().out


def test_the_recorded_results_pass(tmp_path):
    assert main(["report", str(ROOT / "reports/recorded"), "--out", str(tmp_path)]) == 0
