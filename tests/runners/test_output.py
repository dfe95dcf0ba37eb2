from datetime import UTC, datetime

import pytest

from leakmatrix.commands._output import open_output
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.icds import parse_icd
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.results import store
from leakmatrix.results.store import CellResult

CELL = Cell(axes=Axes(id="c"), icd=parse_icd("nvidia"))


def test_a_record_of_another_card_is_kept(tmp_path):
    for card, verdict in [("K40", "clean"), ("V100", "clean"), ("V100", "leak"), (None, "not-run")]:
        with open_output(tmp_path) as output:
            output.begin([CELL], fresh=False)
            output.resume(CELL, output.save).save(
                CellResult(
                    cell=CELL.axes,
                    date=datetime.now(UTC),
                    outcomes=(Outcome("s", verdict),),
                    identity=Identity(gpu=card, driver="580.1"),
                    recorded=True,
                )
            )
    kept = map(store.load, tmp_path.rglob(f"*{store.SUFFIX}"))
    assert {(result.identity.gpu, result.outcomes[0].verdict) for result in kept} == {
        ("K40", "clean"),
        ("V100", "leak"),
        (None, "not-run"),
    }


def test_only_an_unfinished_run_is_resumed(tmp_path):
    def resumes(fresh=False, finish=False):
        with open_output(tmp_path) as output:
            output.begin([CELL], fresh=fresh)
            earlier = output.resume(CELL, output.save).earlier
            output.save(CellResult(cell=CELL.axes, date=datetime.now(UTC), outcomes=()))
            if finish:
                output.finish([CELL])
        return earlier is not None

    seen = [resumes(), resumes(), resumes(fresh=True), resumes(finish=True), resumes()]
    assert seen == [False, True, False, True, False]


CPU, CARD = Identity(), Identity(gpu="V100", driver="580.1")


def record(folder, identity, *verdicts, narrowed="", quick=False):
    """Run with --record, saving after each verdict. Gives all the verdicts that are then kept."""
    outcomes = tuple(Outcome(f"s{n}", each, quick=quick) for n, each in enumerate(verdicts))
    with open_output(folder, narrowed) as output:
        output.begin([CELL])
        save = output.resume(CELL, output.save).save
        for done in range(1, len(outcomes) + 1):
            fields = {"outcomes": outcomes[:done], "identity": identity, "recorded": True}
            save(CellResult(cell=CELL.axes, date=datetime.now(UTC), **fields))
        output.finish([CELL])
    kept = map(store.load, folder.rglob(f"*{store.SUFFIX}"))
    return sorted(outcome.verdict for result in kept for outcome in result.outcomes)


@pytest.mark.parametrize("narrowed", ["", "-k s0"])
@pytest.mark.parametrize("first", [CPU, CARD])
@pytest.mark.parametrize(
    ("started", "verdicts"),
    [(False, ["not-run"]), (False, ["error"]), (True, ["not-run"]), (True, ["skipped", "not-run"])],
)
def test_a_cell_that_did_not_run_costs_no_record(tmp_path, narrowed, first, started, verdicts):
    record(tmp_path, first, "leak", narrowed=narrowed)
    for _ in range(2):
        kept = record(tmp_path, first if started else None, *verdicts)
        assert kept == sorted(["leak", *verdicts])
    assert record(tmp_path, None, "not-run") == ["leak", "not-run"]


@pytest.mark.parametrize("narrowed", ["", "-k s0"])
@pytest.mark.parametrize("identity", [CPU, CARD])
def test_a_record_that_is_measured_again_is_replaced(tmp_path, narrowed, identity):
    record(tmp_path, identity, "leak", narrowed=narrowed)
    assert record(tmp_path, identity, "skipped", "clean") == ["clean", "skipped"]


def test_a_whole_run_removes_its_narrowed_results_and_nothing_of_the_users(tmp_path):
    record(tmp_path, CPU, "leak", narrowed="-k s0")
    mine = [
        tmp_path / "cells" / name for name in ("c@12345678.xml", "c@12345678.txt", ".a.partial")
    ]
    for file in mine:
        file.write_text("mine")
    record(tmp_path, CPU, "clean")
    ours = [tmp_path / "cells" / name for name in ("c.xml", f"c{store.SUFFIX}")]
    assert set((tmp_path / "cells").iterdir()) == {*mine, *ours}


def test_a_quick_record_does_not_cost_a_full_one(tmp_path):
    record(tmp_path, CPU, "inconclusive")
    assert record(tmp_path, CPU, "clean", quick=True) == ["clean", "inconclusive"]
